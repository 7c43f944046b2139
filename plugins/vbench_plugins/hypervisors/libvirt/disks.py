"""A domain's disks, their controllers and their IOThreads."""

from string import ascii_lowercase

from vbench.api import ROOT_SERIAL, DiskFile, GuestFiles, GuestSpec
from vbench_plugins.hypervisors.libvirt.xml import Element, add


def iothread_ids(guest: GuestSpec) -> dict[str, int]:
    wanting = [name for name, disk in guest.disks.items() if disk.iothread]
    return {name: number for number, name in enumerate(wanting, 1)}


def add_disks(devices: Element, guest: GuestSpec, files: GuestFiles) -> None:
    root = _disk(
        devices, DiskFile(files.root, read_only=not files.own), "vda", "virtio", ROOT_SERIAL
    )
    if files.own:
        root[0].set("type", "qcow2")
        beneath = add(root, "backingStore", type="file")
        add(beneath, "format", type=files.own.format)
        add(beneath, "source", file=files.own.path)
        add(beneath, "backingStore")
        add(root, "boot", order=1)
    iothreads = iothread_ids(guest)
    controllers = 0
    for index, (name, spec) in enumerate(guest.disks.items()):
        driver: dict[str, object] = {"cache": "none", "io": spec.aio}
        file, serial = files.disks[name], guest.serial(name)
        if spec.bus == "virtio":
            driver["iothread"] = iothreads.get(name)
            _disk(devices, file, _target("vd", index + 1), "virtio", serial, **driver)
            continue
        disk = _disk(devices, file, _target("sd", index), "scsi", serial, **driver)
        add(disk, "address", type="drive", controller=controllers, bus=0, target=0, unit=0)
        # One controller for each disk, as the IOThread belongs to the controller.
        controller = add(devices, "controller", type="scsi", index=controllers, model="virtio-scsi")
        if name in iothreads:
            add(controller, "driver", iothread=iothreads[name])
        controllers += 1


def _disk(
    devices: Element, file: DiskFile, target: str, bus: str, serial: str, **driver: object
) -> Element:
    disk = add(devices, "disk", type="block" if file.is_device else "file", device="disk")
    add(disk, "driver", name="qemu", type="raw", **driver)
    add(disk, "source", **{"dev" if file.is_device else "file": file.path})
    add(disk, "target", dev=target, bus=bus)
    add(disk, "serial", serial)
    if file.read_only:
        add(disk, "readonly")
    return disk


def _target(prefix: str, index: int) -> str:
    rest, last = divmod(index, 26)
    return (_target(prefix, rest - 1) if rest else prefix) + ascii_lowercase[last]
