"""What the exports of a change to a user's own VM have in common."""

import difflib
import re
from collections.abc import Iterator
from dataclasses import replace

from vbench.api import DiskSpec, ExportContext, GuestSpec, NicSpec, Origin

# The fields of a guest that both exports can express, or that are no part of a definition.
EXPRESSED = ("disks", "nics", "cpu", "ram", "pins", "vcpus", "memory", "image", "boot_timeout")


def file_stem(origin: Origin) -> str:
    return re.sub(r"[^\w.-]+", "-", origin.vm.name).strip(".-") or "vm"


def diff(before: str, after: str, name: str) -> str:
    old, new = (text.splitlines(keepends=True) for text in (before, after))
    lines = difflib.unified_diff(old, new, f"a/{name}", f"b/{name}")
    return "".join(
        line if line.endswith("\n") else f"{line}\n\\ No newline at end of file\n" for line in lines
    )


def before_and_after(context: ExportContext, origin: Origin) -> tuple[GuestSpec, GuestSpec]:
    """The guest in the baseline and in the variant, for a change to the user's own VM.

    The copy may have had other cores than the VM. A variant that moves it gives its whole place,
    and any other leaves the VM where it is.
    """
    before, after = context.baseline.guests[origin.guest], context.trial.guests[origin.guest]
    vm, measured = origin.vm, before.ram.bound_to
    each = tuple(node for own in vm.nodes for node in own.host_nodes)
    bound = next((one for one in (each, vm.host_nodes) if len(one) == len(measured)), measured)
    # Huge pages are reserved on the node that was measured.
    follows_pages = before.ram.page_size != after.ram.page_size and bound != measured
    if before.pins != after.pins or measured != after.ram.bound_to or follows_pages:
        return replace(before, pins=vm.pins).with_ram(bound_to=bound), after
    pins = {role: cpus for role, cpus in vm.pins.items() if role in before.pins}
    return (
        replace(before, pins=pins).with_ram(bound_to=bound),
        replace(after, pins=pins).with_ram(bound_to=bound),
    )


def changed_disks(
    origin: Origin, before: GuestSpec, after: GuestSpec
) -> Iterator[tuple[str, DiskSpec, DiskSpec]]:
    """By the VM's names. A test disk stood for all those that are set up as its namesake is."""
    for measured in origin.vm.disks:
        old, new = before.disks.get(measured.name), after.disks.get(measured.name)
        if old and new and old != new:
            yield from ((disk.name, old, new) for disk in origin.vm.disks if disk == measured)


def changed_nics(
    origin: Origin, before: GuestSpec, after: GuestSpec
) -> Iterator[tuple[str, NicSpec, NicSpec]]:
    for measured in origin.vm.nics:
        old, new = before.nics.get(measured.name), after.nics.get(measured.name)
        if old and new and old != new:
            yield from ((nic.name, old, new) for nic in origin.vm.nics if nic == measured)


def omitted(origin: Origin, before: GuestSpec, after: GuestSpec) -> Iterator[str]:
    for field, value in vars(after).items():
        if field not in EXPRESSED and value != getattr(before, field):
            yield f"the change to its {field.replace('_', ' ')}"
    if before.ram.sev != after.ram.sev:
        yield "the change to SEV"
    known = {device.name for device in origin.vm.disks} | {device.name for device in origin.vm.nics}
    old, new = ({**guest.disks, **guest.nics} for guest in (before, after))
    for name in {**old, **new}:
        if name not in old or name not in new:
            yield f"adding or removing {name}"
        elif old[name] != new[name] and name not in known:
            yield f"the change to {name}, since the VM has no such device"
    for name, was, now in changed_disks(origin, before, after):
        if was.backing.format != now.backing.format:
            yield f"{name} as {now.backing.format}, which takes converting its image"
    for name, first, second in changed_nics(origin, before, after):
        if (first.attach, first.rx_frames) != (second.attach, second.rx_frames):
            yield f"how {name} is attached to the host"
