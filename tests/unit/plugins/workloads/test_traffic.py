"""uperf, netperf, file copies and iSCSI: their commands and their parsers."""

import json
import re

import pytest
from lxml import etree

from tests.helpers import FIXTURES, plan, write
from vbench.api import THROUGHPUT, Timeline
from vbench.model.errors import InputError, ToolError
from vbench.scenario.site import Site
from vbench_plugins.workloads import iperf3
from vbench_plugins.workloads.netperf import Netperf
from vbench_plugins.workloads.shapes import TrafficShape
from vbench_plugins.workloads.transfer import Transfer, copier
from vbench_plugins.workloads.uperf import Uperf, UperfParams

PAIR = '[guests.vm]\n[workloads.net]\nuse = "uperf"\nserver = "vm"\n'


def figures(plugin, text, params=None):
    return {m.metric.name: m.value for m in plugin.parse(text, params).measurements}


@pytest.fixture
def supplied(tmp_path):
    (tmp_path / "uperf").write_text("#!/bin/sh\n")
    return Site.read(write(tmp_path, '[tools]\nuperf = "uperf"\n', "site.toml"))


@pytest.mark.parametrize(
    ("name", "megabits"),
    [
        ("lkp-buffer-warnings", 54.89),
        ("lkp-spaces-collapsed", 72.11),
        ("uperf-manual-old-format", 54.07),
    ],
)
def test_uperf_leaves_out_setting_up(corpus, name, megabits):
    text = (corpus / f"uperf-output/{name}.txt").read_text()
    assert figures(Uperf(), text)["throughput"] == pytest.approx(megabits * 1e6)


def test_uperf_transactions_are_round_trips(corpus):
    found = figures(Uperf(), (corpus / "uperf-output/pbench-raw-rr-64b-1thr.txt").read_text())
    # uperf's own table has 647,863 round trips of 92.64 µs, in 1,295,725 flowops.
    assert found["transactions"] == pytest.approx(647863 / 60, rel=0.005)
    assert found["latency_mean"] == pytest.approx(92.64e-6, rel=0.005)
    stream = figures(Uperf(), (corpus / "uperf-output/pbench-raw-stream-64b-1thr.txt").read_text())
    assert stream == {"throughput": pytest.approx(59417760 * 64 * 8 / 60, rel=0.005)}


def test_uperf_leaves_out_the_warm_up_and_the_idle_last_tick():
    ticks = [(0, 0), (1000, 10), (2000, 1010), (3000, 2010), (4200, 2500)]
    text = "Starting 5 threads running profile:vbench-warmup-1 ...\n" + "".join(
        f"timestamp_ms:{t}.0 name:Txn2 nr_bytes:{600 * n} nr_ops:{n}\n" for t, n in ticks
    )
    expected = {"latency_mean": 0.01, "transactions": 500, "throughput": 4.8e6}
    assert figures(Uperf(), text, UperfParams()) == pytest.approx(expected)
    with pytest.raises(ToolError, match="Slave aborted"):
        Uperf().parse(text + "*** Slave aborted! ***\n", None)


def test_a_profile_reaches_only_the_server(corpus, supplied, tmp_path):
    for path in sorted((corpus / "uperf-profiles").iterdir()):
        text = path.read_text()
        (tmp_path / "p.xml").write_text(text, encoding="utf-16")
        names = set(re.findall(r"\$(\w+)", text))
        variables = "".join(f'variables.{n} = "{"tcp" if "proto" in n else 2}"\n' for n in names)
        try:
            made = plan(PAIR + 'profile = "p.xml"\n' + variables, site=supplied, folder=tmp_path)
        except InputError as error:
            assert re.search("vsock|no transaction is timed", error.message), path
            continue
        profile = made.trials[0].tasks()[0].job.files["profile.xml"]
        assert set(re.findall(r"remotehost=([^\s\"]*)", profile)) == {"127.0.0.1"}, path
        assert "$" not in profile and etree.fromstring(profile).tag == "profile"


def test_netperf_stands_in_only_when_skipping_is_allowed(supplied):
    with pytest.raises(InputError, match="has no uperf"):
        plan(PAIR).refuse_obstacles()
    skipping = ['run.unavailable="skip"']
    made = plan(PAIR + "connections = 3\n", sets=skipping)
    (workload,) = made.trials[0].windows[0].workloads
    assert (workload.plugin, workload.params.connections) == ("netperf", 3)
    assert made.flags == ["substituted"]
    made = plan(PAIR, sets=skipping, site=supplied)
    assert not made.flags and made.images["guest"].files[0][0] == "/usr/local/bin/uperf"


