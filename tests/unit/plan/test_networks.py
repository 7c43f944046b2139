import json

import pytest

from tests.helpers import machine, plan, trial
from vbench.api import InputError, Nic, Probe, Reading, ToolError
from vbench.scenario.site import Site, SiteHost
from vbench_plugins.workloads.command import AnyCommand, CommandParams
from vbench_plugins.workloads.iperf3 import Iperf3
from vbench_plugins.workloads.qperf import Qperf

SITE = Site(default=SiteHost(tune=True, nics={"data": "eth0"}))
UPLINK = {"eth0": Nic(["eth0"], ["eth0"], True, (), ["198.18.0.9"], {"mtu": "1500"})}


def nfv(*sets, scale="full", **facts):
    return plan("lenovo-nfv", scale, sets, facts=machine(**{"nics": UPLINK, **facts}), site=SITE)


def test_the_full_study():
    made = nfv()
    assert (len(made.trials), made.iterations, made.obstacles) == (24, 100, [])
    largest = made.trials[2]
    tasks = largest.windows[0].tasks()
    assert (
        len({nic.address for guest in largest.guests.values() for nic in guest.nics.values()})
        == 404
    )
    assert [(task.machine, task.server.machine) for task in tasks] == [
        (f"client-{n}", f"server-{n}") for n in range(200)
    ]
    assert {tuple(task.server.via) for task in tasks} == {("router-0", "router-1")}
    assert largest.guests["client-0"].nics["data"].mtu == 1450


@pytest.mark.parametrize(
    ("sets", "hosts"),
    [
        (["topology.layout=A"], "hv peer hv hv peer peer"),
        (["topology.layout=B"], "peer hv hv hv peer peer"),
        (["topology.layout=C"], "hv hv hv hv peer peer"),
        (
            ["topology.layout=C", "topology.routers_on=peer", "topology.spread=true"],
            "peer peer hv peer peer hv",
        ),
        (["topology.layout=D"], "edge edge hv hv peer peer"),
    ],
)
def test_layouts(sets, hosts):
    guests = nfv("topology.vms=4", *sets).trials[0].guests
    assert " ".join(guest.host for guest in guests.values()) == hosts


def test_reserved_keeps_the_others_off_the_last_core():
    made = nfv("topology.vms=2")
    assert trial(made, "pinned").guests["client-0"].pins == {}
    guests = trial(made, "reserved").guests
    assert guests["router-0"].pins["vcpu:0"] == (15,)
    assert set(range(32)) - set(guests["client-0"].pins["all"]) == {15, 31}


def test_l3_ways_are_taken_from_everyone_else():
    def probe(knob, value):
        return Probe([Reading("x", value, "MB:0=100 L3:0=7ff;1=7ff")])

    settings = trial(nfv("topology.vms=2", scale="future", probe=probe), "l3-cache").settings
    ways = next(setting for setting in settings if setting.name == "2 ways of L3")
    assert [op.get("text") for op in ways.create[1:]] == [
        "L3:0=3;1=3\n",
        "15,31\n",
        "L3:0=7fc;1=7fc\n",
    ]
    assert ways.remove[0]["text"] == "L3:0=7ff;1=7ff\n"


@pytest.mark.parametrize(
    ("sets", "facts", "cause"),
    [
        (["networks.transit.mtu=1500"], {}, "MTU of at most 1450"),
        (
            ["networks.transit.kind=bridge"],
            {"control_nics": ["eth0"]},
            "carries the control connection",
        ),
        (["topology.vms=3"], {}, "3 is not valid"),
        (["guests.router.forward=false"], {}, "client-0 has no route to server-0"),
        (["workloads.latency.measure=1.5s"], {}, "whole number of seconds"),
        (["tune.rx-batch.frames=65"], {}, "65 is not valid"),
        (["topology.vms=200"], {"memory": 24 << 30}, "need 59.97 GiB"),
        ([], {"privileged": False}, "need root"),
    ],
)
def test_refusals(sets, facts, cause):
    with pytest.raises(InputError, match=cause):
        nfv("sweep.vms.values=[2]", *sets, **facts).refuse_obstacles()


@pytest.mark.parametrize(
    ("line", "value"),
    [
        ("bw = 1.5 GB/sec", 12e9),
        ("bw = 941 Mb/sec", 941e6),
        ("bw = 1,000 bytes/sec", 8000),
        ("latency = 1.09 ms", 1.09e-3),
    ],
)
def test_qperf_units(line, value):
    found, *_ = Qperf().parse(f"tcp_bw:\n    {line}\n", None).measurements
    assert found.value == pytest.approx(value)


SILENT = {"start": {}, "end": {"sum_sent": {"bytes": 9}, "sum_received": {"bits_per_second": 0}}}


@pytest.mark.parametrize(
    ("tool", "output", "cause"),
    [
        (Qperf(), "tcp_bw:\n    bw = 0 bytes/sec\n", "received nothing"),
        (Qperf(), "failed to connect", "failed to connect"),
        (Iperf3(), "warning: x\n" + json.dumps(SILENT), "nothing was received"),
        (Iperf3(), '{"start": {}, "end": {}, "error": "the server is busy"}', "busy"),
        (Iperf3(), '{"start": {}, "end": {}}', "did not finish"),
    ],
)
def test_what_is_no_result(tool, output, cause):
    with pytest.raises(ToolError, match=cause):
        tool.parse(output, None)


def test_command_metrics():
    metrics = {"t": {"pattern": r"took (\S+) ms", "scale": 1e-3, "better": "lower", "pick": "last"}}
    params = CommandParams(run="x", metrics=metrics)
    assert AnyCommand().parse("took 1 ms\ntook 1,500.5 ms", params).measurements[0].value == 1.5005
    for output, cause in (
        ("took 1,5 ms", "not a number"),
        ("took nan ms", "not a number"),
        ("", "nothing"),
    ):
        with pytest.raises(ToolError, match=cause):
            AnyCommand().parse(output, params)


def test_a_command_on_a_host_needs_the_grant():
    with pytest.raises(InputError, match="needs the grant `tune`"):
        plan('[workloads.command]\nrun = "true"\nmeasure = "completion"\n').refuse_obstacles()


def test_each_bridge_has_a_mac_of_its_own_since_udev_would_give_cloned_hosts_the_same():
    settings = nfv(scale="quick").trials[0].settings
    adds = [s.create[0]["argv"] for s in settings if s.name.startswith("the bridge of")]
    macs = [argv[argv.index("address") + 1] for argv in adds]
    assert len(set(macs)) == len(macs) >= 4
