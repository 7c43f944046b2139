"""The `run` table: how often and how long to measure."""

import re
from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, WithJsonSchema, model_validator

from vbench.model.params import Count, Duration, Fraction, Params
from vbench.model.units import parse_duration

MAX_GUESTS = 2000
MAX_ITERATIONS = 10_000
COMPLETION: Literal["completion"] = "completion"


def _measure(value: object) -> float | str:
    if value == COMPLETION:
        return COMPLETION
    seconds = parse_duration(value)
    if seconds < 0.1:
        raise ValueError(f"{value!r} is too short to measure; use 100ms or more")
    return seconds


Measure = Annotated[
    float | Literal["completion"],
    BeforeValidator(_measure),
    WithJsonSchema({"type": ["string", "number"]}),
]


class Iterations(Params):
    min: Annotated[Count, Field(ge=1, le=MAX_ITERATIONS)] = 5
    """The fewest that every variant gets. None leaves the run before its fifth."""
    max: Annotated[Count, Field(ge=1, le=MAX_ITERATIONS)] = 30
    """The most."""
    precision: Annotated[Fraction, Field(gt=0, lt=1)] = 0.02
    """How far a headline interval may reach to either side, unless the change is over four times
    that. Variants that are known to differ by less than this are called the same."""

    @model_validator(mode="before")
    @classmethod
    def _from_count(cls, value: object) -> object:
        if isinstance(value, dict | cls):
            return value
        if (
            isinstance(value, bool)
            or not re.fullmatch(r"\s*\d{1,9}\s*", str(value))
            or not 1 <= int(str(value)) <= MAX_ITERATIONS
        ):
            raise ValueError(f"{value!r} is no number of iterations; give 1 to {MAX_ITERATIONS}")
        return {"min": value, "max": value}

    @model_validator(mode="after")
    def _in_order(self) -> Self:
        if self.min > self.max:
            raise ValueError(f"`min` is {self.min} and `max` is {self.max}; raise `max`")
        return self

    @property
    def adaptive(self) -> bool:
        return self.min < self.max


class RunTable(Params):
    iterations: Annotated[Iterations, WithJsonSchema({"type": ["integer", "object"]})] = Iterations(
        min=5, max=5
    )
    """How many times every variant is booted and measured: a number, or { min, max, precision }."""
    budget: Annotated[Duration, Field(gt=0)] | None = None
    """No iteration is begun that would end later than this."""
    warmup: Duration = 10.0
    """Load that runs before each measurement and isn't counted."""
    measure: Measure = 30.0
    """The length of each measurement, or "completion"."""
    cooldown: Duration = 0.0
    """A rest after each trial, with its guests gone."""
    boot_at_once: Annotated[Count, Field(ge=1, le=MAX_GUESTS)] | None = None
    """How many guests boot at the same time. By default, as many as their host has CPUs."""
    min_overlap: Annotated[Fraction, Field(ge=0, le=1)] = 0.8
    """A window is invalid unless all its tools ran together for this share of it."""
    series: Annotated[Duration, Field(ge=0.1)] | None = None
    """Also reads the monitors' counters this often, for time series."""
    seed: Annotated[Count, Field(ge=0)] | None = None
    """Fixes the shuffled order. By default, a new one that the results record."""
    baseline: str | None = None
    """The variant that the others are compared with. By default, the first."""
    unavailable: Literal["error", "skip"] = "error"
    """What to do about a tuning that the host lacks the hardware or the grant for."""
    allow_busy: bool = False
    """Keeps windows in which other work competed for a host's CPUs. The results then say so."""
    allow_ram: bool = False
    """Measures test disks even if they are read from the host's RAM. The results then say so."""
