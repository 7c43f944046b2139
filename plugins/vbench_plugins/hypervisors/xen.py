"""Xen, through the libvirt in dom0."""

import re
import secrets
import string
from collections.abc import Sequence
from dataclasses import replace

from lxml import etree

from vbench.api import (
    AGENT_CHANNEL,
    DiskFile,
    Driver,
    Exists,
    GuestFiles,
    GuestSpec,
    HostAccess,
    HostFacts,
    Hypervisor,
    Knob,
    Op,
    Resource,
    RunningGuest,
    VbenchError,
    cpu_value,
    directory,
    format_cpu_list,
    kernel_command_line,
    leftover,
)
from vbench_plugins.hypervisors.libvirt.compute import add_cpu
from vbench_plugins.hypervisors.libvirt.connection import first_that_answers, version_text
from vbench_plugins.hypervisors.libvirt.daemon import virsh
from vbench_plugins.hypervisors.libvirt.lifecycle import Lifecycle
from vbench_plugins.hypervisors.libvirt.patches import apply_patches
from vbench_plugins.hypervisors.libvirt.xml import Element, add, parse
from vbench_plugins.storage.loop import as_device

URI = "xen:///system"
SOCKETS = ("/run/libvirt/virtxend-sock", "/run/libvirt/libvirt-sock")
# An HVM guest would get the first four as emulated IDE disks too, which can't be read-only.
FIRST_DISK = 4


def render(guest: GuestSpec, files: GuestFiles, facts: HostFacts, name: str, folder: str) -> str:
    """PVH, unless it is told of a topology, which only an HVM guest can be."""
    is_hvm = bool(guest.cpu.topology or guest.ram.nodes)
    root = etree.Element("domain", type="xen")
    add(root, "name", name)
    # Equal, so that it never balloons.
    for tag in ("memory", "currentMemory"):
        add(root, tag, guest.memory >> 10, unit="KiB")
    # Xen takes a guest's memory from the nodes of the CPUs that it starts on.
    cpus = format_cpu_list(guest.vcpu_pins() or guest.pins.get("all", ())) or None
    add(root, "vcpu", guest.vcpus, placement="static", cpuset=cpus)
    if guest.vcpu_pins():
        tune = add(root, "cputune")
        for number in range(guest.vcpus):
            add(tune, "vcpupin", vcpu=number, cpuset=format_cpu_list(guest.pins[f"vcpu:{number}"]))
    system = add(root, "os")
    add(system, "type", "hvm" if is_hvm else "xenpvh", arch="x86_64")
    add(system, "kernel", files.kernel)
    add(system, "initrd", files.initrd)
    add(system, "cmdline", kernel_command_line(guest, facts, "ttyS0" if is_hvm else "hvc0"))
    if is_hvm:
        features = add(root, "features")
        for feature in ("acpi", "apic", "pae"):
            add(features, feature)
        add_cpu(root, guest, facts)
    for event in ("on_poweroff", "on_reboot", "on_crash"):
        add(root, event, "destroy")
    _add_devices(add(root, "devices"), guest, files, folder, is_hvm)
    apply_patches(root, guest, facts)
    return etree.tostring(root, encoding="unicode", pretty_print=True)


def _add_devices(
    devices: Element, guest: GuestSpec, files: GuestFiles, folder: str, is_hvm: bool
) -> None:
    # Xen's disks have no serial numbers. The guest knows them by their order.
    disks = [DiskFile(files.root, read_only=True), *(files.disks[name] for name in guest.disks)]
    for letter, file in zip(string.ascii_lowercase[FIRST_DISK:], disks, strict=False):
        disk = add(devices, "disk", type="block" if file.is_device else "file", device="disk")
        # The kernel's backend, by a loop device for a file. QEMU's refuses one that is read-only.
        add(disk, "driver", name="phy", type="raw")
        add(disk, "source", **{"dev" if file.is_device else "file": file.path})
        add(disk, "target", dev=f"xvd{letter}", bus="xen")
        if file.read_only:
            add(disk, "readonly")
    for nic in guest.nics.values():
        interface = add(devices, "interface", type="bridge")
        add(interface, "mac", address=nic.mac)
        add(interface, "source", bridge=nic.bridge)
        if nic.port_type:
            add(interface, "virtualport", type=nic.port_type)
        add(interface, "model", type="netfront")
    if is_hvm:
        add(add(devices, "serial", type="file"), "source", path=f"{folder}/console")
    else:
        add(add(devices, "console", type="pty"), "target", type="xen", port=0)
    channel = add(devices, "channel", type="unix")
    add(channel, "source", mode="bind", path=f"{folder}/agent")
    add(channel, "target", type="xen", name=AGENT_CHANNEL)


