"""Many runs of one scenario: the steps in their results over time, and one against another."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from vbench.model.results.gate import Gate
from vbench.model.results.run import RunInfo
from vbench.model.results.summary import ClaimResult, Comparison, Series
from vbench.model.spec.window import describe_point

MIN_RUNS = 5
"""It takes this many runs to tell a step from the spread between runs."""


@dataclass(frozen=True)
class PastRun:
    """One run of a history."""

    # Its path, as it was given.
    name: str
    # When it began. Empty for bare samples.
    date: str
    flags: Sequence[str]


@dataclass(frozen=True)
class _OfVariant(Series):
    variant: str

    @property
    def name(self) -> str:
        """Its variant, its title and its point."""
        return f"{self.variant} {self.title} {describe_point(self.params)}".strip()


@dataclass(frozen=True)
class Trend(_OfVariant):
    """One variant's level in each run that has it."""

    is_headline: bool
    # By the run's place in the history.
    values: Mapping[int, float]
    # The distance between neighbouring values that its tool can give.
    resolution: float = 0.0
    # The places of the runs that stand out alone, and that the search for steps left out.
    odd: Sequence[int] = ()
    # Whether its windows kept failing in the latest run that has it.
    is_failing: bool = False


@dataclass(frozen=True)
class StepChange(_OfVariant):
    """A lasting change in one trend. Changes are fractions, and None if the level was zero."""

    # The first run after the step, and its place in the history.
    run: str
    place: int
    before: float
    after: float
    change: float | None
    low: float | None
    high: float | None
    # better or worse; or higher or lower, for a metric without a direction.
    verdict: str
    # What differs between that run and the one before: rows of what, before and after.
    environment: Sequence[Sequence[str]]


@dataclass(frozen=True)
class History:
    """What `vbench history` finds."""

    title: str
    runs: Sequence[PastRun]
    trends: Sequence[Trend]
    changes: Sequence[StepChange]
    method: str
    # With `--fail-over`.
    gate: Gate | None = None


@dataclass(frozen=True)
class ComparedRun:
    """A later run of `vbench compare`, against the first, which is called A."""

    letter: str
    info: RunInfo
    comparisons: Sequence[Comparison]
    # What differs between their environments: rows of what, A's and its own.
    differences: Sequence[Sequence[str]]
    # The variant that it stands for in the claims that the two runs decide together.
    stands_for: str | None = None
    claims: Sequence[ClaimResult] = ()
