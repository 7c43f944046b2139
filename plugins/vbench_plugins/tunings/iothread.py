"""A thread of its own for a disk's I/O."""

from dataclasses import replace
from typing import Literal

from vbench.api import (
    InputError,
    Params,
    Strings,
    TrialSpec,
    Tuning,
    TuningContext,
    choose_from,
)


class IoThreadParams(Params):
    aio: Literal["threads", "native", "io_uring"] | None = None
    """How QEMU submits I/O to the host. By default, QEMU's own choice."""
    disks: Strings = ()
    """The disks that get one. By default, every test disk."""


class IoThread(Tuning[IoThreadParams]):
    """Gives each virtio-scsi or virtio-blk disk an IOThread, and sets its aio mode."""

    name = "iothread"
    params = IoThreadParams

    def apply(self, trial: TrialSpec, params: IoThreadParams, context: TuningContext) -> TrialSpec:
        guests = [guest for guest in context.guest_specs(trial) if guest.disks]
        if not guests:
            raise InputError("these guests have no test disk", "Add one under `disks`.")
        for guest in guests:
            disks = dict(guest.disks)
            for name in params.disks or guest.disks:
                if name not in disks:
                    message = f"{guest.name} has no disk `{name}`"
                    raise InputError(message, choose_from(name, disks), ("disks",))
                disk = disks[name]
                disks[name] = replace(
                    disk, iothreads=disk.iothreads or 1, aio=params.aio or disk.aio
                )
            trial = trial.with_guests(replace(guest, disks=disks))
        return trial
