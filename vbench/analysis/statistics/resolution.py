"""What a tool's rounding does to its figures."""

import functools
import math
import statistics
from collections.abc import Iterable, Sequence
from typing import NamedTuple

# A figure with more significant digits than this counts as exact.
MOST_DIGITS = 7
# The resolution to state for figures that are not to be taken as rounded.
EXACT = math.ulp(0.0)


class Rounding(NamedTuple):
    # The least variance that the values can be taken to have.
    variance: float
    # How far their mean may lie from that of the true values.
    bias: float


def last_digit(values: Iterable[float]) -> float:
    """The resolution of figures whose tool has stated none.

    Trailing zeros may have been lost on the way. So 1000 counts as exact to 1, and 0.2 as 0.20.
    """
    finest = math.inf
    for place in map(_last_place, filter(None, values)):
        if place is None:
            return 0.0
        if place < finest:
            finest = place
    return 10.0**finest if math.isfinite(finest) else 0.0


# Rounded figures recur.
@functools.lru_cache(1 << 14)
def _last_place(value: float) -> int | None:
    """As a power of ten. None if it counts as exact."""
    mantissa, _, exponent = f"{abs(value):.11e}".partition("e")
    digits = len(mantissa.replace(".", "").rstrip("0"))
    if digits > MOST_DIGITS:
        return None
    is_whole = digits <= int(exponent) + 1
    return 0 if is_whole else int(exponent) + 1 - max(digits, 2)


def rounding_of(values: Sequence[float], resolution: float) -> Rounding:
    """Noise that spans several buckets averages the rounding out. Tied values don't."""
    # A count of nothing is exact.
    if resolution <= EXACT or not any(values):
        return Rounding(0.0, 0.0)
    mean = statistics.fmean(values)
    variance = math.dist(values, [mean] * len(values)) ** 2 / len(values)
    return Rounding(min(variance, resolution**2 / 12), max(0.0, resolution / 2 - variance**0.5))
