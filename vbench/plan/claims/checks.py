"""Checks claims and the report's keys before a run, and says which claims the run will test."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

from vbench.analysis import recorded
from vbench.analysis.claims.coverage import cover
from vbench.model.errors import InputError, Key, choose_from, under
from vbench.model.plugins.workload import Workload
from vbench.model.results.claims import Claim, Selector
from vbench.model.results.run import RunInfo
from vbench.model.results.samples import ELAPSED
from vbench.model.spec.trial import TrialSpec
from vbench.model.spec.window import Point
from vbench.scenario.loader import Scenario, located


def forecast(info: RunInfo, trials: Sequence[TrialSpec]) -> dict[str, list[str]]:
    """For each claim's id, what a run of these trials would lack to test it."""
    found, tables = {}, recorded.tables(info)
    for claim in tables.claims:
        points: dict[str, list[Point]] = {}
        for trial in trials:
            for window in trial.windows:
                if any(claim.workload in (None, spec.name) for spec in window.workloads):
                    points.setdefault(trial.variant, []).append(window.point)
        coverage = cover(claim, info, tables, points)
        found[claim.id] = [*coverage.lacks, *coverage.gaps]
    return found


def check_claims(scenario: Scenario, trials: Sequence[TrialSpec]) -> None:
    """Refuses what no run of this scenario could give."""
    report = scenario.header.report
    with located(scenario.document):
        if report.relative_to:
            _check_selector(report.relative_to, scenario, ("report", "relative_to"))
        for index, anchor in enumerate(report.also_relative_to):
            _check_selector(anchor, scenario, ("report", "also_relative_to", index))
    if not scenario.header.claims and not report.headline:
        return
    workloads: dict[str, Workload[Any]] = scenario.registry.all(Workload)
    watched = scenario.registry.monitored()
    # Empty for a workload that is switched off, or that doesn't say what it measures.
    metrics: dict[str, set[str]] = {
        name: set() for name in scenario.source.data.get("workloads", {})
    }
    for spec in (spec for trial in trials for spec in trial.workloads()):
        names = [*workloads[spec.plugin].metric_names(spec.params)]
        if spec.measure is None:
            names.append(ELAPSED.name)
        metrics.setdefault(spec.name, set()).update({*names, *watched} if names else ())
    seen = set()
    with located(scenario.document):
        for workload, metric in report.headline.items():
            _need(workload, metrics, "workload", ("report", "headline", workload))
            _need(metric, metrics[workload] or [metric], "metric", ("report", "headline", workload))
        for index, claim in enumerate(scenario.header.claims):
            if claim.id in seen:
                raise InputError(
                    "another claim has this id", "Rename one.", ("claims", index, "id")
                )
            seen.add(claim.id)
            with under("claims", index):
                _check(claim, scenario, metrics)


def _need(name: str, valid: Collection[str], what: str, key: Key) -> None:
    if name not in valid:
        raise InputError(f"there is no {what} `{name}`", choose_from(name, valid), key)


def _check_selector(selector: Selector, scenario: Scenario, key: Key) -> None:
    if selector.variant:
        _need(selector.variant, scenario.variants, "variant", (*key, "variant"))
    for axis in selector.at:
        _need(axis, scenario.header.sweep, "sweep axis", (*key, "at", axis))


def _check(claim: Claim, scenario: Scenario, metrics: Mapping[str, set[str]]) -> None:
    if claim.workload is None and len(metrics) > 1:
        raise InputError("say which workload", choose_from("", metrics), ("workload",))
    workload = claim.workload or next(iter(metrics))
    _need(workload, metrics, "workload", ("workload",))
    _need(claim.metric, metrics[workload] or [claim.metric], "metric", ("metric",))
    _check_selector(claim.of, scenario, ("of",))
    if claim.vs:
        _check_selector(claim.vs, scenario, ("vs",))
