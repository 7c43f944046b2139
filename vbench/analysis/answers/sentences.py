"""A run's headline results in sentences, for the terminal and the reports alike."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace

from vbench.analysis.answers.drawbacks import Drawbacks, gain
from vbench.analysis.answers.glance import MOST_ROWS, Costs, rows_of
from vbench.analysis.table import PointKey, point_key
from vbench.model.grouping import grouped
from vbench.model.results.samples import AGGREGATE, WATTS, is_energy, is_for_work
from vbench.model.results.summary import (
    TOO_FEW,
    WITHHELD,
    Answer,
    AnswerRow,
    Best,
    Comparison,
    Failure,
    Summary,
)
from vbench.model.spec.window import describe_point
from vbench.model.units import counted, format_value

# More points than this are counted, and not listed.
MOST_LISTED = 3
# By a quantity's title, and a point.
Leaders = Mapping[tuple[str, PointKey], Best]


def answers(
    summary: Summary, wanted_headlines: Mapping[str, str], drawbacks: Drawbacks
) -> list[Answer]:
    """One for each headline quantity."""
    spent = (c for c in summary.comparisons if is_for_work(c.unit) or c.unit == WATTS)
    costs = grouped(spent, lambda c: (c.workload, c.variant, point_key(c.params)))
    leaders = {(best.title, point_key(best.params)): best for best in summary.best}
    compared = grouped(
        (c for c in summary.comparisons if c.family == "headline"), lambda c: c.title
    )
    levels = (e for e in summary.estimates if e.metric == summary.headlines[e.workload])
    found = []
    # Each is said once.
    remedies = {""}
    for title, estimates in grouped(levels, lambda e: e.title).items():
        first = estimates[0]
        rows: Sequence[AnswerRow] = ()
        if own := compared.get(title):
            title += f", against {own[0].baseline}"
            winners = _winners(own, leaders)
            rows = rows_of(own, costs, winners)
            clauses = _drawbacks_of(own, {row.variant for row in rows}, drawbacks)
            rows = [_marked(row) if row.variant in clauses else row for row in rows]
            lines = [
                _sentence(own, winners, drawbacks),
                *_rival_lines(winners, leaders),
                *_drawback_lines(clauses),
                *_power_lines(winners, costs),
                *_unlisted(own),
                *_outlier_lines(own),
                *_open_lines(own),
                *dict.fromkeys(c.remedy for c in own if c.remedy not in remedies),
                *_baseline_line(own, drawbacks),
                *_unpaired(own),
            ]
            remedies.update(c.remedy for c in own)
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
        found.append(Answer(title, lines, rows))
    if summary.failures:
        found.append(Answer("the windows that failed", list(_failure_lines(summary.failures))))
    return found


def iterations_answer(iterations: Mapping[str, int]) -> Answer:
    """For a run that some variants have left."""
    by_count = grouped(iterations, lambda name: iterations[name])
    lines = [
        f"{', '.join(by_count[count])} had {counted(count, 'iteration')}."
        for count in sorted(by_count, reverse=True)
    ]
    lines.append(
        "A variant left the run once its comparisons were settled. The variants' own figures are"
        " therefore of different times, while a change is of the iterations that both sides had."
    )
    return Answer("the iterations that each variant had", lines)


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


def _winners(compared: Sequence[Comparison], leaders: Leaders) -> dict[str, list[Comparison]]:
    """By variant, where it gains most among those that are shown to be better than the baseline."""
    better = grouped((c for c in compared if c.verdict == "better"), lambda c: point_key(c.params))
    wins = []
    for point, own in better.items():
        best = leaders.get((own[0].title, point))
        # Changes from different iterations may rank otherwise than the variants did side by side.
        unbeaten = [c for c in own if best and c.variant in (best.variant, *best.tied)]
        wins.append(max(unbeaten or own, key=lambda c: abs(c.change or c.value)))
    return grouped(wins, lambda c: c.variant)


def _sentence(
    compared: Sequence[Comparison],
    winners: Mapping[str, Sequence[Comparison]],
    drawbacks: Drawbacks,
) -> str:
    by_point = grouped(compared, lambda c: point_key(c.params))
    if not winners:
        return _no_winner(compared, len(by_point))
    if len(winners) == 1:
        ((variant, wins),) = winners.items()
        text = f"The best{_where(wins, len(by_point))} is {variant}, with {_figures(wins)}"
        if clause := _drawback(wins, drawbacks):
            text += f", but it {clause}"
    else:
        places = (f"{name}{_where(wins, len(by_point))}" for name, wins in winners.items())
        text = f"The best is {', and '.join(places)}"
        if len(winners) > MOST_LISTED:
            most = max(winners, key=lambda name: len(winners[name]))
            where = _where(winners[most], len(by_point))
            text = f"The best depends on the point, and is {most}{where}"
    won = {point_key(c.params) for wins in winners.values() for c in wins}
    if others := [c for point, own in by_point.items() if point not in won for c in own]:
        text += f"; elsewhere, no variant {_is(others)} better than {others[0].baseline}"
    return f"{text}."


def _no_winner(compared: Sequence[Comparison], points: int) -> str:
    first = compared[0]
    if all(c.verdict in (TOO_FEW, WITHHELD) for c in compared):
        cause = "There are too few iterations" if first.verdict == TOO_FEW else "Too much failed"
        return f"{cause} to tell how any variant compares with {first.baseline}."
    if not first.better:
        differing = dict.fromkeys(c.variant for c in compared if c.significant)
        verb = "differ" if len(differing) > 1 else "differs"
        return f"{', '.join(differing) or 'No variant clearly'} {verb} from {first.baseline}."
    level = f", which has {format_value(first.baseline_value, first.unit)}" if points == 1 else ""
    return f"No variant {_is(compared)} better than {first.baseline}{level}."


def _is(compared: Sequence[Comparison]) -> str:
    is_settled = all(c.significant or c.same_within is not None for c in compared)
    return "is" if is_settled else "has been shown to be"


def _figures(wins: Sequence[Comparison]) -> str:
    """Each figure stands with its own point, since a range of them would pass for an interval."""
    example = ""
    if len(wins) > 2:
        example, shown = "for example ", [sorted(wins, key=gain)[len(wins) // 2]]
    else:
        shown = list(wins)
    places = [f" at {describe_point(c.params)}" if wins[1:] else "" for c in shown]
    own = (format_value(c.value, c.unit) + place for c, place in zip(shown, places, strict=True))
    theirs = " and ".join(format_value(c.baseline_value, c.unit) for c in shown)
    return f"{example}{' and '.join(own)} where {wins[0].baseline} has {theirs}"


def _rival_lines(winners: Mapping[str, Sequence[Comparison]], leaders: Leaders) -> Iterator[str]:
    for variant, wins in winners.items():
        close: dict[str, None] = {}
        contested = []
        for c in wins:
            best = leaders.get((c.title, point_key(c.params)))
            names = (best.variant, *best.tied) if best else ()
            if own := [name for name in names if name not in (variant, c.baseline)]:
                close |= dict.fromkeys(own)
                contested.append(c)
        if rivals := list(close):
            if len(rivals) > MOST_LISTED + 1:
                rivals[MOST_LISTED:] = [f"and {len(rivals) - MOST_LISTED} others"]
            where = _where(contested, len(wins)) if len(contested) < len(wins) else ""
            yield f"{variant} is not clearly ahead of {', '.join(rivals)}{where}."


def _power_lines(winners: Mapping[str, Sequence[Comparison]], costs: Costs) -> Iterator[str]:
    """What the best variants draw, at the point where that differs most, if it is shown to."""
    for variant, wins in list(winners.items())[:MOST_LISTED]:
        places = ((c.workload, variant, point_key(c.params)) for c in wins)
        beside = [one for place in places for one in costs.get(place, ())]
        draws = (c for c in beside if c.unit == WATTS and c.family != "headline" and c.significant)
        power = max(draws, key=lambda c: abs(gain(c)), default=None)
        if power is None:
            continue
        watts, theirs = (format_value(v, WATTS) for v in (power.value, power.baseline_value))
        name = f"{power.case} {power.metric}".strip()
        text = f"With {variant}{_where([power], 0)}, {name} is {watts}"
        text += f" where {power.baseline} has {theirs}"
        for c in [c for c in beside if is_energy(c.unit) and c.params == power.params][:1]:
            joules, theirs = (format_value(v, c.unit) for v in (c.value, c.baseline_value))
            text += f", which makes {joules} against {theirs}"
        yield f"{text}."


def _drawbacks_of(
    compared: Sequence[Comparison], listed: Collection[str], drawbacks: Drawbacks
) -> dict[str, str]:
    """For each variant that the table calls better: what speaks against it, if anything does."""
    better = (c for c in compared if c.verdict == "better" and c.variant in listed)
    clauses = {
        n: _drawback(own, drawbacks) for n, own in grouped(better, lambda c: c.variant).items()
    }
    return {variant: clause for variant, clause in clauses.items() if clause}


def _marked(row: AnswerRow) -> AnswerRow:
    return replace(row, verdict=f"{row.verdict} *") if "better" in row.verdict else row


def _drawback_lines(clauses: Mapping[str, str]) -> Iterator[str]:
    for clause, (*first, last) in grouped(clauses, lambda variant: clauses[variant]).items():
        yield (
            f"* Each of {', '.join(first)} and {last} {clause}." if first else f"* {last} {clause}."
        )


def _drawback(alike: Sequence[Comparison], drawbacks: Drawbacks) -> str:
    return drawbacks.clause(alike[0].variant, alike[0].workload, [c.params for c in alike])


def _unlisted(compared: Sequence[Comparison]) -> Iterator[str]:
    if (count := len({c.variant for c in compared})) > MOST_ROWS:
        yield f"The table has the leading {MOST_ROWS} of {count} variants. The results have all."


def _open_lines(compared: Sequence[Comparison]) -> Iterator[str]:
    """What keeps comparisons from a verdict."""
    if withheld := dict.fromkeys(c.variant for c in compared if c.verdict == WITHHELD):
        yield f"No verdict, because windows failed unequally: {', '.join(withheld)}."
    stuck = [c for c in compared if c.remedy]
    if needed := [c.needed_iterations for c in compared if c.needed_iterations and not c.remedy]:
        what = "some of what is too noisy" if stuck else "what is too noisy"
        yield f"With {max(needed)} iterations in all, {what} should be settled."
    if stuck:
        c = max(stuck, key=lambda c: abs(c.change or 0))
        yield f"{c.variant}{_where([c], 0)} is too noisy to tell. {c.noise}"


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


def _where(some: Sequence[Comparison], points: int) -> str:
    if not some[0].params:
        return ""
    if len(some) == points > 1:
        return " at both points" if points == 2 else f" at all {points} points"
    if len(some) <= MOST_LISTED:
        return " at " + " and ".join(describe_point(c.params) for c in some)
    return f" at {len(some)} of {points} points"
