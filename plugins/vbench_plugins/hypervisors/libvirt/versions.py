"""What a guest asks for that the host's libvirt or QEMU is too old for, or was built without."""

from collections.abc import Iterator

from vbench.api import GuestSpec, HostFacts, Knob
from vbench_plugins.hypervisors.qemu.limits import Version, version_of, version_text

# Runs the QEMU that libvirt would choose, by Debian's name for it or by Red Hat's.
USUAL_QEMU = 'exec "$(command -v "qemu-system-$0" || echo /usr/libexec/qemu-kvm)" "$@"'
SEVERAL_IOTHREADS = {"virtio": ((10, 0), (9, 0)), "scsi": ((11, 2), (10, 0))}
# QEMU's names for the devices that a distribution may leave out, by bus or model.
OPTIONAL_DEVICES = {
    "nvme": "nvme",
    "sata": "ich9-ahci",
    **{model: model for model in ("e1000e", "e1000", "igb", "rtl8139", "vmxnet3")},
}


def qemu_command(guest: GuestSpec, facts: HostFacts) -> list[str]:
    architecture = facts.architecture.replace("ppc64le", "ppc64")
    return [guest.emulator] if guest.emulator else ["sh", "-c", USUAL_QEMU, architecture]


def lacking(
    what: str, libvirt: Version, qemu: Version, guest: GuestSpec, facts: HostFacts
) -> Iterator[str]:
    """A line for each of the host's two programs that is older than `what` needs."""
    programs = {"libvirt": (["virsh"], libvirt), "QEMU": (qemu_command(guest, facts), qemu)}
    for name, (command, least) in programs.items():
        present = version_of([*command, "--version"], r"\d+\.\d+\.\d+", facts)
        if present and present < least:
            yield (
                f"{what}, which needs {name} {version_text(least)}"
                f" where it has {version_text(present)}"
            )


def too_new(guest: GuestSpec, facts: HostFacts) -> Iterator[str]:
    for need in _needs(guest):
        yield from lacking(*need, guest, facts)
    qemu = qemu_command(guest, facts)
    kinds = {*(d.bus for d in guest.disks.values()), *(n.model for n in guest.nics.values())}
    for kind in sorted(kinds & OPTIONAL_DEVICES.keys()):
        listing = facts.probe(Knob.command([*qemu, "-device", "help"], r"(?s).+"), None).value
        if listing and f'name "{OPTIONAL_DEVICES[kind]}"' not in listing:
            yield f"the device {kind}, which its QEMU doesn't have"


def _needs(guest: GuestSpec) -> Iterator[tuple[str, Version, Version]]:
    """Each with the first libvirt and the first QEMU that have it."""
    for disk in guest.disks.values():
        if disk.iothreads > 1 and disk.bus in SEVERAL_IOTHREADS:
            yield f"several IOThreads with bus = {disk.bus}", *SEVERAL_IOTHREADS[disk.bus]
        if disk.bus == "nvme":
            yield "bus = nvme", (8, 2), (4, 2)
        if disk.aio == "io_uring":
            yield "aio = io_uring", (6, 3), (5, 0)
    if guest.ram.reports_free_pages:
        yield "free page reporting", (6, 9), (5, 1)
    if any(nic.model == "igb" for nic in guest.nics.values()):
        yield "model = igb", (9, 3), (8, 0)
