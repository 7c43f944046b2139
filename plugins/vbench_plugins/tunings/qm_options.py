"""Options for Proxmox's `qm create`, for whatever vbench has no key for."""

import re
from dataclasses import replace
from typing import Annotated

from pydantic import Field

from vbench.api import ROOT_DISK, GuestSpec, InputError, Params, TrialSpec, Tuning, TuningContext
from vbench_plugins.hypervisors.proxmox.options import disk_slots, raw_options

OptionName = Annotated[str, Field(pattern=r"^[a-z][a-z0-9_-]*$")]
REFUSED = {
    r"name|vmid|lock|protection|template|ha-managed|archive|force|live-restore|start": (
        "vbench could then not be sure of removing this VM, and no other",
        "Leave it out.",
    ),
    r"kvm|memory|cores|sockets|vcpus": (
        "the plan and the results would then describe another guest",
        "Use the guest's own keys, such as `vcpus` and `memory`.",
    ),
}


class QmOptionsParams(Params):
    options: dict[OptionName, str | int | bool] = Field(min_length=1)
    """Options by their names in qm.conf(5). `args` is added to vbench's. For a disk or NIC that the
    guest has, such as `scsi0 = "ssd=1"`, the properties are merged in. Any other replaces."""


class QmOptions(Tuning[QmOptionsParams]):
    """Gives a Proxmox VM raw options. They can reach all of the node, so it needs the grant."""

    name = "qm-options"
    params = QmOptionsParams
    order = 90
    reaches_host = True

    def apply(self, trial: TrialSpec, params: QmOptionsParams, context: TuningContext) -> TrialSpec:
        lines = tuple(_line(name, value) for name, value in params.options.items())
        for guest in context.guest_specs(trial):
            native = {**guest.native, "proxmox": (*guest.native.get("proxmox", ()), *lines)}
            changed = replace(guest, native=native)
            trial = trial.with_guests(changed).with_patched_caches(guest.name, _caches(changed))
        return trial.with_note(
            "The VM has raw options. Its configuration is kept, and their effect is unproven."
        )


def _caches(guest: GuestSpec) -> dict[str, str]:
    """The cache modes that its raw options give to the disks that it can write."""
    names = {slot: name for name, slot in disk_slots(guest).items()}
    if guest.login:
        names["virtio0"] = ROOT_DISK
    return {
        names[slot]: mode
        for slot, value in raw_options(guest)
        if slot in names
        for mode in re.findall(r"(?:^|,)cache=(\w+)", value)
    }


def _line(name: str, value: str | int | bool) -> str:
    text = str(int(value)) if isinstance(value, bool) else str(value)
    for names, (message, hint) in REFUSED.items():
        if re.fullmatch(names, name):
            raise InputError(message, hint, ("options", name))
    if not text.isprintable() or not text:
        raise InputError("an option's value is one line", "Write it so.", ("options", name))
    return f"{name}: {text}"
