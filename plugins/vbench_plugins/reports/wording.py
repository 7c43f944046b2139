"""Results in words."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TypeVar

from vbench.api import (
    AGGREGATE,
    ClaimResult,
    Comparison,
    Evidence,
    Run,
    Series,
    Summary,
    describe_point,
    format_change,
    format_interval,
    format_value,
)

T = TypeVar("T")
K = TypeVar("K")
TONES = {"better": "good", "reproduced": "good", "worse": "bad", "contradicted": "bad"}
UNDECIDED = {
    "no detectable difference": "No detectable difference",
    "too few iterations": "Too few iterations to tell",
    "withheld": "No verdict, because windows failed unequally",
}


def grouped(items: Iterable[T], key: Callable[[T], K]) -> dict[K, list[T]]:
    groups: dict[K, list[T]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return groups


def title(series: Series) -> str:
    words = (series.workload, series.case, series.machine, series.metric)
    return " ".join(word for word in words if word not in ("", AGGREGATE))


def answers(run: Run, summary: Summary) -> Iterator[tuple[str, list[str]]]:
    """For each headline metric, a heading and what can be said of it."""
    headline = (c for c in summary.comparisons if c.family == "headline")
    for name, found in grouped(headline, title).items():
        lines, undecided = [], dict[str, list[str]]()
        for variant, own in grouped(found, lambda c: c.variant).items():
            decided = grouped((c for c in own if c.significant), lambda c: c.verdict)
            lines += [_sentence(variant, alike, len(own), summary) for alike in decided.values()]
            if not decided:
                undecided.setdefault(own[0].verdict, []).append(variant)
        lines += [
            f"{UNDECIDED[verdict]}: {', '.join(names)}." for verdict, names in undecided.items()
        ]
        yield f"{name}, against {summary.baseline}", lines
    if not summary.comparisons:
        levels = (
            e
            for e in summary.estimates
            if e.machine == AGGREGATE and e.metric == summary.headlines[e.workload]
        )
        for name, own_levels in grouped(levels, title).items():
            yield (
                name,
                [
                    f"{e.variant} {describe_point(e.params)}".strip()
                    + f": {format_value(e.value, e.unit)}."
                    for e in own_levels
                ],
            )


def _sentence(variant: str, alike: Sequence[Comparison], points: int, summary: Summary) -> str:
    first = alike[0]
    changes = [c.change for c in alike if c.change is not None]
    if len(alike) == 1 and changes:
        size = (
            f": {format_change(changes[0])} (95% interval {format_interval(first.low, first.high)})"
        )
    else:
        size = f": {format_interval(min(changes), max(changes))}" if changes else ""
    where = f" at {describe_point(first.params)}" if len(alike) == 1 and first.params else ""
    where = where or (f" at {len(alike)} of {points} points" if points > 1 else "")
    costs = [
        c.change
        for c in summary.comparisons
        if c.family == "cost"
        and c.significant
        and (c.variant, c.workload) == (variant, first.workload)
        and c.change
    ]
    ends = dict.fromkeys(map(format_change, (min(costs), max(costs)))) if costs else ()
    cost = f" Host CPU for the same work: {' to '.join(ends)}." if costs else ""
    return f"{variant} is {first.verdict}{where}{size}.{cost}"


def figure(claim: ClaimResult, value: float) -> str:
    return format_change(value) if claim.kind == "change" else format_value(value, claim.unit)


def bounds(claim: ClaimResult) -> str:
    ends = (("at least", claim.min), ("at most", claim.max))
    return f"{claim.kind} " + ", ".join(f"{w} {figure(claim, v)}" for w, v in ends if v is not None)


def measured(claim: ClaimResult, one: Evidence) -> str:
    text = f"{describe_point(one.params)}: " * bool(one.params) + figure(claim, one.value)
    if one.low is None or one.high is None:
        return text
    return f"{text} ({figure(claim, one.low)} to {figure(claim, one.high)})"
