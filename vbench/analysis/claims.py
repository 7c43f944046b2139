"""Verdicts on claims."""

import math
from collections.abc import Sequence

from vbench.analysis import comparisons, intervals
from vbench.analysis.comparisons import MIN_PAIRS, Pairing
from vbench.analysis.intervals import Interval
from vbench.analysis.table import STATISTICS, Column, Table, across, agree
from vbench.model.claims import Claim, Selector
from vbench.model.params import validate
from vbench.model.run import RunInfo
from vbench.model.samples import AGGREGATE
from vbench.model.summary import ClaimResult, Evidence

REPRODUCED, CONTRADICTED = "reproduced", "contradicted"
INCONCLUSIVE, NOT_TESTED = "inconclusive", "not tested"


def judge_claims(table: Table, info: RunInfo) -> list[ClaimResult]:
    return [_judge(validate(Claim, raw), table, info) for raw in info.scenario.get("claims", ())]


def _judge(claim: Claim, table: Table, info: RunInfo) -> ClaimResult:
    columns = _select(claim, claim.of, table)
    alpha = comparisons.error_rate(info) / max(1, len(columns))
    found = [_weigh(claim, column, table, info, alpha) for column in columns]
    evidence = [one for group in found for one in group]
    verdicts = {one.verdict for one in evidence} | ({INCONCLUSIVE} if [] in found else set())
    decisive, other = (CONTRADICTED, REPRODUCED)[:: 1 if claim.over == "each" else -1]
    verdict = decisive if decisive in verdicts else other if verdicts == {other} else INCONCLUSIVE
    reason = ""
    if verdict == INCONCLUSIVE:
        few = any(one.n < MIN_PAIRS for one in evidence)
        reason = (
            comparisons.TOO_FEW if few else "the interval allows both, or windows failed unequally"
        )
    is_papers = claim.bounds.paper is not None or ("source" in info.scenario and not claim.gate)
    if not evidence:
        verdict, reason = NOT_TESTED, "no valid samples"
    elif is_papers and info.flags:
        verdict, reason = NOT_TESTED, f"the run is flagged: {', '.join(info.flags)}"
    units = (column.unit for column in table if column.quantity.metric == claim.metric)
    unit = {"change": "fraction", "ratio": "", "rank": ""}.get(claim.kind)
    return ClaimResult(
        id=claim.id,
        text=claim.text,
        verdict=verdict,
        reason=reason,
        gate=claim.gate,
        kind=claim.kind,
        unit=next(units, "") if unit is None else unit,
        min=claim.bounds.min,
        max=claim.bounds.max,
        paper=claim.bounds.paper,
        evidence=evidence,
    )


def _select(claim: Claim, selector: Selector, table: Table) -> list[Column]:
    """With no variant in the selector, those of every variant."""
    machine = selector.machine or AGGREGATE

    def fits(column: Column) -> bool:
        workload, case, _, metric = column.quantity
        return (
            metric == claim.metric
            and claim.workload in (None, workload)
            and selector.case in (None, case)
            and selector.variant in (None, column.variant)
            and all(
                column.params.get(a, str(x)).lower() == str(x).lower()
                for a, x in selector.at.items()
            )
        )

    if machine in STATISTICS:
        return [across(members, machine) for members in table.by_guest() if fits(members[0])]
    return [c for c in table.in_order() if c.quantity.machine == machine and fits(c)]


def _weigh(claim: Claim, of: Column, table: Table, info: RunInfo, alpha: float) -> list[Evidence]:
    if claim.kind == "value":
        values = list(of.values.values())
        return [_evidence(claim, of, len(values), intervals.level(values, alpha), not of.failures)]
    own = Selector(
        variant=of.variant, at=dict(of.params), case=of.quantity.case, machine=claim.of.machine
    )
    if claim.kind == "rank":
        everyone = _select(claim, own.model_copy(update={"variant": None}), table)
        return _rank(
            claim, of, [column for column in everyone if column.variant != of.variant], alpha
        )
    given = claim.vs.model_dump(exclude_unset=True) if claim.vs else {}
    given = given or {"variant": info.baseline}
    others = _select(
        claim, own.model_copy(update={**given, "at": {**own.at, **given.get("at", {})}}), table
    )
    found = []
    for vs in others:
        pairs, share = of.pairs(vs), alpha / len(others)
        interval = _contrast(claim.kind, pairs, share) if pairs else None
        if interval:
            found.append(
                _evidence(claim, of, len(pairs), interval, len(of.failures) == len(vs.failures))
            )
    return found


def _contrast(kind: str, pairs: Sequence[tuple[float, float]], alpha: float) -> Interval | None:
    if kind == "gap":
        return intervals.mean_interval([of - vs for of, vs in pairs], alpha)
    change = intervals.change(pairs, alpha)
    if change and kind == "ratio":
        low, high = (None if end is None else end + 1 for end in (change.low, change.high))
        return Interval(change.centre + 1, low, high)
    return change


def _rank(claim: Claim, of: Column, rivals: Sequence[Column], alpha: float) -> list[Evidence]:
    """Its best and worst possible places, given the rivals that it can be told from."""
    rivals = [rival for rival in rivals if agree(rival.params, of.params)]
    if not rivals:
        return []
    duels = [
        comparisons.compare(Pairing(of, rival, "other"), alpha / len(rivals)) for rival in rivals
    ]
    behind = sum((d.value < d.baseline_value) == (of.better == "higher") for d in duels)
    best = 1 + sum(duel.verdict == "worse" for duel in duels)
    worst = 1 + sum(duel.verdict != "better" for duel in duels)
    return [
        _evidence(claim, of, min(duel.n for duel in duels), Interval(1 + behind, best, worst), True)
    ]


def _evidence(claim: Claim, of: Column, n: int, interval: Interval, fair: bool) -> Evidence:
    least = -math.inf if claim.bounds.min is None else claim.bounds.min
    most = math.inf if claim.bounds.max is None else claim.bounds.max
    verdict = INCONCLUSIVE
    if fair and n >= MIN_PAIRS and interval.low is not None and interval.high is not None:
        if least <= interval.low and interval.high <= most:
            verdict = REPRODUCED
        elif interval.high < least or interval.low > most:
            verdict = CONTRADICTED
    return Evidence(of.params, n, interval.centre, interval.low, interval.high, verdict)
