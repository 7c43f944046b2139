"""A run that an earlier release really began is finished by this one."""

import os
import signal
import subprocess
from itertools import product

import pytest

from tests.helpers import ROOT, info, start_vbench, vbench, wait_until, windows

pytestmark = [
    pytest.mark.full,
    pytest.mark.guest,
    pytest.mark.skipif(os.geteuid() != 0, reason="networks need root"),
]
PAPERS = ["proxmox-qd1", "ibm-smc-d", "intel-vmdq", "suse-epyc", "lenovo-nfv"]
RUNS = [
    *product(["a9fde2b", "3fab76e"], [*PAPERS, "database-regression"]),
    *product(["3fab76e"], ["live-migration", "realtime", "storage-matrix"]),
]


@pytest.mark.parametrize(("release", "scenario"), RUNS)
def test_its_interrupted_run_is_resumed(tmp_path, release, scenario):
    source = subprocess.run(["git", "-C", ROOT, "archive", release], capture_output=True)
    if source.returncode:
        pytest.skip("this checkout lacks the release")
    subprocess.run(["tar", "-x", "-C", tmp_path], input=source.stdout, check=True)
    old, out = {**os.environ, "PYTHONPATH": f"{tmp_path}:{tmp_path}/plugins"}, tmp_path / "out"
    once = ["--set", "run.iterations=1"]
    with start_vbench("run", scenario, *once, "--out", out, env=old, cwd=tmp_path) as run:
        wait_until(lambda: windows(out) or run.poll() is not None, 1200)
        run.send_signal(signal.SIGINT)
        said = run.communicate(timeout=300)[1]
    assert run.returncode == 130, said
    assert not (out / "scenario.toml").exists()
    done = windows(out)

    vbench("resume", out, status=None)
    # So small a writer can let a migration end before post-copy begins.
    assert all(w["valid"] or "post-copy never began" in w["reason"] for w in windows(out))
    assert windows(out)[: len(done)] == done and len(windows(out)) > len(done)
    assert info(out)["status"] == "done" and "shortened" in info(out)["flags"]
