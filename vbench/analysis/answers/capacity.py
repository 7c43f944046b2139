"""What searches for capacity found: in sentences, and in a form that can be compared."""

from collections.abc import Sequence
from dataclasses import replace

from vbench.analysis.statistics.intervals import Interval
from vbench.analysis.table import Column
from vbench.model.results.capacity import Capacity
from vbench.model.results.run import Run, RunInfo
from vbench.model.results.samples import AGGREGATE, Sample
from vbench.model.results.summary import Answer, AnswerRow
from vbench.model.units import MAX_VALUE, counted, format_change

METHOD = (
    "Each trial is a fresh boot at one value. The value rises until a limit breaks, and the gap is"
    " then halved. The answer is the border that agrees best with all trials so far, so that one"
    " odd trial doesn't decide it. It is confirmed if three fresh trials keep within the limits at"
    " that value, as do all of its trials together, and if three more break one at the next."
    " Otherwise the search goes on."
)


def capacity_answers(found: Sequence[Capacity], baseline: str) -> list[Answer]:
    if not found:
        return []
    title, lines = f"capacity in {found[0].key}", [_sentences(one) for one in found]
    first = next((one for one in found if one.variant == baseline), found[0])
    others = [one for one in found if one is not first]
    if not others:
        return [Answer(title, lines)]
    rows = [_against(one, first) for one in others]
    better = [one for one, row in zip(others, rows, strict=True) if row.verdict == "better"]
    theirs = "none" if first.value is None else f"{first.value:,}"
    lead = f"No variant has been shown to bear more than {first.name}, which bears {theirs}."
    if best := max(better, key=lambda one: one.value or 0, default=None):
        lead = f"The best is {best.name}, which bears {best.value:,}"
        lead += f" where {first.name} bears {theirs}."
    return [Answer(title, [lead, *lines], rows)]


def _against(one: Capacity, first: Capacity) -> AnswerRow:
    change = capacity_change(one, first)
    low, high = change.low or 0.0, change.high or 0.0
    if low > 0 and first.limit:
        verdict = "better"
    elif high < 0 and one.limit:
        verdict = "worse"
    elif not (one.limit and first.limit):
        verdict = "beyond the range to tell"
    else:
        verdict = "the same" if low == high else "too noisy to tell"
    if not (one.confirmed and first.confirmed):
        verdict = "not confirmed"
    return AnswerRow(one.name, "", verdict, format_change(change.centre) if first.value else "", "")


def _sentences(one: Capacity) -> str:
    if one.value is None:
        text = (
            f"{one.name} has no capacity in this range. Even at {one.next_value:,}, {one.reason}."
        )
    elif one.limit is not None:
        text = f"{one.name} bears {one.value:,}. At {one.next_value:,}, {one.reason}."
    elif one.high is not None and one.high > one.value:
        return (
            f"{one.name} bears at least {one.value:,}. The search stopped before it broke a limit,"
            f" so the capacity may be anything up to {one.high:,}, or more."
        )
    else:
        text = f"{one.name} bears at least {one.value:,}, where the range ends."
    if one.confirmed:
        text += " Fresh trials confirm it."
    else:
        text += f" Its {counted(one.trials, 'trial')} did not confirm it."
    if one.low != one.high and one.high is not None:
        least = "none at all" if one.low is None else f"{one.low:,}"
        text += f" Its trials allow anything from {least} to {one.high:,}."
    return text


def as_capacities(run: Run) -> Run:
    """A search's capacities in place of its samples, which two searches take at different loads."""
    if not run.info.seeks_capacity:
        return run
    samples = [
        Sample(
            c.variant,
            1,
            c.key,
            "",
            AGGREGATE,
            "capacity",
            c.value or 0,
            "",
            "higher",
            True,
            c.params,
        )
        for c in run.info.capacity
    ]
    loads = {one.axis for one in run.info.capacity}
    axes = {axis: labels for axis, labels in run.info.axes.items() if axis not in loads}
    return Run(replace(run.info, axes=axes), (), samples)


def capacity_of(info: RunInfo, column: Column) -> Capacity:
    return next(
        c for c in info.capacity if (c.variant, c.params) == (column.variant, column.params)
    )


def capacity_change(later: Capacity, earlier: Capacity) -> Interval:
    def change(of: float | None, vs: float | None) -> float:
        if not vs:
            return MAX_VALUE if of else 0.0
        return (of or 0) / vs - 1

    return Interval(
        change(later.value, earlier.value),
        change(later.low, earlier.high),
        change(later.high, earlier.low),
    )
