"""The machine types and the firmware that a host's QEMU has."""

import contextlib
import json
import re
from collections.abc import Iterator
from dataclasses import replace

from vbench.api import GuestSpec, HostFacts, Knob
from vbench_plugins.hypervisors.libvirt.versions import qemu_command
from vbench_plugins.hypervisors.qemu.levels import LEVELS
from vbench_plugins.hypervisors.qemu.machines import hides_discard

# The machine type and the kernel's console, by architecture.
PLATFORMS = {
    "x86_64": ("pc", "ttyS0"),
    "aarch64": ("virt", "ttyAMA0"),
    "s390x": ("s390-ccw-virtio", "ttysclp0"),
    "ppc64le": ("pseries", "hvc0"),
}
EMULATOR_PACKAGES = {
    "x86_64": "qemu-system-x86",
    "aarch64": "qemu-system-arm (with dnf, qemu-system-aarch64)",
    "s390x": "qemu-system-s390x (on Debian 12, qemu-system-misc)",
}
# libvirt chooses the firmware by these descriptors, which its package brings.
DESCRIPTORS = ("/usr/share/qemu/firmware", "/etc/qemu/firmware")
ONE_TO_A_LINE = (
    'for folder; do for file in "$folder"/*.json; do'
    ' [ ! -r "$file" ] || tr -d "\\n" <"$file"; echo; done; done'
)
FIRMWARE_PACKAGES = {
    "x86_64": "ovmf (with dnf, edk2-ovmf)",
    "aarch64": "qemu-efi-aarch64 (with dnf, edk2-aarch64)",
}


def _listing_of_machines(guest: GuestSpec, facts: HostFacts) -> Knob:
    return Knob.command([*qemu_command(guest, facts), "-machine", "help"], r"(?s).+")


def _machines(guest: GuestSpec, facts: HostFacts) -> dict[str, str]:
    """Each type's description, by its name. Empty if QEMU can't be asked."""
    lines = (facts.probe(_listing_of_machines(guest, facts), None).value or "").splitlines()[1:]
    return {name: text.strip() for name, _, text in (line.partition(" ") for line in lines)}


def _versioned(name: str, machines: dict[str, str]) -> str:
    alias = re.search(r"\(alias of (\S+)\)", machines.get(name, ""))
    return alias[1] if alias else name


def with_current_machine(guest: GuestSpec, facts: HostFacts) -> GuestSpec:
    """Gives it q35 where `pc` is no longer kept up to date, as on RHEL, whose `pc` is of 7.6."""
    if guest.machine or facts.architecture != "x86_64":
        return guest
    machines = _machines(guest, facts)
    if "q35" not in machines:
        return guest
    pc, q35 = (_versioned(name, machines) for name in ("pc", "q35"))
    is_as_new = pc.removeprefix("pc-i440fx-") == q35.removeprefix("pc-q35-")
    if is_as_new and "(deprecated)" not in machines.get(pc, ""):
        return guest
    return replace(guest, machine="q35")


def lacking_platform(guest: GuestSpec, facts: HostFacts) -> Iterator[str]:
    """What would keep the guest from starting, or from having what it asks for."""
    if guest.arch:
        yield from _lacking_emulator(guest, guest.arch, facts)
    if facts.architecture != "x86_64":
        yield from _lacking_cpu(guest, facts)
    if guest.machine:
        machines = _machines(guest, facts)
        if machines and guest.machine not in machines:
            yield f"the machine type {guest.machine}, which its QEMU doesn't have"
        machine = _versioned(guest.machine, machines)
        discards = any(disk.discard and disk.bus == "virtio" for disk in guest.disks.values())
        if discards and hides_discard(machine):
            yield f"discard with bus = virtio, which the machine type {machine} hides from a guest"
    names_its_own = any("loader" in patch for patch in guest.native.get("libvirt", ()))
    package = FIRMWARE_PACKAGES.get(facts.architecture)
    if guest.firmware == "uefi" and package and not names_its_own and _lacks_uefi(facts):
        yield f"UEFI until the package {package} is installed there"


def _lacking_emulator(guest: GuestSpec, arch: str, facts: HostFacts) -> Iterator[str]:
    """A QEMU for another architecture, such as RHEL's only one, lacks the usual machine type."""
    if PLATFORMS[arch][0] in _machines(guest, facts):
        return
    if not facts.probe(_listing_of_machines(guest, facts), None).known:
        return
    if guest.emulator:
        yield f"an {arch} guest with {guest.emulator}, which emulates no such machine"
    else:
        yield f"an {arch} guest until the package {EMULATOR_PACKAGES[arch]} is installed there"


def _lacking_cpu(guest: GuestSpec, facts: HostFacts) -> Iterator[str]:
    """Most scenarios are written for x86, whose CPU models no other architecture has."""
    model, architecture = guest.cpu.model, facts.architecture
    if guest.cpu.cache:
        yield f"a choice of the caches that a guest sees on {architecture}, as only x86 has it"
    if model in (None, "host-passthrough"):
        return
    if architecture == "aarch64" and (facts.accelerated or model == "host-model"):
        yield f"the CPU model {model}, as KVM on Arm gives a guest only the host's own CPU"
    elif model != "host-model":
        listing = Knob.command([*qemu_command(guest, facts), "-cpu", "help"], r"(?s).+")
        models = facts.probe(listing, None).value
        if model in LEVELS or (models and model.lower() not in models.lower().split()):
            yield f"the CPU model {model}, which QEMU doesn't have for {architecture}"


def _lacks_uefi(facts: HostFacts) -> bool:
    listing = Knob.command(["sh", "-c", ONE_TO_A_LINE, "sh", *DESCRIPTORS], r"(?s).*")
    found = facts.probe(listing, None).value
    return found is not None and not any(_suits(line, facts) for line in found.splitlines())


def _suits(descriptor: str, facts: HostFacts) -> bool:
    """Whether it is of UEFI without Secure Boot, which would refuse the guest's kernel."""
    with contextlib.suppress(ValueError, KeyError, TypeError):  # an empty file only hides another
        firmware = json.loads(descriptor)
        return (
            "uefi" in firmware["interface-types"]
            and "secure-boot" not in firmware["features"]
            and any(one["architecture"] == facts.architecture for one in firmware["targets"])
        )
    return False
