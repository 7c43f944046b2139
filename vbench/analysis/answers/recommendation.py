"""One choice for each workload, across all its cases and points."""

import statistics
from collections.abc import Iterator, Mapping, Sequence

from vbench.analysis.answers.drawbacks import Drawbacks, gain
from vbench.analysis.table import point_key
from vbench.model.grouping import grouped
from vbench.model.results.summary import Answer, Comparison, Summary
from vbench.model.spec.window import describe_point
from vbench.model.units import format_change

TITLE = "each workload, as a recommendation"
# For each variant or combination: its headline comparisons with the baseline, in one workload.
Contenders = Mapping[str, Sequence[Comparison]]


def recommendation(summary: Summary, drawbacks: Drawbacks) -> Answer:
    headline = (c for c in summary.comparisons if c.family == "headline" and c.better)
    compared = grouped(headline, lambda c: c.workload)
    lines = []
    for workload in dict.fromkeys([*compared, *summary.headlines]):
        if workload in compared:
            advice = " ".join(_sentences(compared[workload], summary, drawbacks))
        else:
            advice = "nothing was compared."
        lines.append(f"{workload}: {advice}")
    return Answer(TITLE, lines, is_recommendation=True)


def _sentences(
    compared: Sequence[Comparison], summary: Summary, drawbacks: Drawbacks
) -> Iterator[str]:
    workload, baseline = compared[0].workload, compared[0].baseline
    points = [c.params for c in compared]
    contenders = grouped(compared, lambda c: c.variant)
    clauses = {name: drawbacks.objection(own) for name, own in contenders.items()}
    fair = {name: own for name, own in contenders.items() if not clauses[name]}
    choice = _choice(fair)
    if choice:
        yield f"use {choice}. {_gain(fair[choice])}"
        yield from drawbacks.usual_tail(fair[choice])
        yield from (f"It {clause}." for clause in drawbacks.reservations(fair[choice]))
        if rivals := [name for name in _tied_with(choice, workload, summary) if name in fair]:
            yield f"It is not clearly ahead of {', '.join(rivals)}."
    else:
        yield _no_choice(fair, baseline)
        yield from drawbacks.shortest_tail(fair.values())
    if accepted := drawbacks.clause(baseline, workload, points):
        yield f"The baseline {accepted}."
    tempting = _choice(contenders)
    if tempting and tempting not in fair:
        yield f"{tempting} leads, but is not recommended, because it {clauses[tempting]}."


def _choice(contenders: Contenders) -> str | None:
    """The greatest mean gain, among those that are better somewhere and worse nowhere."""
    verdicts = {name: {c.verdict for c in own} for name, own in contenders.items()}
    safe = [name for name, own in verdicts.items() if "better" in own and "worse" not in own]
    return max(safe, key=lambda name: _mean_gain(contenders[name]), default=None)


def _mean_gain(own: Sequence[Comparison]) -> float:
    return statistics.fmean(map(gain, own))


def _gain(own: Sequence[Comparison]) -> str:
    wins = [c for c in own if c.verdict == "better"]
    sized = sorted((c for c in wins if c.change is not None), key=gain)
    size = format_change(sized[0].change or 0) if sized else ""
    if sized[1:]:
        # Each end is named, or the two would pass for an interval.
        least, most = (
            f"{format_change(c.change or 0)} {_place(c, own)}" for c in (sized[0], sized[-1])
        )
        size = f"from {least} to {most}"
    text = f"Its {wins[0].metric} is better than that of {wins[0].baseline}"
    if size:
        text += f" ({size})"
    if len(wins) < len(own):
        text += f" in {len(wins)} of {len(own)} comparisons, and is not shown to be worse in any"
    return f"{text}."


def _place(c: Comparison, among: Sequence[Comparison]) -> str:
    case = f"for {c.case or c.machine}" if any(other.title != c.title for other in among) else ""
    return f"{case} at {describe_point(c.params)}".strip() if c.params else case


def _tied_with(choice: str, workload: str, summary: Summary) -> list[str]:
    """Those that are among the leaders wherever the choice is, if it is anywhere."""
    groups = [
        [best.variant, *best.tied]
        for best in summary.best
        if (best.workload, best.metric) == (workload, summary.headlines[workload])
        and choice in (best.variant, *best.tied)
    ]
    if not groups:
        return []
    return [name for name in groups[0] if name != choice and all(name in g for g in groups)]


def _no_choice(fair: Contenders, baseline: str) -> str:
    compared = [c for own in fair.values() for c in own]
    if wins := [c for c in compared if c.verdict == "better"]:
        by_place = grouped(wins, lambda c: (c.case, point_key(c.params)))
        best = (max(own, key=lambda c: _mean_gain([c])) for own in by_place.values())
        places = (f"{c.variant} for {c.case} {describe_point(c.params)}".strip() for c in best)
        return (
            f"it depends, since whatever beats {baseline} somewhere is worse elsewhere."
            f" Use {'; '.join(places)}."
        )
    if all(c.significant or c.same_within is not None for c in compared):
        return f"keep {baseline}. Nothing that can be recommended is better."
    return (
        f"keep {baseline} for now. Nothing that can be recommended has been shown to be better,"
        " and more iterations could change that."
    )
