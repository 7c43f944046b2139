"""A vendor packs a run that has a plugin of its own, and another user checks it."""

import json
import os
import pwd
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from tests.guest.test_runs import copy_of_vbench
from tests.helpers import vbench, write
from tests.shared_runs import plugin

pytestmark = pytest.mark.guest

SCENARIO = """
title = "Ours against theirs"
[run]
iterations = 4
warmup = 0
measure = "completion"
[guests.vm]
memory = "192MiB"
[workloads.task]
use = "command"
files = ["task.sh"]
run = "sh task.sh"
[variants.theirs]
tune.pace = {}
[variants.ours]
"""


@pytest.fixture
def home():
    folder = Path(tempfile.mkdtemp(prefix="user-", dir="/var/tmp"))
    yield folder
    shutil.rmtree(folder)


def install(project, target):
    subprocess.run(
        [sys.executable, "-m", "pip", "install", "-q", "-t", target, project], check=True
    )


def another_user(home):
    """The options of `vbench` for a user who has only this home, with the images in its cache."""
    environment = {"PATH": "/usr/bin:/bin", "HOME": str(home), "VBENCH_ALLOW_BUSY": "1"}
    options = {"cwd": home, "env": environment, "command": copy_of_vbench(home, environment)}
    image = Path(vbench("image", "build").stdout.strip())
    (images := home / ".cache/vbench/images").mkdir(parents=True)
    subprocess.run(["cp", "-a", "--reflink=auto", image, images], check=True)
    if os.geteuid() == 0:
        nobody = pwd.getpwnam("nobody")
        subprocess.run(["chown", "-R", f"{nobody.pw_uid}:{nobody.pw_gid}", home], check=True)
        options |= {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
    return options


@pytest.mark.full
def test_a_changed_default_contradicts_the_packed_finding_and_is_named(tmp_path, home):
    vendor = tmp_path / "vendor"
    install(plugin(vendor), vendor / "packages")
    write(vendor, "sleep 1\n", "task.sh")
    path = os.pathsep.join(filter(None, (str(vendor / "packages"), os.getenv("PYTHONPATH"))))
    theirs = {"cwd": vendor, "env": {**os.environ, "PYTHONPATH": path}}
    said = vbench("run", write(vendor, SCENARIO), "--out", "run", **theirs).stdout
    assert "The best is ours" in said and "is itself tuned, with pace" in said
    print(vbench("pack", "run", "--out", home / "paper.tar.gz", **theirs).stdout)
    shutil.rmtree(vendor)

    mine = another_user(home)
    assert "acme-pace==1.0" in vbench("reproduce", "paper.tar.gz", status=2, **mine).stderr
    install(plugin(tmp_path, delay="0.0", version="1.1"), home / "lib")
    said = vbench("reproduce", "paper.tar.gz", "--out", "checked", **mine).stdout
    print(said)
    (entry,) = json.loads((home / "checked/summary.json").read_text())["reproduction"]
    assert (entry["variant"], entry["metric"]) == ("ours", "elapsed")
    assert entry["verdict"] == "contradicted"
    assert "tune.pace.delay: 3.0 in the original, and 0.0 here" in said
    assert "tune.pace.delay" in (home / "checked/report.html").read_text()
