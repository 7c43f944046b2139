"""The longest time for which a workload made no progress while its window's actions went on."""

import itertools
from collections.abc import Sequence
from dataclasses import replace

from vbench.engine.window.attempt import Attempt
from vbench.engine.window.collecting import Collected, sample_row
from vbench.engine.window.dip import start_of
from vbench.model.results.samples import AGGREGATE, STALL, Measurement, Timeline
from vbench.model.units import format_value

# A tool whose steps are longer than this can hide a stall that its user would notice.
COARSE = 0.05


def with_marks(timeline: Timeline) -> Timeline:
    """Where the tool gave none, the middle of each step in which it did some work."""
    if timeline.marks:
        return timeline
    steps = list(itertools.pairwise([(0.0, 0.0), *timeline.points]))
    marks = [(began + ended) / 2 for (began, _), (ended, rate) in steps if rate > 0]
    lengths = sorted(ended - began for (began, _), (ended, _) in steps)
    return replace(timeline, marks=marks, tick=lengths[len(lengths) // 2] if lengths else 0.0)


def longest_gap(marks: Sequence[float], start: float, end: float) -> tuple[float, float]:
    """The start and the end of the longest stretch without a mark that touches those seconds."""
    edges = [0.0, *marks]
    if edges[-1] < end:
        edges.append(end)
    gaps = (gap for gap in itertools.pairwise(edges) if gap[0] <= end and gap[1] >= start)
    return max(gaps, key=lambda gap: gap[1] - gap[0], default=(start, start))


def with_pause(timeline: Timeline, seconds: float, earliest: float, latest: float) -> Timeline:
    """Puts back the time for which the tool's clock stood still, at some moment between those."""
    timeline = with_marks(timeline)
    at = max(earliest, longest_gap(timeline.marks, earliest, latest)[0])
    before = [point for point in timeline.points if point[0] < at]
    after = timeline.points[len(before) :]
    pause = [(at, after[0][1] if after else 0.0), (at + seconds, 0.0)]
    return replace(
        timeline,
        points=[*before, *pause, *((ended + seconds, rate) for ended, rate in after)],
        marks=[mark + seconds if mark > at else mark for mark in timeline.marks],
    )


def add_stall(found: Collected, attempts: Sequence[Attempt], start: float, end: float) -> None:
    """Adds one workload's stall, which is its worst machine's. The times are the controller's."""
    name, stalls = attempts[0].workload.name, []
    for attempt in attempts:
        given = found.timelines.get((name, attempt.task.machine))
        if given is None:
            return
        timeline = with_marks(given)
        earliest, latest = start_of(attempt)
        if start < latest:
            found.notes.append(f"`{name}` started too late to have a stall. Raise `after`.")
            return
        began, ended = longest_gap(timeline.marks, start - latest, end - earliest)
        stalls.append(
            Measurement(STALL, max(ended - began, timeline.tick), resolution=timeline.tick)
        )
    stall = max(stalls, key=lambda one: one.value)
    found.samples.append(sample_row(name, AGGREGATE, stall))
    if stall.resolution > COARSE:
        step = format_value(float(f"{stall.resolution:.1g}"), "s")
        found.notes.append(
            f"`{name}` tells its progress every {step}, so its stall may be wrong by that much."
        )
