"""Reads cyclictest's output: its histogram, its line for each thread, or its JSON."""

import json
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from vbench.api import ToolError, ToolResult, ToolRun, grouped
from vbench_plugins.workloads.realtime.reports import (
    MICROSECONDS,
    NANOSECONDS,
    check_columns,
    json_reports,
    row,
)
from vbench_plugins.workloads.realtime.threads import ThreadFigures, result_of

HISTOGRAM = re.compile(r"^[ \t]*# Histogram[ \t\r]*$", re.MULTILINE)
BUCKET = re.compile(r"^[ \t]*(\d{6})((?:[ \t]+\d{6,20})+)[ \t\r]*$", re.MULTILINE)
SPIKE = re.compile(r"^[ \t]*T: *(\d+) Spike: *(\d+):", re.MULTILINE)
STATUS = re.compile(
    r"\bT: *(?P<thread>\d+) +\( *(?P<id>\d+)\) +P: *(?P<priority>\d+) +I: *(?P<interval>\d+)"
    r" +C: *(?P<count>\d+) +Min: *(?P<min>-?\d+) +Act: *-?\d+ +Avg:(?P<mean> *\d+)"
    r" +Max:(?P<max> *\d+)"
)
# The first thing that a run prints, unless it was told to leave the idle states alone.
GREETING = "/dev/cpu_dma_latency set to"
COMMAND = re.compile(r"(?:^|[\s/])cyclictest( +-.*)")
NSECS = re.compile(r" (?:--nsecs|-[mMnqRsSuvx]*N)")
# No thread's shortest latency is this many microseconds, but most are more nanoseconds.
IMPLAUSIBLE = 500


class ThreadStatus(NamedTuple):
    """A thread's line. Without --quiet, it is drawn again and again as the run goes on."""

    id: int
    cycles: int
    shortest: int
    mean: int
    longest: int

    def follows(self, earlier: "ThreadStatus") -> bool:
        """Whether one thread can have printed both. It has no id until it has started."""
        if not earlier.cycles:
            return True
        if self.cycles == earlier.cycles:
            return self == earlier
        has_grown = self.cycles > earlier.cycles and self.longest >= earlier.longest
        return self.id == earlier.id and has_grown and self.shortest <= earlier.shortest


def _status(match: re.Match[str]) -> ThreadStatus:
    return ThreadStatus(*(int(match[name]) for name in ("id", "count", "min", "mean", "max")))


def runs(output: str) -> list[ToolRun]:
    if reports := json_reports(output, "cyclictest"):
        return [_json_run(report) for report in reports]
    return [_text_run(text) for text in _divided(output)]


def _divided(output: str) -> Iterator[str]:
    """The text of each run, which is its threads' lines, its spikes and its histogram, in order."""
    lines: list[str] = []
    threads: dict[str, ThreadStatus] = {}
    has_histogram, has_yielded = False, False
    for line in output.split("\n"):
        status, is_histogram = STATUS.search(line), bool(HISTOGRAM.match(line))
        if status:
            earlier = threads.get(status["thread"])
            begins = has_histogram or (earlier is not None and not _status(status).follows(earlier))
        elif is_histogram or SPIKE.match(line):
            begins = has_histogram
        else:
            is_opening = GREETING in line or bool(COMMAND.search(line))
            begins = is_opening and (has_histogram or bool(threads))
        if begins:
            yield "\n".join(lines)
            lines, threads, has_histogram, has_yielded = [], {}, False, True
        lines.append(line)
        has_histogram |= is_histogram
        if status:
            threads[status["thread"]] = _status(status)
    if threads or has_histogram or not has_yielded or any(GREETING in line for line in lines):
        yield "\n".join(lines)


def _text_run(text: str) -> ToolRun:
    if lines := _last_lines(text):
        settings = {"threads": str(len(lines))}
        settings |= {name: lines[0][name] for name in ("priority", "interval")}
        return ToolRun(text, settings, "lines")
    if HISTOGRAM.search(text):
        return ToolRun(text, {"threads": str(len(row("Avg Latencies", text)))}, "histogram")
    return ToolRun(text)


def _json_run(report: Mapping[str, Any]) -> ToolRun:
    settings = {"threads": str(len(report["thread"]))}
    command = report.get("cmdline:") or report.get("cmdline") or ""
    for name, default in (("priority", "0"), ("interval", "1000")):
        given = re.search(rf" (?:--{name[:4]}\w*[= ]|-[mMnNqRsSuvx]*{name[0]} ?)(\d+)", command)
        settings[name] = given[1] if given else default
    return ToolRun(json.dumps(report), settings, "json")


def _last_lines(text: str) -> list[re.Match[str]]:
    return list({match["thread"]: match for match in STATUS.finditer(text)}.values())


