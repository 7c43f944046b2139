"""The sites' real devices: checking one, holding it for a run, and lending it to a back end."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from vbench.model.errors import InputError
from vbench.model.facts import Device
from vbench.model.plugins.hypervisor import DiskFile
from vbench.model.settings.kinds import Resource, Scope
from vbench.model.settings.operations import Exists, Op
from vbench.model.spec.devices import GUESTS_LABEL, Backing
from vbench.model.units import format_size
from vbench.scenario.site import Site
from vbench.scenario.site_disk import SiteDisk
from vbench.testbed.host import Host
from vbench.testbed.transport import calls


def device_fault(
    disk: SiteDisk, device: Device | None, size: int, writes: bool
) -> InputError | None:
    """Why a device can't be used as asked, if it can't."""
    if device and disk.serial not in (None, device.serial, device.wwid):
        return InputError(f"its serial is {device.serial or 'unknown'}", "Is it the right device?")
    if device and device.size < size:
        return InputError(f"it has only {format_size(device.size)}", "Test less of it.")
    if writes and device and device.hazard:
        hint = "If you are sure of the device, free it and clear it with wipefs yourself."
        return InputError(f"it will not be written, because {device.hazard}", hint)
    if writes and not disk.destroy_data:
        hint = "Set `destroy_data = true` if all that is on it may be lost, or only read."
        return InputError("the workload writes, which needs the grant `destroy_data`", hint)
    return None


def own_node(host: Host, device: str, name: str, scope: Scope) -> str:
    """A hypervisor may change the owner of what it is handed, so it gets a node of ours."""
    # When a guest ends, libvirt gives the node the label that the policy has for its name.
    # Every policy takes /dev/xd* for a disk, and no disk has had such a name for decades.
    prefix = "xd-" if host.facts.has_selinux else ""
    node = f"/dev/{prefix}vbench-{host.token}-{name}"
    steps = [{"op": "mknod", "path": node, "device": device}]
    host.create(Resource(node, host.name, Exists.path(node), steps, [Op.remove(node)], scope))
    return node


def _journal_erasing(
    host: Host, path: str, marks: Sequence[str], scope: Scope, is_durable: bool = True
) -> None:
    """The device is erased when the scope ends, if all its signatures have one of the marks."""
    terms = {"device": host.agent.call(calls.devices.identify, path=path), "marks": list(marks)}
    name = f"what vbench has made on {path}"
    exists, erase = {"test": "marked", **terms}, {"op": "erase", **terms}
    host.create(Resource(name, host.name, exists, [], [erase], scope, is_durable))


@dataclass(frozen=True)
class HeldDevice:
    path: str
    # As it was first seen. A boot may number devices anew.
    known: Device


class SiteDevices:
    """By host, and by the site's name for the disk."""

    def __init__(self, site: Site, hosts: Mapping[str, Host], say: Callable[[str], None]) -> None:
        self._site, self._hosts, self._say = site, hosts, say
        self.held: dict[tuple[str, str], HeldDevice] = {}
        self._filled: set[tuple[str, str]] = set()

    def claim(
        self, host: Host, backing: Backing, disk: SiteDisk, path: str, writes: bool, formats: bool
    ) -> tuple[DiskFile, Device]:
        """Holds it for this boot. The first time, one that may be written is filled."""
        device = Device(**host.agent.call(calls.devices.inspect, path=path))
        if fault := device_fault(disk, device, backing.size, writes):
            place = self._site.where("hosts", host.name, "disks", backing.source)
            raise InputError(f"{place}: {fault.message}", fault.hint)
        key, surveyed = (host.name, backing.source), host.facts.devices.get(path)
        first = surveyed if isinstance(surveyed, Device) else device
        self.held[key] = HeldDevice(path, self.held[key].known if key in self.held else first)
        writable = disk.destroy_data and not device.hazard
        fill = backing.size if writable and key not in self._filled and not backing.backend else 0
        if fill:
            self._say(f"Filling {format_size(fill)} of {path} ({device.serial}) on {host.name}")
            self._filled.add(key)
        self._hold(*key, writable, fill)
        if formats:
            # Or the guest's filesystem would keep the next run off it. A device that a plugin
            # has connected is out of reach after a reboot.
            _journal_erasing(host, path, [GUESTS_LABEL], "boot", is_durable=bool(disk.path))
        return DiskFile(path, is_device=True, read_only=not writable), device

    def lend(self, role: str, source: str, marks: Sequence[str]) -> str:
        """Lets go of it for one trial, after which it is erased. Returns a node for it."""
        host, path = self._hosts[role], self.held[role, source].path
        host.agent.call(calls.devices.release, path=path, marks=[GUESTS_LABEL])
        _journal_erasing(host, path, marks, "trial")
        # Under a name that it doesn't know, ZFS makes no partitions, which would have no mark.
        return own_node(host, path, marks[0], "trial")

    def take_back(self, role: str, source: str) -> None:
        self._hold(role, source, writable=True, fill=0)

    def _hold(self, role: str, source: str, writable: bool, fill: int) -> None:
        agent, held = self._hosts[role].agent, self.held[role, source]
        claim = agent.submit(
            calls.devices.claim,
            path=held.path,
            serial=held.known.serial,
            wwid=held.known.wwid,
            write=writable,
            fill=fill,
        )
        agent.wait(claim, None)
