from dataclasses import replace

import pytest

from tests.helpers import FIXTURES, MINIMAL, builtin_plugins, machine, plan
from vbench.engine.window.attempt import Attempt, Output
from vbench.engine.window.collecting import LATE, collect, isolation_notes
from vbench.engine.window.pauses import Timekeeping
from vbench.testbed.transport.client import ClockReading


@pytest.mark.parametrize(
    ("warmup", "delay", "is_noted"), [(0, 0.5, False), (0, 2, True), (5, 2, False), (5, 7, True)]
)
def test_counters_that_were_read_before_the_tool_was_at_work_are_noted(warmup, delay, is_noted):
    (window,) = plan(MINIMAL, sets=[f"run.warmup={warmup}", "run.measure=10"]).trials[0].windows
    (workload,) = window.workloads
    printed = (FIXTURES / "fio-3.39-read.json").read_text()
    output = Output(0, False, 100 - warmup, 110 + delay, printed, "")
    attempt = Attempt(workload, workload.tasks[0], "job", [output], due=100)
    found = collect(window, [attempt], builtin_plugins())
    assert not found.problems and (LATE in found.notes) == is_noted


COMMAND = """
[guests.vm]
[workloads.app]
use = "command"
run = "true"
metrics.one = { pattern = "(1)", better = "higher" }
"""


@pytest.mark.parametrize(
    ("measure", "took", "slack", "is_valid"),
    [
        (1, 5, 1, False),
        (1, 5, 2, False),
        (1, 3.9, 2, True),
        (1, 5, 10, True),
        (60, 80, 1, True),
        (60, 120, 1, False),
    ],
)
def test_a_command_may_run_over_only_a_little(measure, took, slack, is_valid):
    (window,) = plan(COMMAND, sets=[f"run.measure={measure}"]).trials[0].windows
    (workload,) = window.workloads
    output = Output(0, False, 100, 100 + took, "1", "")
    attempt = Attempt(workload, workload.tasks[0], "job", [output], due=100, slack=slack)
    problems = collect(window, [attempt], builtin_plugins()).problems
    expected = [] if is_valid else [f"command on vm-0 took {took:.1f} s of its {measure} s"]
    assert [problem.partition(". ")[0] for problem in problems] == expected


@pytest.mark.parametrize(
    ("length", "lost", "error", "lateness", "problem"),
    [
        (2, 5, 0.01, 0, "its clock lost 5.0 s"),
        (60, 5, 0.01, 0, "its clock lost 5.0 s"),
        (2, 0, 0.01, 3, "stood still until 3.0 s after"),
        (2, 0.3, 0.01, 1.5, None),
        (2, 2, 1, 0, None),
        (3600, 30, 0.01, 5, None),
    ],
)
def test_a_pause_is_told_from_a_busy_machine(length, lost, error, lateness, problem):
    before, after = ClockReading(50, error, 0), ClockReading(50 - lost, error, length)
    found = Timekeeping("vm-0", 2, before, after, lateness, length).problem()
    assert problem in found if problem else found is None


def test_a_host_s_isolated_cpus_are_noted():
    facts = machine()
    isolated = replace(facts, cores=[replace(core, isolated=core.l3 > 0) for core in facts.cores])
    (window,) = plan('[hosts.hv]\n[workloads.stream]\non = "hv"\n').trials[0].windows
    assert not isolation_notes(window, {"hv": facts})
    assert "hv has isolated CPUs" in isolation_notes(window, {"hv": isolated})[0]
