"""Gathers a host's facts, and the record of its environment. It only reads."""

import re
from collections.abc import Mapping
from typing import Any

from vbench.agent.system.files import boot_id
from vbench.agent.system.selinux import KERNEL_LABEL
from vbench.model.errors import AgentFailure
from vbench.model.facts import Device, HostFacts, Nic, Probe
from vbench.model.settings.knob import Knob
from vbench.model.units import format_size
from vbench.scenario.site import SiteHost
from vbench.testbed import own_reboot
from vbench.testbed.facts import topology
from vbench.testbed.transport import calls
from vbench.testbed.transport.client import AgentClient

CPU = topology.CPU
RECORDED = {
    "kernel command line": "/proc/cmdline",
    "system vendor": "/sys/class/dmi/id/sys_vendor",
    "system model": "/sys/class/dmi/id/product_name",
    "firmware": "/sys/class/dmi/id/bios_version",
    "SMT": f"{CPU}/smt/control",
    "frequency driver": f"{CPU}/cpu0/cpufreq/scaling_driver",
    "frequency governor": f"{CPU}/cpu0/cpufreq/scaling_governor",
    "frequency boost": f"{CPU}/cpufreq/boost",
    "idle driver": f"{CPU}/cpuidle/current_driver",
    "transparent huge pages": "/sys/kernel/mm/transparent_hugepage/enabled",
    "KSM": "/sys/kernel/mm/ksm/run",
    "halt_poll_ns": "/sys/module/kvm/parameters/halt_poll_ns",
    "lockdown": "/sys/kernel/security/lockdown",
    "tuned profile": "/etc/tuned/active_profile",
}
VULNERABILITIES = f"{CPU}/vulnerabilities/"
CLOCKS = "/sys/devices/system/clocksource/clocksource0/available_clocksource"
SELINUX, SELINUX_MODES = "/sys/fs/selinux/enforce", {"1": "enforcing", "0": "permissive"}
SYSINFO = "/proc/sysinfo"
GENERAL = (
    CLOCKS,
    SELINUX,
    KERNEL_LABEL,
    SYSINFO,
    "/proc/cpuinfo",
    "/proc/meminfo",
    "/etc/os-release",
    f"{VULNERABILITIES}*",
)
# On Arm and s390x, /proc/cpuinfo has only numbers for it. lscpu gives an unknown name as "-".
CPU_NAME = Knob.command(["env", "LC_ALL=C", "lscpu"], r"^ *(?:Model name|Machine type): *(\w.*)")


def survey(
    agent: AgentClient, about: Mapping[str, Any], site: SiteHost, prober: "Prober"
) -> HostFacts:
    patterns = [*topology.PATTERNS, *GENERAL, *RECORDED.values()]
    files: dict[str, str] = agent.call(calls.files.read, patterns=patterns)
    cores = topology.read_cores(files, about["usable_cpus"])
    cpuinfo, meminfo = files["/proc/cpuinfo"], files["/proc/meminfo"]
    # A device node alone proves nothing on x86, where the CPU must offer the extension too.
    capable = about["architecture"] != "x86_64" or re.search(r"\b(vmx|svm)\b", cpuinfo)
    accelerated = bool(capable and about["kvm_device"])
    counts = {
        "CPUs": sum(len(core.cpus) for core in cores),
        "cores": len(cores),
        "L3 caches": len({core.l3 for core in cores}),
        "NUMA nodes": len({core.node for core in cores}),
        "sockets": len({core.socket for core in cores}),
    }
    nics = {name: Nic(**nic) for name, nic in agent.call(calls.nics.describe).items()}
    no_kvm = "/dev/kvm can't be opened" if capable else "the CPU has neither VT-x nor AMD-V"
    environment = {
        "hostname": about["hostname"],
        "system": _field(files.get("/etc/os-release", ""), "PRETTY_NAME").strip('"'),
        "kernel": about["kernel"],
        "architecture": about["architecture"],
        "CPU": _field(cpuinfo, "model name") or prober(CPU_NAME, None).value or "",
        "microcode": _field(cpuinfo, "microcode"),
        "topology": ", ".join(f"{name}: {count}" for name, count in counts.items()),
        "memory": format_size(_kibibytes(meminfo, "MemTotal")),
        "guests": "KVM" if accelerated else f"emulated, because {no_kvm}",
        **{label: files.get(path, "").strip() for label, path in RECORDED.items()},
        "SELinux": selinux_mode(files),
        **_describe_nics(site, nics),
        **{
            f"vulnerability {path.removeprefix(VULNERABILITIES)}": text.strip()
            for path, text in sorted(files.items())
            if path.startswith(VULNERABILITIES) and text.strip() != "Not affected"
        },
    }
    return HostFacts(
        architecture=about["architecture"],
        cores=cores,
        memory=_kibibytes(meminfo, "MemAvailable"),
        accelerated=accelerated,
        emulated=is_under_emulator(about["architecture"], files),
        nodes=topology.read_nodes(files),
        l3_size=topology.read_l3_size(files),
        vendor=topology.read_vendor(cpuinfo),
        isolated_cpus=topology.read_isolated(files),
        privileged=about["uid"] == 0,
        machine=about["boot_id"],
        environment={label: text for label, text in environment.items() if text},
        probe=prober,
        hypervisor=site.hypervisor or "",
        spare_folders=[f"{about['home']}/.cache", about["home"]],
        nics=nics,
        control_nics=agent.call(calls.nics.route_to, address=about["client"])
        if about["client"]
        else (),
        devices={
            disk.path: _inspect(agent, disk.path) for disk in site.disks.values() if disk.path
        },
        other_guests=about["guests"],
        no_reboot=own_reboot.obstacle()
        if about["boot_id"] == boot_id()
        else agent.call(calls.boot.obstacle),
    )


