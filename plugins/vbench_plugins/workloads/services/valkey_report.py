"""Reads what valkey-benchmark prints."""

import math
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from vbench.api import (
    LATENCY_MAX,
    LATENCY_MEAN,
    TRANSACTIONS,
    Buckets,
    Histogram,
    Measurement,
    ToolError,
    ToolResult,
    merge_histograms,
)
from vbench_plugins.workloads.outputs import beginning_at

TITLE = re.compile(r"====== (\S.{0,80}?) ======")
DONE = re.compile(r"(?<!\d)(\d+) requests completed in")
RATE = re.compile(r"throughput summary: (\d+\.\d+|inf) requests")
COUNTED = re.compile(r"% <= (\d+\.\d+) milliseconds \(cumulative count (\d+)\)")
SUMMARY = re.compile(r"p99 +max\s+(\S+) +\S+ +(\S+) +(\S+) +(\S+) +(\d+\.\d{3})")
# It counts any longer latency as 3 s, and tells 8 us apart.
BUCKETS = Buckets(8e-6, 0.01, end=2.99)
PARTS = 8
CAPPED = (
    "valkey-benchmark counts a request that takes over 3 s as 3 s, and one did. Its mean and its"
    " longest latency are therefore left out."
)


@dataclass(frozen=True)
class BenchmarkReport:
    """One run of one command."""

    requests: int
    seconds: float
    mean: float
    longest: float
    histogram: Histogram


def reports_in(text: str) -> list[BenchmarkReport]:
    if error := re.search(r"^Error.*", text, re.MULTILINE):
        raise ToolError(f"valkey-benchmark says: {error[0]:.200}")
    return [_report(piece) for piece in beginning_at(TITLE, text)]


def _report(text: str) -> BenchmarkReport:
    done, rate, summary = DONE.search(text), RATE.search(text), SUMMARY.search(text)
    counted = [(int(count), float(latency)) for latency, count in COUNTED.findall(text)]
    if not done or not rate or not summary or not counted or not float(rate[1]):
        raise ToolError(f"valkey-benchmark gave no whole report: {text.strip()[-200:]}")
    mean, p50, p95, p99, longest = map(float, summary.groups())
    # Its lists are coarse, so the summary's percentiles are added as points of their own.
    total, requests = max(counted)[0], int(done[1])
    for share, latency in ((0.5, p50), (0.95, p95), (0.99, p99)):
        counted.append((math.ceil(total * share), latency))
    histogram = _spread(sorted((min(at, longest) / 1e3, count) for count, at in counted))
    seconds = requests / float(rate[1])
    return BenchmarkReport(requests, seconds, mean / 1e3, longest / 1e3, histogram)


def _spread(points: Sequence[tuple[float, int]]) -> Histogram:
    """From latencies, each with the requests that stayed within it.

    Those between two points are spread over that stretch. If they all lay at its end, the
    percentiles of several runs together would be those of the slowest.
    """
    histogram: Counter[float] = Counter()
    start, below = points[0][0], 0
    for end, within in points:
        between, placed = max(0, within - below), 0
        for part in range(1, PARTS + 1):
            share = between * part // PARTS - placed
            if share:
                histogram[float(f"{start + (end - start) * part / PARTS:.3g}")] += share
                placed += share
        start, below = end, below + between
    return dict(histogram)


def result_of(processes: Sequence[Sequence[BenchmarkReport]]) -> ToolResult:
    """The processes ran side by side, and each one's runs followed one another."""
    rate = sum(sum(r.requests for r in own) / sum(r.seconds for r in own) for own in processes)
    reports = [report for own in processes for report in own]
    histograms = {"": merge_histograms(report.histogram for report in reports)}
    longest = max(report.longest for report in reports)
    found = [Measurement(TRANSACTIONS, rate)]
    if longest > BUCKETS.end:
        return ToolResult(found, histograms, [CAPPED], buckets=BUCKETS)
    requests = sum(report.requests for report in reports)
    mean = sum(report.mean * report.requests for report in reports) / requests
    found += [Measurement(LATENCY_MEAN, mean, weight=requests), Measurement(LATENCY_MAX, longest)]
    return ToolResult(found, histograms, buckets=BUCKETS)
