"""Finds the rare values that lie far from all the others, such as that of one slow boot."""

import math
import statistics
from collections.abc import Sequence

from vbench.analysis.statistics.intervals import critical

# The fewest values that must be left.
FEWEST = 4
# The chance that normal noise has a value which passes for an outlier.
FALSE_OUTLIER = 0.015
# Nothing nearer to the median than this factor is an outlier, however quiet the rest are.
LEAST_DISTANCE = math.log(1.12)


def is_rare(count: int, among: int) -> bool:
    return count <= max(1, among // 10)


def outliers(logarithms: Sequence[float]) -> list[int]:
    """Their places. Where far values are frequent they are how the system behaves, and stay.

    This is a forward search (Hadi and Simonoff, 1993). It starts with the values that are nearest
    to the median, and adds the others until one fails a t test against those that it has.
    """
    count = len(logarithms)
    if count <= FEWEST:
        return []
    median = statistics.median(logarithms)
    if max(max(logarithms) - median, median - min(logarithms)) < LEAST_DISTANCE:
        return []
    order = sorted(range(count), key=lambda place: abs(logarithms[place] - median))
    total = squares = 0.0
    for n, place in enumerate(order):
        distance = logarithms[place] - median
        if n >= max(FEWEST, count / 2) and abs(distance) >= LEAST_DISTANCE:
            variance = max(0.0, squares - total**2 / n) / (n - 1)
            reach = critical(FALSE_OUTLIER / count, n - 1) * math.sqrt(variance * (1 + 1 / n))
            if abs(distance - total / n) > reach:
                far = order[n:]
                above = sum(logarithms[one] > median for one in far)
                return sorted(far) if is_rare(max(above, len(far) - above), count) else []
        total, squares = total + distance, squares + distance**2
    return []
