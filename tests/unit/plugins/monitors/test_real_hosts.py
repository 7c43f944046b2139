"""What real servers do that an emulated one doesn't, each as its own source describes it."""

from types import SimpleNamespace

import pytest

from tests.helpers import MINIMAL, domains, machine, plan
from vbench.agent.knobs import threads
from vbench.api import Completed, MonitorContext, Nic, Remark, Span
from vbench.scenario.site import Site, SiteHost
from vbench_plugins.checks.interference import Interference
from vbench_plugins.hypervisors.qemu.threads import thread_pattern
from vbench_plugins.monitors.cost import Cost, CostParams
from vbench_plugins.monitors.counters import HostState
from vbench_plugins.monitors.kvm import Kvm

NETWORKED = MINIMAL + '[networks.lan]\n[guests.vm.nics.data]\nnetwork = "lan"\n'
GRANTED = Site().with_tuning()


def test_vhost_s_kernel_threads_are_a_guest_s_too(tmp_path, monkeypatch):
    """Before Linux 6.4 a worker is a kernel thread named after the task that made it."""
    tasks = {
        (7, 7): "qemu",
        (7, 8): "CPU 0/KVM",
        (20, 20): "vhost-7",
        (21, 21): "vhost-9",
        (22, 22): "vhost-7",
    }
    files = {
        "/proc/7/cmdline": "qemu",
        "/proc/20/cmdline": "",
        "/proc/21/cmdline": "",
        "/proc/22/cmdline": "impostor",
    }
    for (pid, tid), name in tasks.items():
        files[f"/proc/{pid}/task/{tid}/comm"] = name
        files.setdefault(f"/proc/{pid}/comm", name)
    listings = {
        "/proc/7/task/*/comm": ["/proc/7/task/7/comm", "/proc/7/task/8/comm"],
        "/proc/[0-9]*": [f"/proc/{pid}" for pid in (7, 20, 21, 22)],
    }
    monkeypatch.setattr(threads, "glob", SimpleNamespace(glob=listings.get))
    monkeypatch.setattr(threads, "read_text", files.get)

    def found(role):
        knob = {"pid": 7, "names": thread_pattern(role), "attribute": "nice"}
        return sorted(target["tid"] for _, target, _ in threads.ThreadKnob().targets(knob, "0"))

    assert (found("all"), found("vhost"), found("emulator")) == ([7, 8, 20], [20], [7])


def test_pins_and_reservations_reach_vhost():
    text = (
        NETWORKED
        + '[guests.other]\nnics.data.network = "lan"\n[tune.pin]\non = "vm"\nemulator = "1"\n[tune.reserve]\non = "vm"\ncpus = "1"'
    )
    sets = ["workloads.io.on=vm"]
    (trial,) = plan(text, sets=sets, facts=machine(l3s=1, cores=3, threads=1), site=GRANTED).trials
    assert {s.on: s.value for s in trial.settings if s.name == "affinity of vhost"} == {
        "vm-0": "1",
        "other-0": "0,2",
    }
    (emulated,) = plan(text, sets=sets, facts=machine(accelerated=False), site=GRANTED).trials
    assert not [s for s in emulated.settings if s.name == "affinity of vhost"]


def stat(*busy):
    lines = [f"cpu{n} {ticks} 0 0 {200 - ticks} 0 0 0 0" for n, ticks in enumerate(busy)]
    return "\n".join([f"cpu {sum(busy)} 0 0 0 0 0 0 0", *lines])


def context_of(made, **guests):
    return MonitorContext(made.trials[0], made.trials[0].windows[0], made.facts, guests)


