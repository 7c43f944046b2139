"""Reads the text of cyclictest and oslat. Both count in microseconds, with a column for a CPU."""

import itertools
import re
from collections import Counter
from collections.abc import Mapping, Sequence

from vbench.api import (
    LATENCY_MAX,
    LATENCY_MEAN,
    Buckets,
    Measurement,
    ToolError,
    ToolResult,
)

MICROSECONDS = 1e6
# The share of the latencies that the highest percentile leaves above it.
TAIL = 0.001
CYCLICTEST_BUCKET = re.compile(r"^(\d{6})((?:[ \t]+\d{6,20})+)[ \t\r]*$", re.MULTILINE)
CYCLICTEST_THREAD = re.compile(
    r"^T: *(\d+) .{0,80}?C: *(\d+) Min: *\d+ Act: *-?\d+ Avg: *(\d+) Max: *(\d+)", re.MULTILINE
)
OSLAT_BUCKET = re.compile(r"^ *(\d+(?:\.\d+)?) \(us\):((?:[ \t]+\d{1,20})+)(.*)", re.MULTILINE)


def _row(label: str, text: str) -> list[float]:
    match = re.search(rf"^[# ]*{label}:((?:[ \t]+[\d.]+)+)", text, re.MULTILINE)
    if not match:
        raise ToolError(f"there is no line `{label}`", "Give all of its output.")
    return [float(word) for word in match[1].split()]


def _column_sums(rows: Sequence[Sequence[int]], columns: int) -> list[int]:
    return [sum(row[column] for row in rows) for column in range(columns)]


def cyclictest(text: str) -> ToolResult:
    if "# Histogram" not in text:
        return _without_histogram(text)
    means = _row("Avg Latencies", text)
    # --histofall adds a column for all threads to every row but that one.
    threads = len(means)
    longest, beyond = (_row(x, text)[:threads] for x in ("Max Latencies", "Histogram Overflows"))
    rows = {
        int(bucket): [int(word) for word in counts.split()[:threads]]
        for bucket, counts in CYCLICTEST_BUCKET.findall(text)
    }
    within = _column_sums(list(rows.values()), threads)
    counts = [own + more for own, more in zip(within, beyond, strict=True)]
    # A bucket has the latencies up to its number and a fraction, so the next is their bound.
    buckets = {float(bucket + 1): sum(row) for bucket, row in rows.items()}
    return _result(buckets, int(sum(beyond)), max(longest), means, counts, "histogram")


def _without_histogram(text: str) -> ToolResult:
    """Without --quiet it prints each thread's line again and again, and the last counts."""
    threads = {n: tuple(map(float, figures)) for n, *figures in CYCLICTEST_THREAD.findall(text)}
    if not threads:
        raise ToolError("there is no histogram, and no line of a thread's latencies")
    counts, means, longest = zip(*threads.values(), strict=True)
    return _result({}, 0, max(longest), means, counts, "")


def oslat(text: str) -> ToolResult:
    means, longest = _row("Average", text), _row("Maximum", text)
    lines = OSLAT_BUCKET.findall(text)
    rows = [[int(word) for word in counts.split()] for _, counts, _ in lines]
    buckets, beyond = {}, 0
    for (bucket, _, remark), row in zip(lines, rows, strict=True):
        if "overflows" in remark:
            beyond = sum(row)
        else:
            buckets[float(bucket)] = sum(row)
    counts = _column_sums(rows, len(means))
    return _result(buckets, beyond, max(longest), means, counts, "bucket_width")


def _result(
    buckets: Mapping[float, int],
    beyond: int,
    longest: float,
    means: Sequence[float],
    counts: Sequence[float],
    parameter: str,
) -> ToolResult:
    """`beyond` is how many latencies were too long for the buckets, which `parameter` changes."""
    total = sum(counts)
    if not total:
        raise ToolError("it measured no latency at all")
    mean = sum(own * count for own, count in zip(means, counts, strict=True)) / total
    found = [
        Measurement(LATENCY_MAX, longest / MICROSECONDS, resolution=1 / MICROSECONDS),
        Measurement(LATENCY_MEAN, mean / MICROSECONDS, weight=total),
    ]
    if not buckets and not beyond:
        return ToolResult(found)

    histogram: Counter[float] = Counter()
    for bucket, count in (*buckets.items(), (longest, beyond)):
        if count:
            histogram[min(bucket, longest) / MICROSECONDS] += count
    notes = []
    if beyond:
        note = "The latencies beyond the histogram's end count as the longest one."
        if beyond / total >= TAIL:
            note += f" So the highest percentiles are only upper bounds. Raise `{parameter}`."
        notes.append(note)
    width = min((b - a for a, b in itertools.pairwise(sorted(buckets))), default=1.0)
    histograms = {"": dict(sorted(histogram.items()))}
    return ToolResult(found, histograms, notes, buckets=Buckets(width / MICROSECONDS))
