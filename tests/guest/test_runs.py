import json
import os
import pwd
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from tests.helpers import BRIEF, MINIMAL, ROOT, info, samples, vbench, windows, write

pytestmark = pytest.mark.guest
RUNGS = {"untuned", "iothread", "pinned", "bare-metal"}


def test_the_qd1_ladder(tmp_path):
    done = vbench(
        "run",
        "proxmox-qd1",
        "--out",
        tmp_path,
        "--set",
        "run.iterations=2",
        "--set",
        "workloads.qd1.bs=4k",
    )
    assert "Building" not in done.stderr
    assert "--scale full would take" in done.stderr
    rows = samples(tmp_path, machine="all", metric="latency_mean", valid="true")
    assert {row["variant"] for row in rows} >= RUNGS
    for row in rows:
        same = {key: row[key] for key in ("variant", "iteration", "machine")}
        iops = float(samples(tmp_path, metric="iops", **same)[0]["value"])
        # At depth 1, one request after another fills the time.
        assert 0.5 < iops * float(row["value"]) <= 1.01
    pinned = next(window for window in windows(tmp_path) if window["variant"] == "pinned")
    observed = {setting["name"]: setting["observed"] for setting in pinned["settings"]}
    assert (observed["aio of disk test"], observed["iothreads of disk test"]) == ("native", "1")
    assert observed["affinity of vcpu 0"].isdigit()
    spent = {
        row["case"]: float(row["value"])
        for row in samples(tmp_path, variant="pinned", iteration="1", metric="cpu_per_io")
    }
    assert min(spent["vcpu"], spent["iothread"]) > 0
    assert spent.pop("") == pytest.approx(sum(spent.values()))
    summary = json.loads((tmp_path / "summary.json").read_text())
    assert all(c["low"] <= c["change"] <= c["high"] for c in summary["comparisons"])
    page = (tmp_path / "report.html").read_text()
    assert "<svg" in page
    if info(tmp_path)["hosts"]["hv"]["guests"] != "KVM":
        assert "emulated" in summary["flags"]
        assert all("emulated" in text.lower() for text in (page, done.stdout, rows[0]["flags"]))


def test_two_guests_with_virtio_blk_and_a_job_file(tmp_path):
    write(
        tmp_path,
        "[global]\r\nioengine=libaio\r\ndirect=1\r\n[j]\r\nrw=randrw\r\nnumjobs=2\r\n",
        "j.fio",
    )
    text = (
        MINIMAL + 'job_file = "j.fio"\n[tune.iothread]\naio = "threads"\n[tune.pin]\nemulator = "0"'
    )
    sets = ["--set", "guests.vm.count=2", "--set", "guests.vm.disks.test.bus=virtio"]
    sets += ["--set", "run.min_overlap=0", "--set", "run.series=250ms"]
    vbench("run", write(tmp_path, text), "--out", tmp_path / "out", *BRIEF, *sets)
    assert {len(line["points"]) for line in windows(tmp_path / "out")[0]["series"]} == {4}
    assert "Time series" in (tmp_path / "out/report.html").read_text()
    for case in ("read", "write"):
        rows = samples(tmp_path / "out", metric="iops", case=case, valid="true")
        iops = {row["machine"]: float(row["value"]) for row in rows}
        assert iops["all"] == pytest.approx(iops["vm-0"] + iops["vm-1"])


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_installed_it_runs_from_anywhere(tmp_path, source):
    site = tmp_path / "site"
    target = f"git+file://{ROOT}"
    if source == "wheel":
        build = [sys.executable, "-m", "build", "--outdir", tmp_path / "dist", ROOT]
        subprocess.run(build, check=True, capture_output=True)
        target = next(tmp_path.glob("dist/*.whl"))
    pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--target", site]
    subprocess.run([*pip, target], check=True)
    packages = {path.name for path in site.iterdir() if "-info" not in path.name}
    assert packages == {"bin", "vbench", "vbench_plugins"}
    options = {"cwd": tmp_path, "env": {**os.environ, "PYTHONPATH": str(site)}}
    where = vbench(
        "-c", "import vbench; print(vbench.__file__)", command=[sys.executable], **options
    )
    assert where.stdout.startswith(str(site))
    only = [
        "--only",
        "untuned" if source == "wheel" else "bare-metal",
        "--set",
        "workloads.qd1.bs=4k",
    ]
    vbench("run", "proxmox-qd1", *only, *BRIEF, command=[site / "bin/vbench"], **options)
    assert samples(next(tmp_path.glob("results/proxmox-qd1-*")), valid="true")


