"""The script that an export writes, on whole hosts. The fixtures check that `stop` undoes it all."""

import shutil
import subprocess
from dataclasses import replace

import pytest

from tests.fleet.running import HERE, PYTHON, UNSHARE, _lent
from tests.fleet.test_undo import TUNINGS
from vbench.api import ExportContext, Knob, Value, kernel_module

PLACE = "/var/lib/vbench/exported"


@pytest.fixture
def exported():
    """Puts the script for some settings on a host, and gives a function that calls it there."""
    folders = []

    def export(host, settings):
        folders.append(host.root / PLACE.lstrip("/"))
        folders[-1].mkdir()
        text = ExportContext.host_script(settings, f"{PLACE}/journal.jsonl")
        (folders[-1] / "values.py").write_text(text)

        def call(action):
            run = f"import sys; sys.argv[1:] = [{action!r}]; exec(open('{PLACE}/values.py').read(), {{'__name__': '__main__'}})"
            enter = [PYTHON, "-BIS", HERE / "enter.py", host.root, run, *_lent()]
            return subprocess.run([*UNSHARE, *enter], capture_output=True, text=True)

        return call

    yield export
    for folder in folders:
        shutil.rmtree(folder)


def settings_of(host, *names):
    trial = host.trial("\n".join(f"{name} = {{ {TUNINGS[name]} }}" for name in names))
    return trial, [setting for setting in trial.settings if setting.on == "hv"]


@pytest.mark.parametrize("name", ["xeon", "epyc"])
def test_it_changes_what_a_run_does_and_two_starts_lose_nothing(request, exported, name):
    host = request.getfixturevalue(name)
    trial, settings = settings_of(
        host, "coalesce", "governor", "irq", "sysctl", "sysfs", "thp", "offload"
    )
    with host.tuned_for(trial):
        as_measured = host.snapshot()
    script = exported(host, settings)
    for action in ("start", "start", "verify"):
        done = script(action)
        assert (done.returncode, done.stderr) == (0, "")
    assert host.snapshot() == as_measured
    assert host.read("/proc/sys/vm/dirty_ratio") == "0"
    assert script("stop").returncode == 0
    assert host.read("/proc/sys/vm/dirty_ratio") == "20" and host.changes() == []
    assert script("stop").returncode == 0 and script("verify").returncode == 1


def sysctl(name, value):
    return Value(name, "hv", Knob.file(f"/proc/sys/vm/{name}"), value)


def test_a_refused_value_keeps_no_other_from_being_set(xeon, exported):
    lost = replace(sysctl("swappiness", "1"), name="lost", knob=Knob.file("/sys/none"))
    buffer = Value("a buffer", "hv", Knob.file("/proc/sys/net/smc/rmem"), "131072")
    settings = [sysctl("dirty_bytes", "1"), lost, buffer, kernel_module("hv", "smc")]
    script = exported(xeon, settings)
    done = script("start")
    assert done.returncode == 1 and xeon.read("/proc/sys/net/smc/rmem") == "131072"
    assert [line.partition(":")[0] for line in done.stderr.splitlines()] == ["dirty_bytes", "lost"]
    assert script("stop").returncode == 0


def test_a_refused_original_keeps_no_other_back_and_stays_owed(xeon, exported):
    script = exported(xeon, [sysctl("dirty_bytes", "8192"), sysctl("swappiness", "1")])
    script("start")
    refusing = xeon.root / "proc/sys/vm/swappiness"
    refusing.chmod(0o444)
    done = script("stop")
    refusing.chmod(0o644)
    assert done.returncode == 1 and "swappiness" in done.stderr
    assert xeon.changes() == ["/proc/sys/vm/swappiness"]
    assert script("start").returncode == 0 and script("stop").returncode == 0