def selinux_mode(files: Mapping[str, str]) -> str:
    """Empty if SELinux is off. Without a policy it is, though the kernel says "permissive"."""
    has_policy = ":" in files.get(KERNEL_LABEL, "")
    return SELINUX_MODES.get(files.get(SELINUX, "").strip(), "") if has_policy else ""


def is_under_emulator(architecture: str, files: Mapping[str, str]) -> bool:
    """Whether the machine's own CPU is QEMU's emulator."""
    if architecture == "s390x":
        return _field(files.get(SYSINFO, ""), "Manufacturer").strip() == "QEMU"
    if architecture == "aarch64":
        # With KVM, it is a "KVM Virtual Machine". On a Mac, it has this name and Apple's own CPU.
        is_qemu = files.get(RECORDED["system model"], "").strip() == "QEMU Virtual Machine"
        return is_qemu and _field(files.get("/proc/cpuinfo", ""), "CPU implementer") != "0x61"
    # KVM gives an x86 guest a clock of its own, and QEMU's emulator doesn't.
    is_qemu = files.get(RECORDED["system vendor"], "").strip() == "QEMU"
    has_clock = "kvm-clock" in (files.get(CLOCKS) or "kvm-clock")
    return architecture == "x86_64" and is_qemu and not has_clock


def _describe_nics(site: SiteHost, nics: Mapping[str, Nic]) -> dict[str, str]:
    named = (nic for group in site.nics.values() for nic in group if nic in nics)
    return {
        f"NIC {name}": ", ".join(
            f"{k.replace('_', ' ')}: {v}" for k, v in nics[name].details.items()
        )
        for nic in named
        for name in nics[nic].beneath
    }


def _inspect(agent: AgentClient, path: str) -> Device | str:
    try:
        return Device(**agent.call(calls.devices.inspect, path=path))
    except AgentFailure as error:
        return error.message


class Prober:
    """Reads each knob of a host once, and remembers the answer."""

    def __init__(self, agent: AgentClient) -> None:
        self._agent = agent
        self.answers: dict[tuple[str, str | None], Probe] = {}

    def refuse(self, knob: Knob, value: str, reason: str) -> None:
        """Records what only trying could show."""
        self.answers[knob.key, value] = Probe(error=reason)

    def __call__(self, knob: Knob, value: str | None = None) -> Probe:
        if (knob.key, value) not in self.answers:
            try:
                answer = Probe(self._agent.read(knob.spec, value))
            except AgentFailure as error:
                answer = Probe(error=error.cause)
            self.answers[knob.key, value] = answer
        return self.answers[knob.key, value]


def _field(text: str, name: str) -> str:
    match = re.search(rf"^{name}\s*[:=]\s*(.*)", text, re.MULTILINE)
    return match[1] if match else ""


def _kibibytes(meminfo: str, name: str) -> int:
    return int(_field(meminfo, name).split()[0]) << 10
