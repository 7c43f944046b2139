"""A run's headline results in sentences, for the terminal and the reports alike."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence

from vbench.analysis.answers.drawbacks import Drawbacks
from vbench.analysis.table import PointKey, point_key
from vbench.model.grouping import grouped
from vbench.model.results.samples import AGGREGATE, is_cost
from vbench.model.results.summary import (
    NO_DIFFERENCE,
    TOO_FEW,
    WITHHELD,
    Answer,
    Best,
    Comparison,
    Failure,
    Summary,
)
from vbench.model.spec.window import describe_point
from vbench.model.units import counted, format_change, format_interval, format_margin, format_value

# More points than this are counted, and not listed.
MOST_LISTED = 3
SAME = "the same"
# For a workload, a variant and a point: its host CPU for a unit of work, against the baseline's.
Costs = Mapping[tuple[str, str, PointKey], Comparison]


def answers(
    summary: Summary, wanted_headlines: Mapping[str, str], drawbacks: Drawbacks
) -> list[Answer]:
    """One for each headline quantity."""
    costs: dict[tuple[str, str, PointKey], Comparison] = {}
    for c in summary.comparisons:
        if is_cost(c.unit):
            costs.setdefault((c.workload, c.variant, point_key(c.params)), c)
    leaders = {(best.title, point_key(best.params)): best for best in summary.best}
    compared = grouped(
        (c for c in summary.comparisons if c.family == "headline"), lambda c: c.title
    )
    levels = (e for e in summary.estimates if e.metric == summary.headlines[e.workload])
    found = []
    for title, estimates in grouped(levels, lambda e: e.title).items():
        first = estimates[0]
        if own := compared.get(title):
            title += f", against {own[0].baseline}"
            lines = [
                *_best_lines(own, leaders, costs, drawbacks),
                *_variant_lines(own, costs, drawbacks),
                *_outlier_lines(own),
                *dict.fromkeys(c.remedy for c in own if c.remedy),
                *_baseline_line(own, drawbacks),
                *_unpaired(own),
            ]
        elif first.machine == AGGREGATE:
            lines = [
                f"{e.variant} {describe_point(e.params)}".strip()
                + f": {format_value(e.value, e.unit)}."
                for e in estimates
            ]
            for variant, alike in grouped(estimates, lambda e: e.variant).items():
                points = [e.params for e in alike]
                for clause in drawbacks.shortcuts(variant, first.workload, points):
                    lines.append(f"{variant} {clause}.")
        else:
            continue
        if all(e.variant != summary.baseline for e in estimates) and not own:
            lines.append(f"The baseline, {summary.baseline}, has no valid sample to compare with.")
        wanted = wanted_headlines.get(first.workload, first.metric)
        if wanted != first.metric:
            lines.append(f"The run has no {wanted}, which `report.headline` asks for.")
        found.append(Answer(title, lines))
    if summary.failures:
        found.append(Answer("the windows that failed", list(_failure_lines(summary.failures))))
    return found


def _failure_lines(failures: Sequence[Failure]) -> Iterator[str]:
    for (variant, reason), own in grouped(failures, lambda f: (f.variant, f.reason)).items():
        worst = max(own, key=lambda failure: failure.failed / failure.windows)
        line = f"In {worst.workload}, {variant}" if worst.workload else variant
        line += f" {worst.clause}"
        if own[1:]:
            line += f", and fails likewise in {counted(len(own) - 1, 'other place')}"
        yield f"{line}: {reason}" if reason else f"{line}."


def _outlier_lines(compared: Sequence[Comparison]) -> Iterator[str]:
    for c in (c for c in compared if c.outliers):
        where = f" at {describe_point(c.params)}" if c.params else ""
        yield (
            f"For {c.variant}{where}, that is the usual boot. It leaves out {c.left_out},"
            " as far from the others."
        )


def _best_lines(
    compared: Sequence[Comparison],
    leaders: Mapping[tuple[str, PointKey], Best],
    costs: Costs,
    drawbacks: Drawbacks,
) -> Iterator[str]:
    """The best variant gains most, among those that are shown to be better than the baseline."""
    by_point = grouped(compared, lambda c: point_key(c.params))
    winners, unbeaten = [], []
    for own in by_point.values():
        if better := [c for c in own if c.verdict == "better"]:
            winners.append(max(better, key=lambda c: abs(c.change or c.value)))
        elif own[0].better and any(c.verdict not in (TOO_FEW, WITHHELD) for c in own):
            unbeaten.append(own)
    for variant, wins in grouped(winners, lambda c: c.variant).items():
        first = wins[0]
        line = (
            f"The best{_where(wins, len(by_point))} is {variant}, with"
            f" {_values(wins, lambda c: c.value)} where {first.baseline} has"
            f" {_values(wins, lambda c: c.baseline_value)}."
        )
        line += _drawback(wins, drawbacks)
        leading = (leaders.get((c.title, point_key(c.params))) for c in wins)
        close = [name for best in leading if best for name in (best.variant, *best.tied)]
        if rivals := [
            name for name in dict.fromkeys(close) if name not in (variant, first.baseline)
        ]:
            line += f" It is not clearly ahead of {', '.join(rivals)}."
        if spent := _costs_of(wins, costs):
            line += (
                f" It costs {_values(spent, lambda c: c.value)} of host CPU, against"
                f" {_values(spent, lambda c: c.baseline_value)}."
            )
        yield line
    if unbeaten:
        firsts = [own[0] for own in unbeaten]
        is_settled = all(c.significant or _kind(c) == SAME for own in unbeaten for c in own)
        yield (
            f"No variant {'is' if is_settled else 'has been shown to be'} better than"
            f" {firsts[0].baseline}{_where(firsts, len(by_point))}, which has"
            f" {_values(firsts, lambda c: c.baseline_value)}."
        )


def _variant_lines(
    compared: Sequence[Comparison], costs: Costs, drawbacks: Drawbacks
) -> Iterator[str]:
    # Variants of which there is nothing more to say share a line.
    undecided: dict[str, list[str]] = {}
    for variant, own in grouped(compared, lambda c: c.variant).items():
        for kind, alike in grouped(own, _kind).items():
            where = _where(alike, len(own))
            if kind in (TOO_FEW, WITHHELD):
                name = variant if len(alike) == len(own) else variant + where
                undecided.setdefault(kind, []).append(name)
            elif kind == NO_DIFFERENCE:
                yield f"{variant} is too noisy to tell{where}{_open_question(alike)}"
            elif kind == SAME:
                margin = format_margin(max(c.same_within or 0 for c in alike))
                yield f"{variant} is the same{where}, within {margin}.{_cost(alike, costs)}"
            else:
                price = _drawback(alike, drawbacks) if kind == "better" else ""
                yield f"{variant} is {kind}{where}: {_sizes(alike)}.{price}{_cost(alike, costs)}"
    if TOO_FEW in undecided:
        yield f"Too few iterations to tell: {', '.join(undecided[TOO_FEW])}."
    if WITHHELD in undecided:
        yield f"No verdict, because windows failed unequally: {', '.join(undecided[WITHHELD])}."


def _drawback(alike: Sequence[Comparison], drawbacks: Drawbacks) -> str:
    clause = drawbacks.clause(alike[0].variant, alike[0].workload, [c.params for c in alike])
    return f" It {clause}." if clause else ""


def _baseline_line(compared: Sequence[Comparison], drawbacks: Drawbacks) -> Iterator[str]:
    first = compared[0]
    if clause := drawbacks.clause(first.baseline, first.workload, [c.params for c in compared]):
        yield f"The baseline, {first.baseline}, {clause}."


def _unpaired(compared: Sequence[Comparison]) -> Iterator[str]:
    if variants := dict.fromkeys(c.variant for c in compared if not c.paired):
        yield (
            f"The iterations of {', '.join(variants)} are numbered apart from those of"
            f" {compared[0].baseline}, so the comparison is unpaired (Welch's method),"
            " and any drift between them counts as a change."
        )
    if variants := dict.fromkeys(c.variant for c in compared if c.n == 0):
        yield (
            f"{compared[0].baseline} shares no iteration number with {', '.join(variants)},"
            " so there is nothing to pair."
        )


def _kind(comparison: Comparison) -> str:
    return comparison.verdict if comparison.same_within is None else SAME


def _where(some: Sequence[Comparison], points: int) -> str:
    if not some[0].params:
        return ""
    if len(some) == points > 1:
        return " at both points" if points == 2 else f" at all {points} points"
    if len(some) <= MOST_LISTED:
        return " at " + " and ".join(describe_point(c.params) for c in some)
    return f" at {len(some)} of {points} points"


def _range(numbers: Iterable[float], show: Callable[[float], str]) -> str:
    ordered = sorted(numbers)
    return " to ".join(dict.fromkeys((show(ordered[0]), show(ordered[-1]))))


def _values(some: Sequence[Comparison], pick: Callable[[Comparison], float]) -> str:
    return _range(map(pick, some), lambda value: format_value(value, some[0].unit))


def _sizes(alike: Sequence[Comparison]) -> str:
    """The one change, or the least and the greatest."""

    def size(c: Comparison, remark: str) -> str:
        figures = (
            f"{format_value(c.value, c.unit)} against {format_value(c.baseline_value, c.unit)}"
        )
        if c.change is None:
            return figures
        return f"{format_change(c.change)} ({figures}{remark})"

    ordered = sorted(alike, key=lambda c: abs(c.change or 0))
    if len(ordered) == 1:
        return size(
            ordered[0], f"; 95% interval {format_interval(ordered[0].low, ordered[0].high)}"
        )
    least, most = (size(c, f" at {describe_point(c.params)}") for c in (ordered[0], ordered[-1]))
    return f"from {least} to {most}"


def _open_question(alike: Sequence[Comparison]) -> str:
    ends = [end for c in alike for end in (c.low, c.high) if end is not None]
    hidden = f": the change could be {_range(ends, format_change)}" if ends else ""
    if stuck := [c for c in alike if c.remedy]:
        return f"{hidden}. {max(stuck, key=lambda c: abs(c.change or 0)).noise}"
    if needed := [c.needed_iterations for c in alike if c.needed_iterations]:
        return f"{hidden}. With {max(needed)} iterations in all, that should be settled."
    return f"{hidden}."


def _costs_of(some: Sequence[Comparison], costs: Costs) -> list[Comparison]:
    keys = ((c.workload, c.variant, point_key(c.params)) for c in some if not is_cost(c.unit))
    return [costs[key] for key in keys if key in costs]


def _cost(alike: Sequence[Comparison], costs: Costs) -> str:
    changes = [c.change for c in _costs_of(alike, costs) if c.significant and c.change]
    return f" Host CPU for the same work: {_range(changes, format_change)}." if changes else ""
