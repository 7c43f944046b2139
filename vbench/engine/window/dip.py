"""A workload's rate over time, and how far it fell behind while its window's actions went on."""

from collections.abc import Sequence

from vbench.engine.window.attempt import Attempt
from vbench.engine.window.collecting import Collected, sample_row
from vbench.model.results.samples import AGGREGATE, DIP, Measurement, Timeline

# The least seconds before an action from which a workload's undisturbed rate is taken.
LEAST_BEFORE = 1.0


def add_progress(found: Collected, attempts: Sequence[Attempt]) -> None:
    """Adds the rate over time of each tool that gave one."""
    for attempt in (one for one in attempts if not one.workload.background):
        if timeline := found.timelines.get((attempt.workload.name, attempt.task.machine)):
            delay = sum(start_of(attempt)) / 2 - attempt.due
            found.series.append(
                {
                    "machine": attempt.task.machine,
                    "case": attempt.workload.name,
                    "metric": timeline.metric.name,
                    "unit": timeline.metric.unit,
                    "points": [(at + delay, rate) for at, rate in timeline.points],
                }
            )


def start_of(attempt: Attempt) -> list[float]:
    """The earliest and the latest time at which the tool may have begun to measure."""
    output = attempt.outputs[-1]
    started = output.started + attempt.own_warmup
    length = attempt.workload.measure
    return sorted((started, output.ended - length if length else started))


def add_dip(
    found: Collected, attempts: Sequence[Attempt], action: str, start: float, end: float
) -> None:
    """Adds one workload's dip. The times are the controller's.

    The dip is the work that was lost or late, as a share of what that time would have held.
    """
    name = attempts[0].workload.name
    undisturbed = lost = 0.0
    for attempt in attempts:
        timeline = found.timelines.get((name, attempt.task.machine))
        if timeline is None:
            found.notes.append(f"`{name}` gives no rate over time, so it has no dip or stall.")
            return
        # The stretch covers both cases.
        earliest, latest = start_of(attempt)
        first, last = start - latest, end - earliest
        before, meanwhile = timeline.mean(0, first), timeline.mean(first, last)
        if first < LEAST_BEFORE or not before or meanwhile is None:
            found.notes.append(
                f"`{name}` did too little before the {action} to have a dip."
                f" Raise `{action}.after`."
            )
            return
        undisturbed += before * (end - start)
        lost += greatest_backlog(timeline, before, first, last)
    dip = Measurement(DIP, min(1.0, lost / undisturbed))
    found.samples.append(sample_row(name, AGGREGATE, dip))


def greatest_backlog(timeline: Timeline, usual: float, start: float, end: float) -> float:
    """The most work by which a tool fell behind its usual rate between those seconds.

    A paced client makes up for a stall with a burst, so its mean rate would show nothing.
    """
    greatest = backlog = began = 0.0
    for ended, rate in timeline.points:
        seconds = max(0.0, min(ended, end) - max(began, start))
        backlog = max(0.0, backlog + (usual - rate) * seconds)
        greatest, began = max(greatest, backlog), ended
    return greatest
