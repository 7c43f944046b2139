"""How many trials an adaptive run takes, in simulations, beside the last release."""

import json
import math
import random
import statistics
import sys
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from bench.common import Result, planned, run, write
from bench.release import RELEASE, Release
from vbench.analysis.summary import summarise
from vbench.engine.schedule import RecordedWindows
from vbench.model.results.run import Run, WindowRecord, samples_of
from vbench.plan.planner import Plan
from vbench.studies.iterations import IterationStudy

RUNS, MOST = 1000, 100
# Each variant's true change and its noise. The first is the baseline.
VARIANTS = {
    "baseline": (0.0, 0.02),
    **{f"noisy-{n}": (0.0, 0.06) for n in (1, 2)},
    **{f"same-{n}": (0.0, 0.02) for n in (1, 2, 3)},
    "faster": (0.2, 0.02),
    "slower": (-0.2, 0.02),
    "far-slower": (-0.5, 0.02),
}
SCENARIO = f"""\
run.iterations = {{ min = 5, max = {MOST}, precision = "2%" }}
guests.vm.disks.test = {{}}
workloads.io.use = "fio"
""" + "".join(f"[variants.{name}]\n" for name in VARIANTS)
# The release's own rule for stopping and its own analysis, on the figures of each run in a file.
RELEASED = """
import json, sys
from vbench.analysis.stopping import is_precise
from vbench.analysis.summary import summarise
from vbench.api import Run, RunInfo, Sample, VariantInfo
for figures in json.load(open(sys.argv[1])):
    run = Run(RunInfo("", "baseline", list(map(VariantInfo, figures)), adaptive=True), (), [])
    for n, values in enumerate(zip(*figures.values()), 1):
        for name, value in zip(figures, values):
            series = "io", "", "all", "iops"
            run.samples.append(Sample(name, n, *series, value, "1/s", "higher", True, {}))
        if is_precise(run, n, 5, 0.02):
            break
    compared = summarise(run).comparisons
    found = [[c.variant, c.verdict, c.same_within, c.low, c.high] for c in compared]
    print(json.dumps([len(run.samples), found]))
"""
Figures = Mapping[str, Sequence[float]]
# A run's trials, and for each comparison its variant, verdict, `same_within`, low and high.
Outcome = tuple[int, list[list[Any]]]


def _figures(seed: int) -> Figures:
    dice = random.Random(seed)
    return {
        name: [1000 * (1 + change) * math.exp(dice.gauss(0, noise)) for _ in range(MOST)]
        for name, (change, noise) in VARIANTS.items()
    }


def _ours(plan: Plan, seed: int) -> Outcome:
    """The study of `vbench run` chooses the trials."""
    figures, study, recorded = _figures(seed), IterationStudy(plan, seed), RecordedWindows()
    while step := study.next(recorded):
        variant, iteration = step.trial.variant, step.iteration
        sample = {"workload": "io", "case": "", "machine": "all", "metric": "iops", "unit": "1/s"}
        row = {**sample, "better": "higher", "value": figures[variant][iteration - 1]}
        record = WindowRecord(
            variant, iteration, "io", {}, True, samples=[row], settled=step.settled
        )
        recorded.add(record)
    records = recorded.records
    compared = summarise(Run(plan.as_info(), records, samples_of(records))).comparisons
    return len(records), [[c.variant, c.verdict, c.same_within, c.low, c.high] for c in compared]


def _false_findings(outcomes: Sequence[Outcome]) -> float:
    def is_false(variant: str, verdict: str) -> bool:
        change = VARIANTS[variant][0]
        return (verdict == "better" and change <= 0) or (verdict == "worse" and change >= 0)

    return statistics.fmean(any(is_false(*one[:2]) for one in found) for _, found in outcomes)


def _coverage(outcomes: Sequence[Outcome]) -> float:
    return statistics.fmean(
        all(low <= VARIANTS[variant][0] <= high for variant, _, _, low, high in found)
        for _, found in outcomes
    )


def _verdicts(outcomes: Sequence[Outcome]) -> list[tuple[str, bool]]:
    """Each with whether it says "the same". They are in the order of the variants."""
    return [(one[1], one[2] is not None) for _, found in outcomes for one in found]


def adaptive(folder: Path) -> Iterator[Result]:
    plan = planned(write(folder / "s.toml", SCENARIO))
    ours = [_ours(plan, seed) for seed in range(RUNS)]
    file = write(folder / "figures.json", json.dumps(list(map(_figures, range(RUNS)))))
    printed = run(*Release(folder).running([sys.executable, "-c", RELEASED, str(file)]))
    theirs = list(map(json.loads, printed.splitlines()))

    own, other = (statistics.fmean(trials for trials, _ in side) for side in (ours, theirs))
    found = f"{own:.0f} against {other:.0f}: {own / other:.1%}"
    yield Result(f"Trials of an adaptive run, against {RELEASE}", found, "50%", 2 * own <= other)
    pairs = list(zip(_verdicts(ours), _verdicts(theirs), strict=True))
    alike = statistics.fmean(mine[0] == old[0] for mine, old in pairs)
    yield Result("  verdicts that agree", f"{alike:.2%}", "99%", alike >= 0.99)
    own, other = (sum(is_same for _, is_same in _verdicts(side)) for side in (ours, theirs))
    what, found = '  comparisons that end as "the same"', f"{own:,} against {other:,}"
    yield Result(what, found, "99% as many", own >= 0.99 * other)
    own, other = _false_findings(ours), _false_findings(theirs)
    yield Result("  runs with a false finding", f"{own:.1%} against {other:.1%}", "5%", own <= 0.05)
    own, other = _coverage(ours), _coverage(theirs)
    found = f"{own:.1%} against {other:.1%}"
    yield Result("  runs whose intervals all cover the truth", found, "93%", own >= 0.93)
