"""Claims: statements that a run can reproduce or contradict."""

import contextlib
import math
from typing import Annotated, Generic, Literal, Self, TypeVar

from pydantic import BeforeValidator, ConfigDict, Field, WithJsonSchema, model_validator

from vbench.model.params import BitRate, Count, Fraction, Name, Params, Strings
from vbench.model.spec.window import Point
from vbench.model.units import parse_bit_rate, parse_duration, parse_size

KINDS = ("change", "ratio", "gap", "value", "rank")
# The verdicts on a claim, and on a finding that is reproduced.
REPRODUCED, CONTRADICTED = "reproduced", "contradicted"
INCONCLUSIVE, NOT_TESTED = "inconclusive", "not tested"
EMULATED = "the run is emulated"
"""Why no claim of a paper is tested without real CPUs. It comes first among the reasons."""
Label = str | int | float
T = TypeVar("T", bound=float)


def _quantity(value: object) -> float:
    """In base units, from a number, a duration, or a rate of bits or bytes."""
    text = str(value).strip().replace("\u2212", "-")
    sign, digits = (-1, text[1:]) if text.startswith("-") else (1, text.removeprefix("+"))
    for parse in (
        float,
        parse_duration,
        parse_bit_rate,
        lambda t: parse_size(t.removesuffix("/s")),
    ):
        with contextlib.suppress(ValueError):
            if math.isfinite(number := parse(digits)):
                return sign * float(number)
    raise ValueError(f'{value!r} is not a quantity; write it like 1.5, "10us" or "1.1Gbit/s"')


Quantity = Annotated[
    float, BeforeValidator(_quantity), WithJsonSchema({"type": ["string", "number"]})
]


class Bounds(Params, Generic[T]):
    # For each T, pydantic would search the whole stack for docstrings, which slows every command.
    model_config = ConfigDict(use_attribute_docstrings=False)

    min: T | None = Field(None, description="The least that would bear the claim out.")
    max: T | None = Field(None, description="The most that would bear it out.")
    paper: T | None = Field(
        None,
        description="What the paper reports. It is shown beside the result, and decides nothing.",
    )

    @model_validator(mode="after")
    def _decidable(self) -> Self:
        if self.min is None and self.max is None:
            raise ValueError("nothing could contradict this; give `min`, `max` or both")
        if self.min is not None and self.max is not None and self.min > self.max:
            raise ValueError("`min` is above `max`; swap them")
        return self


class Selector(Params):
    variant: str | None = None
    """In `vs`, by default the baseline, unless `vs` differs in some other way."""
    at: dict[str, Label | Annotated[list[Label], Field(min_length=1)]] = {}
    """A label for some sweep axes, or in a claim a list of them. It ranges over the other axes."""
    case: str | None = None
    """One result of the tool, such as `read`. By default, each."""
    machine: str | None = None
    """A guest's name; or mean, min, max, p50, p90, p95 or p99 across guests. By default `all`."""

    def labels(self, axis: str) -> list[str]:
        given = self.at[axis]
        return [str(label) for label in (given if isinstance(given, list) else [given])]

    def covers(self, point: Point) -> bool:
        return all(
            point[axis].lower() in map(str.lower, self.labels(axis))
            for axis in self.at
            if axis in point
        )


class Needs(Params):
    nic: Name | None = None
    """A NIC of the site, such as "storage", that the workload's traffic or I/O must cross."""
    mtu: Annotated[Count, Field(ge=576)] | None = None
    """The least MTU of that NIC."""
    speed: BitRate | None = None
    """The speed of that NIC's link."""
    nodes: Annotated[Count, Field(ge=1)] = 1
    """The fewest NUMA nodes that the workload's host must have."""

    @model_validator(mode="after")
    def _of_a_nic(self) -> Self:
        if (self.mtu or self.speed) and not self.nic:
            raise ValueError("`mtu` and `speed` are those of a NIC; give `nic`")
        return self


def _over(value: object) -> object:
    is_count = isinstance(value, int) and not isinstance(value, bool) and value >= 1
    if not is_count and value not in ("each", "any"):
        raise ValueError(f'{value!r} is no number of points; write "each", "any" or a number')
    return value


class Claim(Params):
    id: str
    """A short name."""
    text: str = ""
    """The statement, in words."""
    workload: str | None = None
    """By default, the only one."""
    metric: str
    """The metric that it is about."""
    of: Selector
    """What the claim is about."""
    vs: Selector | None = None
    """What that is compared with. It inherits the rest from `of`."""
    over: Annotated[Literal["each", "any"] | int, BeforeValidator(_over)] = "each"
    """Whether it must hold at each point; at any, as with "up to"; or at a number of points."""
    change: Bounds[Fraction] | None = None
    """Bounds on of / vs - 1."""
    ratio: Bounds[Quantity] | None = None
    """Bounds on of / vs."""
    gap: Bounds[Quantity] | None = None
    """Bounds on of - vs."""
    value: Bounds[Quantity] | None = None
    """Bounds on `of` itself."""
    rank: Bounds[Annotated[float, Field(ge=1)]] | None = None
    """Bounds on its place among all variants, where 1 is the best."""
    tie: Annotated[Fraction, Field(ge=0)] = 0.0
    """In a rank, another variant is ahead only if it is better by more than this."""
    needs: Needs = Needs.model_construct()
    """The hardware that the claim is about. Without it, the claim is not tested."""
    can_lack: Strings = ()
    """Tunings and tools that the claim can be tested without. Its verdict then has a caveat."""
    gate: bool = False
    """Makes the run exit with 3 unless the claim is reproduced."""

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        if sum(getattr(self, kind) is not None for kind in KINDS) != 1:
            raise ValueError(f"what it claims is unclear; give one of {', '.join(KINDS)}")
        if self.tie and self.rank is None:
            raise ValueError("only a rank has ties; remove `tie`")
        if self.of.variant is None:
            raise ValueError("`of` names no variant; add one")
        return self

    def is_a_papers(self, has_source: bool) -> bool:
        """`has_source`: the scenario reproduces a paper. A gate in it is the user's own even so."""
        return self.bounds.paper is not None or (has_source and not self.gate)

    def other_variant(self, baseline: str) -> str:
        """The variant that `vs` means."""
        if self.vs is None or not self.vs.model_fields_set:
            return baseline
        return self.vs.variant or self.of.variant or baseline

    @property
    def kind(self) -> str:
        return next(kind for kind in KINDS if getattr(self, kind) is not None)

    @property
    def bounds(self) -> Bounds[float]:
        bounds: Bounds[float] = getattr(self, self.kind)
        return bounds
