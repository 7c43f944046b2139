"""Gives a host's PCI devices to guests."""

from collections.abc import Sequence

from vbench.model.facts import HostFacts
from vbench.model.settings.kinds import Setting, Value
from vbench.model.settings.knob import Knob
from vbench.model.spec.devices import PciDevice


def passed_device(
    address: str, facts: HostFacts, uid: int | None = None, fid: int | None = None
) -> PciDevice:
    """A host's device as a guest gets it. On s390x it keeps its UID, unless one is given."""
    if facts.architecture != "s390x":
        return PciDevice(address)
    uid = uid or int(address.partition(":")[0], 16) or None
    return PciDevice(address, uid, uid if fid is None else fid)


def vfio_settings(host: str, addresses: Sequence[str], facts: HostFacts) -> list[Setting]:
    """The settings that take these devices from the host's drivers, for guests to have."""
    nics = [name for name, nic in (facts.nics or {}).items() if nic.pci in addresses]
    name, knob = f"driver of {', '.join(addresses)}", Knob.pci_driver(addresses)
    return [Value(name, host, knob, "vfio-pci", disrupts=nics), *facts.modules(host, "vfio_pci")]
