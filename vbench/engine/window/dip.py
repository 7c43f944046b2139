"""How far a workload fell behind while its window's actions went on."""

from collections.abc import Sequence

from vbench.engine.window.attempt import Attempt
from vbench.engine.window.collecting import Collected, sample_row
from vbench.model.results.samples import AGGREGATE, DIP, Measurement, Timeline

# The least seconds before an action from which a workload's undisturbed rate is taken.
LEAST_BEFORE = 1.0


def add_dip(
    found: Collected, attempts: Sequence[Attempt], action: str, start: float, end: float
) -> None:
    """Adds one workload's dip and its rate over time. The times are the controller's.

    The dip is the work that was lost or late, as a share of what that time would have held.
    """
    workload = attempts[0].workload
    name, length = workload.name, workload.measure or 0.0
    undisturbed = lost = 0.0
    for attempt in attempts:
        timeline = found.timelines.get((name, attempt.task.machine))
        if timeline is None:
            found.notes.append(f"`{name}` gives no rate over time, so it has no dip.")
            return
        # The tool began to measure between these two, so the stretch covers both cases.
        output = attempt.outputs[-1]
        earliest, latest = sorted((output.started + attempt.own_warmup, output.ended - length))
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
        delay = (earliest + latest) / 2 - attempt.due
        found.series.append(
            {
                "machine": attempt.task.machine,
                "case": name,
                "metric": timeline.metric.name,
                "unit": timeline.metric.unit,
                "points": [(at + delay, rate) for at, rate in timeline.points],
            }
        )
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
