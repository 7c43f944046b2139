"""The ways in which a guest's balloon gives memory back to its host."""

from typing import Annotated

from pydantic import AfterValidator, Field

from vbench.api import (
    GuestSpec,
    InputError,
    Knob,
    Observation,
    Params,
    Size,
    TrialSpec,
    Tuning,
    TuningContext,
    Unavailable,
    format_size,
    under,
)

MEBIBYTE = 1 << 20
LEAST_MEMORY = 64 * MEBIBYTE
# What QEMU takes of a budget beside its guest's memory.
QEMUS_OWN = 64 * MEBIBYTE
# The sixth of a virtio balloon's feature bits is VIRTIO_BALLOON_F_REPORTING.
REPORTING = Knob.command(["sh", "-c", "cut -c6 /sys/bus/virtio/drivers/virtio_balloon/*/features"])
SIZE_PROOF = "memory left by the balloon"
BalloonSize = Annotated[Size, Field(ge=LEAST_MEMORY), AfterValidator(lambda n: n - n % MEBIBYTE)]


def refuse_fixed_memory(guest: GuestSpec) -> None:
    """Its balloon would move all the same, and the host would gain nothing."""
    if not guest.ram.balloon:
        raise InputError(f"{guest.name} has no balloon", "Don't set `memory.balloon = false`.")
    fixed = {
        "huge pages": guest.ram.page_size,
        "locked memory": guest.ram.locked,
        "a device of the host": guest.has_host_devices,
        "SEV": guest.ram.sev is not None,
    }
    for what in (what for what, has in fixed.items() if has):
        raise Unavailable(f"{guest.name} has {what}, so its balloon would free nothing")


def check_balloon(guest: GuestSpec, size: int) -> None:
    refuse_fixed_memory(guest)
    if size > guest.memory:
        message = f"{guest.name} has only {format_size(guest.memory)}, and a balloon adds none"
        raise InputError(message, "Give less, or raise the guest's `memory`.")


class BalloonedParams(Params):
    to: BalloonSize | None = None
    """The memory that each guest is left with. By default, its part of the `memory-budget`, less
    64 MiB for QEMU."""


class Ballooned(Tuning[BalloonedParams]):
    """Starts guests with their balloons inflated, so that they use less than their memory."""

    name = "balloon"
    params = BalloonedParams
    # After all that sets a budget, or fixes a guest's memory.
    order = 80

    def apply(self, trial: TrialSpec, params: BalloonedParams, context: TuningContext) -> TrialSpec:
        for guest in context.guest_specs(trial):
            size = params.to or _part_of_budget(guest, trial)
            with under("to"):
                check_balloon(guest, size)
            knob, wanted = Knob.hypervisor("memory.current"), f"{size >> 20} MiB"
            trial = trial.with_guests(guest.with_ram(current=size)).with_settings(
                Observation(SIZE_PROOF, guest.name, knob, wanted)
            )
        return trial


def _part_of_budget(guest: GuestSpec, trial: TrialSpec) -> int:
    if not guest.ram.budget:
        raise Unavailable(f"{guest.name} has no budget to fit into", "Give `to`.")
    sharing = [one for one in trial.guests.values() if one.host == guest.host and one.ram.budget]
    room = guest.ram.budget - QEMUS_OWN * len(sharing)
    size = room * guest.memory // sum(one.memory for one in sharing)
    if size < LEAST_MEMORY:
        message = f"the budget leaves {guest.name} under {format_size(LEAST_MEMORY)}"
        raise Unavailable(message, "Use fewer guests, or give `to`.")
    return min(guest.memory, size - size % MEBIBYTE)


class FreePageReporting(Tuning[Params]):
    """Has guests tell their host of the pages that they have freed, so that it takes them back."""

    name = "free-page-reporting"
    order = 80

    def apply(self, trial: TrialSpec, params: Params, context: TuningContext) -> TrialSpec:
        for guest in context.guest_specs(trial):
            refuse_fixed_memory(guest)
            trial = trial.with_guests(guest.with_ram(reports_free_pages=True)).with_settings(
                Observation("free page reporting", guest.name, REPORTING, "1")
            )
        return trial
