"""The latencies that cyclictest's or oslat's threads saw, and the figures that they make."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from vbench.api import LATENCY_MAX, LATENCY_MEAN, Buckets, Measurement, ToolError, ToolResult


@dataclass(frozen=True)
class ThreadFigures:
    """What one thread measured, in the tool's own unit."""

    count: int
    mean: float
    longest: float
    # How many latencies each bucket has, by its upper edge. None if there is no histogram.
    buckets: Mapping[float, int] | None = None
    # How far the true mean may lie from `mean`, both sides together.
    mean_resolution: float = 0.0

    @property
    def overflows(self) -> int:
        """How many latencies are known only to lie beyond the buckets."""
        return self.count - sum((self.buckets or {}).values())


def result_of(
    threads: Sequence[ThreadFigures], per_second: float, width: float = 1.0
) -> ToolResult:
    """The figures of all threads together. `width` is that of a bucket."""
    total = sum(thread.count for thread in threads)
    if not total:
        raise ToolError("it measured no latency at all")
    longest = max(thread.longest for thread in threads)
    mean = sum(thread.mean * thread.count for thread in threads) / total
    resolution = sum(thread.mean_resolution * thread.count for thread in threads) / total
    found = [
        Measurement(LATENCY_MAX, longest / per_second, resolution=min(1, width) / per_second),
        Measurement(LATENCY_MEAN, mean / per_second, "", total, resolution / per_second),
    ]
    if any(thread.buckets is None for thread in threads):
        return ToolResult(found)

    counts: Counter[float] = Counter()
    last_edge = max(max(thread.buckets or [0.0]) for thread in threads)
    end = math.inf
    for thread in threads:
        for edge, count in (thread.buckets or {}).items():
            counts[min(edge, longest)] += count
        if thread.overflows > 0:
            # One of them is the thread's longest. The others took at least as long as this.
            least = min(last_edge + width, thread.longest)
            counts[thread.longest] += 1
            counts[least] += thread.overflows - 1
            if thread.overflows > 1 and least < thread.longest:
                end = min(end, last_edge)
    histogram = {edge / per_second: count for edge, count in sorted(counts.items()) if count}
    buckets = Buckets(width / per_second, end=end / per_second)
    return ToolResult(found, {"": histogram}, buckets=buckets)
