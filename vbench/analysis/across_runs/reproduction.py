"""Whether a run bears out the headline findings of the run that it repeats.

Only changes from the baseline are compared, since levels differ from one machine to the next.
"""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from vbench.analysis import recorded
from vbench.analysis.across_runs.differences import could_be
from vbench.analysis.claims.coverage import SHORTEST_WINDOW, lacks_of
from vbench.analysis.limits import MIN_PAIRS
from vbench.analysis.statistics.changes import RESOLUTION, Change
from vbench.analysis.statistics.comparisons import Comparer, error_rate
from vbench.analysis.statistics.intervals import Mean, Noise, critical, welch
from vbench.analysis.table import SampleTable, point_key
from vbench.model.results.capacity import Capacity
from vbench.model.results.claims import CONTRADICTED, INCONCLUSIVE, NOT_TESTED, REPRODUCED
from vbench.model.results.reproduction import Reproduction, RunFinding
from vbench.model.results.run import WINNER, Run, RunInfo
from vbench.model.results.samples import AGGREGATE
from vbench.model.results.summary import TOO_FEW, WITHHELD, Comparison

# A change is the same finding while it is within this factor of the original's.
SIZE_FACTOR = 2.0
# With one of these flags in only one run, the two did not measure the same thing.
UNLIKE_FLAGS = {"emulated": "is emulated", "in-memory": "measured RAM in place of storage"}
# A verdict, and its reason.
Judgement = tuple[str, str]


class Measured(NamedTuple):
    comparison: Comparison
    change: Change | None


def reproduction(run: Run) -> list[Reproduction]:
    if run.original is None:
        return []
    if run.original.info.seeks_capacity:
        return list(_of_capacities(run.original.info, run.info))
    return list(_of_changes(run.original, run))


def count_findings(original: Run) -> int:
    return len(reproduction(replace(original, original=original)))


def _of_changes(original: Run, run: Run) -> Iterator[Reproduction]:
    table = SampleTable(original, recorded.compared_axes(original.info))
    theirs = {k: one for k, one in _results(table).items() if one.comparison.family == "headline"}
    ours = _results(SampleTable(run, recorded.compared_axes(run.info)))
    precision = table.recorded.run.iterations.precision
    for key, first in theirs.items():
        c = first.comparison
        if original.info.has_rejected_winner or not (c.significant or c.same_within is not None):
            continue
        second, variant = ours.get(key), table.combinations[c.variant].variant
        if reason := _why_untested(original.info, run.info, variant, c.workload):
            verdict = NOT_TESTED
        elif reason := _other_winner(original.info, run.info):
            verdict, second = INCONCLUSIVE, None
        elif second is None:
            verdict, reason = NOT_TESTED, f"this run has no such comparison with {c.baseline}"
        else:
            # Divided among all that could have been findings, since luck chose which of them are.
            alpha = error_rate(run.info) / len(theirs)
            verdict, reason = _judge(first, second, alpha, precision)
        here = _effect(second.comparison) if second else None
        series = (c.workload, c.case, c.machine, c.metric, c.params, c.unit)
        yield Reproduction(c.variant, *series, verdict, reason, _effect(c), here)


def _results(table: SampleTable) -> dict[object, Measured]:
    """The comparisons with the baseline, by all that names them."""
    comparer, found = Comparer(table, table.info), {}
    for pairing in (one for one in comparer.pairings if one.family != "step"):
        c = comparer.compare(pairing)
        key: object = pairing.of.quantity, c.variant, c.baseline, point_key(c.params)
        found[key] = Measured(c, comparer.change(pairing))
    return found


def _effect(c: Comparison) -> RunFinding:
    return RunFinding(c.conclusion, c.value, c.change, c.low, c.high)


def _judge(first: Measured, second: Measured, alpha: float, precision: float) -> Judgement:
    then, now = first.comparison, second.comparison
    if now.verdict in (TOO_FEW, WITHHELD) or not first.change or not second.change:
        too_few = f"it takes {MIN_PAIRS} iterations to tell"
        return INCONCLUSIVE, "windows failed unequally" if now.verdict == WITHHELD else too_few
    is_alike = first.change.scale == second.change.scale
    differ = is_alike and _differ(first.change.usual, second.change.usual, alpha)
    if not then.significant:
        reach = max(abs(now.low or 0.0), abs(now.high or 0.0)) if now.change is not None else 1.0
        if now.same_within is not None or reach <= precision:
            return REPRODUCED, ""
        if now.significant and (differ or not is_alike) and abs(now.change or 1.0) > precision:
            return CONTRADICTED, f"it is {now.verdict} here"
        return INCONCLUSIVE, "this run can't rule out a change"
    if now.significant and now.verdict != then.verdict and (differ or not is_alike):
        return CONTRADICTED, f"it is {now.verdict} here"
    if now.verdict == then.verdict and first.change.scale != "log":
        # A share of a baseline that is nearly zero has no size to compare.
        return REPRODUCED, ""
    size = second.change.usual.centre / (first.change.usual.centre or math.inf)
    if differ and size < 1 / SIZE_FACTOR:
        return CONTRADICTED, "the change is less than half as large here, if it is there at all"
    if differ and size > SIZE_FACTOR and now.significant:
        return CONTRADICTED, "the change is more than twice as large here"
    if now.verdict == then.verdict:
        return REPRODUCED, f"it is {'larger' if size > 1 else 'smaller'} here" if differ else ""
    return INCONCLUSIVE, "this run can neither show that change nor rule it out"


