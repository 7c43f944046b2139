"""Claims: statements that a run can reproduce or contradict."""

import contextlib
import math
from typing import Annotated, Generic, Literal, Self, TypeVar

from pydantic import BeforeValidator, ConfigDict, Field, WithJsonSchema, model_validator

from vbench.model.params import Fraction, Params
from vbench.model.units import parse_bit_rate, parse_duration, parse_size

KINDS = ("change", "ratio", "gap", "value", "rank")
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
    at: dict[str, str | int | float] = {}
    """A label for some sweep axes. The claim ranges over the others."""
    case: str | None = None
    """One result of the tool, such as `read`. By default, each."""
    machine: str | None = None
    """A guest's name; or mean, min, max, p50, p90, p95 or p99 across guests. By default `all`."""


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
    over: Literal["each", "any"] = "each"
    """Whether it must hold at each point, or at any, as with "up to"."""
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
    gate: bool = False
    """Makes the run exit with 3 unless the claim is reproduced."""

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        if sum(getattr(self, kind) is not None for kind in KINDS) != 1:
            raise ValueError(f"what it claims is unclear; give one of {', '.join(KINDS)}")
        if self.of.variant is None:
            raise ValueError("`of` names no variant; add one")
        return self

    @property
    def kind(self) -> str:
        return next(kind for kind in KINDS if getattr(self, kind) is not None)

    @property
    def bounds(self) -> Bounds[float]:
        bounds: Bounds[float] = getattr(self, self.kind)
        return bounds
