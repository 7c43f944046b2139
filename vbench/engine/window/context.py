"""What every part of a window works with."""

from collections.abc import Mapping
from dataclasses import dataclass

from vbench.model.facts import HostFacts
from vbench.model.spec.trial import TrialSpec
from vbench.model.spec.window import WindowSpec
from vbench.registry import Registry
from vbench.testbed.machines import Machines


@dataclass(frozen=True)
class WindowContext:
    trial: TrialSpec
    window: WindowSpec
    machines: Machines
    # As the plan has them, after the hypervisors have had their say.
    facts: Mapping[str, HostFacts]
    registry: Registry

    @property
    def length(self) -> float:
        """The seconds of the measurement. Zero if its tools run to completion."""
        return self.window.workloads[0].measure or 0.0

    def working_machines(self) -> set[str]:
        """Those that run a tool, or route between two that do."""
        routers = (name for task in self.window.tasks() if task.server for name in task.server.via)
        return {*self.window.machines(), *routers}

    def guests_acted_on(self) -> set[str]:
        """An action may make them stand still, so that is no fault of their window."""
        return {name for action in self.trial.actions.values() for name in action.guests}
