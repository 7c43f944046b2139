"""The real-time ladder's top rung under KVM, with a reboot of the host."""

import pytest

from tests.helpers import samples, vbench, windows

pytestmark = pytest.mark.full


def test_fifo_vcpus_on_isolated_cpus(lab, tmp_path):
    site, out = lab.site_with(tmp_path, "tune = true\nreboot = true"), tmp_path / "out"
    sets = ["guests.rt.boot_timeout=8min", "guests.neighbour.boot_timeout=8min", "run.measure=10s"]
    sets += ["workloads.spin.enabled=false", "workloads.wake.interval=20ms"]
    sets += ["workloads.noise.stressors={ cpu = 1 }", "workloads.wake.histogram=2ms"]
    options = [word for one in sets for word in ("--set", one)]
    vbench("run", "realtime", "--site", site, "--only", "host-isolated", *options, "--out", out)
    (window,) = windows(out)
    seen = {(s["on"], s["name"]): s["observed"] for s in window["settings"]}
    assert seen["rt-0", "the vCPUs' policy"] == "fifo:1"
    assert (seen["hv", "isolated CPUs"], seen["rt-0", "isolated CPUs"]) == ("2-3", "1")
    assert not any("tick" in note or "real-time" in note for note in window["notes"])
    assert samples(out, metric="latency_max", valid="true")
    after = "cat /sys/devices/system/cpu/isolated /proc/sys/kernel/sched_rt_runtime_us"
    assert lab.ssh(after).split() == ["950000"]
