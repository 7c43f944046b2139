"""The answers that are drawn from a run."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from vbench.model.window import Point


@dataclass(frozen=True)
class Series:
    """What names a quantity across variants and iterations."""

    workload: str
    case: str
    machine: str
    metric: str
    params: Point
    unit: str
    better: str


@dataclass(frozen=True)
class Estimate(Series):
    """A variant's geometric mean across iterations, with its own 95% interval."""

    variant: str
    value: float
    n: int
    low: float | None
    high: float | None


@dataclass(frozen=True)
class Comparison(Series):
    """A variant against another. Changes are fractions."""

    variant: str
    baseline: str
    value: float
    baseline_value: float
    n: int
    change: float | None
    low: float | None
    high: float | None
    significant: bool
    verdict: str
    # Which share of the run's error it draws on: headline, step, cost or other.
    family: str = "headline"


@dataclass(frozen=True)
class Spread(Series):
    """Every guest's result in every iteration, pooled: their mean and percentiles."""

    variant: str
    n: int
    statistics: Mapping[str, float]


@dataclass(frozen=True)
class Best(Series):
    """The variant that leads at one point, and those that can't be told from it."""

    variant: str
    value: float
    tied: Sequence[str]


@dataclass(frozen=True)
class Evidence:
    """A claim at one point."""

    params: Point
    n: int
    value: float
    low: float | None
    high: float | None
    verdict: str


@dataclass(frozen=True)
class ClaimResult:
    id: str
    text: str
    # reproduced, contradicted, inconclusive or not tested.
    verdict: str
    reason: str
    gate: bool
    # change, ratio, gap, value or rank; and the unit of the figures below.
    kind: str
    unit: str
    min: float | None
    max: float | None
    paper: float | None
    evidence: Sequence[Evidence]


@dataclass(frozen=True)
class Summary:
    """summary.json."""

    flags: Sequence[str]
    method: str
    baseline: str
    # Each workload's headline metric.
    headlines: Mapping[str, str]
    estimates: Sequence[Estimate]
    comparisons: Sequence[Comparison]
    # Each rung of a ladder against the one before.
    steps: Sequence[Comparison] = ()
    best: Sequence[Best] = ()
    spreads: Sequence[Spread] = ()
    claims: Sequence[ClaimResult] = ()
    # Headline and cost figures as multiples of the scenario's `report.relative_to`.
    normalised: Sequence[Estimate] = ()

    @property
    def failed_gates(self) -> list[ClaimResult]:
        return [claim for claim in self.claims if claim.gate and claim.verdict != "reproduced"]