def parse(text: str, is_own: bool = False) -> ToolResult:
    """The figures of one run. `is_own` says that vbench ran it, and so in microseconds."""
    if reports := json_reports(text, "cyclictest"):
        return _from_json(reports[0])
    if HISTOGRAM.search(text):
        threads = _from_histogram(text)
    else:
        lines = map(_status, _last_lines(text))
        threads = [
            ThreadFigures(one.cycles, one.mean, one.longest, mean_resolution=1) for one in lines
        ]
    if not threads:
        raise ToolError("there is no histogram, no JSON, and no line of a thread's latencies")
    return result_of(threads, MICROSECONDS if is_own else _unit(text))


def _unit(text: str) -> float:
    """How many of its figures make a second. The text never names its unit."""
    lines = _last_lines(text)
    # -N widens the mean's field from 5 to 8. Pasting may have lost the blanks, as Max's shows.
    if lines and len(lines[0]["max"]) >= 8:
        return NANOSECONDS if len(lines[0]["mean"]) >= 8 else MICROSECONDS
    if command := COMMAND.search(text):
        return NANOSECONDS if NSECS.search(command[1]) else MICROSECONDS
    shortest = min([float(line["min"]) for line in lines] or row("Min Latencies", text))
    if shortest >= IMPLAUSIBLE:
        raise ToolError(
            f"its shortest latency is {shortest:g}, and nothing says whether it ran with -N,"
            " which counts nanoseconds in place of microseconds",
            "Put its command line above the output, or give what --json wrote.",
        )
    return MICROSECONDS


def _from_json(report: Mapping[str, Any]) -> ToolResult:
    # Without -h the histograms are empty.
    has_histogram = any(thread.get("histogram") for thread in report["thread"].values())
    threads = []
    for thread in report["thread"].values():
        counts = {int(latency): count for latency, count in thread.get("histogram", {}).items()}
        buckets = _by_upper_edge(counts) if has_histogram else None
        threads.append(ThreadFigures(thread["cycles"], thread["avg"], thread["max"], buckets, 0.01))
    return result_of(threads, NANOSECONDS if report.get("resolution_in_ns") else MICROSECONDS)


def _from_histogram(text: str) -> list[ThreadFigures]:
    # --histofall adds a column for all threads to every row but that of the means.
    means, longest = row("Avg Latencies", text), row("Max Latencies", text)
    overflows, spikes = row("Histogram Overflows", text), _spikes(text)
    rows = [(int(latency), counts.split()) for latency, counts in BUCKET.findall(text)]
    totals = row("Total", text) if "# Total:" in text else []
    check_columns(means, [longest, overflows, totals or means, *(counts for _, counts in rows)])
    threads = []
    for n, whole_mean in enumerate(means):
        counts = Counter({latency: int(own[n]) for latency, own in rows})
        if totals and counts.total() != totals[n]:
            raise ToolError("its buckets don't add up to its `Total`", "Give all of its output.")
        unknown = int(overflows[n])
        if 0 < unknown <= len(spikes.get(n, ())):
            counts.update(spikes[n][-unknown:])
            unknown = 0
        low, high = _mean_between(counts, unknown, longest[n], whole_mean)
        count = counts.total() + unknown
        buckets = _by_upper_edge(counts)
        threads.append(ThreadFigures(count, (low + high) / 2, longest[n], buckets, high - low))
    return threads


def _spikes(text: str) -> Mapping[int, Sequence[int]]:
    """Each thread's latencies that --spike listed, in order of size. None if it left any out."""
    listed = [(int(thread), int(latency)) for thread, latency in SPIKE.findall(text)]
    total = re.search(r"^[ \t]*spikes = (\d+)", text, re.MULTILINE)
    if not total or int(total[1]) != len(listed):
        return {}
    by_thread = grouped(listed, lambda spike: spike[0])
    return {thread: sorted(latency for _, latency in own) for thread, own in by_thread.items()}


def _mean_between(
    counts: Counter[int], unknown: int, longest: float, whole_mean: float
) -> tuple[float, float]:
    """The bounds of a thread's mean, which are equal unless `unknown` latencies overflowed.

    The mean that cyclictest prints has lost its fraction, which is a fifth of a mean of 4.9.
    """
    total = counts.total() + unknown
    if not total:
        return 0.0, 0.0
    known = sum(latency * count for latency, count in counts.items())
    if not unknown:
        return known / total, known / total
    least = (known + longest + (unknown - 1) * max(counts, default=0)) / total
    most = (known + unknown * longest) / total
    low, high = (min(max(bound, whole_mean), whole_mean + 1) for bound in (least, most))
    return low, high


def _by_upper_edge(counts: Mapping[int, int]) -> dict[float, int]:
    """A bucket has the latencies of its number and a fraction, so the next number bounds them."""
    return {latency + 1.0: count for latency, count in counts.items()}
