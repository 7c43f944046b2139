import os
import signal
import time

import pytest

from tests.helpers import (
    BRIEF,
    FIXTURES,
    MINIMAL,
    info,
    samples,
    start_vbench,
    traces,
    vbench,
    wait_until,
    windows,
    write,
)

pytestmark = pytest.mark.guest

TROUBLE = """
[variants.good]
unset = ["guests.vm"]
[variants.panics]
tune.no-init = {}
[variants.slow]
set."guests.vm.boot_timeout" = "0.2s"
[variants.bad-fio]
set."workloads.io.options.rate_process" = "no_such_process"
[variants.unproven]
tune.empty-promise = {}
"""


def test_each_failure_has_its_cause_and_spoils_nothing_else(tmp_path):
    out, plugin = tmp_path / "out", FIXTURES / "saboteur.py"
    scenario = write(tmp_path, MINIMAL + TROUBLE)
    done = vbench("run", scenario, "--out", out, "--plugin", plugin, *BRIEF, status=1)
    reasons = {window["variant"]: window["reason"] for window in windows(out)}
    assert "stopped while booting" in reasons["panics"]
    assert "Kernel panic" in reasons["panics"]
    assert "did not answer within 0.2 s" in reasons["slow"]
    assert "fio on vm-0 failed with status 1" in reasons["bad-fio"]
    assert "no_such_process" in reasons["bad-fio"]
    assert reasons["unproven"] == "an IOThread on vm-0 is 0, and should be 1"
    assert all(reason in done.stdout for reason in reasons.values())
    assert {row["variant"] for row in samples(out)} == {"good"}


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_a_stopped_run_keeps_what_it_finished(tmp_path, number):
    out, before = tmp_path / "out", traces()
    text = MINIMAL + '[sweep.n]\nkey = "workloads.io.iodepth"\nvalues = [1, 2, 3, 4, 5, 6]'
    with start_vbench("run", write(tmp_path, text), "--out", out, *BRIEF) as run:
        wait_until(lambda: windows(out))
        assert any("qemu" in trace for trace in traces() - before), windows(out)
        for _ in range(3):  # an impatient user
            os.killpg(run.pid, number)
            time.sleep(0.1)
        _, said = run.communicate(timeout=60)
    if number == signal.SIGKILL:
        wait_until(lambda: traces() <= before, 60)
        return
    assert run.returncode == 130
    assert said.endswith("Interrupted.\n")
    assert "Traceback" not in said
    assert info(out)["status"] == "interrupted"
    assert samples(out, valid="true")
    assert (out / "report.html").exists()
