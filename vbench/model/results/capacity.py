"""What `vbench capacity` found."""

from collections.abc import Sequence
from dataclasses import dataclass

from vbench.model.spec.window import Point, describe_point

# What ends a search, other than one of the scenario's limits.
MEMORY, HOST, FAILURE, KILLED = "memory", "host", "failure", "killed"


@dataclass(frozen=True)
class Curve:
    """One limit's figure in each valid trial of a search."""

    workload: str
    metric: str
    unit: str
    # The figure at which the limit breaks.
    bound: float
    # Each trial's value of the key, and its figure that came nearest the limit or furthest beyond.
    points: Sequence[tuple[float, float]]


@dataclass(frozen=True)
class Capacity:
    """The most that one variant bears."""

    variant: str
    # None if even the least of the range breaks a limit.
    value: int | float | None
    # What breaks at the next value: a limit's metric, or `memory`, `host`, `failure` or
    # `killed`. None if the whole range keeps within the limits.
    limit: str | None
    # How it breaks, as a clause.
    reason: str
    next_value: int | float | None
    # Whether fresh trials kept within the limits at `value`, and broke one at `next_value`.
    confirmed: bool
    # The least and the greatest capacity that the noise allows.
    low: int | float | None
    high: int | float | None
    trials: int
    # The key that was raised, and the axis under which the samples have its values.
    key: str
    axis: str
    # Its labels of the sweep axes that have `compare = true`.
    params: Point
    curves: Sequence[Curve]

    @property
    def name(self) -> str:
        """The variant, with its labels."""
        return f"{self.variant} {describe_point(self.params)}".strip()
