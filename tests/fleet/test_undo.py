"""Each host tuning on each host. The fixtures check that every file is then as it was."""

import json
import time
from types import SimpleNamespace

import pytest

from tests.fleet.running import SMALL
from tests.helpers import builtin_plugins
from vbench.api import InputError, Tuning
from vbench.testbed.transport import calls

CPU = "/sys/devices/system/cpu"
TUNINGS = {
    "coalesce": 'nic = "data", adaptive_rx = false, rx_usecs = 1',
    "cstates": 'max_latency = "5us"',
    "governor": 'governor = "performance"',
    "host-haltpoll": 'poll = "50us"',
    "hugepage-pool": 'each_node = "2GiB"',
    "hugepages": 'on = "vm"',
    "irq": 'nic = "data", cpus = "rt.irq"',
    "ksm": "merge = true",
    "l3-cache": 'cpus = "rt.vcpu"',
    "numa": 'on = "hv", balancing = false, zone_reclaim = 1',
    "offload": 'nic = "data", features.tcp-segmentation-offload = false',
    "qeth": 'nic = "data"',
    "scheduler": 'on = "hv", migration_cost = "5ms", min_granularity = "10ms"',
    "sysctl": 'on = "hv", values = { "vm.dirty_bytes" = 1048576, "net.ipv4.tcp_rmem" = [1, 2, 3] }',
    "sysfs": 'on = "hv", values."/sys/kernel/mm/hugepages/hugepages-2048kB/nr_hugepages" = 3',
    "thp": 'on = "hv", mode = "always", defrag = "defer"',
    "tuned": 'profile = "virtual-host"',
    "xen-dom0": 'governor = "performance"',
}
# The tunings that a host refuses, with a part of the reason.
REFUSED = {
    "qeth": dict.fromkeys(("xeon", "epyc", "laptop", "altra", "locked"), "no qeth adapter"),
    "xen-dom0": dict.fromkeys(("xeon", "epyc", "laptop", "altra", "locked"), "not a Xen host"),
    "l3-cache": dict.fromkeys(("laptop", "altra", "locked"), "no L3 allocation"),
    "scheduler": {"locked": "lockdown"},
    "tuned": {"laptop": "not installed", "altra": "not installed", "locked": "boot loader"},
}
OF_GUESTS = {"bind-memory", "cpu", "domain-xml", "haltpoll", "ionice", "iothread", "memory"}
OF_GUESTS |= {"pin", "renice", "reserve", "rx-batch", "sev", "topology", "steady", "qm-options"}
OF_GUESTS |= {"fifo", "multifd", "compression", "auto-converge", "post-copy", "bandwidth", "limit"}
OF_GUESTS |= {"balloon", "free-page-reporting"}


def test_no_host_tuning_is_left_out():
    # The last two take a kernel's real cgroups, and are tested in the lab.
    own_tests = {"kernel-args", "isolate", "smc", "unthrottle", "memory-budget", "swap"}
    assert set(builtin_plugins().all(Tuning)) == {*TUNINGS, *OF_GUESTS, *own_tests}


@pytest.mark.parametrize("name", TUNINGS)
def test_it_holds_and_is_undone(host, name):
    line = f"{name} = {{ {TUNINGS[name]} }}"
    if name == "governor" and host.hardware.governor == "performance":
        line = line.replace("performance", "schedutil")
    if reason := REFUSED.get(name, {}).get(host.hardware.name):
        with pytest.raises(InputError, match=reason):
            host.trial(line)
        return
    with host.tuned_for(host.trial(line)) as proofs:
        assert proofs and [proof for proof in proofs if not proof.ok] == []
        assert [path for path in host.changes() if path.startswith("/")]


def test_smc_s_module_and_buffers(host):
    trial = host.trial('smc = { on = "hv", receive = "128KiB" }')
    with host.tuned_for(trial):
        assert host.read("/proc/sys/net/smc/rmem") == "131072"


def test_isolation_is_asked_of_the_next_boot_and_changes_nothing_now(host):
    trial = host.trial('isolate = { on = "hv", cpus = "rt.vcpu" }')
    names = [argument.partition("=")[0] for argument in trial.boot_arguments("hv")]
    assert {"isolcpus", "irqaffinity"} <= set(names) and host.changes() == []


def test_a_kernel_argument_lasts_for_one_boot(host, monkeypatch):
    no_waiting = SimpleNamespace(sleep=lambda seconds: None, monotonic=time.monotonic)
    monkeypatch.setattr("vbench.testbed.host.time", no_waiting)
    trial = host.trial('kernel-args = { on = "hv", args = "mitigations=off" }')
    host.host.reboot(trial.boot_arguments("hv"))
    with host.tuned_for(trial) as (proof,):
        assert proof.ok and host.changes() == ["/proc/cmdline"]
    host.host.release()
    host.host.recover()
    host.connect()


def test_a_new_agent_undoes_what_one_that_is_gone_had_changed(epyc):
    lines = "\n".join(f"{name} = {{ {TUNINGS[name]} }}" for name in ("coalesce", "governor", "irq"))
    for value in epyc.trial(lines).settings:
        what = {"name": value.name, "knob": value.knob.spec, "value": value.value}
        epyc.host.agent.call(calls.settings.apply, scope="trial", **what)
    epyc.host.abandon()
    epyc.host.link.close()
    assert f"{CPU}/cpufreq/policy7/energy_performance_preference" in epyc.changes()
    epyc.connect()


@pytest.mark.parametrize(("attach", "uplink"), [("vf", "data"), ("pci", "ens1f1")])
def test_passing_a_nic_through_leaves_no_module_and_no_defaults(xeon, attach, uplink):
    network = f'networks.lan = {{ kind = "direct", uplink = "{uplink}" }}\n'
    nic = f'nics.data = {{ network = "lan", attach = "{attach}" }}, vcpus = 2'
    made = xeon.preflighted(network + SMALL.replace("vcpus = 2", nic))
    assert not made.obstacles and xeon.changes() == []
    with xeon.tuned_for(made.trials[0]) as proofs:
        assert "vfio-pci" in {proof.observed for proof in proofs}
        assert all(proof.ok for proof in proofs)


def test_a_reboot_undoes_the_kernel_s_values_so_they_are_not_written_again(epyc):
    (value,) = epyc.trial('sysctl = { on = "hv", values = { "vm.swappiness" = 7 } }').settings
    what = {"name": value.name, "knob": value.knob.spec, "value": value.value}
    epyc.host.agent.call(calls.settings.apply, scope="trial", **what)
    assert json.loads(epyc.read("/var/lib/vbench/journal-hv.jsonl"))["durable"] is False
    epyc.host.unwind("trial")


def test_a_nic_that_was_passed_through_gets_its_owner_s_offloads_back(xeon):
    network = 'networks.lan = { kind = "direct", uplink = "ens1f1" }\n'
    nic = 'nics.data = { network = "lan", attach = "pci" }, vcpus = 2'
    trial = xeon.plan(network + SMALL.replace("vcpus = 2", nic)).trials[0]
    switch = ("ethtool", "-K", "ens1f1", "generic-receive-offload")
    xeon.host.run(*switch, "off")
    with xeon.tuned_for(trial):
        pass
    assert "generic-receive-offload: off" in xeon.host.run("ethtool", "-k", "ens1f1").stdout
    xeon.host.run(*switch, "on")
