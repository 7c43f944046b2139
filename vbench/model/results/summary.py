"""The answers that are drawn from a run."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from vbench.model.results.capacity import Capacity
from vbench.model.results.gate import Gate
from vbench.model.results.reproduction import Difference, Reproduction
from vbench.model.results.samples import AGGREGATE
from vbench.model.spec.window import Point, describe_point
from vbench.model.units import format_margin, format_value

# The verdicts on a comparison that found no difference.
TOO_FEW, NO_DIFFERENCE, WITHHELD = "too few iterations", "no detectable difference", "withheld"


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

    def series(self) -> tuple[str, str, str, str, Point, str, str]:
        """The fields that name it, for making a record of another kind about it."""
        return (
            self.workload,
            self.case,
            self.machine,
            self.metric,
            self.params,
            self.unit,
            self.better,
        )

    @property
    def title(self) -> str:
        """Its name, without the point."""
        words = (self.workload, self.case, self.machine, self.metric)
        return " ".join(word for word in words if word not in ("", AGGREGATE))


@dataclass(frozen=True)
class Estimate(Series):
    """A variant's level across iterations, with its own 95% interval. A maximum has none."""

    variant: str
    value: float
    n: int
    low: float | None
    high: float | None


@dataclass(frozen=True)
class Outlier:
    """An iteration that a comparison left out. Between two runs, it has only one of the values."""

    iteration: int
    value: float | None
    baseline_value: float | None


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
    # With no detectable difference: how far the interval reaches from zero, if that is within the
    # run's precision.
    same_within: float | None = None
    # Otherwise: the iterations in all that should settle it, if any number would.
    needed_iterations: int | None = None
    # False where the two sides have no iterations in common, and Welch's method is used.
    paired: bool = True
    # What `n`, the values and the interval leave out.
    outliers: Sequence[Outlier] = ()
    # If it is too noisy to tell: what is noisy, as a clause, and what to do about it.
    noise: str = ""
    remedy: str = ""

    @property
    def conclusion(self) -> str:
        """The verdict, with "no detectable difference" told apart into its two meanings."""
        if self.same_within is not None:
            return f"the same, within {format_margin(self.same_within)}"
        return "too noisy to tell" if self.verdict == NO_DIFFERENCE else self.verdict

    @property
    def left_out(self) -> str:
        """Its outliers, as in "iteration 3 (180 µs against 99 µs)". Empty if it has none."""
        return ", ".join(map(self._describe, self.outliers))

    def _describe(self, one: Outlier) -> str:
        known = (value for value in (one.value, one.baseline_value) if value is not None)
        figures = " against ".join(format_value(value, self.unit) for value in known)
        whose = "the baseline's " if one.value is None else ""
        return f"{whose}iteration {one.iteration} ({figures})"


@dataclass(frozen=True)
class Failure:
    """A variant whose windows keep failing, at one point of one workload."""

    variant: str
    workload: str
    params: Point
    # How many of its windows were invalid, and how many it had. Repeats count.
    failed: int
    windows: int
    # Why the last of them was invalid. Bare samples don't say.
    reason: str

    @property
    def clause(self) -> str:
        """As in "failed 3 of its 8 windows at bs=4k"."""
        where = f" at {describe_point(self.params)}" if self.params else ""
        return f"failed {self.failed} of its {self.windows} windows{where}"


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
    case: str = ""


@dataclass(frozen=True)
class ClaimResult:
    """The verdict on one of the scenario's claims, with the evidence at each point."""

    id: str
    text: str
    # reproduced, contradicted, inconclusive or not tested.
    verdict: str
    # What an undecided claim lacked, or the caveats on a verdict.
    reason: str
    gate: bool
    # change, ratio, gap, value or rank; and the unit of the figures below.
    kind: str
    unit: str
    min: float | None
    max: float | None
    paper: float | None
    evidence: Sequence[Evidence]
    # At how many points it must hold: "each", "any" or a number.
    over: str | int = "each"


@dataclass(frozen=True)
class Combination:
    """A variant at one label of each sweep axis that has `compare = true`."""

    variant: str
    params: Point


@dataclass(frozen=True)
class Normalisation:
    """Headline and cost figures, as multiples of one variant's at one point."""

    variant: str
    params: Point
    estimates: Sequence[Estimate]


@dataclass(frozen=True)
class AnswerRow:
    """One variant against the baseline, in words. Any text but its name may be empty."""

    variant: str
    # Such as "bs=4k", or "the mean of 7 points".
    point: str
    verdict: str
    change: str
    interval: str
    # The change in the host's CPU time for the same work.
    cost: str = ""
    # The change in the host's energy for the same work.
    energy: str = ""


@dataclass(frozen=True)
class Answer:
    """What can be said of one headline quantity.

    Where it has `rows`, the first line is the answer in one sentence, and the others are remarks
    for below that table.
    """

    title: str
    lines: Sequence[str]
    rows: Sequence[AnswerRow] = ()
    is_recommendation: bool = False


@dataclass(frozen=True)
class MovedWith:
    """A real difference, and the monitors' counters that clearly differ too. It proves no cause."""

    difference: Comparison
    counters: Sequence[Comparison]
    # How many counters were looked at.
    examined: int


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
    # The same for each of `report.also_relative_to`.
    also_normalised: Sequence[Normalisation] = ()
    # Where sweep axes are compared: what each name in the place of a variant stands for.
    combinations: Mapping[str, Combination] = field(default_factory=dict)
    answers: Sequence[Answer] = ()
    moved_with: Sequence[MovedWith] = ()
    # After `vbench capacity`, in place of comparisons.
    capacity: Sequence[Capacity] = ()
    failures: Sequence[Failure] = ()
    # From `vbench compare --fail-over`.
    gate: Gate | None = None
    # After `vbench reproduce`: the original's findings, and what differs between the two runs.
    reproduction: Sequence[Reproduction] = ()
    differences: Sequence[Difference] = ()
    # In how many iterations each variant ran. One that was settled early has fewer.
    iterations: Mapping[str, int] = field(default_factory=dict)

    @property
    def failed_gates(self) -> list[ClaimResult]:
        """The claims with `gate = true` that were not reproduced."""
        return [claim for claim in self.claims if claim.gate and claim.verdict != "reproduced"]
