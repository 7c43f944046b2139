"""Takes memory from a running guest, or gives it back."""

from collections.abc import Mapping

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
    TrialSpec,
    format_size,
    under,
)
from vbench_plugins.hypervisors.libvirt.jobs import DomainJob, libvirt_guests
from vbench_plugins.tunings.ballooning import BalloonSize, check_balloon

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
        return trial

    def prepare(self, params: BalloonParams, context: ActionContext) -> ActionStep:
        step = DomainJob(context).step("balloon", kibibytes=params.to >> 10, limit=context.limit)
        return ActionStep(step, _read, f"did not come to {format_size(params.to)}")

    def describe(self, trial: TrialSpec) -> Mapping[str, str]:
        texts = dict(super().describe(trial))
        if spec := trial.actions.get(self.name):
            texts["to"] = format_size(spec.params.to)
        return texts


def _read(outcome: ActionOutcome) -> ActionResult:
    return ActionResult([Measurement(BALLOON_TIME, outcome.value)])
