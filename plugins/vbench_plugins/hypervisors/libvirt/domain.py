"""A guest spec as domain XML."""

from dataclasses import dataclass

from lxml import etree

from vbench.api import (
    AGENT_CHANNEL,
    CpuLimits,
    GuestFiles,
    GuestSpec,
    HostFacts,
    OwnDisk,
    Unavailable,
    format_cpu_list,
    kernel_command_line,
)
from vbench_plugins.hypervisors.libvirt import fast_boot
from vbench_plugins.hypervisors.libvirt.budget import BudgetGroup
from vbench_plugins.hypervisors.libvirt.compute import add_cpu, add_memory, add_sev, needs_x2apic
from vbench_plugins.hypervisors.libvirt.disks import add_disks, iothread_ids
from vbench_plugins.hypervisors.libvirt.nics import add_host_device, add_nics
from vbench_plugins.hypervisors.libvirt.patches import apply_patches
from vbench_plugins.hypervisors.libvirt.platform import PLATFORMS
from vbench_plugins.hypervisors.libvirt.throttles import write_cpu_limits
from vbench_plugins.hypervisors.libvirt.xml import QEMU, Element, add


@dataclass(frozen=True)
class Identity:
    """What differs from one boot to the next. Without a `channel`, libvirt picks the path."""

    name: str
    uuid: str | None = None
    console: str | None = None
    channel: str | None = None


def render(guest: GuestSpec, files: GuestFiles, facts: HostFacts, identity: Identity) -> str:
    facts = facts.for_guest(guest)
    kind = "kvm" if facts.accelerated else "qemu"
    speaks_to_qemu = files.own or any(disk.bus == "nvme" for disk in guest.disks.values())
    root = etree.Element("domain", type=kind, nsmap={"qemu": QEMU} if speaks_to_qemu else None)
    add(root, "name", identity.name)
    if identity.uuid:
        add(root, "uuid", identity.uuid)
    add(root, "memory", guest.memory >> 10, unit="KiB")
    add(root, "currentMemory", (guest.ram.current or guest.memory) >> 10, unit="KiB")
    confined = format_cpu_list(guest.pins.get("all", ())) or None
    add(root, "vcpu", guest.vcpus, placement="static", cpuset=confined)
    _add_threads(root, guest)
    if guest.ram.budget:
        add(add(root, "resource"), "partition", BudgetGroup.on(guest.host, facts).partition)
    _add_platform(root, guest, files, facts)
    add_cpu(root, guest, facts)
    add_memory(root, guest)
    # A guest that panics must end, so that its channel closes and the controller knows.
    for event in ("on_poweroff", "on_reboot", "on_crash"):
        # The user's own image may reboot to finish setting itself up.
        add(root, event, "restart" if files.own and event == "on_reboot" else "destroy")
    devices = add(root, "devices")
    if guest.emulator:
        add(devices, "emulator", guest.emulator)
    add_disks(root, devices, guest, files)
    add_nics(devices, guest, files, facts)
    for device in guest.devices.values():
        add_host_device(devices, device)
    _add_control(devices, identity)
    balloon = add(devices, "memballoon", model="virtio" if guest.ram.balloon else "none")
    if guest.ram.reports_free_pages:
        balloon.set("freePageReporting", "on")
    if facts.architecture == "x86_64" and needs_x2apic(guest):
        driver = add(add(devices, "iommu", model="intel"), "driver", intremap="on", eim="on")
        # Without this, QEMU refuses to put a device of the host behind the IOMMU.
        if guest.has_host_devices:
            driver.set("caching_mode", "on")
    if guest.ram.sev is not None:
        add_sev(root, devices, guest.ram.sev)
    apply_patches(root, guest, facts)
    return etree.tostring(root, encoding="unicode", pretty_print=True)


def _add_threads(root: Element, guest: GuestSpec) -> None:
    iothreads = [number for own in iothread_ids(guest).values() for number in own]
    if iothreads:
        add(root, "iothreads", len(iothreads))
    if not guest.pins.keys() - {"all"} and not guest.fifo_priority and not guest.cpu_limits:
        return
    tune = add(root, "cputune")
    write_cpu_limits(tune, guest.cpu_limits, CpuLimits())
    for role, cpus in guest.pins.items():
        kind, _, number = role.partition(":")
        if kind == "vcpu":
            add(tune, "vcpupin", vcpu=number, cpuset=format_cpu_list(cpus))
        elif kind == "emulator":
            add(tune, "emulatorpin", cpuset=format_cpu_list(cpus))
        elif kind == "iothread":
            for iothread in iothreads:
                add(tune, "iothreadpin", iothread=iothread, cpuset=format_cpu_list(cpus))
    if guest.fifo_priority:
        vcpus = format_cpu_list(range(guest.vcpus))
        add(tune, "vcpusched", vcpus=vcpus, scheduler="fifo", priority=guest.fifo_priority)


def _add_platform(root: Element, guest: GuestSpec, files: GuestFiles, facts: HostFacts) -> None:
    if facts.architecture not in PLATFORMS:
        hint = f"It has guests on {', '.join(PLATFORMS)}."
        raise Unavailable(f"vbench has no domain for {facts.architecture}", hint)
    machine, console = PLATFORMS[facts.architecture]
    system = add(root, "os")
    if facts.architecture == "x86_64" and (guest.firmware == "uefi" or needs_x2apic(guest)):
        machine = "q35"
    add(system, "type", "hvm", arch=facts.architecture, machine=guest.machine or machine)
    if guest.firmware == "uefi":
        system.set("firmware", "efi")
        add(add(system, "firmware"), "feature", enabled="no", name="secure-boot")
    if files.own:
        _add_login(root, system, files.own)
    else:
        kernel, hasty = fast_boot.boot(guest, files, guest.machine or machine)
        add(system, "kernel", kernel)
        add(system, "initrd", files.initrd)
        add(system, "cmdline", " ".join([*hasty, kernel_command_line(guest, facts, console)]))
    if facts.architecture == "x86_64":
        features = add(root, "features")
        add(features, "acpi")
        add(features, "apic")
        if needs_x2apic(guest):
            add(features, "ioapic", driver="qemu")
        # Such small guests come in crowds, and translated code would double their size.
        # With much less, a boot overflows the cache, and takes a second longer.
        if not facts.accelerated and guest.memory <= 128 << 20:
            add(add(features, "tcg"), "tb-cache", 48, unit="MiB")
    elif facts.architecture == "aarch64" and not facts.accelerated:
        # libvirt's choice for an emulated guest would be version 2, which serves only 8 CPUs.
        add(add(root, "features"), "gic", version=3)


def _add_login(root: Element, system: Element, own: OwnDisk) -> None:
    add(system, "smbios", mode="sysinfo")
    add(add(add(root, "sysinfo", type="smbios"), "oemStrings"), "entry", own.credential)
    # libvirt's own kind of user network would give the guest a way out.
    arguments = add(root, f"{{{QEMU}}}commandline")
    for word in own.qemu_arguments:
        add(arguments, f"{{{QEMU}}}arg", value=word)


def _add_control(devices: Element, identity: Identity) -> None:
    add(devices, "controller", type="usb", model="none")
    add(devices, "controller", type="virtio-serial", index=0)
    console = add(devices, "serial", type="file" if identity.console else "null")
    if identity.console:
        add(console, "source", path=identity.console)
    channel = add(devices, "channel", type="unix")
    add(channel, "source", mode="bind", path=identity.channel)
    add(channel, "target", type="virtio", name=AGENT_CHANNEL)
