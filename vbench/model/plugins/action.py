"""Actions: what a host's agent does to a guest at a set time in a window."""

from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Literal, TypeVar

from vbench.model.facts import HostFacts
from vbench.model.params import Duration, Params
from vbench.model.plugins.base import Plugin
from vbench.model.plugins.host import HostAccess
from vbench.model.plugins.hypervisor import Driver, GuestFiles, Hypervisor, RunningGuest
from vbench.model.results.samples import Measurement, Metric
from vbench.model.settings.operations import Operation
from vbench.model.spec.guest import GuestSpec
from vbench.model.spec.trial import TrialSpec
from vbench.model.units import format_value


class ActionParams(Params):
    """The keys that every action's table has. An action's own `params` extend this."""

    enabled: bool = True
    """False leaves the guests alone."""
    guest: str | None = None
    """The guest to act on, or a group whose members are all acted on at once. By default, the
    only group."""
    after: Duration | None = None
    """How long into each measurement it starts. By default, after a quarter of it."""


A = TypeVar("A", bound=ActionParams)


@dataclass(frozen=True)
class ActionPlanContext:
    """What an action is told while a trial is planned."""

    # The names of the guests that it acts on.
    guests: Sequence[str]
    # The seconds into the measurement at which it starts.
    after: float
    facts: Mapping[str, HostFacts]
    # Looks up the interfaces that the site calls by a name such as "data", on a host.
    nics: Callable[[str, str], Sequence[str]]
    # Looks up the plugin that runs a host's guests.
    hypervisor: Callable[[str], Hypervisor]
    # The seconds from the action's start to the end of the shortest measurement.
    limit: float
    # Looks up what a host's disk of some name is in the site. It is `scratch` if the site doesn't
    # name it, a `dir`, a `volume` that is made for the run, or a `device` that was there before.
    storage: Callable[[str, str], Literal["scratch", "dir", "volume", "device"]]


@dataclass(frozen=True)
class ActionContext:
    """One guest that is about to be acted on, and its host."""

    trial: TrialSpec
    guest: GuestSpec
    running: RunningGuest
    host: HostAccess
    # The seconds from the action's start to the end of the measurement, by which it must end.
    limit: float
    # The hypervisor on each host that has guests, or is to get some.
    drivers: Mapping[str, Driver]
    # Looks up what a guest boots from and uses, on the host that its spec names.
    files: Callable[[GuestSpec], GuestFiles]
    # Looks up the run's directory on this host, for the `source` of a `ScratchNeed`.
    folder: Callable[[str], str]


@dataclass(frozen=True)
class ActionOutcome:
    """How an action's step went."""

    # How long it took, by its host's clock.
    seconds: float
    # What its function returned, or what its program printed.
    value: Any


@dataclass(frozen=True)
class ActionResult:
    """What an action has to say of one guest."""

    measurements: Sequence[Measurement] = ()
    notes: Sequence[str] = ()
    # Why the window doesn't measure what was asked for. They make it invalid.
    problems: Sequence[str] = ()
    # For a guest that has changed host: the guest as it runs there.
    moved: RunningGuest | None = None
    # If the guest was paused, and it is known when: the seconds into the step at which that began.
    paused_at: float | None = None


@dataclass(frozen=True)
class ActionStep:
    """What the agent of a guest's host does within the window, and how to read the outcome."""

    # A call of an `AgentModule`, or `Op.run`. It returns when the action is over, and raises an
    # error that names the cause if the action has failed.
    operation: Operation
    # Called after the window.
    read: Callable[[ActionOutcome], ActionResult]
    # Completes "the guest NAME ..." if the step fails, as "was not paused" does.
    failure: str = ""


class Action(Plugin[A]):
    """Does something to guests while the workloads run. It owns the scenario's table of its name.

    vbench times it, shades it in the charts, and works out each workload's `dip` and `stall`.
    Each window has a boot of its own, so the action may leave a guest changed. If it writes files,
    it plans for them with `trial.with_room`, and puts them in `context.folder`.
    """

    params: ClassVar[type[Any]] = ActionParams
    # What claims and headlines may name. The first two are shown as the run goes.
    metrics: ClassVar[Sequence[Metric]] = ()
    # True if it does more to a host than act on vbench's own guest. That needs the grant `tune`.
    reaches_host: ClassVar[bool] = False
    # True if it takes its guests to another host, which `plan` then says in `trial.migration`.
    moves_guests: ClassVar[bool] = False

    def plan(self, trial: TrialSpec, params: A, context: ActionPlanContext) -> TrialSpec:
        """The trial with what the action needs in it, before its networks and tunings are added."""
        return trial

    def complete(self, trial: TrialSpec, params: A, context: ActionPlanContext) -> TrialSpec:
        """The same after the tunings. Raises `Unavailable` if these hosts can't carry it out."""
        return trial

    @abstractmethod
    def prepare(self, params: A, context: ActionContext) -> ActionStep:
        """Readies one guest's host before the window, and journals how to undo the step."""

    def describe(self, trial: TrialSpec) -> Mapping[str, str]:
        """Its settings in a trial, as text. A variant's changes name those that differ."""
        spec = trial.actions.get(self.name)
        if spec is None:
            return {"enabled": "false"}
        own = spec.params.model_dump(mode="json", by_alias=True)
        texts = {key: str(v).lower() if isinstance(v, bool) else str(v) for key, v in own.items()}
        return texts | {"guest": ", ".join(spec.guests), "after": format_value(spec.after, "s")}

    def lab_nics(self, params: A) -> Sequence[str]:
        """The site's NICs that it uses, for `--lab` to give its hosts."""
        return ()
