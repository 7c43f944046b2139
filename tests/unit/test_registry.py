"""A name that a user had before vbench took it stays the user's."""

from dataclasses import replace

import pytest

from tests.helpers import MINIMAL, builtin_plugins, plan, write
from vbench.api import BOOT_TIME, Figure, Measurement, Metric, Monitor, MonitorContext, Workload
from vbench.engine.window.collecting import Collected, sample_row
from vbench.engine.window.monitoring import Monitoring
from vbench.registry import Registry
from vbench.testing.planning import registry_with

# Every kind of plugin that the first release had, with its built-in names.
FIRST_RELEASE = {
    "check": "cpus firmware nics pcie virtualization",
    "exporter": "libvirt proxmox tuned",
    "hypervisor": "libvirt proxmox xen",
    "monitor": "cost forwarding host kvm warm-up",
    "report": "html junit markdown png svg",
    "topology": "nfv",
    "tuning": "bind-memory coalesce cpu cstates domain-xml governor haltpoll host-haltpoll"
    " hugepage-pool hugepages ionice iothread irq kernel-args ksm l3-cache memory numa offload pin"
    " qeth renice reserve rx-batch scheduler sev smc sysctl sysfs thp topology tuned xen-dom0",
    "workload": "command fio hpcc iperf3 iscsi netperf npb qperf stream transfer uperf",
}
OWN_WORKLOAD = """
from vbench.api import Workload, hookimpl

class Own(Workload):
    name = "NAME"
    job = parse = packages = None

@hookimpl
def vbench_workloads():
    return [Own()]
"""
OWN_BOOT_TIME = Measurement(Metric("boot_time", "ms", "lower"), 1234.0)


def test_each_newer_built_in_gives_way():
    for (kind, name), entry in builtin_plugins().entries.items():
        if kind in FIRST_RELEASE:
            assert entry.plugin.gives_way == (name not in FIRST_RELEASE[kind].split()), name


@pytest.mark.parametrize(
    ("name", "winner", "said"),
    [("stress-ng", "Own", "is used in place of"), ("fio", "Fio", "is ignored")],
)
def test_a_user_s_workload_with_a_built_in_s_name(tmp_path, name, winner, said):
    registry = Registry.load([write(tmp_path, OWN_WORKLOAD.replace("NAME", name), "own.py")])
    assert type(registry.get(Workload, name)).__name__ == winner
    (problem,) = registry.problems
    assert f"`{name}` {said}" in problem


class OwnMonitor(Monitor):
    name = "own"

    def counters(self, params, context):
        return {}

    def derive(self, params, context, spans, totals):
        yield Figure("all", OWN_BOOT_TIME)


def boot_times_beside(of_workload, *monitors):
    """What is recorded as `boot_time` for a guest that took 3 s, and the window's notes."""
    registry = registry_with(*monitors)
    made = plan(MINIMAL, registry=registry)
    trial = made.trials[0]
    trial = replace(trial, monitors=[m for m in trial.monitors if m.plugin in ("boot", "own")])
    window = trial.windows[0]
    found = Collected([sample_row(window.name, "all", of_workload)], totals=[of_workload])
    context = MonitorContext(trial, window, made.facts, {}, {"vm-0": 3.0})
    Monitoring(context, registry).add_to(found, {}, {})
    rows = [row for row in found.samples if row["metric"] == BOOT_TIME.name]
    return [(row["machine"], row["value"]) for row in rows], " ".join(found.notes)


def test_a_user_s_metric_with_a_monitor_s_name():
    other = Measurement(Metric("other", "", "higher"), 1.0)
    assert boot_times_beside(other) == ([("vm-0", 3.0), ("all", 3.0)], "")
    for times, notes in (boot_times_beside(OWN_BOOT_TIME), boot_times_beside(other, OwnMonitor())):
        assert times == [("all", 1234.0)]
        assert "The monitor boot leaves out its `boot_time`" in notes
