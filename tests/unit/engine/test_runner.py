"""However a run ends, the hosts are restored and the record says how it ended."""

from types import SimpleNamespace
from unittest.mock import Mock

import pytest

from tests.helpers import MINIMAL, builtin_plugins, plan
from vbench.api import ConnectionLost, WindowRecord
from vbench.campaign.description import describe_run
from vbench.engine import runner
from vbench.model.errors import RestoreError
from vbench.results.directory import RunDirectory
from vbench.scenario.site import Site
from vbench.studies.iterations import IterationStudy

SCENARIO = MINIMAL + "[run]\niterations = 2\n[variants.a]\n[variants.b]\ntune.iothread = {}\n"
SAMPLE = {"workload": "io", "case": "", "machine": "all", "metric": "iops", "value": 1.0}
SAMPLE |= {"unit": "1/s", "better": "higher"}


@pytest.fixture
def bench(tmp_path, monkeypatch):
    """The real scheduler and directory. A trial only records its windows, or raises `faults`."""
    made, directory = plan(SCENARIO), RunDirectory.create(tmp_path / "out", "s")
    testbed = Mock(hosts={}, disks=SimpleNamespace(warnings=[]))
    state = SimpleNamespace(directory=directory, testbed=testbed, ran=[], faults={})
    state.listener = Mock()

    def trial(step, workbench):
        def run():
            if fault := state.faults.pop(len(state.ran), None):
                raise fault
            state.ran.append((step.iteration, step.trial.variant))
            record = WindowRecord(step.trial.variant, step.iteration, "io", {}, True)
            workbench.record(WindowRecord(**{**vars(record), "samples": [SAMPLE]}))

        return SimpleNamespace(run=run)

    def run():
        info = describe_run(made, 7, "vbench run", {}, {}, Site())
        scheduler = IterationStudy(made, 7)
        whole = runner.Runner(
            scheduler, testbed, builtin_plugins(), directory, info, state.listener
        )
        return whole.run({}, Mock())

    monkeypatch.setattr(runner, "Trial", trial)
    monkeypatch.setattr(runner, "Provisioner", Mock())
    state.run = run
    return state


def test_every_variant_runs_in_every_iteration(bench):
    assert bench.run() is None
    assert [iteration for iteration, _ in bench.ran] == [1, 1, 2, 2] and len(set(bench.ran)) == 4
    info = bench.directory.read_info()
    assert info.status == "done" and info.finished and "partial" not in info.flags
    bench.listener.progress.assert_called_with(4, 4, 0)
    bench.testbed.close.assert_called_once()


@pytest.mark.parametrize(
    ("fault", "status", "error"),
    [
        (KeyboardInterrupt(), "interrupted", "interrupted"),
        (ConnectionLost("hv has gone"), "failed", "hv has gone"),
        (ZeroDivisionError("a plugin's bug"), "failed", "a plugin's bug"),
    ],
)
def test_a_fault_restores_and_the_rest_can_be_run_later(bench, fault, status, error):
    bench.faults[3] = fault
    assert bench.run() is fault
    bench.testbed.close.assert_called_once()
    info = bench.directory.read_info()
    assert (info.status, info.error, "partial" in info.flags) == (status, error, True)
    assert len(bench.directory.read_windows()) == 3

    assert bench.run() is None
    assert len(bench.ran) == len(set(bench.ran)) == 4
    assert (bench.directory.read_info().status, bench.directory.read_info().error) == ("done", "")


def test_a_failed_restore_outranks_the_first_fault_and_hides_nothing(bench):
    bench.faults[0] = ConnectionLost("hv has gone")
    bench.testbed.close.side_effect = RestoreError("hv is NOT as it was found")
    assert isinstance(bench.run(), RestoreError)
    bench.listener.say.assert_called_with("Stopped: hv has gone")
    assert bench.directory.read_info().error == "hv is NOT as it was found"


def test_a_full_disk_still_restores(bench, monkeypatch):
    full = OSError(28, "No space left on device")
    monkeypatch.setattr(RunDirectory, "write_info", Mock(side_effect=full))
    assert bench.run() is full and bench.ran == []
    bench.testbed.close.assert_called_once()
