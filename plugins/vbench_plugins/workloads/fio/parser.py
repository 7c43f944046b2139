"""Reads fio's reports: JSON from version 2.1 on, and its normal and terse output."""

import json
import re
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from vbench.api import (
    BANDWIDTH,
    IOPS,
    LATENCY_MAX,
    LATENCY_MEAN,
    LATENCY_P50,
    LATENCY_P99,
    LATENCY_P999,
    SYNC_LATENCY_MEAN,
    SYNC_LATENCY_P99,
    Buckets,
    Histogram,
    Measurement,
    Metric,
    ToolError,
    ToolResult,
    ToolRun,
    combine,
    grouped,
    merge_histograms,
    percentile,
)
from vbench_plugins.workloads.fio import normal, order, settings, terse
from vbench_plugins.workloads.outputs import documents

Json = Mapping[str, Any]
DIRECTIONS = ("read", "write", "trim", "mixed")
# Completion latency leaves out submission, so it has names of its own.
CLAT_MEAN = Metric("clat_mean", "s", "lower")
PERCENTILES = {
    "lat": {50.0: LATENCY_P50, 99.0: LATENCY_P99, 99.9: LATENCY_P999},
    "clat": {50.0: Metric("clat_p50", "s", "lower"), 99.0: Metric("clat_p99", "s", "lower")},
}
# fio divides each doubling of the latency into 64 buckets (FIO_IO_U_PLAT_BITS in stat.h).
BUCKETS = Buckets(share=1 / 64)
UNKNOWN_ETA = 2**31 - 1
OPENING = re.compile(r'\{\s*"(?:fio version|jobs|client_stats|disk_util|global options)"')
# In client/server mode this is the others' total, and must not be added to them.
ALL_CLIENTS = "All clients"
SYNC, TOTAL = "sync", "total"
FLUSHED = "The job flushes. The writes' latency leaves that out, and the case `sync` has it."
ADDED = (
    "The jobs of a group are added up. This format doesn't show whether one waited for another"
    " with `wait_for`, and fio's JSON does."
)


def parse(text: str, with_total: bool = False) -> ToolResult:
    """Of several reports in the text, the last."""
    try:
        document, notes = _last_report(text)
        jobs = [job for job in _listed(document) if job["jobname"] != ALL_CLIENTS]
        for job in jobs:
            if job.get("error"):
                raise ToolError(f"the job {job['jobname']} ended with error {job['error']}")
        cases = _cases(jobs, document)
        totals = [job for job in _listed(document) if job["jobname"] == ALL_CLIENTS]
        if totals and not any("/" in case for case in cases):
            cases = _cases(totals[-1:], {})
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
        notes += [note for job in jobs for note in _depth_notes(job, document)]
    except (KeyError, TypeError, ValueError, AttributeError) as error:
        raise ToolError(f"this is not fio's output as we know it ({error!r})") from None
    found = [*total.measurements, *fresh]
    if with_total:
        found += _mixed_totals(found)
    if any(one.metric == SYNC_LATENCY_MEAN for one in found):
        notes.append(FLUSHED)
        if _flushes_each_write(found):
            found.sort(key=lambda one: one.metric != SYNC_LATENCY_MEAN)
    return ToolResult(found, total.histograms, list(dict.fromkeys(notes)), parts, buckets=BUCKETS)


def runs(text: str) -> list[ToolRun]:
    reports: list[Json] = []
    for document in documents(text, OPENING, "fio"):
        if reports and _continues(reports[-1], document):
            reports.pop()
        reports.append(document)
    found = [_run(report) for report in reports]
    if not found:
        _refuse_failure(text)
    return found or terse.runs(text) or normal.runs(text) or [ToolRun(text)]