def test_netperf_s_own_formats(corpus):
    folder = corpus / "netperf-output"
    many = Netperf().parse((folder / "lkp-sctp-stream-many.txt").read_text(), None)
    assert len(many.parts) == 64
    assert many.parts["#1"].measurements[0].value == pytest.approx(7572.02e6)
    udp = Netperf().parse((folder / "lkp-udp-stream-16-clients.txt").read_text(), None)
    assert udp.parts["#1"].measurements[0].value == pytest.approx(61689.4e6)
    omni = "\n".join(json.loads((folder / "pkb-omni-csv-lines.json").read_text())[0])
    assert figures(Netperf(), omni)["transactions"] == 1405.5


def test_a_netperf_that_ends_early_or_is_missing_is_refused():
    block = "MIGRATED TCP MAERTS TEST from x\nThroughput,Throughput Units,Elapsed Time (sec)\n5.0,10^3bits/s,{}\n"
    two = TrafficShape(shape="stream", connections=2)
    whole = "Seconds wanted: 2\n" + block.format("2.00")
    assert figures(Netperf(), whole + block.format("1.79"), two) == {"throughput": 10_000}
    for text, cause in ((whole + block.format("0.07"), "ended after 0.07"), (whole, "1 results")):
        with pytest.raises(ToolError, match=cause):
            Netperf().parse(text, two)


@pytest.mark.parametrize(
    "damage",
    [
        lambda d: d[:-1] + b"?",
        lambda d: d[:-1],
        lambda d: d + b"?",
        lambda d: d[1 << 20 :] + d[: 1 << 20],
    ],
)
def test_a_damaged_copy_is_noticed(tmp_path, damage):
    data, path = copier.block(0) + copier.block(1), tmp_path / "copy"
    path.write_bytes(data)
    assert copier.verified_bytes(str(path), len(data)) == len(data)
    path.write_bytes(damage(data))
    stream = {"copies": 1, "bytes": len(data), "seconds": 1}
    stream["verified"] = copier.verified_bytes(str(path), len(data))
    with pytest.raises(ToolError, match="differs"):
        Transfer().parse(json.dumps({"streams": [stream]}), None)


def test_a_key_without_the_secret_is_turned_away(monkeypatch):
    monkeypatch.setenv("VBENCH_SECRET", "theirs")
    message = copier.signed("key")
    assert copier.opened(message) == "key"
    monkeypatch.setenv("VBENCH_SECRET", "ours")
    with pytest.raises(SystemExit):
        copier.opened(message)


def profile_job(folder, site, text):
    write(folder, text, "p.xml")
    return plan(PAIR + 'profile = "p.xml"\n', site=site, folder=folder).trials[0].tasks()[0].job


def test_a_counted_profile_is_timed(supplied, tmp_path):
    job = profile_job(tmp_path, supplied, (FIXTURES / "tools/uperf-counted.xml").read_text())
    lengths = [dict(t.attrib) for t in etree.fromstring(job.files["profile.xml"])[0]]
    assert lengths == [{"iterations": "1"}, {"duration": "41s"}, {"iterations": "1"}]
    assert "counts its transactions" in job.notes[0]


def test_a_rate_is_not_taken_for_a_latency(supplied, tmp_path):
    counted = (FIXTURES / "tools/uperf-counted.xml").read_text()
    job = profile_job(tmp_path, supplied, counted.replace('iterations="20000"', 'rate="100"'))
    ours = etree.fromstring(job.files["profile.xml"]).get("name")

    def printed(name, wait):
        return (
            f"Starting 1 threads running profile:{name} ...\n"
            "Txn2 1.00MB / 10.00(s) = 632.00Kb/s 200op/s\n"
            f"write 1000 10.00us 0.00ns 1.00ms 1.00us\nread 1000 {wait} 0.00ns 1.00ms 1.00us\n"
        )

    assert figures(Uperf(), printed("theirs", "9.98ms"))["latency_mean"] == 0.01
    for text in (printed("theirs", "90.00us"), printed(ours, "8.00ms")):
        assert figures(Uperf(), text) == {"transactions": 100, "throughput": 632e3}
        assert "paused" in Uperf().parse(text, None).notes[0]


def test_iperf3_s_short_intervals_give_the_marks_and_longer_steps():
    rates = [100] * 5 + [100, 0, 0, 0, 150] + [80]
    fine = Timeline(THROUGHPUT, [(n / 10, rate) for n, rate in enumerate(rates, 1)])
    found = iperf3._in_longer_steps(fine)
    assert [rate for _, rate in found.points] == pytest.approx([100, 50, 80])
    assert found.marks[5:7] == pytest.approx([0.55, 0.95]) and found.tick == 0.1