def _differ(one: Mean, other: Mean, alpha: float) -> bool:
    """Welch's test, with the noise that each mean has in its own run."""
    parts = [(mean.moderated(), mean.n) for mean in (one, other)]
    error = welch([Noise(noise.variance / n, noise.degrees) for noise, n in parts])
    margin = one.rounding + other.rounding
    margin += critical(alpha, error.degrees) * math.sqrt(error.variance)
    return abs(one.centre - other.centre) > margin + RESOLUTION


def _why_untested(original: RunInfo, here: RunInfo, variant: str, workload: str) -> str:
    """Why this run's figures for a variant are not about what the original's were. Or empty."""
    for flag, clause in UNLIKE_FLAGS.items():
        if (flag in original.flags) != (flag in here.flags):
            return f"only {'this run' if flag in here.flags else 'the original'} {clause}"
    then, now = (recorded.tables(info).run.measure for info in (original, here))
    if isinstance(then, float) and isinstance(now, float) and now < SHORTEST_WINDOW <= then:
        return "this run's windows are only a rehearsal"
    if original.stand_ins.get(workload) != here.stand_ins.get(workload):
        return "the two runs used different tools"
    theirs, ours = ({one.name: one for one in info.variants} for info in (original, here))
    for name in (original.baseline, variant):
        if name == WINNER and here.study == "tune":
            continue
        if name not in ours or name not in theirs:
            return f"{name} was not run"
        if ours[name].skipped:
            return f"{name} was skipped here, because {ours[name].skipped}"
        had, has = lacks_of(theirs[name]), lacks_of(ours[name])
        for what in sorted(has.keys() - had.keys()):
            return f"{name} lacks {what} here, because {has[what]}"
        for what in sorted(had.keys() - has.keys()):
            return f"{name} lacked {what} in the original"
    return ""


def _other_winner(original: RunInfo, here: RunInfo) -> str:
    """A search is repeated as a search, and so may end with another combination."""
    if original.study != "tune":
        return ""
    if not here.search:
        return "this search has not ended"
    theirs, ours = (_winner(info) for info in (original, here))
    if could_be(theirs, ours):
        return ""
    return f"this search chose {ours or 'nothing'}, and the original {theirs}"


def _winner(info: RunInfo) -> str:
    levels = (f"{one['tuning']} at {one['level']}" for one in info.search.get("policy", ()))
    return "; ".join(levels) or " + ".join(one["label"] for one in info.search.get("kept", ()))


def _of_capacities(original: RunInfo, here: RunInfo) -> Iterator[Reproduction]:
    ours = {one.name: one for one in here.capacity}
    for first in (one for one in original.capacity if one.confirmed):
        second = ours.get(first.name)
        if reason := _why_untested(original, here, first.variant, ""):
            verdict = NOT_TESTED
        elif second is None:
            verdict, reason = NOT_TESTED, "this search has no capacity for it"
        else:
            verdict, reason = _judge_capacity(first, second)
        series = (first.key, "", AGGREGATE, "capacity", first.params, "")
        effects = _borne(first), _borne(second) if second else None
        yield Reproduction(first.variant, *series, verdict, reason, *effects)


def _judge_capacity(first: Capacity, second: Capacity) -> Judgement:
    """Each search has found the range of values that its noise allows."""

    def ends(one: Capacity) -> tuple[float, float]:
        return one.low or 0, (one.high or 0) if one.limit else math.inf

    (their_low, their_high), (low, high) = ends(first), ends(second)
    if not second.confirmed:
        return INCONCLUSIVE, "fresh trials did not confirm this capacity"
    if high < their_low or low > their_high:
        return CONTRADICTED, f"it bears {'less' if high < their_low else 'more'} here"
    if first.limit and not second.limit:
        return INCONCLUSIVE, "this search ended before it broke a limit"
    return REPRODUCED, ""


def _borne(one: Capacity) -> RunFinding:
    if one.value is None:
        return RunFinding("bears none", None)
    return RunFinding(f"bears {'' if one.limit else 'at least '}{one.value:,}", one.value)
