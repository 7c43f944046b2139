"""Slots and firmware settings that hold a fast NIC back."""

import re
from collections.abc import Iterator

from vbench.api import Check, Finding, HostAccess, Nic, format_value

SYSTEM = "/sys/devices/system"
IOMMU_ADVICE = {
    "x86_64": "Turn on VT-d or AMD-Vi in the firmware. Intel may also need intel_iommu=on.",
    "aarch64": "Turn on the SMMU in the firmware.",
}


def pcie_bits(speed: str, width: str) -> float:
    """What a link carries each way, once its line code is taken off."""
    rate = re.match(r"\d+(\.\d+)?", speed)
    transfers = float(rate[0]) if rate else 0.0
    return (
        transfers
        * 1e9
        * (8 / 10 if transfers < 8 else 128 / 130)
        * (int(width) if width.isdigit() else 0)
    )


class Pcie(Check):
    """Whether each adapter's PCIe link can carry all of its ports."""

    name = "pcie"

    def examine(self, host: HostAccess) -> Iterator[Finding]:
        adapters: dict[str, dict[str, Nic]] = {}
        for name, nic in sorted((host.facts.nics or {}).items()):
            if nic.pci and "current_link_speed" in nic.details:
                adapters.setdefault(nic.pci.rpartition(".")[0], {})[name] = nic
        for ports in adapters.values():
            details = next(iter(ports.values())).details
            speed, width = details["current_link_speed"], details.get("current_link_width", "")
            link = pcie_bits(speed, width)
            need = sum(1e6 * max(0, int(nic.details.get("speed", 0))) for nic in ports.values())
            if not link:
                continue  # a virtual function, which has no link of its own
            text = f"{speed} x{width} carries {format_value(link, 'bit/s')}"
            if need:
                text += f", for ports of {format_value(need, 'bit/s')}"
            # Packets' own headers take about a fifth.
            advice = "Move the adapter to a wider or faster slot." if 0.8 * link < need else ""
            yield Finding(
                "warn" if advice else "ok", f"PCIe {'+'.join(ports)}", text, advice, "nics"
            )


class Firmware(Check):
    """The IOMMU, turbo, SMT and NUMA. The check `virtualization` has VT-x."""

    name = "firmware"

    def examine(self, host: HostAccess) -> Iterator[Finding]:
        def read(*patterns: str) -> list[str]:
            return [text.strip() for text in host.read_files(*patterns).values()]

        cores = host.facts.cores
        nodes, sockets = len({core.node for core in cores}), len({core.socket for core in cores})
        groups = len(read("/sys/kernel/iommu_groups/*/type", "/sys/class/iommu/*/uevent"))
        boost = read(f"{SYSTEM}/cpu/cpufreq/boost")
        no_turbo = read(f"{SYSTEM}/cpu/intel_pstate/no_turbo")
        is_fast = boost == ["1"] or no_turbo == ["0"]
        not_fast = "off" if boost or no_turbo else "not under the system's control"
        threads = max(len(core.cpus) for core in cores)
        findings = {
            "IOMMU": (
                groups > 0,
                "on" if groups else "off, so no device can be passed through",
                IOMMU_ADVICE.get(host.facts.architecture, "Turn it on in the firmware."),
            ),
            "turbo": (
                is_fast,
                "on" if is_fast else not_fast,
                "Turn on turbo and frequency scaling in the firmware.",
            ),
            "SMT": (
                threads > 1,
                f"{threads} threads for each core" if threads > 1 else "off, or not offered",
                "If the CPU has it, turn it on: it helps many streams, and seldom hurts one.",
            ),
            "NUMA": (
                nodes >= sockets,
                f"nodes: {nodes}, sockets: {sockets}",
                "Turn NUMA on, or node interleaving off, in the firmware.",
            ),
        }
        slowing = ("NUMA", "turbo") if boost or no_turbo else ("NUMA",)
        for topic, (is_well, text, advice) in findings.items():
            if is_well:
                yield Finding("ok", topic, text)
            else:
                yield Finding("warn", topic, text, advice, "guests" if topic in slowing else "")