def _last_report(text: str) -> tuple[Json, list[str]]:
    """Notes and progress lines may come first."""
    if reports := deque(documents(text, OPENING, "fio"), maxlen=1):
        return reports[0], []
    _refuse_failure(text)
    jobs, note = terse.jobs(text), terse.LACKING
    if not jobs:
        jobs, note = normal.jobs(text), normal.ROUNDED
    if not jobs:
        message = f"there is no normal or terse report, and no JSON result{_said(text)}"
        raise ToolError(message, "Run fio with --output-format=json+.")
    names = {(job["groupid"], job["jobname"]) for job in jobs}
    is_summed = len(names) > len({group for group, _ in names})
    return {"jobs": jobs}, [note, ADDED] if is_summed else [note]


def _refuse_failure(text: str) -> None:
    if re.search(r"^\W{0,9}(verify: |fio: pid=\d+, err=)", text, re.MULTILINE):
        raise ToolError(f"the run failed, and left no JSON result{_said(text)}")


def _said(text: str) -> str:
    said = re.search(r"^\W{0,9}((?:fio|verify): .*)", text, re.MULTILINE)
    return f'; it says "{said[1].strip():.200}"' if said else ""


def _listed(document: Json) -> Sequence[Json]:
    return document.get("jobs") or document.get("client_stats") or []


def _options(job: Json, document: Json) -> Json:
    return {**document.get("global options", {}), **job.get("job options", {})}


def _settings(document: Json) -> dict[str, str]:
    jobs = _listed(document)
    return settings.of_jobs({"job": j["jobname"], **_options(j, document)}.items() for j in jobs)


def _run(document: Json) -> ToolRun:
    jobs, text = _listed(document), json.dumps(document)
    if any(_options(job, document) for job in jobs):
        return ToolRun(text, _settings(document), "json")
    # Early versions list no options.
    shown = _settings(document) | settings.of_jobs(map(settings.observed, jobs))
    return ToolRun(text, shown | {"jobs": str(len(jobs))}, "bare")


def _continues(earlier: Json, later: Json) -> bool:
    """Whether both are of one run, as with --status-interval: their times then overlap."""
    if _settings(earlier) != _settings(later):
        return False
    if any(0 < job.get("eta", 0) < UNKNOWN_ETA for job in _listed(earlier)):
        return True
    (then, ran), (now, has_run) = _clock(earlier), _clock(later)
    return has_run >= ran and (now, has_run) != (then, ran) and now - has_run < then - ran / 2


def _clock(document: Json) -> tuple[float, float]:
    """When the report was made, and how long its longest job had run, in milliseconds."""
    times = [job.get(d, {}).get("runtime", 0) for job in _listed(document) for d in DIRECTIONS]
    return document.get("timestamp_ms", 1000 * document.get("timestamp", 0)), max(times, default=0)


def _cases(jobs: Sequence[Json], document: Json) -> dict[str, list[Json]]:
    """Jobs add up only if they are of one group, and none waited for another."""
    waits = {job["jobname"]: _options(job, document).get("wait_for") for job in reversed(jobs)}
    stages = order.stages(order.Start(j["jobname"], False, waits[j["jobname"]]) for j in jobs)
    places = [(job.get("groupid", 0), stage) for job, stage in zip(jobs, stages, strict=True)]
    labels: dict[tuple[int, int], str] = {}
    for job, place in zip(jobs, places, strict=True):
        if place not in labels:
            name = job["jobname"]
            labels[place] = f"{name}.{place[0]}" if name in labels.values() else name
    cases: dict[str, list[Json]] = {}
    for job, place in zip(jobs, places, strict=True):
        prefix = f"{labels[place]}/" if len(labels) > 1 else ""
        for direction in DIRECTIONS:
            if job.get(direction, {}).get("io_bytes"):
                cases.setdefault(prefix + direction, []).append(job[direction])
        if job.get(SYNC, {}).get("lat_ns", {}).get("mean"):
            cases.setdefault(prefix + SYNC, []).append(job[SYNC])
    return cases


def _direction(case: str) -> str:
    return case.rpartition("/")[2]


