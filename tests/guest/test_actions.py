"""An action from a package outside the repository: the one that `vbench plugin new` writes."""

import json
import os
import subprocess

import pytest

from tests.helpers import samples, start_vbench, traces, vbench, wait_until, windows

pytestmark = [pytest.mark.guest, pytest.mark.skipif(os.geteuid() != 0, reason="networks need root")]


@pytest.fixture
def run_pause(tmp_path):
    """The arguments that run its example, in which a guest is paused 3 s into a window of 8 s."""
    vbench("plugin", "new", "action", tmp_path / "pause")
    options = ["--plugin", tmp_path / "pause", "--set", "run.iterations=1"]
    return ["run", tmp_path / "pause/example.toml", *options, "--out", tmp_path / "out"]


def test_a_client_outside_the_guest_sees_a_pause_of_two_seconds(tmp_path, run_pause):
    done = vbench(*run_pause)
    found = {r["metric"]: float(r["value"]) for r in samples(tmp_path / "out", machine="all")}
    window = windows(tmp_path / "out")[-1]
    start, end = window["timing"]["pause_start"], window["timing"]["pause_end"]
    assert start == pytest.approx(3, abs=0.2) and 2 <= found["pause_time"] < end - start < 3
    assert found["dip"] * (end - start) == pytest.approx(2, abs=0.5)
    assert found["stall"] == pytest.approx(found["pause_time"], abs=0.5)
    (series,) = window["series"]
    silent = [at for at, rate in series["points"] if rate == 0]
    # Its steps are of half a second, so two seconds hold at least three whole ones.
    assert len(silent) >= 3 and start < silent[0] and silent[-1] < end + 0.5
    assert "iperf3 dip" in done.stdout and "iperf3 pause_time" in done.stdout
    # The report needs no plugin.
    vbench("report", tmp_path / "out", "--format", "markdown")
    assert "The rate of iperf3 during the pause" in (tmp_path / "out/report.md").read_text()


def test_a_kill_during_the_pause_leaves_nothing(run_pause, private_state):
    def state():
        lines = "".join(path.read_text() for path in private_state.glob("journal-*.jsonl"))
        for line in lines.splitlines():
            if '"the pause"' in line and line.endswith("}"):
                resume = json.loads(line)["undo"][0]["argv"]
                asking = ["domstate" if word == "resume" else word for word in resume]
                return subprocess.run(asking, capture_output=True, text=True).stdout.strip()
        return ""

    before = traces()
    with start_vbench(*run_pause, "--set", "pause.length=50s", "--set", "run.measure=60s") as run:
        wait_until(lambda: state() == "paused")
        run.kill()
        run.communicate(timeout=30)
    wait_until(lambda: traces() <= before and not list(private_state.glob("journal-*")), 30)


@pytest.mark.full
def test_an_action_that_outlasts_the_measurement_spoils_its_window(tmp_path, run_pause):
    vbench(*run_pause, "--set", "pause.after=7s", status=1)
    assert "the pause ended 1." in windows(tmp_path / "out")[0]["reason"]


@pytest.mark.full
def test_a_step_that_fails_is_named(tmp_path, run_pause):
    code = tmp_path / "pause/vbench_action_pause/on_agent.py"
    code.write_text(code.read_text().replace("run(*resume)", "run(*resume, '--nonsense')"))
    vbench(*run_pause, status=1)
    reason = windows(tmp_path / "out")[0]["reason"]
    assert reason.startswith("the guest vm-0 failed in the action `pause`") and "nonsense" in reason
