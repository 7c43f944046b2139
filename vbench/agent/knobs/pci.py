"""Takes PCI devices from their drivers for a guest, and gives them back."""

import glob
import os
import time
from typing import List, Optional

from vbench.agent.errors import AgentError
from vbench.agent.knobs import nic_setup, nics
from vbench.agent.knobs.kind import Kind, Target
from vbench.agent.message import Message
from vbench.agent.system import processes
from vbench.agent.system.files import read_text

BUS = "/sys/bus/pci/"
VFIO, UNBOUND = "vfio-pci", "no driver"
BRIDGE_CLASS = "0x0604"
IFF_UP = 1
WORDS = {"name": "name", "mac": "address", "mtu": "mtu"}


def _path(address: str) -> str:
    return BUS + "devices/" + address


def _put(path: str, text: str) -> None:
    with open(path, "w") as file:
        file.write(text + "\n")


def _driver(address: str) -> str:
    if not os.path.exists(_path(address)):
        raise FileNotFoundError("there is no PCI device " + address)
    link = _path(address) + "/driver"
    return os.path.basename(os.readlink(link)) if os.path.islink(link) else UNBOUND


def _override(address: str) -> str:
    return read_text(_path(address) + "/driver_override").replace("(null)", "")


def _below(address: str, pattern: str) -> List[str]:
    """The entries of a class that the device provides."""
    top = os.path.realpath(_path(address)) + "/"
    return sorted(path for path in glob.glob(pattern) if os.path.realpath(path).startswith(top))


def _links(address: str) -> List[Message]:
    return [
        {
            "name": os.path.basename(path),
            "mac": read_text(path + "/address"),
            "mtu": read_text(path + "/mtu"),
            "state": "up" if int(read_text(path + "/flags"), 16) & IFF_UP else "down",
        }
        for path in _below(address, "/sys/class/net/*")
    ]


def _refuse_if_needed(address: str, together: List[str]) -> None:
    group = glob.glob(_path(address) + "/iommu_group/devices/*")
    if not group:
        raise AgentError(address + " is behind no IOMMU; `vbench doctor` has advice")
    for path in group:
        other = os.path.basename(path)
        is_bridge = read_text(path + "/class").startswith(BRIDGE_CLASS)
        if other not in together and not is_bridge and _driver(other) not in (VFIO, UNBOUND):
            raise AgentError(f"{address} shares its IOMMU group with {other}, which the host uses")
    for path in _below(address, "/sys/class/net/*"):
        nic = os.path.basename(path)
        # Its addresses, routes and bonds would all be lost with the driver.
        if glob.glob(glob.escape(path) + "/upper_*") or processes.check(
            ["ip", "-oneline", "address", "show", "dev", nic, "scope", "global"]
        ):
            raise AgentError(f"the host uses {nic}: it has an address, or others rest on it")
    # An NVMe namespace with several paths isn't below its controller, so ask the controller too.
    if _below(address, "/sys/class/block/*") or _below(address, "/sys/class/nvme/*"):
        raise AgentError(address + " has disks; if they are spare, unbind its driver yourself")
    if glob.glob(_path(address) + "/virtfn*"):
        raise AgentError(address + " has virtual functions, which would go with it")


class PciDriverKnob(Kind):
    def targets(self, knob: Message, value: Optional[str]) -> List[Target]:
        addresses = list(knob["addresses"])
        if knob["functions_of"]:
            device = "/sys/class/net/{functions_of}/device/".format(**knob)
            if not os.path.exists(device + "iommu_group"):
                raise AgentError("{functions_of} is behind no IOMMU".format(**knob))
            addresses += sorted(
                os.path.basename(os.readlink(p)) for p in glob.glob(device + "virtfn*")
            )
        found: List[Target] = []
        for address in addresses:
            if value == VFIO and _driver(address) != VFIO and not knob["functions_of"]:
                _refuse_if_needed(address, addresses)
            override = _override(address)
            links = [] if knob["functions_of"] else _links(address)
            target = {"kind": "pci", "address": address, "override": override, "links": links}
            found.append((address, target, value))
        return found

    def read(self, target: Message) -> str:
        return _driver(target["address"])

    def write(self, target: Message, value: str) -> None:
        address = target["address"]
        _put(_path(address) + "/driver_override", VFIO if value == VFIO else target["override"])
        if _driver(address) not in (UNBOUND, value):
            _put(_path(address) + "/driver/unbind", address)
        if _driver(address) != value:
            _put(f"{BUS}drivers/{value}/bind", address)
        if value != VFIO:
            _bring_back(address, target["links"])

    def is_back(self, target: Message, value: str) -> bool:
        address = target["address"]
        if _driver(address) != value or _override(address) != target["override"]:
            return False
        links = _links(address)
        return all(link in links for link in target["links"])

    def affected(self, target: Message) -> List[Message]:
        # The driver comes back with its defaults.
        affected = [target]
        for link in target["links"]:
            nics.refuse_uneven_queues(link["name"])
            affected += nic_setup.setup(link["name"]) + nics.coalescing(link["name"])
        return affected

    def modules(self, value: str) -> List[str]:
        return ["vfio_pci"] if value == VFIO else []


def _bring_back(address: str, links: List[Message]) -> None:
    """The driver makes its interfaces anew, with defaults."""
    deadline = time.monotonic() + 30
    while len(_links(address)) < len(links) and time.monotonic() < deadline:
        time.sleep(0.1)
    if len(_links(address)) < len(links):
        raise AgentError(f"the driver of {address} has not brought back its interfaces")
    if links:
        processes.capture(["udevadm", "settle", "--timeout=20"])  # it may be renaming them
    for old, new in zip(links, _links(address)):  # noqa: B905
        changes = [w for key in WORDS if old[key] != new[key] for w in (WORDS[key], old[key])]
        processes.check(["ip", "link", "set", "dev", new["name"], "down"])
        processes.check(["ip", "link", "set", "dev", new["name"], *changes])
        processes.check(["ip", "link", "set", "dev", old["name"], old["state"]])
