"""The `capacity` table: what `vbench capacity` raises, how far, and what must hold meanwhile."""

import math
import re
from decimal import Decimal
from typing import Annotated, Literal, Self

from pydantic import Field, ModelWrapValidatorHandler, model_validator

from vbench.model.params import Count, Fraction, Params, Strings
from vbench.model.results.claims import Bounds, Quantity
from vbench.scenario.tables.run import MAX_GUESTS, MAX_ITERATIONS
from vbench.scenario.tables.search import LimitTable

Number = int | float
MOST_VALUES = 100_000
# Without a step, values are this factor apart, and have three significant digits.
RESOLUTION = 1.02


class LoadRange(Params):
    min: Quantity
    """The least value, as a number or such as "10Mbit/s". The search starts there."""
    max: Quantity
    """The greatest value that may be tried."""
    step: Quantity | None = None
    """The distance between values. By default 1 between whole numbers that are up to 2000 apart,
    and otherwise 2% of the value."""
    # Whether both ends were written as whole numbers, so that nothing between them is a value.
    _is_whole: bool = False

    @model_validator(mode="wrap")
    @classmethod
    def _checked(cls, data: object, handler: ModelWrapValidatorHandler[Self]) -> Self:
        made = handler(data)
        if not 0 <= made.min < made.max:
            raise ValueError("the range is empty or below zero; give a `min` that is under `max`")
        if made.step is not None and not 0 < made.step <= made.max - made.min:
            raise ValueError("no step of that size fits into the range; change `step`")
        if made.step and (made.max - made.min) / made.step > MOST_VALUES:
            raise ValueError(f"that is more than {MOST_VALUES:,} values; use a larger `step`")
        if made.min and made.max / made.min > 1e15:
            raise ValueError("the range is too wide; raise `min`")
        if isinstance(data, dict):
            made._is_whole = all(re.fullmatch(r"\d+", str(data[end])) for end in ("min", "max"))
        return made

    def values(self) -> list[Number]:
        """All that may be tried, in rising order."""
        step = self.step
        if step is None and self._is_whole and self.max - self.min <= MAX_GUESTS:
            step = 1
        if step:
            # Decimal, so that steps of 0.1 give 0.3 and not its neighbour.
            low, high, size = (Decimal(repr(number)) for number in (self.min, self.max, step))
            exact = [float(low + n * size) for n in range(int((high - low) / size) + 1)]
        else:
            start = self.min or self.max / 1000
            count = math.ceil(math.log(self.max / start, RESOLUTION))
            between = (float(f"{start * RESOLUTION**n:.3g}") for n in range(count))
            rounded = (round(value) if self._is_whole else value for value in between)
            exact = [self.min, *(x for x in rounded if self.min < x < self.max), self.max]
        return list(dict.fromkeys(int(value) if value % 1 == 0 else value for value in exact))


class CapacityLimitTable(LimitTable):
    change: Bounds[Fraction] | None = None
    """Bounds on its change from what it is at the range's `min`."""
    machine: Literal["all", "each"] = "all"
    """Whether the workload's total must keep to it, or each guest's own figure."""

    def is_for_each(self) -> bool:
        return self.machine == "each"


class CapacityTable(Params):
    key: Strings = Field(min_length=1)
    """The dotted key to raise, such as "guests.vm.count". Several keys all get the same value. A
    sweep of it is set aside."""
    range: LoadRange
    """The values that it may have, such as { min = 1, max = 200 }."""
    limits: list[CapacityLimitTable] = Field(min_length=1)
    """What must hold, at every point of the scenario's other sweeps. An axis with `compare` gets a
    capacity for each of its values instead."""
    trials: Annotated[Count, Field(ge=12, le=MAX_ITERATIONS)] = 50
    """The most trials for each variant, with those that confirm the answer."""
