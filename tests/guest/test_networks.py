import os
import re

import pytest

from tests.helpers import info, samples, vbench, windows, write

pytestmark = [pytest.mark.guest, pytest.mark.skipif(os.geteuid(), reason="networks need root")]
ONLY_BANDWIDTH = [
    "--set",
    "workloads.latency.enabled=false",
    "--set",
    "workloads.jitter.enabled=false",
]


def assert_crossed_both_routers(out):
    for window in (w for w in windows(out) if w["window"] == "bandwidth"):
        value = {(s["machine"], s["metric"]): s["value"] for s in window["samples"]}
        for router in ("router-0", "router-1"):
            assert 0.4 < value[router, "forwarded_throughput"] / value["all", "throughput"] < 2


def test_the_nfv_study(tmp_path):
    links = set(os.listdir("/sys/class/net"))
    everything = ["--set", 'variants.all.extends=["reserved", "renice", "ionice-rt", "rx-batch"]']
    done = vbench(
        "run", "lenovo-nfv", "--out", tmp_path, *everything, "--only", "baseline", "--only", "all"
    )
    assert_crossed_both_routers(tmp_path)
    measured = {
        (row["workload"], row["metric"])
        for row in samples(tmp_path, machine="client-0", valid="true")
    }
    assert measured >= {
        ("bandwidth", "throughput"),
        ("latency", "latency_mean"),
        ("jitter", "jitter"),
        ("jitter", "loss"),
    }
    tuned = next(window for window in windows(tmp_path) if window["variant"] == "all")
    seen = {(s["on"], s["name"]): s["observed"] for s in tuned["settings"]}
    assert (seen["router-1", "nice"], seen["router-1", "I/O priority"]) == ("-10", "realtime:0")
    assert seen["router-0", "rx-frames of inside"] == "10"
    assert seen["router-0", "affinity of vcpu 0"] not in seen["server-0", "affinity of vcpu"].split(
        ","
    )
    assert "ionice can have no effect" in (tmp_path / "report.html").read_text()
    assert "baseline lacks ksm" in done.stdout
    assert set(os.listdir("/sys/class/net")) == links


@pytest.mark.full
def test_every_layout(tmp_path):
    sweep = ["--set", 'sweep.layout={key = "topology.layout", values = ["A", "B", "C", "D"]}']
    vbench("run", "lenovo-nfv", "--out", tmp_path, "--only", "baseline", *ONLY_BANDWIDTH, *sweep)
    assert sorted(window["params"]["layout"] for window in windows(tmp_path)) == list("ABCD")
    assert_crossed_both_routers(tmp_path)


@pytest.mark.full
def test_the_papers_ten_guests_overlap(tmp_path):
    sets = ["topology.vms=10", "run.measure=20s", "run.min_overlap=95%"]
    vbench(
        "run",
        "lenovo-nfv",
        "--out",
        tmp_path,
        "--only",
        "baseline",
        *(w for s in sets for w in ("--set", s)),
    )
    assert [window["timing"]["overlap"] >= 0.95 for window in windows(tmp_path)] == [True] * 3
    assert len(samples(tmp_path, workload="bandwidth", metric="throughput")) == 6


PAIR = """
[run]
iterations = 1
warmup = "1s"
measure = "2s"
min_overlap = "50%"
[networks.lan]
hosts = ["hv", "peer"]
mtu = 9000
subnet = "198.19.200.0/24"
[hosts.hv]
[hosts.peer]
[guests.vm]
host = "hv"
count = 2
memory = "192MiB"
nics.data = { network = "lan", address = "198.19.200.50" }
"""


def test_workloads_share_a_window_over_a_bridge_to_a_host(tmp_path):
    text = (
        PAIR
        + """
    [workloads.tcp]
    use = "iperf3"
    server = "peer"
    rate = "20Mbit/s"
    [workloads.look]
    use = "command"
    with = "tcp"
    run = 'sleep $VBENCH_SECONDS; echo "[info] mtu: $(cat /sys/class/net/data/mtu)"; echo "{\\"n\\": [$VBENCH_INDEX]}"'
    metrics.mtu = { pattern = 'mtu: (\\d+)', better = "higher" }
    metrics.index = { json = "n.0", better = "higher", combine = "sum" }
    [workloads.noise]
    use = "command"
    on = "vm-0"
    background = true
    run = "sleep $VBENCH_SECONDS"
    """
    )
    vbench("run", write(tmp_path, text), "--out", tmp_path / "out")
    (window,) = windows(tmp_path / "out")
    total = {s["metric"]: s["value"] for s in window["samples"] if s["machine"] == "all"}
    assert (total["mtu"], total["index"]) == (9000, 1)
    assert total["throughput"] == pytest.approx(40e6, rel=0.2)
    assert 0 <= window["timing"]["skew"] < 1
    assert info(tmp_path / "out")["background"] == ["noise"]


@pytest.mark.full
def test_a_late_tool_and_a_guest_that_dies_are_named(tmp_path):
    text = (
        PAIR
        + """
    [workloads.work]
    use = "command"
    warmup = 0
    run = "sleep 2; echo 1"
    metrics.one = { pattern = "(1)", better = "higher", combine = "sum" }
    [sweep.fate]
    key = "workloads.work.run"
    values = ["sleep $((2 + 3 * VBENCH_INDEX)); echo 1", "sleep 1; [ $VBENCH_INDEX = 0 ] || echo o >/proc/sysrq-trigger; sleep 1; echo 1"]
    labels = ["late", "dies"]
    """
    )
    # With this seed, the late window comes first.
    vbench("run", write(tmp_path, text), "--out", tmp_path / "out", "--seed", 0, status=1)
    late, dies = windows(tmp_path / "out")
    assert re.search(r"overlapped for 0% .* vm-1 started [23]\.\d s late", late["reason"])
    assert dies["reason"].startswith("the guest vm-1 has stopped")
    assert not samples(tmp_path / "out", fate="dies", machine="all")
    assert not samples(tmp_path / "out", valid="true")
