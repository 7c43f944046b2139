import pytest

from tests.helpers import BRIEF, info, samples, traces, vbench, windows, write

pytestmark = pytest.mark.full


def test_the_ladder_over_nvme_tcp(lab, tmp_path):
    before = [lab.ssh("cat /proc/cmdline"), lab.dump("storage")]
    vbench(
        "run",
        "proxmox-qd1",
        "--site",
        lab.site,
        "--out",
        tmp_path,
        *BRIEF,
        "--set",
        "workloads.qd1.bs=4k",
    )
    run = info(tmp_path)
    assert {v["name"]: v["skipped"] for v in run["variants"] if v["skipped"]} == {
        "cstates": "the CPUs of hv have no idle states"
    }
    seen = {
        w["variant"]: {s["name"]: s["observed"] for s in w["settings"]} for w in windows(tmp_path)
    }
    assert len(seen) == len(samples(tmp_path, machine="all", metric="iops", valid="true")) == 8
    assert seen["untuned"] == {"bus of disk test": "scsi"}
    assert seen["mitigations-off"] == {
        "bus of disk test": "scsi",
        "iothreads of disk test": "1",
        "aio of disk test": "native",
        "adaptive-rx of data0": "0",
        # To an e1000e, the 1 that was asked for would mean an adaptive mode.
        "rx-usecs of data0": "0",
        "irqbalance": "paused",
        # The NIC is on node 1, which has CPUs 2 and 3.
        "IRQ affinity of data0": "2",
        "affinity of iothread": "3",
        "affinity of vcpu 0": "2",
        "idle driver": "haltpoll",
        "idle governor": "haltpoll",
        "kernel argument mitigations=off": "present",
    }
    counters = {
        row["metric"]: float(row["value"])
        for row in samples(tmp_path, variant="pinned", machine="vm-0")
    }
    assert counters["kvm_exits"] > counters["iops"]
    assert 0 <= counters["steal"] < 1
    host = run["hosts"]["hv"]
    assert (host["guests"], host["disk test"]) == ("KVM", "NVMe/TCP from storage at 198.18.0.2")
    assert "the system's daemon" in host["libvirt"]
    assert (
        "<seclabel type='dynamic' model='apparmor'"
        in (tmp_path / "raw/untuned/1/vm-0.xml").read_text()
    )
    assert "emulated" in run["flags"]
    assert "kexec" in (tmp_path / "report.html").read_text()
    assert [lab.ssh("cat /proc/cmdline"), lab.dump("storage")] == before
    assert "vbench" not in lab.dump()


def test_kvm_s_counters_need_no_debugfs(lab, tmp_path):
    assert "debugfs" not in lab.ssh("cat /proc/mounts")
    only = ["--only", "pinned", "--only", "haltpoll", "--set", "workloads.qd1.bs=4k"]
    vbench(
        "run",
        "proxmox-qd1",
        "--site",
        lab.site,
        "--out",
        tmp_path,
        *BRIEF,
        *only,
        "--set",
        "run.measure=5s",
    )
    for variant in ("pinned", "haltpoll"):
        rows = samples(tmp_path, variant=variant, machine="vm-0", valid="true")
        counters = {row["metric"]: float(row["value"]) for row in rows}
        print(variant, counters)
        assert counters["kvm_exits"] > counters["kvm_halt_exits"] >= 0
        assert counters["kvm_irq_injections"] > 0 and counters["pinned_interrupts"] > 0
        assert counters["halt_poll_hits"] >= 0 and counters["halt_poll_misses"] >= 0
        assert 0 < counters["vcpu_wait"] < 1


def test_doctor(lab):
    said = vbench("doctor", "--site", lab.site).stdout
    assert "e1000e, 1000 Mbit/s, NUMA node 1, local CPUs 2-3" in said
    assert "runs, without cstates" in said
    assert "Core-to-core latency on hv (emulated)" in said


def test_lab_makes_its_own_hosts_and_removes_them(tmp_path):
    before = traces()
    text = '[hosts.hv]\ndisks.test.size = "4MiB"\ntune.sysctl.values."vm.swappiness" = 3\n[workloads.fio]'
    vbench("run", write(tmp_path, text), "--lab", "--out", tmp_path / "out", *BRIEF)
    assert info(tmp_path / "out")["hosts"]["hv"]["hostname"] == "lab-hv"
    assert samples(tmp_path / "out", valid="true", flags="emulated shortened")
    assert traces() <= before
