"""What `vbench reproduce` found of another run's findings."""

from dataclasses import dataclass
from typing import Literal

from vbench.model.spec.window import Point

DifferenceKind = Literal["hardware", "software", "plugins", "parameters"]


@dataclass(frozen=True)
class RunFinding:
    """What one run says of a variant. Changes are fractions, and a capacity has none."""

    # Such as "better", "too noisy to tell" or "bears 12".
    conclusion: str
    value: float | None
    change: float | None = None
    low: float | None = None
    high: float | None = None


@dataclass(frozen=True)
class Reproduction:
    """The verdict on one headline finding of the original."""

    variant: str
    workload: str
    case: str
    machine: str
    metric: str
    params: Point
    unit: str
    # reproduced, contradicted, inconclusive or not tested.
    verdict: str
    # Why, or a caveat, as a clause.
    reason: str
    original: RunFinding
    # None if this run has no such result.
    here: RunFinding | None


@dataclass(frozen=True)
class Difference:
    """One thing that the original and its reproduction don't have in common."""

    kind: DifferenceKind
    what: str
    original: str
    here: str
