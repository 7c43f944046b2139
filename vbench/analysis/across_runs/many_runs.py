"""Several runs side by side, as one run whose variants they are. So every report can draw them."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from vbench.analysis.across_runs.between_runs import RunComparison
from vbench.analysis.across_runs.differences import differences
from vbench.analysis.summary import summarise
from vbench.model.results.run import Run, RunInfo, VariantInfo
from vbench.model.results.summary import Comparison, Summary
from vbench.model.spec.window import Point
from vbench.model.units import conversion_factor

METHOD = (
    "Each variant of a run is compared with itself in the first run, by Welch's interval on the"
    " logarithms of their iterations, with the noise that like comparisons share. A rare iteration"
    " far from the others is left out and named. The intervals hold together with 95% confidence."
    " They know only the spread within each run, so they show that two runs differ, and not why."
)
MOST_LISTED = 40


def side_by_side(
    runs: Mapping[str, Run], compared: Mapping[str, RunComparison]
) -> tuple[Run, Summary]:
    """Both are by the runs' labels. `compared` has each run but the first."""
    base, first = next(iter(runs.items()))
    variants = dict.fromkeys(s.variant for run in runs.values() for s in run.samples)
    axes: dict[str, dict[str, None]] = {}
    for run in runs.values():
        for axis, labels in run.info.axes.items():
            axes.setdefault(axis, {}).update(dict.fromkeys(labels))
    name = "variant"
    while name in axes:
        name = f"its {name}"
    if len(variants) > 1:
        listed = dict.fromkeys(v.name for run in runs.values() for v in run.info.variants)
        axes = {name: {variant: None for variant in listed if variant in variants}, **axes}

    def point(variant: str, params: Point) -> Point:
        return {name: variant, **params} if name in axes else params

    samples = []
    units: dict[tuple[str, str], str] = {}
    offset = 0
    for label, run in runs.items():
        for s in run.samples:
            unit = units.setdefault((s.workload, s.metric), s.unit)
            factor = conversion_factor(s.unit, unit)
            if factor is not None and s.workload not in run.info.background:
                # Numbered apart, so that no iteration of one run is paired with another's.
                own = replace(s, iteration=offset + s.iteration, value=s.value * factor, unit=unit)
                own = replace(own, resolution=s.resolution * factor)
                samples.append(replace(own, variant=label, params=point(s.variant, s.params)))
        offset += max((s.iteration for s in run.samples), default=0) + 1
    info = RunInfo(
        title=f"{first.info.title}: {len(runs)} runs",
        baseline=base,
        variants=[_described(label, run, first) for label, run in runs.items()],
        status="imported",
        flags=list(dict.fromkeys(flag for run in runs.values() for flag in run.info.flags)),
        axes={axis: list(labels) for axis, labels in axes.items()},
        notes=[f"Not compared in {n}: {gap}" for n, one in compared.items() for gap in one.gaps],
        scenario={
            "workloads": dict.fromkeys(first.info.scenario.get("workloads", ())),
            "report": {"headline": first.info.scenario.get("report", {}).get("headline", {})},
        },
        hosts={
            f"{role} of {label}": host
            for label, run in runs.items()
            for role, host in run.info.hosts.items()
        },
    )
    comparisons: list[Comparison] = [
        replace(c, variant=label, baseline=base, params=point(c.variant, c.params))
        for label, one in compared.items()
        for c in one.comparisons
    ]
    whole = Run(info, (), samples)
    return whole, replace(summarise(whole, comparisons), method=METHOD)


def _described(label: str, run: Run, first: Run) -> VariantInfo:
    lines: Sequence[str] = [
        f"{what}: {after}, for {before}"
        for what, before, after in differences(first.info, run.info)
    ]
    if lines[MOST_LISTED:]:
        lines = [*lines[:MOST_LISTED], f"and {len(lines) - MOST_LISTED} more"]
    return VariantInfo(
        label, " ".join([run.info.started[:10], *run.info.flags]).strip(), None, lines
    )
