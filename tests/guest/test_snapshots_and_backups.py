"""Snapshots, backups and balloons of real guests under load."""

import json
import os
import re
import struct
import subprocess
from pathlib import Path

import pytest

from tests.guest.test_migration import totals
from tests.helpers import FIXTURES, start_vbench, traces, vbench, wait_until, windows, write

pytestmark = pytest.mark.guest
WRITER = """
[run]
iterations = 1
warmup = 0
measure = "20s"

[guests.vm]
memory = "256MiB"
disks.test = { size = "160MiB", format = "qcow2" }

[workloads.writer]
use = "command"
run = ["python3", "numbered_writes.py"]
files = ["numbered_writes.py"]
metrics.writes = { pattern = 'writes (\\d+)', better = "higher" }

[backup]
after = "10s"
rate = "20MB/s"
"""
BALLOON = """
[run]
iterations = 1
warmup = "1s"
measure = "8s"

[guests.vm]
memory = "512MiB"

[workloads.service]
use = "working-set"
size = "32MiB"
churn = "90%"
rate = 200

[balloon]
after = "2s"
to = "256MiB"

[monitors.memory]
always = true
"""


def run(out, *variants, sets=()):
    options = [word for variant in variants for word in ("--only", variant)]
    options += [word for one in sets for word in ("--set", one)]
    vbench("run", "backup-under-load", *options, "--out", out)
    return {name: totals(out, variant=name, workload="disk") for name in variants}


def test_a_stall_includes_the_time_for_which_the_guest_s_clock_stood_still(tmp_path):
    sets = ["run.measure=12s", "run.warmup=1s", "snapshot.after=6s"]
    found = run(tmp_path, "snapshot-memory", sets=sets)["snapshot-memory"]
    assert 0.05 < found["snapshot_pause"] <= found["snapshot_time"]
    assert -0.05 < found["stall"] - found["snapshot_pause"] < 0.5
    assert found["snapshot_removal_time"] > 0 and found["latency_max"] > 0


@pytest.mark.full
def test_the_whole_scenario(tmp_path):
    names = ("full", "limited", "incremental", "snapshot", "snapshot-memory", "snapshot-live")
    found = run(tmp_path, *names)
    print(found)
    assert found["snapshot-memory"]["stall"] > 3 * found["snapshot"]["stall"]
    assert found["snapshot-live"]["snapshot_pause"] < found["snapshot-live"]["snapshot_time"]
    assert found["full"]["backup_bytes"] == found["limited"]["backup_bytes"] == 256 << 20
    assert found["limited"]["backup_time"] == pytest.approx((256 << 20) / 50e6, rel=0.25)
    assert 0 < found["incremental"]["backup_bytes"] < 100e6
    assert all(0 <= one["dip"] <= 1 for one in found.values())
    assert "The rate of disk during" in (tmp_path / "report.html").read_text()


@pytest.mark.full
@pytest.mark.parametrize("incremental", [False, True])
def test_a_backup_has_the_disk_as_it_was_at_its_start(tmp_path, incremental):
    program = write(tmp_path, (FIXTURES / "numbered_writes.py").read_text(), "numbered_writes.py")
    writer = {}
    exec(program.read_text().partition("\nif __name__")[0], writer)
    out, kept = tmp_path / "out", Path(f"/var/tmp/kept-backup-{os.getpid()}")
    options = ["--set", f"backup.incremental={str(incremental).lower()}", "--out", out]
    with start_vbench("run", write(tmp_path, WRITER), *options) as process:
        (backup,) = wait_until(lambda: list(Path("/var/tmp").glob("vbench-*/*/backup-*.qcow2")))
        os.link(backup, kept)
        said = process.communicate(timeout=120)
    # An incremental backup names the disk as its backing file. Here it has all blocks itself.
    subprocess.run(["qemu-img", "rebase", "-u", "-b", "", kept])
    converted = subprocess.run(["qemu-img", "convert", "-O", "raw", kept, tmp_path / "raw"])
    kept.unlink()
    assert process.returncode == converted.returncode == 0, said

    data, size = (tmp_path / "raw").read_bytes(), writer["BLOCK"]
    blocks = [data[start : start + size] for start in range(0, len(data), size)]
    latest, at = max(struct.unpack_from(writer["HEAD"], block) for block in blocks)
    places = writer["places"](len(blocks))
    expected = {next(places): number for number in range(latest + 1)}
    assert len(expected) == len(blocks)
    for place, block in enumerate(blocks):
        number, seconds = struct.unpack_from(writer["HEAD"], block)
        assert number == expected[place] and block == writer["block"](number, seconds)

    (window,) = windows(out)
    start, end = window["timing"]["backup_start"], window["timing"]["backup_end"]
    (stdout,) = out.glob("raw/*/*/*/writer.vm-0.stdout")
    by_second = json.loads(stdout.read_text().splitlines()[0])
    # The program's own start takes an emulated guest up to a second.
    assert start - 1.5 < at < start + 0.5 and end - start > 1.5
    assert by_second[int(at) + 2] - latest > 100


