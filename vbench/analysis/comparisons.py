"""Changes between variants, with intervals that hold together across the whole run."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from vbench.analysis import intervals
from vbench.analysis.intervals import Interval
from vbench.analysis.table import Column, Table
from vbench.model.run import RunInfo
from vbench.model.samples import is_cost
from vbench.model.summary import Comparison

MIN_PAIRS = 3
TOO_FEW, NO_DIFFERENCE, WITHHELD = "too few iterations", "no detectable difference", "withheld"
# Each family's share of the run's chance of a false finding. Within one, all share alike.
WEIGHTS = {"headline": 0.5, "cost": 0.2, "step": 0.15, "other": 0.15}


class Pairing(NamedTuple):
    of: Column
    vs: Column
    family: str


def error_rate(info: RunInfo) -> float:
    """Halved when the data chose where to stop, since a narrow interval is then partly luck."""
    return intervals.ALPHA / (2 if info.adaptive else 1)


def shares(families: Iterable[str], alpha: float) -> dict[str, float]:
    """The error rate of one comparison of each family (weighted Bonferroni)."""
    counts = Counter(families)
    total = sum(WEIGHTS[family] for family in counts)
    return {family: alpha * WEIGHTS[family] / total / count for family, count in counts.items()}


def family_of(column: Column, headlines: Mapping[str, str]) -> str:
    if column.quantity.metric == headlines[column.quantity.workload]:
        return "headline"
    return "cost" if is_cost(column.unit) else "other"


def rungs(info: RunInfo) -> dict[str, str]:
    """For each variant, the nearest ancestor that ran, where that isn't the baseline."""
    parents = {variant.name: variant.parent for variant in info.variants}
    ran = {variant.name for variant in info.variants if not variant.skipped}
    found = {}
    for name in ran:
        parent = parents[name]
        while parent in parents and parent not in ran:
            parent = parents[parent]
        if parent in ran and info.baseline not in (parent, name):
            found[name] = parent
    return found


def compare_all(table: Table, info: RunInfo) -> list[Comparison]:
    below, pairings = rungs(info), []
    for column in table.totals():
        family = family_of(column, table.headlines)
        others = {info.baseline: family} if column.variant != info.baseline else {}
        if family == "headline" and column.variant in below:
            others[below[column.variant]] = "step"
        pairings += [
            Pairing(column, other, kind)
            for variant, kind in others.items()
            for other in table.counterparts(column, variant)
        ]
    alphas = shares((pairing.family for pairing in pairings), error_rate(info))
    return [compare(pairing, alphas[pairing.family]) for pairing in pairings]


def compare(pairing: Pairing, alpha: float) -> Comparison:
    pairs = pairing.of.pairs(pairing.vs)
    sides = list(zip(*pairs, strict=True)) or [tuple(c.values.values()) for c in pairing[:2]]
    change = intervals.change(pairs, alpha) if pairs else None
    verdict = judge(pairing, change, len(pairs))
    # A baseline of zero, such as no loss, has no relative change. The difference still tells.
    if change is None and pairs:
        verdict = judge(
            pairing, intervals.mean_interval([a - b for a, b in pairs], alpha), len(pairs)
        )
    return describe(pairing, sides, len(pairs), change, verdict)


def judge(pairing: Pairing, change: Interval | None, n: int) -> str:
    # What survives of a variant that fails more often is no fair sample of it.
    if len(pairing.of.failures) != len(pairing.vs.failures):
        return WITHHELD
    if n < MIN_PAIRS:
        return TOO_FEW
    if not change or change.low is None or change.high is None or change.low <= 0 <= change.high:
        return NO_DIFFERENCE
    direction = "higher" if change.low > 0 else "lower"
    if not pairing.of.better:
        return direction
    return "better" if direction == pairing.of.better else "worse"


def describe(
    pairing: Pairing,
    sides: Sequence[Sequence[float]],
    n: int,
    change: Interval | None,
    verdict: str,
) -> Comparison:
    of, vs, family = pairing
    return Comparison(
        *of.quantity,
        params={**vs.params, **of.params},
        unit=of.unit,
        better=of.better,
        variant=of.variant,
        baseline=vs.variant,
        value=intervals.level(sides[0]).centre,
        baseline_value=intervals.level(sides[1]).centre,
        n=n,
        change=change.centre if change else None,
        low=change.low if change else None,
        high=change.high if change else None,
        significant=verdict not in (TOO_FEW, NO_DIFFERENCE, WITHHELD),
        verdict=verdict,
        family=family,
    )


def compare_runs(old: Table, new: Table) -> list[Comparison]:
    """Each variant against itself. Iterations of separate runs have nothing in common to pair."""
    pairings = [
        Pairing(column, other, family_of(column, new.headlines))
        for column in new.totals()
        for other in old.counterparts(column, column.variant)
        if other.unit == column.unit
    ]
    alphas = shares((pairing.family for pairing in pairings), intervals.ALPHA)
    found = []
    for pairing in pairings:
        sides = [list(column.values.values()) for column in (pairing.of, pairing.vs)]
        change = intervals.unpaired_change(sides[0], sides[1], alphas[pairing.family])
        n = min(map(len, sides))
        found.append(describe(pairing, sides, n, change, judge(pairing, change, n)))
    return found
