"""The machine types and the firmware that a host's QEMU has."""

import contextlib
import json
import re
from collections.abc import Iterator
from dataclasses import replace

from vbench.api import GuestSpec, HostFacts, Knob
from vbench_plugins.hypervisors.libvirt.versions import qemu_command
from vbench_plugins.hypervisors.qemu.machines import hides_discard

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


def _machines(guest: GuestSpec, facts: HostFacts) -> dict[str, str]:
    """Each type's description, by its name. Empty if QEMU can't be asked."""
    listing = Knob.command([*qemu_command(guest, facts), "-machine", "help"], r"(?s).+")
    lines = (facts.probe(listing, None).value or "").splitlines()[1:]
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
