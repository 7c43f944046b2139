"""Keeps a resumed run the experiment that it began as, though a later release plans it."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

from vbench.model.results.run import RunInfo, WindowRecord
from vbench.model.settings.kinds import Value
from vbench.model.spec.guest import GuestSpec
from vbench.model.spec.trial import TrialSpec
from vbench.plan.planner import Plan
from vbench.results import upgrade
from vbench.results.directory import RESOLVED, RunDirectory
from vbench.results.resolved import read_trials

# Tells a CPU feature from a setting, among what has been added.
FEATURE = "cpu.features."


@dataclass(frozen=True)
class RunAsBegun:
    """How a run began, where planning its stored scenario today would not give the same."""

    # Those that planning can't find again, as the run lacks its scenario as it was written.
    flags: Sequence[str]
    # Its trials. There are none if it never got as far as one. A search stores only a few.
    trials: Sequence[TrialSpec]
    is_search: bool
    # The digests of what it measured.
    inputs: Mapping[str, str]

    @classmethod
    def of(
        cls, directory: RunDirectory, info: RunInfo, windows: Sequence[WindowRecord]
    ) -> "RunAsBegun":
        flags = upgrade.lasting_flags(info, windows) if directory.read_scenario() is None else []
        trials = read_trials(directory.path)[0] if directory.folder.has(RESOLVED) else []
        return cls(flags, trials, info.is_search, upgrade.inputs_of(info, trials))

    def applied_to(self, plan: Plan) -> Plan:
        """The plan without what a later release has added to a tuning, or chosen for a guest.

        It only takes away, so that a received run can put nothing of its own into the plan.
        """
        if self.flags:
            flags = list(dict.fromkeys([*plan.flags, *self.flags]))
            plan = replace(plan, flags=flags, full_seconds=None)
        added = self._added_to(plan) if self.trials and not self.is_search else set()
        trials = [_without(trial, added) for trial in plan.trials]
        return _with_usual_machines(replace(plan, trials=trials), self.trials)

    def _added_to(self, plan: Plan) -> set[str]:
        """The settings and CPU features that the plan has, and the run had not."""
        values = (one for trial in plan.trials for one in trial.settings if isinstance(one, Value))
        guests = [guest for trial in plan.trials for guest in trial.guests.values()]
        added = {value.name for value in values} | _features(guests)
        added -= {one.name for trial in self.trials for one in trial.settings}
        added -= _features(guest for trial in self.trials for guest in trial.guests.values())
        return added


def _with_usual_machines(plan: Plan, stored: Sequence[TrialSpec]) -> Plan:
    """Gives the usual machine type to each group that had it, unless a variant names another."""
    before = [guest for trial in stored for guest in trial.guests.values()]
    usual = {guest.group for guest in before if not guest.machine}
    changes = {variant.name: variant.changes for variant in plan.variants}
    typed = {(t.variant, g.group) for t in stored for g in t.guests.values() if g.machine}
    trials = []
    for trial in plan.trials:
        guests = dict(trial.guests)
        for name, guest in guests.items():
            is_named = f"{guest.group}: machine = {guest.machine}" in changes[trial.variant]
            if guest.group in usual and not is_named and (trial.variant, guest.group) not in typed:
                guests[name] = replace(guest, machine=None)
        trials.append(replace(trial, guests=guests))
    return replace(plan, trials=trials)


def _features(guests: Iterable[GuestSpec]) -> set[str]:
    return {f"{FEATURE}{name}" for guest in guests for name in guest.cpu.features}


def _without(trial: TrialSpec, added: set[str]) -> TrialSpec:
    guests = {}
    for name, guest in trial.guests.items():
        features = {n: on for n, on in guest.cpu.features.items() if f"{FEATURE}{n}" not in added}
        guests[name] = guest.with_cpu(features=features)
    settings = tuple(one for one in trial.settings if one.name not in added)
    return replace(trial, guests=guests, settings=settings)
