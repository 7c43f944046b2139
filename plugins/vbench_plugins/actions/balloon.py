"""Takes memory from a running guest, or gives it back."""

from collections.abc import Mapping
from dataclasses import replace

from vbench.api import (
    Action,
    ActionContext,
    ActionOutcome,
    ActionParams,
    ActionPlanContext,
    ActionResult,
    ActionStep,
    InputError,
    Measurement,
    Metric,
    Resource,
    TrialSpec,
    format_size,
    under,
)
from vbench_plugins.hypervisors.libvirt.jobs import DomainJob, libvirt_guests
from vbench_plugins.tunings.ballooning import SIZE_PROOF, BalloonSize, check_balloon

BALLOON_TIME = Metric("balloon_time", "s", "lower", "max")


class BalloonParams(ActionParams):
    to: BalloonSize
    """The memory that the guest is left with. To give memory back, start it with less, by the
    tuning `balloon`."""


class MoveBalloon(Action[BalloonParams]):
    """Inflates or deflates a guest's balloon, and waits until the guest has followed."""

    name = "balloon"
    params = BalloonParams
    metrics = (BALLOON_TIME,)

    def complete(
        self, trial: TrialSpec, params: BalloonParams, context: ActionPlanContext
    ) -> TrialSpec:
        for guest in libvirt_guests(trial, context, "move a balloon"):
            with under("to"):
                check_balloon(guest, params.to)
                if params.to == (guest.ram.current or guest.memory):
                    message = f"{guest.name} has {format_size(params.to)} already"
                    raise InputError(message, "Give another size.")
        # A guest's first size won't hold after the window. `prepare` waits for it instead.
        stale = {(SIZE_PROOF, name) for name in context.guests}
        return replace(trial, settings=[s for s in trial.settings if (s.name, s.on) not in stale])

    def prepare(self, params: BalloonParams, context: ActionContext) -> ActionStep:
        job, guest, host = DomainJob(context), context.guest, context.host
        if guest.ram.current:
            first = guest.ram.current >> 10
            wait = job.step("balloon", kibibytes=first, timeout=guest.start_timeout)
            host.create(Resource(f"the balloon of {guest.name}", host.name, None, [wait], []))
        step = job.step("balloon", kibibytes=params.to >> 10, timeout=context.limit)
        return ActionStep(step, _read, f"did not come to {format_size(params.to)}")

    def describe(self, trial: TrialSpec) -> Mapping[str, str]:
        texts = dict(super().describe(trial))
        if spec := trial.actions.get(self.name):
            texts["to"] = format_size(spec.params.to)
        return texts


def _read(outcome: ActionOutcome) -> ActionResult:
    return ActionResult([Measurement(BALLOON_TIME, outcome.value)])
