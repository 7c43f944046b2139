"""What the steps of planning share while they resolve one cell."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from vbench.model.errors import InputError, Key, Unavailable, choose_from
from vbench.model.facts import HostFacts
from vbench.model.params import Params
from vbench.model.plugins.tuning import CpuSet
from vbench.model.plugins.workload import WorkSize
from vbench.model.spec.trial import TrialSpec
from vbench.plan.cpu.placement import Placement
from vbench.plan.files import ScenarioFiles
from vbench.plan.machines.images import Images
from vbench.registry import Registry
from vbench.scenario.loader import Cell, Scenario
from vbench.scenario.site import ExistingGuest, Site
from vbench.scenario.tables.file import ScenarioFile
from vbench.scenario.tables.plugins import TuningTable


class NotGranted(Unavailable):
    """The host could do it, but its owner hasn't said that vbench may."""


@dataclass(frozen=True)
class Grant:
    host: str
    # The site's key that gives it.
    name: str
    purpose: str
    given: bool


@dataclass(frozen=True)
class Obstacle:
    """Why a run would be refused. One that `spoils_plan` leaves the plan itself incomplete."""

    error: InputError
    spoils_plan: bool = False


@dataclass
class Resolution:
    """The state of planning one cell: its inputs, and what it has been found to need and lack."""

    scenario: Scenario
    site: Site
    facts: Mapping[str, HostFacts]
    registry: Registry
    files: ScenarioFiles
    images: Images
    cell: Cell
    placements: Mapping[str, Placement] = field(default_factory=dict)
    grants: list[Grant] = field(default_factory=list)
    obstacles: list[Obstacle] = field(default_factory=list)
    # The tunings that were applied, each with its table and its plugin's parameters.
    tunings: dict[str, tuple[TuningTable, Params]] = field(default_factory=dict)
    # What was left out under `unavailable = "skip"`, with the reason.
    lacks: dict[str, str] = field(default_factory=dict)
    # The same for workloads, and for the trial itself under the name of its point.
    omitted: dict[str, str] = field(default_factory=dict)
    # Why the trial can't run here at all, under `unavailable = "skip"`.
    ruled_out: str = ""
    # The trial has no machines, since the site lacks them or they can't be changed as it asks.
    is_impossible: bool = False
    # The cell's file as it was, if running guests have since taken the place of a group.
    before_adopting: ScenarioFile | None = None
    # For the groups that were fitted or divided: the size of a whole guest.
    wholes: dict[str, WorkSize] = field(default_factory=dict)
    # For each workload, the smallest machine that runs it in any variant.
    common_work: Mapping[str, WorkSize] = field(default_factory=dict)

    @property
    def skips_unavailable(self) -> bool:
        return self.scenario.header.run.unavailable == "skip"

    def whole_size(self, machine: str, trial: TrialSpec) -> WorkSize:
        if guest := trial.guests.get(machine):
            whole = self.wholes.get(guest.group) or WorkSize(guest.vcpus, guest.memory)
            return replace(whole, disks={n: disk.backing.size for n, disk in guest.disks.items()})
        return WorkSize(len(self.facts[machine].cpus), self.facts[machine].memory)

    def cpus(self, reference: str, host: str) -> CpuSet:
        return self.placements[host].lookup(reference)

    def nics(self, name: str, host: str) -> Sequence[str]:
        name = name.removeprefix("nics.")
        nics, known = self.site.host(host).nics.get(name), self.facts[host].nics
        if self.site.namespaces and not self.facts[host].isolated:
            known = None  # an ordinary user can plan for namespaces, and make none
        if not nics:
            hint = f'In a site file, give {host} nics.{name} = "INTERFACE". Or try --lab.'
            raise Unavailable(f"the site names no NIC `{name}` on {host}", hint)
        for nic in nics:
            if known is not None and nic not in known:
                message = f"{self.site.where('hosts', host, 'nics', name)}: {host} has no {nic}"
                raise InputError(message, choose_from(nic, known))
        return nics

    def require(self, host: str, name: str, purpose: str, host_wide: bool = False) -> None:
        granted, facts = self.site.host(host), self.facts[host]
        given = bool(getattr(granted, name))
        self.grants.append(Grant(host, name, purpose, given))
        if not given:
            flag = "Pass --tune-host, or set" if name == "tune" else "Set"
            hint = f"{flag} `{name} = true` for {host} in a site file. --lab has every grant."
            if isinstance(granted, ExistingGuest):
                hint = f"Set `{name} = true` for its group in the site."
            raise NotGranted(f"{purpose} on {host} needs the grant `{name}`", hint)
        if host_wide and not facts.privileged:
            raise NotGranted(
                f"{purpose} on {host} needs root", "Run as root, or set `sudo = true`."
            )
        if host_wide and facts.other_guests and not granted.other_guests:
            raise NotGranted(
                f"{purpose} would affect other guests on {host}: {', '.join(facts.other_guests)}",
                f"Stop them, or set `other_guests = true` for {host} in a site file.",
            )

    def go_without(self, what: str, error: Unavailable, key: Key) -> bool:
        """Records that something is unavailable. True means that the trial omits it."""
        if self.skips_unavailable:
            self.lacks[what] = error.message
            return True
        self.refuse(error, key)
        return not isinstance(error, NotGranted)

    def rule_out(self, error: Unavailable, key: Key) -> None:
        """Records that the trial can't run here. It is then skipped, or the run is refused."""
        if self.skips_unavailable:
            self.ruled_out = self.ruled_out or error.message
            return
        skipping = 'To leave such trials out, set `run.unavailable = "skip"`.'
        self.refuse(Unavailable(error.message, f"{error.hint} {skipping}".strip()), key)

    def refuse(self, error: Unavailable, key: Key, spoils_plan: bool = True) -> None:
        located = self.cell.document.locate(error.under(*key))
        self.obstacles.append(Obstacle(located, spoils_plan and not isinstance(error, NotGranted)))