class XenDomain(RunningGuest):
    pid = 0
    speaks_first = True

    def __init__(self, lifecycle: Lifecycle, folder: str, definition: str) -> None:
        self._lifecycle = lifecycle
        self._uuid = parse(definition).findtext("uuid", "")
        self.channel, self.console = f"{folder}/agent", f"{folder}/console"
        self.definition = definition

    def command(self, verb: str, *arguments: str) -> list[str]:
        return virsh(URI, verb, self._uuid, *arguments)

    def trouble(self) -> str:
        return self._lifecycle.trouble(self._uuid)

    def thread_pattern(self, role: str) -> str:
        raise VbenchError("a Xen guest has no threads in dom0")

    def answer(self, question: str) -> str:
        asked = re.fullmatch(r"vcpu(?::(\d+))?\.affinity", question)
        if not asked:
            raise VbenchError(f"Xen can't be asked `{question}`")
        # The binding's calls for affinity all need virNodeGetCPUMap, which Xen's driver lacks.
        listing = self._lifecycle.connection.host.run(*self.command("vcpuinfo")).stdout
        masks = re.findall(r"CPU Affinity:\s*([y-]+)", listing)
        own = [masks[int(asked[1])]] if asked[1] else masks
        lists = (cpu_value(cpu for cpu, mark in enumerate(mask) if mark == "y") for mask in own)
        return " | ".join(dict.fromkeys(lists))


class XenDriver(Driver):
    def __init__(self, host: HostAccess) -> None:
        self._host = host
        connection = first_that_answers(host, URI, SOCKETS)
        if connection is None:
            hint = "Boot it into Xen, install libvirt-daemon-driver-xen, and start libvirtd."
            raise VbenchError(f"{host.name}: libvirt finds no Xen", hint)
        self._lifecycle = Lifecycle(connection)
        with connection.session("versions") as daemon:
            library, xen = daemon.getLibVersion(), daemon.getVersion()
        self.versions = {"libvirt": version_text(library), "Xen": version_text(xen)}

    def fall_silent(self) -> None:
        self._lifecycle.stop_watching()

    def start(self, guest: GuestSpec, files: GuestFiles) -> RunningGuest:
        host, name = self._host, f"vbench-{guest.name}-{secrets.token_hex(3)}"
        folder = f"/tmp/{name}"
        host.create(directory(host.name, folder, "trial"))
        for log in ("libvirt/libxl/", "xen/qemu-dm-", "xen/qemu-probe-"):
            host.create(leftover(host.name, f"/var/log/{log}{name}.log"))
        # Xen's own loop device would go through dom0's page cache.
        disks = {n: as_device(host, file, f"{folder}/disk-{n}") for n, file in files.disks.items()}
        xml = render(guest, replace(files, disks=disks), Xen().adapt(host.facts), name, folder)
        exists = Exists.listed(name, *virsh(URI, "list", "--all", "--name"))
        destroy = Op.run(*virsh(URI, "destroy", name), timeout=guest.start_timeout)
        resource = Resource(f"the domain {name}", host.name, exists, [], [destroy])
        definition = self._lifecycle.start(resource, xml, guest.start_timeout)
        return XenDomain(self._lifecycle, folder, definition)


class Xen(Hypervisor):
    """Xen through libvirt, for vbench's own images."""

    name = "xen"
    suffix = ".xml"
    applies = frozenset(
        {
            "pins",
            "native",
            "cpu.features",
            "cpu.topology",
            "ram.nodes",
            "ram.balloon",
            "nics.port_type",
        }
    )

    def capabilities(self, facts: HostFacts) -> str | None:
        """dom0 sees only its own virtual CPUs."""
        return facts.probe(Knob.command(virsh(URI, "capabilities"), r"(?s).+"), None).value

    def adapt(self, facts: HostFacts) -> HostFacts:
        return replace(facts, accelerated=True, guests_are_processes=False)

    def unsupported(self, guest: GuestSpec, facts: HostFacts) -> Sequence[str]:
        lacking = {
            f"guests on {facts.architecture}": facts.architecture != "x86_64",
            "options for Proxmox's qm": "proxmox" in guest.native,
            "more than 20 disks": len(guest.disks) > 20,
            "pins for other than vCPUs": bool(guest.pins.keys() & {"emulator", "iothread"}),
        }
        return [what for what, is_asked in lacking.items() if is_asked]

    def render(self, guest: GuestSpec, files: GuestFiles, facts: HostFacts) -> str:
        return render(guest, files, facts, f"vbench-{guest.name}", "/tmp/FOLDER")

    def connect(self, host: HostAccess) -> Driver:
        return XenDriver(host)