@pytest.mark.full
def test_a_balloon_gives_the_host_its_memory_back(tmp_path):
    text = BALLOON + '[variants.shrink]\n[variants.none]\nset."balloon.enabled" = false\n'
    text += '[variants.grow]\ntune.balloon.to = "256MiB"\nset."balloon.to" = "512MiB"\n'
    text += '[variants.reporting]\nextends = "none"\ntune.free-page-reporting = {}\n'
    vbench("run", write(tmp_path, text), "--out", tmp_path / "out")
    names = ("shrink", "none", "grow", "reporting")
    found = {name: totals(tmp_path / "out", variant=name) for name in names}
    print(found)
    for name in ("shrink", "grow"):
        assert 0 < found[name]["balloon_time"] < 6 and 0 < found[name]["stall"] < 3
    for name in ("shrink", "grow", "reporting"):
        assert found[name]["memory_used"] < found["none"]["memory_used"] - (150 << 20)


@pytest.mark.full
@pytest.mark.parametrize(
    ("workload", "words"),
    [
        ('use = "working-set"\nsize = "300MiB"', "as when its guest's kernel kills it"),
        (
            'use = "command"\nsetup = "rmmod virtio_balloon"\nrun = "sleep $VBENCH_SECONDS"\n'
            'metrics.n = { pattern = "(.)", better = "higher" }',
            "vm-0 did not come to 256 MiB: its memory stays at 512 MiB",
        ),
    ],
)
def test_a_guest_that_can_t_follow_its_balloon_is_named(tmp_path, workload, words):
    text = re.sub(r'(?s)use = "working-set".*rate = 200', workload, BALLOON)
    vbench("run", write(tmp_path, text), "--out", tmp_path / "out", status=1)
    assert words in windows(tmp_path / "out")[0]["reason"]


@pytest.mark.full
def test_a_backup_that_outlasts_the_window_is_ended(tmp_path):
    sets = ["backup.incremental=true", "backup.rate=100kB/s", "run.measure=6s"]
    sets += ["run.warmup=15s", "workloads.disk.options.rate_iops=10,300"]
    options = [word for one in sets for word in ("--set", one)]
    vbench("run", "backup-under-load", "--only", "full", *options, "--out", tmp_path, status=1)
    assert "had not ended when the window did, after 2 s" in windows(tmp_path)[0]["reason"]


@pytest.mark.full
@pytest.mark.parametrize(
    ("variant", "sets", "sign"),
    [
        ("full", ["backup.rate=5MB/s"], "backup-*.qcow2"),
        ("incremental", ["variants.incremental.set.'backup.rate'=1MB/s"], "backup-*.qcow2"),
        ("snapshot", ["snapshot.remove_after=50s"], "vdb.qcow2"),
        ("snapshot-memory", [], "memory.img"),
    ],
)
def test_a_kill_in_the_midst_leaves_nothing(tmp_path, private_state, variant, sets, sign):
    options = [word for one in ("run.measure=70s", *sets) for word in ("--set", one)]
    before = traces()
    arguments = ["run", "backup-under-load", "--only", variant, *options, "--out", tmp_path]
    with start_vbench(*arguments) as process:
        wait_until(lambda: list(Path("/var/tmp").glob(f"vbench-*/*/{sign}")))
        process.kill()
        process.communicate(timeout=30)
    wait_until(lambda: traces() <= before and not list(private_state.glob("journal-*")), 30)
    assert windows(tmp_path) == []


SERVICE = """
[run]
iterations = 1
warmup = "2s"
measure = "10s"

[networks.lan]

[guests.vm]
memory = "512MiB"
disks.test = { size = "1GiB" }
nics.data.network = "lan"

[workloads.app]
on = "hv"
server = "vm"

[snapshot]
after = "3s"
memory = true
"""


@pytest.mark.full
@pytest.mark.skipif(os.geteuid() != 0, reason="networks need root")
@pytest.mark.parametrize(
    ("tool", "size", "error"),
    [("postgres", "scale=1", 0.3), ("http", "files=10", 0.3), ("valkey", "keys=1000", 1.0)],
)
def test_a_client_on_the_host_sees_the_pause(tmp_path, tool, size, error):
    sets = ["--set", f"workloads.app.use={tool}", "--set", f"workloads.app.{size}"]
    vbench("run", write(tmp_path, SERVICE), *sets, "--out", tmp_path / "out")
    found = totals(tmp_path / "out")
    print(found)
    assert found["stall"] == pytest.approx(found["snapshot_pause"], abs=error)
