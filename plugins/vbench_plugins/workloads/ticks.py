"""How finely a tool notes its progress in a window that has an action."""

import math

from vbench.api import JobContext

LEAST_MILLISECONDS = 5
# The tool keeps its marks in memory, and the run keeps them with its output.
MOST_MARKS = 40_000


def tick_of(context: JobContext, streams: int = 1) -> float:
    """The seconds between the marks of each of its `streams`. It is 0 if nothing needs any."""
    if not context.timeline_step:
        return 0.0
    least = math.ceil(1000 * (context.measure or 0) * streams / MOST_MARKS)
    return max(LEAST_MILLISECONDS, least) / 1000