def _mixed_totals(found: Sequence[Measurement]) -> list[Measurement]:
    rates = (m for m in found if m.metric in (IOPS, BANDWIDTH) and _direction(m.case) != "mixed")
    together = grouped(rates, lambda m: (m.case.removesuffix(_direction(m.case)), m.metric))
    return [
        Measurement(metric, sum(one.value for one in own), prefix + TOTAL)
        for (prefix, metric), own in together.items()
        if len(own) > 1
    ]


def _flushes_each_write(found: Sequence[Measurement]) -> bool:
    """Then the flush is what a writer waits for, as in a database, and so is the headline."""
    flushes = sum(one.weight for one in found if one.metric == SYNC_LATENCY_MEAN)
    writes = (m for m in found if m.metric == LATENCY_MEAN and _direction(m.case) == "write")
    return flushes > 0.75 * sum(one.weight for one in writes)


def _latency(side: Json, kind: str) -> tuple[Json, float]:
    """The key tells the unit: microseconds before fio 2.99."""
    return (side[f"{kind}_ns"], 1e9) if f"{kind}_ns" in side else (side[kind], 1e6)


def _histogram(side: Json, kind: str) -> Histogram:
    bins = side.get(f"{kind}_ns", {}).get("bins", {})
    return {int(nanoseconds) / 1e9: count for nanoseconds, count in bins.items() if count}


def _one(case: str, side: Json) -> ToolResult:
    histogram = _histogram(side, "lat")
    histograms = {case: histogram} if histogram else {}
    if _direction(case) == SYNC:
        flushes = side["lat_ns"].get("N") or side.get("total_ios") or 1
        mean = Measurement(SYNC_LATENCY_MEAN, side["lat_ns"]["mean"] / 1e9, case, flushes)
        return ToolResult([mean], histograms, buckets=BUCKETS)
    count = side.get("total_ios") or side["iops"] * side["runtime"] / 1000
    means = {LATENCY_MEAN: _latency(side, "lat"), CLAT_MEAN: _latency(side, "clat")}
    values = {metric: stats["mean"] / per for metric, (stats, per) in means.items()}
    total, per_second = means[LATENCY_MEAN]
    values[LATENCY_MAX] = total.get("max", 0) / per_second
    # With gtod_reduce, fio times nothing and prints zeros.
    timed = {m: Measurement(m, value, case, count) for m, value in values.items() if value}
    rates = {IOPS: side["iops"], BANDWIDTH: side.get("bw_bytes") or side.get("bw", 0) * 1024}
    figures = timed | {metric: Measurement(metric, float(v), case) for metric, v in rates.items()}
    listed = (LATENCY_MEAN, IOPS, BANDWIDTH, LATENCY_MAX, CLAT_MEAN)
    return ToolResult([figures[m] for m in listed if m in figures], histograms, buckets=BUCKETS)


def _percentiles(case: str, sides: Sequence[Json]) -> Iterator[Measurement]:
    """From the jobs' merged bins, or as printed for a lone job. Never an average."""
    wanted = {"lat": {99.0: SYNC_LATENCY_P99}} if _direction(case) == SYNC else PERCENTILES
    for kind, metrics in wanted.items():
        histograms = [_histogram(side, kind) for side in sides]
        stats, per_second = _latency(sides[0], kind)
        printed = {float(rank): value for rank, value in stats.get("percentile", {}).items()}
        for rank, metric in metrics.items():
            if all(histograms):
                latency = percentile(merge_histograms(histograms), rank / 100)
            elif len(sides) == 1 and printed.get(rank):
                latency = printed[rank] / per_second
            else:
                continue
            yield Measurement(metric, latency, case, resolution=BUCKETS.width_at(latency))


def _depth_notes(job: Json, document: Json) -> Iterator[str]:
    depth = str(_options(job, document).get("iodepth", "1"))
    if depth != "1" and job.get("iodepth_level", {}).get("1", 0) > 99:
        yield f"The job {job['jobname']} asked for queue depth {depth}, and stayed at 1."
