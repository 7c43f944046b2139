"""The `search` table: what `vbench tune` tries, and to what end."""

from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, model_validator

from vbench.model.params import Count, Duration, Fraction, Params
from vbench.model.results.claims import Bounds, Quantity
from vbench.scenario.tables.plugins import TuningTable
from vbench.scenario.tables.run import MAX_ITERATIONS


class Objective(Params):
    workload: str | None = None
    """By default, the first."""
    metric: str | None = None
    """By default, the workload's headline."""
    case: str | None = None
    """One result of the tool. By default all of them, like all points of a sweep, count alike."""


class LimitTable(Objective):
    metric: str
    """The metric to hold within bounds, such as "cpu_per_io"."""
    change: Bounds[Fraction] | None = None
    """Bounds on its change against the baseline."""
    value: Bounds[Quantity] | None = None
    """Bounds on the figure itself."""

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        if (self.change is None) == (self.value is None):
            raise ValueError("the limit is unclear; give either `change` or `value`")
        return self

    def is_for_each(self) -> bool:
        """Whether each guest's own figure must keep to it, and not their total."""
        return False


class ValueRange(Params):
    min: int | float
    max: int | float
    steps: Annotated[Count, Field(ge=2, le=16)] = 4
    """How many values to try. They rise by a factor where `max` is ten times `min` or more."""

    def values(self) -> list[int | float]:
        shares = (step / (self.steps - 1) for step in range(self.steps))
        low, high = self.min, self.max
        exact = (
            low * (high / low) ** s if 0 < 10 * low <= high else low + (high - low) * s
            for s in shares
        )
        digits = None if isinstance(low, int) and isinstance(high, int) else 9
        return list(dict.fromkeys(round(value, digits) for value in exact))


Choices = Annotated[list[Any], Field(min_length=1)] | ValueRange


def _with_dotted_keys(table: object) -> object:
    """TOML reads a dotted key without quotes as tables within tables."""
    if not isinstance(table, dict):
        return table
    flat: dict[str, object] = {}
    for key, value in table.items():
        inner = _with_dotted_keys(value)
        if isinstance(inner, dict) and inner and not {"min", "max"} & inner.keys():
            flat |= {f"{key}.{rest}": own for rest, own in inner.items()}
        else:
            flat[key] = value
    return flat


class Candidate(TuningTable):
    ranges: dict[str, Choices] = {}
    """For each parameter to vary: a list of values, or { min, max, steps }."""


class SearchTable(Params):
    objective: Objective = Objective.model_construct()
    """What `vbench tune` makes as good as it can."""
    limits: list[LimitTable] = []
    """What the winner must keep to."""
    per: str | None = None
    """A sweep axis, such as a count of guests. Each of its values gets a winner of its own, and
    `trials` trials."""
    budget: Annotated[Duration, Field(gt=0)] | None = None
    """About how long to take. By default, `run.budget`."""
    trials: Annotated[Count, Field(ge=8, le=MAX_ITERATIONS)] = 256
    """The most combinations to boot and measure, repeats included. Measuring a failed confirming
    window again doesn't count."""
    tunings: dict[str, Candidate] = {}
    """Tunings to try on top of the baseline. Without these or `keys`, the search takes whatever the
    other variants change."""
    keys: Annotated[dict[str, Choices], BeforeValidator(_with_dotted_keys)] = {}
    """For each dotted key, the values to try in place of the baseline's: a list, or
    { min, max, steps }. The keys of `run`, `monitors` and `images` can't be searched."""
