"""A guest spec as domain XML."""

from dataclasses import dataclass

from lxml import etree

from vbench.api import AGENT_CHANNEL, HASTY_BOOT, GuestFiles, GuestSpec, HostFacts, format_cpu_list
from vbench_plugins.hypervisors.libvirt.disks import add_disks, iothread_ids
from vbench_plugins.hypervisors.libvirt.nics import add_host_device, add_nics
from vbench_plugins.hypervisors.libvirt.xml import Element, add, merge, parse

# The machine type and the kernel's console, by architecture.
PLATFORMS = {
    "x86_64": ("pc", "ttyS0"),
    "aarch64": ("virt", "ttyAMA0"),
    "s390x": ("s390-ccw-virtio", "ttysclp0"),
    "ppc64le": ("pseries", "hvc0"),
}


@dataclass(frozen=True)
class Identity:
    """What differs from one boot to the next. Without a `channel`, libvirt picks the path."""

    name: str
    uuid: str | None = None
    console: str | None = None
    channel: str | None = None


def render(guest: GuestSpec, files: GuestFiles, facts: HostFacts, identity: Identity) -> str:
    root = etree.Element("domain", type="kvm" if facts.accelerated else "qemu")
    add(root, "name", identity.name)
    if identity.uuid:
        add(root, "uuid", identity.uuid)
    add(root, "memory", guest.memory >> 10, unit="KiB")
    add(root, "vcpu", guest.vcpus, cpuset=format_cpu_list(guest.pins.get("all", ())) or None)
    _add_threads(root, guest)
    _add_platform(root, guest, files, facts)
    # A guest that panics must end, so that its channel closes and the controller knows.
    for event in ("on_poweroff", "on_reboot", "on_crash"):
        add(root, event, "destroy")
    devices = add(root, "devices")
    add_disks(devices, guest, files)
    add_nics(devices, guest, files, facts)
    for device in guest.devices.values():
        add_host_device(devices, device)
    _add_control(devices, identity)
    for fragment in guest.native.get("libvirt", ()):
        merge(root, parse(fragment))
    return etree.tostring(root, encoding="unicode", pretty_print=True)


def _add_threads(root: Element, guest: GuestSpec) -> None:
    iothreads = iothread_ids(guest).values()
    if iothreads:
        add(root, "iothreads", len(iothreads))
    if not guest.pins.keys() - {"all"}:
        return
    tune = add(root, "cputune")
    for role, cpus in guest.pins.items():
        kind, _, number = role.partition(":")
        if kind == "vcpu":
            add(tune, "vcpupin", vcpu=number, cpuset=format_cpu_list(cpus))
        elif kind == "emulator":
            add(tune, "emulatorpin", cpuset=format_cpu_list(cpus))
        elif kind == "iothread":
            for iothread in iothreads:
                add(tune, "iothreadpin", iothread=iothread, cpuset=format_cpu_list(cpus))


def _add_platform(root: Element, guest: GuestSpec, files: GuestFiles, facts: HostFacts) -> None:
    machine, console = PLATFORMS[facts.architecture]
    arguments = {"console": console, "quiet": None, "panic": "-1", **guest.kernel_args}
    words = (name if value is None else f"{name}={value}" for name, value in arguments.items())
    system = add(root, "os")
    add(system, "type", "hvm", arch=facts.architecture, machine=machine)
    add(system, "kernel", files.kernel)
    add(system, "initrd", files.initrd)
    is_emulated = facts.emulated or not facts.accelerated
    add(system, "cmdline", " ".join([*[HASTY_BOOT] * is_emulated, *words]))
    if facts.architecture == "x86_64":
        features = add(root, "features")
        add(features, "acpi")
        add(features, "apic")
    if facts.accelerated:
        add(root, "cpu", mode="host-passthrough")
    elif facts.architecture == "x86_64":
        # Without a source of randomness, the first program to want some waits a second.
        cpu = add(root, "cpu", mode="custom", check="none")
        add(cpu, "model", "qemu64")
        add(cpu, "feature", policy="require", name="rdrand")
    elif facts.architecture == "aarch64":
        add(root, "cpu", mode="maximum")  # the machine's default is a 32-bit CPU


def _add_control(devices: Element, identity: Identity) -> None:
    add(devices, "controller", type="usb", model="none")
    add(devices, "controller", type="virtio-serial", index=0)
    console = add(devices, "serial", type="file" if identity.console else "null")
    if identity.console:
        add(console, "source", path=identity.console)
    channel = add(devices, "channel", type="unix")
    add(channel, "source", mode="bind", path=identity.channel)
    add(channel, "target", type="virtio", name=AGENT_CHANNEL)
