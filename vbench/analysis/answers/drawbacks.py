"""What speaks against a variant that leads in its headline metric."""

import math
from collections.abc import Iterable, Iterator, Sequence

from vbench.analysis.shortcuts import Shortcuts
from vbench.analysis.statistics.failures import exceeds
from vbench.analysis.table import agree, point_key
from vbench.model.grouping import grouped
from vbench.model.results.run import WINNER, RunInfo, Shortcut
from vbench.model.results.samples import AGGREGATE, LATENCY_P99, is_tail, usual_average
from vbench.model.results.summary import Comparison, Failure, Summary
from vbench.model.spec.window import Point, describe_point
from vbench.model.units import format_value

SHORTCUTS = {
    "durability": "gives up durability",
    "ram": "measures the host's RAM as well as its storage",
}
REJECTED = "led the search, and was not confirmed by fresh trials"
# A tail that looks this many times as long counts against a variant, even if that is not shown.
ALARMING = 3.0
# The same for a maximum, which a single slow request decides.
ALARMING_MAXIMUM = 10.0


def gain(c: Comparison) -> float:
    """The logarithm of the factor by which it is better."""
    ratio = math.log1p(c.change) if c.change is not None and c.change > -1 else 0.0
    return ratio if c.better == "higher" else -ratio


class Drawbacks:
    """Each is given as a clause, such as "gives up durability"."""

    def __init__(self, info: RunInfo, summary: Summary) -> None:
        self._info = info
        self._shortcuts = Shortcuts(info, summary.combinations)
        self._failures = grouped(summary.failures, lambda one: (one.variant, one.workload))
        tails = (c for c in summary.comparisons if c.family != "headline" and is_tail(c.metric))
        self._tails = grouped(tails, lambda c: (c.variant, c.workload))

    def clause(self, name: str, workload: str, points: Sequence[Point]) -> str:
        """What must be said wherever a variant or a combination is called better."""
        clauses = self.shortcuts(name, workload, points)
        if name == WINNER and self._info.has_rejected_winner:
            clauses.append(REJECTED)
        failures = self._failures.get((name, workload), ())
        clauses += [f.clause for f in failures if any(agree(f.params, p) for p in points)][:1]
        return ", and ".join(clauses)

    def shortcuts(self, name: str, workload: str, points: Sequence[Point]) -> list[str]:
        return _clauses(self._shortcuts.taken(name, workload, points))

    def objection(self, headlines: Sequence[Comparison]) -> str:
        """Why not to recommend the variant that has these comparisons in one workload."""
        first = headlines[0]
        name, workload, baseline = first.variant, first.workload, first.baseline
        points = [c.params for c in headlines]
        # What the baseline does too is no advantage over it.
        accepted = {one.gist for one in self._shortcuts.taken(baseline, workload, points)}
        taken = self._shortcuts.taken(name, workload, points)
        clauses = _clauses([one for one in taken if one.gist not in accepted])
        if name == WINNER and self._info.has_rejected_winner:
            clauses.append(REJECTED)
        clauses += [failure.clause for failure in self._worse_failures(first)][:1]
        clauses += self.tails(headlines, outweighing=True)
        return ", and ".join(clauses)

    def reservations(self, headlines: Sequence[Comparison]) -> Iterator[str]:
        """What its user should know, though the gain outweighs it."""
        yield from self.tails(headlines, outweighing=False)
        tails = self._tails.get((headlines[0].variant, headlines[0].workload), ())
        for c in [c for c in (*headlines, *tails) if c.outliers][:1]:
            yield f"had an outlier in {_name(c)}: {c.left_out}"

    def usual_tail(self, headlines: Sequence[Comparison]) -> Iterator[str]:
        """Its p99 where that compares worst, so that a reader sees what was weighed."""
        p99s = self._p99s(headlines)
        if p99s and all(c.verdict != "worse" and -gain(c) < math.log(ALARMING) for c in p99s):
            c = min(p99s, key=gain)
            verdict = "better" if c.verdict == "better" else "not shown to be worse"
            yield f"Its {_name(c)} is {verdict}, with {_figures(c)}."

    def shortest_tail(self, contenders: Iterable[Sequence[Comparison]]) -> Iterator[str]:
        """Where no headline wins: whether a variant that loses nothing has a better p99."""
        own = [(headlines, self._p99s(headlines)) for headlines in contenders]
        wins = [
            c
            for headlines, p99s in own
            if all(one.verdict != "worse" for one in (*headlines, *p99s))
            for c in p99s
            if c.verdict == "better"
        ]
        if wins:
            c = max(wins, key=gain)
            yield f"For a shorter tail, use {c.variant}: its {_name(c)} is {_figures(c)}."
        elif any(p99s for _, p99s in own):
            yield f"None shortens {LATENCY_P99.name} without a loss, as far as is shown."

    def _p99s(self, headlines: Sequence[Comparison]) -> list[Comparison]:
        own = self._tails.get((headlines[0].variant, headlines[0].workload), ())
        return [c for c in own if c.metric == LATENCY_P99.name and c.machine == AGGREGATE]

    def _worse_failures(self, c: Comparison) -> Iterator[Failure]:
        theirs = self._failures.get((c.baseline, c.workload), ())
        counts = {point_key(one.params): (one.failed, one.windows) for one in theirs}
        for one in self._failures.get((c.variant, c.workload), ()):
            other = counts.get(point_key(one.params))
            if other is None or exceeds(one.failed, one.windows, *other):
                yield one

    def tails(self, headlines: Sequence[Comparison], outweighing: bool) -> list[str]:
        """The worst tail that loses more than the headline gains at its point, or that doesn't."""
        gains = grouped(headlines, lambda c: point_key(c.params))
        own = self._tails.get((headlines[0].variant, headlines[0].workload), ())
        for c in sorted(own, key=gain):
            is_maximum = usual_average(c.metric, c.unit, c.better) == "max"
            factor = ALARMING_MAXIMUM if is_maximum else ALARMING
            is_longer = c.verdict == "worse" or (c.better and -gain(c) >= math.log(factor))
            gained = max(map(gain, gains.get(point_key(c.params), ())), default=0.0)
            if is_longer and (-gain(c) > gained) == outweighing:
                return [_longer(c)]
        return []


def _clauses(shortcuts: Sequence[Shortcut]) -> list[str]:
    return [text for kind, text in SHORTCUTS.items() if any(one.kind == kind for one in shortcuts)]


def _name(c: Comparison) -> str:
    name = f"{c.case} {c.metric}".strip()
    return f"{name} at {describe_point(c.params)}" if c.params else name


def _figures(c: Comparison) -> str:
    return " against ".join(format_value(value, c.unit) for value in (c.value, c.baseline_value))


def _longer(c: Comparison) -> str:
    return f"has a longer tail, with {_figures(c)} in {_name(c)}"
