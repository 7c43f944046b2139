"""A guest's priority for its host's CPUs and disks."""

from typing import Annotated, Literal

from pydantic import Field

from vbench.api import (
    Caveat,
    Count,
    GuestSpec,
    Knob,
    Params,
    TrialSpec,
    Tuning,
    TuningContext,
    Unavailable,
    Value,
)


def _need_root(guest: GuestSpec, context: TuningContext) -> None:
    if not context.facts[guest.host].privileged:
        raise Unavailable(f"raising a priority on {guest.host} needs root", "Run as root.")


class ReniceParams(Params):
    nice: Annotated[Count, Field(ge=-20, le=19)]
    """From -20, the most favoured, to 19."""


class Renice(Tuning[ReniceParams]):
    """Sets the nice value of every thread of a guest."""

    name = "renice"
    params = ReniceParams

    def apply(self, trial: TrialSpec, params: ReniceParams, context: TuningContext) -> TrialSpec:
        warning = "renice is in force, but can't rank the guest against others: it is in {}."
        for guest in context.guest_specs(trial):
            if params.nice < 0:
                _need_root(guest, context)
            group = Knob.threads("vcpu:0", "scheduling_group")
            trial = trial.with_settings(
                Value("nice", guest.name, Knob.threads("all", "nice"), str(params.nice)),
                Caveat("scheduling group", guest.name, group, "shared", warning),
            )
        return trial


class IoniceParams(Params):
    io_class: Literal["realtime", "best-effort", "idle"] = Field(alias="class")
    """The I/O scheduling class."""
    level: Annotated[Count, Field(ge=0, le=7)] = 0
    """Within the class, from 0, the most favoured, to 7."""


class Ionice(Tuning[IoniceParams]):
    """Sets the disk I/O priority of every thread of a guest."""

    name = "ionice"
    params = IoniceParams

    def apply(self, trial: TrialSpec, params: IoniceParams, context: TuningContext) -> TrialSpec:
        warning = "ionice is in force, but only bfq and mq-deadline heed it, and the disk has {}."
        for guest in context.guest_specs(trial):
            if params.io_class == "realtime":
                _need_root(guest, context)
            if not guest.disks:
                trial = trial.with_note(
                    f"ionice can have no effect: {guest.group} has no test disk."
                )
            priority = f"{params.io_class}:{params.level}"
            schedulers = Knob.threads("vcpu:0", "io_schedulers")
            trial = trial.with_settings(
                Value("I/O priority", guest.name, Knob.threads("all", "io_priority"), priority),
                Caveat("I/O scheduler", guest.name, schedulers, "bfq|deadline|cfq", warning),
            )
        return trial
