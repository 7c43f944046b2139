"""What the lab's hosts have, and the site that they make."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from vbench.model.facts import Core, HostFacts
from vbench.scenario.site import Site
from vbench.scenario.source import Source

NODES, CORES_PER_NODE = 2, 2
SPARE_ADDRESS, SPARE_DEVICE = "0000:01:00.0", "/dev/nvme0n1"


@dataclass(frozen=True)
class LabHost:
    # What its guests need.
    memory: int = 0
    # The names by which the scenario knows NICs. They all mean the one data NIC.
    nics: frozenset[str] = frozenset()
    # For each disk, the role that serves it.
    targets: tuple[tuple[str, str], ...] = ()
    # The names of NICs and of devices to pass through. They all mean a spare NIC behind an IOMMU.
    spare_nics: frozenset[str] = frozenset()
    devices: frozenset[str] = frozenset()
    packages: frozenset[str] = frozenset()
    services: frozenset[str] = frozenset()
    # The name of the disk that its spare NVMe device is, if back ends need one, and their room.
    device: str = ""
    device_size: int = 256 << 20
    architecture: str = "x86_64"
    has_selinux: bool = False

    @property
    def has_spare(self) -> bool:
        return bool(self.spare_nics or self.devices)


def site_text(hosts: Mapping[str, LabHost]) -> str:
    lines = ["emulated = true"]
    for role, host in hosts.items():
        lines += [f"\n[hosts.{role}]", f'ssh = "lab-{role}"', "tune = true", "reboot = true"]
        for name in sorted({"data", "storage", *host.nics}):
            lines.append(f'nics.{name} = "{"spare0" if name in host.spare_nics else "data0"}"')
        lines += [f'devices.{name} = "{SPARE_ADDRESS}"' for name in sorted(host.devices)]
        if host.device:
            table = f"disks.{host.device}"
            lines += [f'{table}.path = "{SPARE_DEVICE}"', f"{table}.destroy_data = true"]
        lines += [f'disks.{disk}.nvme_tcp.host = "{server}"' for disk, server in host.targets]
    return "\n".join(lines) + "\n"


def imagined(hosts: Mapping[str, LabHost]) -> tuple[Site, dict[str, HostFacts]]:
    """The lab as far as it is known without booting it."""
    nodes = [node for node in range(NODES) for _ in range(CORES_PER_NODE)]
    cores = [Core((cpu,), node, node, node) for cpu, node in enumerate(nodes)]
    site = Site.parse(Source.parse(Path("the lab"), site_text(hosts)))
    facts = {
        role: HostFacts(host.architecture, cores, None, True, emulated=True)
        for role, host in hosts.items()
    }
    return site, facts
