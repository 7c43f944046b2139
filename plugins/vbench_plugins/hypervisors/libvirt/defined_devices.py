"""The disks, NICs and host devices of a user's own domain."""

from collections.abc import Iterator

from vbench.api import DefinedDisk, DefinedNic
from vbench_plugins.hypervisors.libvirt.disk_options import read_options
from vbench_plugins.hypervisors.libvirt.xml import Element, attribute
from vbench_plugins.hypervisors.qemu.machines import has_one_disk_queue, hides_discard

BUS_BY_PREFIX = {"vd": "virtio", "hd": "ide", "sd": "scsi", "xv": "xen"}


def _is_virtio(model: str | None) -> bool:
    return (model or "").startswith("virtio")


def _quote(device: Element, *tags: str) -> str:
    """Its settings, without the paths and addresses that identify it."""
    found = (one for tag in tags if (one := device.find(tag)) is not None)
    return " ".join(
        "<{} {}/>".format(one.tag, " ".join(f"{k!s}='{v!s}'" for k, v in one.attrib.items()))
        for one in found
    )


def scsi_controller(root: Element, disk: Element) -> Element | None:
    index = attribute(disk, "address", "controller") or "0"
    controllers = root.iterfind("devices/controller[@type='scsi']")
    return next((one for one in controllers if one.get("index", "0") == index), None)


def disks(root: Element, left_out: list[str]) -> Iterator[DefinedDisk]:
    for disk in root.iterfind("devices/disk"):
        name = attribute(disk, "target", "dev") or ""
        if disk.get("device", "disk") not in ("disk", "lun") or not name:
            continue
        if disk.find("readonly") is not None or disk.get("type") in ("vhostuser", "vhostvdpa"):
            left_out.append(f"its disk {name}, which is read-only or isn't served by QEMU")
            continue
        yield _disk(root, disk, name)


def _disk(root: Element, disk: Element, name: str) -> DefinedDisk:
    bus = attribute(disk, "target", "bus") or BUS_BY_PREFIX.get(name[:2], "ide")
    owner, quote = disk, _quote(disk, "target", "driver")
    if bus == "scsi":
        controller = scsi_controller(root, disk)
        model = None if controller is None else controller.get("model")
        if model in (None, "auto"):
            is_x86 = attribute(root, "os/type", "arch") in (None, "x86_64", "i686")
            model = "lsilogic" if is_x86 else "virtio-scsi"
        if controller is not None:
            owner = controller
        bus = "scsi" if _is_virtio(model) else str(model)
        quote += f" on a {model} controller {_quote(owner, 'driver') if owner is not disk else ''}"
    options, is_local = read_options(disk), disk.get("type") != "network"
    cache, aio, discard = (options.pop(name) for name in ("cache", "aio", "discard"))
    queues = attribute(owner, "driver", "queues")
    machine = attribute(root, "os/type", "machine")
    if not queues and bus in ("virtio", "scsi") and has_one_disk_queue(machine):
        queues, quote = "1", f"{quote.strip()} on the machine type {machine}"
    iothreads = len(owner.findall("driver/iothreads/iothread"))
    return DefinedDisk(
        name,
        quote.strip(),
        bus,
        cache="writeback" if cache in (None, "default") else str(cache),
        aio=(aio or "threads") if is_local else None,
        format=attribute(disk, "driver", "type") or "raw",
        discard=discard is True and not (bus == "virtio" and hides_discard(machine)),
        queues=int(queues) if queues else None,
        iothreads=iothreads or int(attribute(owner, "driver", "iothread") is not None),
        is_local=is_local,
        other_options=tuple((key, value) for key, value in options.items() if value is not None),
    )


def interfaces(root: Element) -> dict[str, Element]:
    return {f"net{n}": one for n, one in enumerate(root.iterfind("devices/interface"))}


def nics(root: Element, left_out: list[str]) -> Iterator[DefinedNic]:
    is_x86 = attribute(root, "os/type", "arch") in (None, "x86_64", "i686")
    usual = "rtl8139" if is_x86 and root.get("type") != "xen" else "virtio"
    for name, nic in interfaces(root).items():
        kind = nic.get("type")
        if kind in ("hostdev", "vhostuser", "vdpa"):
            left_out.append(f"its NIC {name}, of the type {kind}")
            continue
        model, mtu = attribute(nic, "model", "type") or usual, attribute(nic, "mtu", "size")
        yield DefinedNic(
            name,
            _quote(nic, "model", "driver") or f"it has no <model>, which means {usual}",
            "virtio" if _is_virtio(model) else model,
            queues=int(attribute(nic, "driver", "queues") or 1),
            vhost=False if attribute(nic, "driver", "name") == "qemu" else None,
            mtu=int(mtu) if mtu else None,
            uplink=(attribute(nic, "source", "dev") or "") if kind == "direct" else "",
        )


def host_devices(root: Element) -> Iterator[str]:
    paths = ("devices/hostdev[@type='pci']", "devices/interface[@type='hostdev']")
    for address in (one for path in paths for one in root.iterfind(f"{path}/source/address")):
        parts = (address.get(name, "0") for name in ("domain", "bus", "slot", "function"))
        numbers = (int(part, 16 if part.lower().startswith("0x") else 10) for part in parts)
        yield "{:04x}:{:02x}:{:02x}.{:x}".format(*numbers)
