"""What a hypervisor plugin provides for a live migration."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from vbench.model.results.samples import Measurement
from vbench.model.settings.operations import Operation

if TYPE_CHECKING:
    from vbench.model.plugins.hypervisor import RunningGuest


@dataclass(frozen=True)
class Arrival:
    """A guest on its destination, and what the hypervisor says of its way there."""

    guest: "RunningGuest"
    seconds: float
    # None if it can't be known, which `notes` then explains.
    downtime: float | None
    bytes_sent: int
    notes: Sequence[str] = ()
    # Further figures, of this way of migrating.
    figures: Sequence[Measurement] = ()
    # Why the window doesn't measure what was asked for, as when a tuning never acted.
    problems: Sequence[str] = ()


class Migration(ABC):
    """One guest's migration, with both hosts ready for it and their undo journalled."""

    # A call of an `AgentModule`, which the source's agent makes within the window. It returns when
    # the guest has moved, and raises an error that names the cause if it hasn't.
    step: Operation

    @abstractmethod
    def arrival(self, outcome: Any) -> Arrival:
        """Asked after the window. `outcome` is what the step returned."""