@pytest.mark.full
def test_an_ordinary_user_builds_an_image_with_additions_and_runs_it():
    as_user = {}
    home = Path(tempfile.mkdtemp(prefix="user-", dir="/var/tmp"))
    try:
        environment = {"PATH": "/usr/bin:/bin", "HOME": str(home)}
        if os.geteuid() == 0:
            nobody = pwd.getpwnam("nobody")
            as_user = {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
            os.chown(home, nobody.pw_uid, nobody.pw_gid)
        # A copy, since the checkout may lie where that user can't look.
        command = copy_of_vbench(home, environment)
        write(home, '#!/bin/sh\njq --version >&2\nexec /usr/bin/fio "$@"\n', "wrapper")
        text = MINIMAL + (
            '[images.guest]\npackages = ["jq"]\nfiles."/usr/local/bin/fio" = "wrapper"\n'
            '[variants.guest]\ntune.iothread = {}\ntune.pin.vcpus = "0"\n'
            '[variants.host]\nunset = ["guests.vm"]\n'
        )
        options = {"cwd": home, "env": environment, "command": command, **as_user}
        done = vbench("run", write(home, text), "--out", "out", "--tune-host", *BRIEF, **options)
        assert "Building the image guest" in done.stderr
        assert {row["variant"] for row in samples(home / "out", valid="true")} == {"guest", "host"}
        said = [path.read_text() for path in home.glob("out/raw/*/1/io/*.stderr")]
        assert [text[:3] for text in said] == ["jq-", "jq-"]
        vbench("image", "prune", "--all", **options)
        assert not list(home.glob(".cache/vbench/images/*"))
    finally:
        shutil.rmtree(home)


def copy_of_vbench(home, environment):
    packages = next(Path(sys.prefix).glob("lib/python*/site-packages"))
    subprocess.run(["cp", "-r", "--reflink=auto", packages, home / "lib"], check=True)
    for name in ("vbench", "plugins/vbench_plugins", "images"):
        shutil.copytree(ROOT / name, home / "lib" / Path(name).name)
    subprocess.run(["chmod", "-R", "a+rX", home / "lib"], check=True)
    environment["PYTHONPATH"] = str(home / "lib")
    return [os.path.realpath(sys.executable), "-m", "vbench"]


def test_an_adaptive_run_with_a_gate(tmp_path):
    text = """
        [run]
        iterations = { min = 5, max = 9, precision = "40%" }
        warmup = 0
        measure = "completion"
        [workloads.command]
        run = "sleep 0.2"
        [variants.old]
        [variants.new]
        set."workloads.command.run" = "sleep 0.5"
        [[claims]]
        id = "no-slower"
        metric = "elapsed"
        of.variant = "new"
        change.max = "5%"
        gate = true
    """
    out = tmp_path / "out"
    done = vbench("run", write(tmp_path, text), "--tune-host", "--out", out, status=3)
    outcome = "each comparison settled or known to a precision of 40.0%"
    assert f"Stopped after 5 iterations, with {outcome}" in done.stdout
    assert json.loads((out / "summary.json").read_text())["claims"][0]["verdict"] == "contradicted"
    assert vbench("report", out, "--format", "junit", status=3).stdout == done.stdout
    assert 'failures="1"' in (out / "junit.xml").read_text()


def test_a_test_disk_in_memory_is_measured_only_on_request_and_called_that(tmp_path):
    text = '[hosts.hv]\ndisks.test.size = "4MiB"\n[workloads.fio]\ndirect = false\n'
    site = write(tmp_path, '[hosts.hv]\ndisks.test.dir = "/dev/shm"\n', "site.toml")
    out = tmp_path / "out"
    arguments = ["run", write(tmp_path, text), "--site", site, "--out", out, *BRIEF]
    assert "would not measure storage" in vbench(*arguments, status=2).stderr
    done = vbench(*arguments, "--set", "run.allow_ram=true")
    assert info(out)["hosts"]["hv"]["disk test filesystem"] == "tmpfs"
    assert "in-memory" in info(out)["flags"]
    for text in (done.stdout, (out / "report.html").read_text()):
        assert "it is in /dev/shm, and tmpfs is memory" in text


def test_a_missing_qemu_is_told_before_any_disk_is_filled(tmp_path):
    programs = tmp_path / "bin"
    programs.mkdir()
    for program in Path("/usr/bin").iterdir():
        if not program.name.startswith(("qemu-system", "kvm")):
            (programs / program.name).symlink_to(program)
    scenario, env = write(tmp_path, MINIMAL), {**os.environ, "PATH": str(programs)}
    said = vbench("run", scenario, "--out", tmp_path / "out", status=1, env=env).stderr
    assert "libvirt finds no QEMU" in said and "Filling" not in said
