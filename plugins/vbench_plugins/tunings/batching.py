"""Batching of a guest's packets on its host."""

from dataclasses import replace
from typing import Annotated

from pydantic import Field

from vbench.api import (
    Caveat,
    Count,
    InputError,
    Knob,
    Observation,
    Params,
    TrialSpec,
    Tuning,
    TuningContext,
)


class RxBatchParams(Params):
    frames: Annotated[Count, Field(ge=1, le=64)]
    """Frames to gather. The kernel would quietly cut a larger number to 64."""


class RxBatch(Tuning[RxBatchParams]):
    """Has the host gather frames on each of a guest's taps before it handles them."""

    name = "rx-batch"
    params = RxBatchParams

    def apply(self, trial: TrialSpec, params: RxBatchParams, context: TuningContext) -> TrialSpec:
        warning = "rx-batch is in force, but only vhost-net batches, and {} serves the NIC."
        for guest in context.guest_specs(trial):
            if not guest.nics:
                raise InputError(f"{guest.name} has no NIC", "Add one under `nics`.", ("on",))
            nics = {name: replace(nic, rx_frames=params.frames) for name, nic in guest.nics.items()}
            trial = trial.with_guests(replace(guest, nics=nics))
            for name in nics:
                frames, backend = (
                    Knob.hypervisor(f"nic.{name}.{q}") for q in ("rx-frames", "backend")
                )
                trial = trial.with_settings(
                    Observation(f"rx-frames of {name}", guest.name, frames, str(params.frames)),
                    Caveat(f"backend of {name}", guest.name, backend, "vhost", warning),
                )
        return trial
