"""Reads fio's JSON, from version 2.1 on."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from vbench.api import (
    BANDWIDTH,
    IOPS,
    LATENCY_MEAN,
    LATENCY_P50,
    LATENCY_P99,
    LATENCY_P999,
    Histogram,
    Measurement,
    Metric,
    ToolError,
    ToolResult,
    combine,
    merge_histograms,
    percentile,
)

Json = Mapping[str, Any]
DIRECTIONS = ("read", "write", "trim", "mixed")
# Completion latency leaves out submission, so it has names of its own.
CLAT_MEAN = Metric("clat_mean", "s", "lower")
PERCENTILES = {
    "lat": {50.0: LATENCY_P50, 99.0: LATENCY_P99, 99.9: LATENCY_P999},
    "clat": {50.0: Metric("clat_p50", "s", "lower"), 99.0: Metric("clat_p99", "s", "lower")},
}


def parse(text: str) -> ToolResult:
    document = _find_json(text)
    try:
        # In client/server mode, "All clients" is the others' total, and must not be added to them.
        listed = document.get("jobs") or document.get("client_stats") or []
        jobs = [job for job in listed if job["jobname"] != "All clients"]
        for job in jobs:
            if job.get("error"):
                raise ToolError(f"the job {job['jobname']} ended with error {job['error']}")
        cases = _cases(jobs)
        totals = [job for job in listed if job["jobname"] == "All clients"]
        if totals and not any("/" in case for case in cases):
            cases = _cases(totals[-1:])
        if not cases:
            raise ToolError("fio did no I/O")
        total = combine([_one(case, side) for case, sides in cases.items() for side in sides])
        quantiles = [m for case, sides in cases.items() for m in _percentiles(case, sides)]
        fresh = [m for m in quantiles if m.case not in total.histograms or "clat" in m.metric.name]
        parts = {
            f"job-{number}": combine(
                [
                    _one(case, sides[number])
                    for case, sides in cases.items()
                    if number < len(sides) > 1
                ]
            )
            for number in range(max(map(len, cases.values())))
        }
        notes = [note for job in jobs for note in _depth_notes(job, document)]
    except (KeyError, TypeError, ValueError, AttributeError) as error:
        raise ToolError(f"this is not fio's JSON as we know it ({error!r})") from None
    return ToolResult(
        [*total.measurements, *fresh], total.histograms, list(dict.fromkeys(notes)), parts
    )


def _find_json(text: str) -> Json:
    """Notes and progress lines may come first. With --status-interval, the last report counts."""
    found, position = None, 0
    opening = re.compile(r'\{\s*"(?:fio version|jobs|client_stats)"')
    while start := opening.search(text, position):
        try:
            found, position = json.JSONDecoder().raw_decode(text, start.start())
        except (ValueError, RecursionError) as error:
            raise ToolError(f"fio's JSON is cut short or damaged: {error}") from None
    if found is None:
        said = re.search(r"^\W*((?:fio|verify): .*)", text, re.MULTILINE)
        cause = f'; it says "{said[1].strip():.200}"' if said else ""
        raise ToolError(f"there is no JSON result{cause}", "Run fio with --output-format=json+.")
    return dict(found)


def _cases(jobs: Sequence[Json]) -> dict[str, list[Json]]:
    """Jobs of one group add up. Groups may have run one after another, so they stay apart."""
    groups: dict[int, str] = {}
    for job in jobs:
        name, group = job["jobname"], job.get("groupid", 0)
        groups.setdefault(group, f"{name}.{group}" if name in groups.values() else name)
    cases: dict[str, list[Json]] = {}
    for job in jobs:
        prefix = f"{groups[job.get('groupid', 0)]}/" if len(groups) > 1 else ""
        for direction in DIRECTIONS:
            if job.get(direction, {}).get("io_bytes"):
                cases.setdefault(prefix + direction, []).append(job[direction])
    return cases


def _latency(side: Json, kind: str) -> tuple[Json, float]:
    """The key tells the unit: microseconds before fio 2.99."""
    return (side[f"{kind}_ns"], 1e9) if f"{kind}_ns" in side else (side[kind], 1e6)


def _histogram(side: Json, kind: str) -> Histogram:
    bins = side.get(f"{kind}_ns", {}).get("bins", {})
    return {int(nanoseconds) / 1e9: count for nanoseconds, count in bins.items() if count}


def _one(case: str, side: Json) -> ToolResult:
    count = side.get("total_ios") or side["iops"] * side["runtime"] / 1000
    means = {LATENCY_MEAN: _latency(side, "lat"), CLAT_MEAN: _latency(side, "clat")}
    values = {metric: stats["mean"] / per for metric, (stats, per) in means.items()}
    # With gtod_reduce, fio times nothing and prints zeros.
    timed = {m: Measurement(m, value, case, count) for m, value in values.items() if value}
    rates = {IOPS: side["iops"], BANDWIDTH: side.get("bw_bytes", side["bw"] * 1024)}
    figures = timed | {metric: Measurement(metric, float(v), case) for metric, v in rates.items()}
    order = (LATENCY_MEAN, IOPS, BANDWIDTH, CLAT_MEAN)
    histogram = _histogram(side, "lat")
    return ToolResult(
        [figures[m] for m in order if m in figures], {case: histogram} if histogram else {}
    )


def _percentiles(case: str, sides: Sequence[Json]) -> Iterator[Measurement]:
    """From the jobs' merged bins, or as printed for a lone job. Never an average."""
    for kind, metrics in PERCENTILES.items():
        histograms = [_histogram(side, kind) for side in sides]
        stats, per_second = _latency(sides[0], kind)
        printed = {float(rank): value for rank, value in stats.get("percentile", {}).items()}
        for rank, metric in metrics.items():
            if all(histograms):
                yield Measurement(
                    metric, percentile(merge_histograms(histograms), rank / 100), case
                )
            elif len(sides) == 1 and printed.get(rank):
                yield Measurement(metric, printed[rank] / per_second, case)


def _depth_notes(job: Json, document: Json) -> Iterator[str]:
    options = {**document.get("global options", {}), **job.get("job options", {})}
    depth = str(options.get("iodepth", "1"))
    if depth != "1" and job.get("iodepth_level", {}).get("1", 0) > 99:
        yield f"The job {job['jobname']} asked for queue depth {depth}, and stayed at 1."
