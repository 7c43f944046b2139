"""From a name that a user gives `vbench export` to the trial that it means."""

from collections.abc import Sequence

from vbench.analysis.recorded import compared_axes
from vbench.analysis.table import SampleTable
from vbench.model.errors import InputError, choose_from
from vbench.model.results.run import WINNER, Run
from vbench.model.results.summary import Combination
from vbench.model.spec.trial import TrialSpec
from vbench.model.spec.window import Point, describe_point

# What led a search, and was not confirmed.
LEADER = "leader"


def meaning_of(name: str, run: Run, trials: Sequence[TrialSpec]) -> tuple[str, Point]:
    """The variant and the labels behind a name that the answer prints."""
    info, variants = run.info, {trial.variant for trial in trials}
    if name in variants:
        return name, {}
    named = dict(SampleTable(run, compared_axes(info)).combinations)
    named |= {one.name: Combination(one.variant, one.params) for one in info.capacity}
    if kept := info.search.get("kept"):
        combination = " + ".join(one["label"] for one in kept)
        named[combination] = Combination(LEADER if info.has_rejected_winner else WINNER, {})
    by_words = {frozenset(text.split()): one for text, one in named.items()}
    found = named.get(name) or by_words.get(frozenset(name.split()))
    if found is None and name in (WINNER, LEADER):
        return name, {}
    if found is None:
        raise InputError(f"the run has no variant `{name}`", choose_from(name, {*variants, *named}))
    # A workload's own axis makes no difference to a guest or a host.
    axes = {axis for trial in trials for axis in trial.point}
    return found.variant, {axis: label for axis, label in found.params.items() if axis in axes}


def choose_trial(trials: Sequence[TrialSpec], variant: str, at: Sequence[str]) -> TrialSpec:
    own = [trial for trial in trials if trial.variant == variant]
    if not own:
        hint = choose_from(variant, {trial.variant for trial in trials})
        raise InputError(f"the run has no variant `{variant}`", hint)
    wanted = {tuple(part.strip() for part in text.split("=", 1)) for text in at}
    fitting = [trial for trial in own if wanted <= set(trial.point.items())]
    if len(fitting) != 1:
        points = "; ".join(describe_point(trial.point) for trial in own)
        hint = f"Choose one with --at: {points}." if points else "Leave --at out."
        raise InputError(f"{variant} ran at {len(fitting)} such points", hint)
    return fitting[0]