@pytest.mark.parametrize(("worker", "remarks"), [("vhost-7", 0), ("worker", 1)])
def test_a_missing_vhost_thread_is_remarked_on(worker, remarks):
    guest = SimpleNamespace(pid=7, helpers=(), thread_pattern=thread_pattern)
    files = {"/proc/stat": stat(0), "/proc/7/task/9/stat": f"9 ({worker}) S{' 0' * 13}"}
    context = context_of(plan(NETWORKED, site=GRANTED), **{"vm-0": guest})
    found = Cost().derive(CostParams(), context, {"hv": Span(1, files, files)}, [])
    assert sum(isinstance(one, Remark) and "No vhost" in one.text for one in found) == remarks


@pytest.mark.parametrize(("busy", "frequencies"), [((190, 2), [3.5e9]), ((3, 2), [])])
def test_an_idle_cpu_s_stand_in_frequency_is_left_out(busy, frequencies):
    files = {
        f"/sys/devices/system/cpu/cpu{n}/cpufreq/scaling_cur_freq": f"{khz}\n"
        for n, khz in enumerate((3_500_000, 800_000))
    }
    files["/proc/vmstat"] = ""
    before = "cpu 0 0 0 0 0 0 0 0\ncpu0 0 0 0 0 0 0 0 0\ncpu1 0 0 0 0 0 0 0 0"
    span = Span(2, files | {"/proc/stat": before}, files | {"/proc/stat": stat(*busy)})
    found = HostState().derive(None, context_of(plan(MINIMAL)), {"hv": span}, [])
    assert [
        f.measurement.value for f in found if f.measurement.metric.name == "frequency"
    ] == frequencies


LOCKED = {"lockdown": "none [integrity] confidentiality"}


def test_exits_that_lockdown_hides_are_remarked_on():
    context = context_of(
        plan(MINIMAL, facts=machine(environment=LOCKED)), **{"vm-0": SimpleNamespace(pid=7)}
    )
    span = Span(1, {"/proc/stat": stat(0)}, {"/proc/stat": stat(1)})
    found = Kvm().derive(None, context, {"hv": span, "vm-0": span}, [])
    assert [one.text for one in found if isinstance(one, Remark)] == [
        "KVM's exits are not counted, as the kernel of hv is locked down."
    ]


def host_with(files, said, environment=None):
    return SimpleNamespace(
        facts=machine(environment=environment or {}),
        read_files=lambda *paths: {path: files[path] for path in paths if path in files},
        which=lambda name: name,
        run=lambda program, *_, check: Completed(0, said.get(program, ""), ""),
    )


def test_doctor_warns_of_lockdown_tuned_and_a_bridge_firewall():
    files = {"/proc/sys/net/bridge/bridge-nf-call-iptables": "1\n"}
    rules = {"iptables": "-P FORWARD DROP\n-A FORWARD -j DOCKER-USER\n"}
    host = host_with(files, rules, LOCKED | {"tuned profile": "virtual-host"})
    found = {finding.topic: finding.text for finding in Interference().examine(host)}
    assert found["lockdown"].startswith("integrity") and "virtual-host" in found["tuned"]
    assert "which drops it" in found["bridge firewall"]
    assert not list(Interference().examine(host_with({}, {}, {"lockdown": "[none] integrity"})))


def passed_through(vcpus):
    text = f'{MINIMAL}[networks.wire]\nkind = "direct"\n[guests.vm.nics.data]\nnetwork = "wire"\nattach = "pci"'
    nic = Nic(
        ["eth1"],
        ["eth1"],
        True,
        [],
        [],
        {"mtu": "1500", "driver": "ice"},
        mac="02:00:00:00:00:01",
        pci="0000:31:00.0",
    )
    site = Site(default=SiteHost.model_validate({"tune": True, "nics": {"data": "eth1"}}))
    return plan(
        text, sets=[f"guests.vm.vcpus={vcpus}"], facts=machine(nics={"eth1": nic}), site=site
    )


def test_an_e810_gets_its_firmware_and_a_large_guest_a_caching_iommu():
    assert "firmware-intel-misc" in passed_through(1).images["guest"].packages
    (large,) = domains(passed_through(256))
    assert large.xpath("devices/iommu/driver/@caching_mode") == ["on"]
