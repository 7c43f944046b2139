"""Real guests that migrate between two roles on this machine, each with a daemon of its own."""

import os
import signal
import subprocess
from pathlib import Path

import pytest

from tests.helpers import samples, start_vbench, traces, vbench, wait_until, windows, write

pytestmark = [pytest.mark.guest, pytest.mark.skipif(os.geteuid() != 0, reason="networks need root")]
SLOW = ["--only", "pre-copy", "--set", "variants.pre-copy.tune.bandwidth.rate=40Mbit/s"]


def totals(out, **matching):
    rows = samples(out, machine="all", valid="true", **matching)
    return {row["metric"]: float(row["value"]) for row in rows}


def test_a_guest_moves_while_it_serves(tmp_path):
    sets = ["--set", "variants.limited.tune.bandwidth.rate=500Mbit/s", "--set", "run.measure=11s"]
    sets += ["--set", "workloads.writer.memory=48MiB"]
    done = vbench("run", "live-migration", "--only", "limited", *sets, "--out", tmp_path)
    found = totals(tmp_path, workload="service")
    assert 0 < found["post_copy_pause"] < found["migration_time"] < 8 and "downtime" not in found
    assert 100e6 < found["migration_bytes"] < 300e6 and found["post_copy_faults"] > 0
    # The guest waits for its pages far longer than it pauses, and it serves for most of the rest.
    stalled = found["dip"] * found["migration_time"]
    assert max(0.1, found["post_copy_pause"]) < stalled < 0.6 * found["migration_time"]
    assert found["post_copy_pause"] - 0.1 < found["stall"] < found["migration_time"]
    assert 0 < found["boot_time"] < 120
    # Without the limit it would go several times as fast.
    assert 8 * found["migration_bytes"] / found["migration_time"] < 550e6
    assert "service dip" in done.stdout and "Post-copy has no `downtime`" in done.stdout
    assert "The rate of service during the migration" in (tmp_path / "report.html").read_text()
    vbench("export", tmp_path, "limited", "--format", "libvirt")
    assert "--postcopy" in (tmp_path / "export/limited/libvirt/migrate.sh").read_text()


@pytest.mark.full
def test_two_guests_move_with_their_disks_and_each_window_has_its_own_boot(tmp_path):
    text = """
        [run]
        iterations = 1
        warmup = "1s"
        measure = "16s"
        [hosts.hv]
        [hosts.peer]
        [guests.vm]
        host = "hv"
        count = 2
        memory = "256MiB"
        disks.test = { size = "16MiB" }
        [migration]
        max_downtime = "1s"
        [workloads.fio]
        rw = "randwrite"
        options = { rate_iops = 300 }
        [sweep.bs]
        key = "workloads.fio.bs"
        values = ["4k", "8k"]
        [tune.compression]
        [tune.pin]
        vcpus = "0-1"
    """
    out = tmp_path / "out"
    done = vbench("run", write(tmp_path, text), "--out", out)
    for size in ("4k", "8k"):
        each = samples(out, metric="migration_bytes", bs=size)
        assert [row["machine"] for row in each] == ["vm-0", "vm-1", "all"]
        found = totals(out, bs=size)
        assert 0 < found["downtime"] < found["migration_time"] and 0 < found["dip"] < 1
    assert totals(out, bs="4k")["boot_time"] != totals(out, bs="8k")["boot_time"]
    assert "may not count the time for which that guest stood still" in done.stdout


@pytest.mark.full
@pytest.mark.parametrize(
    ("sets", "reason"),
    [
        (SLOW, "it had not ended when the window did"),
        (
            [
                *("--only", "pre-copy", "--set", "variants.pre-copy.tune.bandwidth.rate=400Mbit/s"),
                *("--set", "migration.max_downtime=1ms", "--set", "workloads.writer.memory=32MiB"),
            ],
            "it did not converge in 9 s. After",
        ),
    ],
)
def test_one_that_never_ends_is_named(tmp_path, sets, reason):
    vbench("run", "live-migration", *sets, "--out", tmp_path, status=1)
    window = windows(tmp_path)[-1]
    assert window["reason"].startswith(f"the guest vm-0 did not migrate to peer: {reason}")


@pytest.mark.full
@pytest.mark.parametrize("is_needed", [True, False])
def test_auto_converge_counts_only_if_it_slowed_the_guest(tmp_path, is_needed):
    tune = "variants.auto-converge.tune"
    sets = [f"{tune}.auto-converge.if_needed=false", "migration.max_downtime=10s"]
    if is_needed:
        sets[1:] = [f"{tune}.bandwidth.rate=400Mbit/s", "migration.max_downtime=400ms"]
        sets += ["workloads.writer.memory=32MiB", "run.measure=45s"]
    options = ["--only", "auto-converge", *(word for one in sets for word in ("--set", one))]
    vbench("run", "live-migration", *options, "--out", tmp_path, status=0 if is_needed else 1)
    last = windows(tmp_path)[-1]
    assert last["valid"] if is_needed else "auto-converge never slowed the guest" in last["reason"]


def arriving():
    listing = subprocess.run(["ps", "-wweo", "pid,args"], capture_output=True, text=True).stdout
    return [int(line.split()[0]) for line in listing.splitlines() if "-incoming defer" in line]


@pytest.mark.full
@pytest.mark.parametrize("victim", ["vbench", "the destination's QEMU"])
def test_a_kill_in_mid_migration_leaves_nothing(tmp_path, victim):
    before = traces()
    with start_vbench("run", "live-migration", *SLOW, "--out", tmp_path) as process:
        (qemu,) = wait_until(arriving)
        wait_until(lambda: int(Path(f"/proc/{qemu}/statm").read_text().split()[1]) > 12000)
        os.kill(process.pid if victim == "vbench" else qemu, signal.SIGKILL)
        process.communicate(timeout=120)
    wait_until(lambda: traces() <= before, 60)
    if victim != "vbench":
        assert "did not migrate to peer" in windows(tmp_path)[0]["reason"]
