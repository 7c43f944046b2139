"""Turns many runs into trends and their steps."""

import math
import statistics
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime

from vbench.analysis.across_runs.differences import circumstances, differing
from vbench.analysis.across_runs.steps import LevelShift, course_of
from vbench.analysis.answers.capacity import as_capacities
from vbench.analysis.statistics import intervals
from vbench.analysis.statistics.failures import keeps_failing, lost_more
from vbench.analysis.table import SampleTable, point_key
from vbench.model.errors import InputError
from vbench.model.results.history import MIN_RUNS, History, PastRun, StepChange, Trend
from vbench.model.results.run import Run
from vbench.model.spec.window import describe_point
from vbench.model.units import conversion_factor

METHOD = (
    "Each run counts as one value, the level of its valid iterations, because runs differ more than"
    " their iterations do. Odd runs are set aside. A change-point search (PELT) proposes steps, and"
    " those are kept that explain the history better than wandering (an AR(1) process) does. A"
    " steady history has about a 5% chance of showing any, in all its metrics together."
)
# Under the whole 5%, since a search over several divisions finds more than one test would.
ALPHA = 0.04


@dataclass(frozen=True)
class Digest:
    """All that a history needs of one run, so that a thousand fit in memory."""

    run: PastRun
    title: str
    # Each with its one value under the key 0.
    levels: Sequence[Trend]
    circumstances: Mapping[str, str]


def digest(name: str, run: Run) -> Digest:
    table = SampleTable(as_capacities(run))
    headlines = {**table.headlines}
    if run.info.status == "imported":
        # One night of a file may lack the metric that is the headline of all.
        headlines |= table.recorded.report.headline
    trends = [
        Trend(
            *column.series(),
            column.variant,
            column.quantity.metric == headlines[column.quantity.workload],
            {0: column.level},
            column.resolution,
            is_failing=keeps_failing(column.attempts) or lost_more(column),
        )
        for column in table.totals()
    ]
    past = PastRun(name, run.info.started, run.info.flags)
    inputs = run.info.inputs if run.info.status == "imported" else {}
    return Digest(past, run.info.title, trends, {**circumstances(run.info), **inputs})


def history_of(digests: Sequence[Digest]) -> History:
    ordered = _in_order(digests)
    trends, changes = _trends(ordered), []
    # As in one run, the headline metrics have half of the chance of a false finding.
    counts = Counter(trend.is_headline for trend in trends if len(trend.values) >= MIN_RUNS)
    for number, trend in enumerate(trends):
        if len(trend.values) >= MIN_RUNS:
            values, resolution, is_log = on_scale(trend)
            alpha, places = ALPHA / len(counts) / counts[trend.is_headline], list(values)
            course = course_of(list(values.values()), alpha, resolution)
            trends[number] = replace(trend, odd=[places[n] for n in course.odd])
            changes += [_change(trend, step, is_log, ordered) for step in course.steps]
    changes.sort(key=lambda change: change.place)
    return History(ordered[-1].title, [one.run for one in ordered], trends, changes, METHOD)


def on_scale(trend: Trend) -> tuple[dict[int, float], float, bool]:
    """Its values and their resolution, and whether those are logarithms. A zero has none."""
    values = trend.values
    if min(values.values()) <= 0:
        # A count of nothing is exact, so only the other side is rounded.
        return dict(values), trend.resolution / 2, False
    usual = statistics.median(values.values())
    # From the next bucket down, which is the wider step.
    resolution = -math.log1p(-min(trend.resolution / usual, 0.5))
    return {place: math.log(value) for place, value in values.items()}, resolution, True


def _in_order(digests: Sequence[Digest]) -> list[Digest]:
    """Those with a date are sorted among themselves, and the others keep their places."""

    def began(one: Digest) -> float:
        try:
            return datetime.fromisoformat(one.run.date).timestamp()
        except ValueError:
            raise InputError(f"{one.run.name}: its date, {one.run.date!r}, can't be read") from None

    dated = iter(sorted((one for one in digests if one.run.date), key=began))
    return [next(dated) if one.run.date else one for one in digests]


def _trends(digests: Iterable[Digest]) -> list[Trend]:
    trends: dict[object, Trend] = {}
    values: dict[object, dict[int, float]] = {}
    for place, one in enumerate(digests):
        for level in one.levels:
            key = (level.title, level.variant, point_key(level.params))
            trend = trends.setdefault(key, level)
            factor = conversion_factor(level.unit, trend.unit)
            if factor is None:
                name = f"{level.title} {describe_point(level.params)}".strip()
                message = f"{name} is in `{level.unit}`, where earlier runs have `{trend.unit}`"
                raise InputError(f"{one.run.name}: {message}", "Leave one or the other out.")
            values.setdefault(key, {})[place] = level.values[0] * factor
            finest = min(trend.resolution, level.resolution * factor)
            trends[key] = replace(trend, resolution=finest, is_failing=level.is_failing)
    return [replace(trend, values=values[key]) for key, trend in trends.items()]


def _change(trend: Trend, step: LevelShift, is_log: bool, digests: Sequence[Digest]) -> StepChange:
    places, size = list(trend.values), step.difference
    before, after = step.before, step.before + size.centre
    relative = intervals.Interval(0.0)
    if is_log:
        before, after = math.exp(before), math.exp(after)
        relative = intervals.exponential(size).shifted(-1)
    elif before:
        ends = ((end or 0.0) / abs(before) for end in (size.centre, size.low, size.high))
        least = -1.0 if min(trend.values.values()) >= 0 else -math.inf
        relative = intervals.Interval(*ends).within(least, math.inf)
    verdict = "higher" if size.centre > 0 else "lower"
    if trend.better:
        verdict = "better" if verdict == trend.better else "worse"
    earlier, later = digests[places[step.place - 1]], digests[places[step.place]]
    return StepChange(
        *trend.series(),
        variant=trend.variant,
        run=later.run.name,
        place=places[step.place],
        before=before,
        after=after,
        change=relative.centre if before else None,
        low=relative.low,
        high=relative.high,
        verdict=verdict,
        environment=differing(earlier.circumstances, later.circumstances),
    )
