"""Keeps a resumed run the experiment that it began as, though a later release plans it."""

from collections.abc import Iterable, Sequence, Set
from dataclasses import dataclass, replace

from vbench.model.results.run import RunInfo, WindowRecord
from vbench.model.settings.kinds import Value
from vbench.model.spec.guest import GuestSpec
from vbench.model.spec.trial import TrialSpec
from vbench.plan.planner import Plan
from vbench.results.directory import RESOLVED, RunDirectory
from vbench.results.earlier_scenarios import ADDED_CHANGES
from vbench.results.resolved import read_trials
from vbench.scenario.loader import FULL

# How a variant's changes name a CPU feature.
FEATURE = "cpu.features."


@dataclass(frozen=True)
class Beginning:
    """How a run began, where planning its stored scenario today would not give the same."""

    # Those that take the scenario as it was written, which earlier releases did not store.
    flags: Sequence[str]
    # Its trials. There are none if it never got as far as one, or if it is a search.
    trials: Sequence[TrialSpec]
    # The subjects of changes that its variants had without naming them.
    unnamed: frozenset[str]

    @classmethod
    def of(
        cls, directory: RunDirectory, info: RunInfo, windows: Sequence[WindowRecord]
    ) -> "Beginning":
        flags: Sequence[str] = ()
        is_as_written = info.scale == FULL and not info.request["sets"]
        is_earlier = directory.read_scenario() is None
        if is_earlier and not is_as_written:
            flags = windows[0].flags if windows else info.flags
        trials: Sequence[TrialSpec] = ()
        if info.can_be_extended and directory.folder.has(RESOLVED):
            trials, _ = read_trials(directory.path)
        kept = [flag for flag in flags if flag in ("shortened", "partial")]
        return cls(kept, trials, ADDED_CHANGES if is_earlier else frozenset())

    def applied_to(self, plan: Plan) -> Plan:
        """The plan without what a later release has added to a tuning, or chosen for a guest.

        It only takes away, so that a received run can put nothing of its own into the plan.
        """
        if self.flags:
            flags = list(dict.fromkeys([*plan.flags, *self.flags]))
            plan = replace(plan, flags=flags, full_seconds=None)
        if not self.trials:
            return _without_changes(plan, self.unnamed)
        values = (one for trial in plan.trials for one in trial.settings if isinstance(one, Value))
        guests = [guest for trial in plan.trials for guest in trial.guests.values()]
        added = {value.name for value in values} | _features(guests)
        added -= {one.name for trial in self.trials for one in trial.settings}
        added -= _features(guest for trial in self.trials for guest in trial.guests.values())
        typed = {(t.variant, g.name) for t in self.trials for g in t.guests.values() if g.machine}
        trials = [_without(trial, added, typed) for trial in plan.trials]
        return _without_changes(replace(plan, trials=trials), added | self.unnamed)


def _without_changes(plan: Plan, subjects: Set[str]) -> Plan:
    variants = [
        replace(one, changes=[line for line in one.changes if _subject(line) not in subjects])
        for one in plan.variants
    ]
    return replace(plan, variants=variants)


def _features(guests: Iterable[GuestSpec]) -> set[str]:
    return {f"{FEATURE}{name}" for guest in guests for name in guest.cpu.features}


def _without(trial: TrialSpec, added: set[str], typed: set[tuple[str, str]]) -> TrialSpec:
    """`typed` has the variants' guests whose machine type was not the usual one."""
    guests = {}
    for name, guest in trial.guests.items():
        features = {n: on for n, on in guest.cpu.features.items() if f"{FEATURE}{n}" not in added}
        machine = guest.machine if (trial.variant, name) in typed else None
        guests[name] = replace(guest.with_cpu(features=features), machine=machine)
    settings = tuple(one for one in trial.settings if one.name not in added)
    return replace(trial, guests=guests, settings=settings)


def _subject(change: str) -> str:
    """What a line such as "vm: affinity of vhost = 3" is about."""
    return change.partition(": ")[2].partition(" = ")[0]
