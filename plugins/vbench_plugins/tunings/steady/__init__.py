"""Preconditioning: a flash device writes faster when it is fresh than it can keep up."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated, Self

from pydantic import Field, model_validator

from vbench.api import (
    AgentModule,
    Count,
    Duration,
    InputError,
    Params,
    Resource,
    Size,
    Strings,
    TrialSpec,
    Tuning,
    TuningContext,
    choose_from,
)

ON_AGENT = AgentModule.from_file(Path(__file__).with_name("on_agent.py"))
# For fio to start and to end, beyond `limit`.
MARGIN = 120.0


class SteadyParams(Params):
    disks: Strings = ()
    """The disks to write. By default, every test disk."""
    rule: Annotated[str, Field(pattern=r"^(iops|bw)(_slope)?:\d+(\.\d+)?%$")] = "iops_slope:0.3%"
    """fio's `steadystate`. By default, IOPS must change by less than 0.3% a second."""
    over: Annotated[Duration, Field(ge=2)] = 30.0
    """How long the rule must hold, in whole seconds."""
    ramp: Duration = 10.0
    """How long to write before the rule is first applied."""
    limit: Duration = 3600.0
    """When to give up, which makes the trial invalid."""
    bs: Annotated[Size, Field(ge=512, multiple_of=512)] = 4096
    """The size of each random write."""
    iodepth: Annotated[Count, Field(ge=1, le=4096)] = 32
    """Writes in flight."""

    @model_validator(mode="after")
    def _has_time(self) -> Self:
        if self.limit <= self.ramp + self.over:
            raise ValueError("it could never settle; make `limit` longer than `ramp` and `over`")
        return self


class Steady(Tuning[SteadyParams]):
    """Writes a guest's disks at random until fio finds the rate steady, before the windows."""

    name = "steady"
    params = SteadyParams

    def apply(self, trial: TrialSpec, params: SteadyParams, context: TuningContext) -> TrialSpec:
        guests = [guest for guest in context.guest_specs(trial) if guest.disks]
        if not guests:
            raise InputError("these guests have no test disk", "Add one under `disks`.")
        for guest in guests:
            disks = dict(guest.disks)
            for name in params.disks or guest.disks:
                if name not in disks:
                    message = f"{guest.name} has no disk `{name}`"
                    raise InputError(message, choose_from(name, disks), ("disks",))
                if disks[name].keep:
                    message = f"it would overwrite the filesystem that `{name}` is to keep"
                    raise InputError(message, "Leave `keep` out.")
                disks[name] = replace(disks[name], preconditioning=params.ramp + params.over)
                step = ON_AGENT.call(
                    "settle",
                    disk=name,
                    size=disks[name].backing.size,
                    timeout=params.limit + MARGIN,
                    **params.model_dump(exclude={"disks"}),
                )
                # First, since a filesystem is made on it only afterwards.
                state = Resource(
                    f"a steady state of {name}", guest.name, None, [step], [], first=True
                )
                trial = trial.with_settings(state)
            trial = trial.with_guests(replace(guest, disks=disks))
        return trial
