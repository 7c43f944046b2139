"""The proofs that a guest's disks and NICs have their options."""

from collections.abc import Collection, Iterator
from dataclasses import replace

from vbench.agent.calls.window import DISKS
from vbench.model.settings.kinds import ANY, Observation
from vbench.model.settings.knob import Knob
from vbench.model.spec.devices import DiskSpec
from vbench.model.spec.guest import GuestSpec
from vbench.model.spec.options import option_values, options_of
from vbench.scenario.tables.machines import GuestTable


def proofs_of(
    guest: GuestSpec, table: GuestTable, applied: Collection[str]
) -> Iterator[Observation]:
    """Of each option that the scenario gives or a tuning changes, if the hypervisor applies it."""
    disks = [("disk", name, disk, table.disks.get(name)) for name, disk in guest.disks.items()]
    virtual = {name: nic for name, nic in guest.nics.items() if not nic.is_passed_through}
    nics = [("nic", name, nic, table.nics.get(name)) for name, nic in virtual.items()]
    for kind, name, device, own in (*disks, *nics):
        owner = f"disk {name}" if kind == "disk" else name
        for option, value in option_values(device):
            is_given = own is not None and option.name in own.model_fields_set
            is_changed = value != option.default
            if f"{kind}s.{option.name}" not in applied or value is None:
                continue
            if option.is_asked and (is_given or is_changed):
                knob = Knob.hypervisor(f"{kind}.{name}.{option.name}")
                yield Observation(f"{option.name} of {owner}", guest.name, knob, _as_text(value))
            # A machine type or a guest's driver may withhold what the hypervisor was told to give.
            if option.in_guest and is_changed:
                yield _seen_in(guest, name, option.name, _as_text(value))
    if "disks.queues" in applied:
        yield from _default_queues(guest, table)


def _default_queues(guest: GuestSpec, table: GuestTable) -> Iterator[Observation]:
    for name, disk in guest.disks.items():
        if disk.queues is None and disk.iothreads > 1:
            yield _seen_in(guest, name, "queues", str(guest.vcpus))
        elif disk.queues is None and table.machine:
            # The type decides the default, which the results then name.
            yield replace(_seen_in(guest, name, "queues", ANY), name=f"disk {name} with queues")


def _seen_in(guest: GuestSpec, disk: str, option: str, value: str) -> Observation:
    command = options_of(DiskSpec)[option].in_guest
    script = f'node=$(readlink "$0") && cd "/sys/block/${{node##*/}}" && {{ {command}; }}'
    knob = Knob.command(["sh", "-c", script, f"{DISKS}/{disk}"])
    return Observation(f"{option} of disk {disk} in the guest", guest.name, knob, value)


def _as_text(value: object) -> str:
    if isinstance(value, bool):
        return "on" if value else "off"
    return str(value)
