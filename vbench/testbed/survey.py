"""Gathers a host's facts, and the record of its environment. It only reads."""

import re
from collections.abc import Mapping
from typing import Any

from vbench.model.errors import ConnectionLost, VbenchError
from vbench.model.facts import HostFacts, Probe
from vbench.model.settings import Knob, Reading
from vbench.model.units import format_size
from vbench.testbed import topology
from vbench.testbed.link import Peer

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
}
VULNERABILITIES = f"{CPU}/vulnerabilities/"
GENERAL = ("/proc/cpuinfo", "/proc/meminfo", "/etc/os-release", f"{VULNERABILITIES}*")


def survey(peer: Peer, about: Mapping[str, Any]) -> HostFacts:
    patterns = [*topology.PATTERNS, *GENERAL, *RECORDED.values()]
    files: dict[str, str] = peer.call("files.read", patterns=patterns)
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
    no_kvm = "/dev/kvm can't be opened" if capable else "the CPU has neither VT-x nor AMD-V"
    environment = {
        "hostname": about["hostname"],
        "system": _field(files.get("/etc/os-release", ""), "PRETTY_NAME").strip('"'),
        "kernel": about["kernel"],
        "architecture": about["architecture"],
        "CPU": _field(cpuinfo, "model name"),
        "microcode": _field(cpuinfo, "microcode"),
        "topology": ", ".join(f"{name}: {count}" for name, count in counts.items()),
        "memory": format_size(_kibibytes(meminfo, "MemTotal")),
        "guests": "KVM" if accelerated else f"emulated, because {no_kvm}",
        **{label: files.get(path, "").strip() for label, path in RECORDED.items()},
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
        privileged=about["uid"] == 0,
        machine=about["boot_id"],
        environment={label: text for label, text in environment.items() if text},
        probe=Prober(peer),
    )


class Prober:
    def __init__(self, peer: Peer) -> None:
        self._peer = peer
        self._answers: dict[tuple[str, str | None], Probe] = {}

    def __call__(self, knob: Knob, value: str | None = None) -> Probe:
        if (knob.key, value) not in self._answers:
            try:
                readings = self._peer.call("settings.read", knob=knob.spec, value=value)
                answer = Probe([Reading(**reading) for reading in readings])
            except ConnectionLost:
                raise
            except VbenchError as error:
                answer = Probe(error=error.message.removeprefix(f"{self._peer.name}: "))
            self._answers[knob.key, value] = answer
        return self._answers[knob.key, value]


def _field(text: str, name: str) -> str:
    match = re.search(rf"^{name}\s*[:=]\s*(.*)", text, re.MULTILINE)
    return match[1] if match else ""


def _kibibytes(meminfo: str, name: str) -> int:
    return int(_field(meminfo, name).split()[0]) << 10
