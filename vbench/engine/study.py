"""A study: what chooses a run's next trials from its record, and draws its conclusion."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from vbench.engine.schedule import RecordedWindows, ScheduledTrial
from vbench.model.spec.trial import TrialSpec
from vbench.model.units import counted, format_duration
from vbench.plan.planner import Plan


@dataclass(frozen=True)
class Conclusion:
    is_complete: bool
    # Fewer iterations than the scenario asks for.
    is_short: bool = False
    notes: Sequence[str] = ()
    # Fields of run.json that are known only now.
    info: Mapping[str, Any] = field(default_factory=dict)


class Study(ABC):
    """It decides from the recorded windows alone, so that resuming is just running."""

    # Trials that between them need all that any of its trials needs.
    plan: Plan
    # The most seconds to take.
    budget: float | None = None

    @abstractmethod
    def next(self, recorded: RecordedWindows) -> ScheduledTrial | None:
        """None once there is no more to run. It may be asked twice with the same record."""

    @abstractmethod
    def left(self, recorded: RecordedWindows) -> tuple[int, float]:
        """The windows that may still run, and the seconds that the plan allows for them."""

    @abstractmethod
    def conclusion(self, recorded: RecordedWindows) -> Conclusion:
        """Asked when the run ends, even if it was cut short."""

    def results(self) -> Sequence[TrialSpec]:
        """The trials of the variants that the results name, for `vbench export`."""
        return self.plan.trials

    def extent(self) -> str:
        """What it is going to run, for the user to read first."""
        windows, seconds = self.left(RecordedWindows())
        return f"a search of up to {counted(windows, 'window')}, about {format_duration(seconds)}"
