"""Reads oslat's text and its JSON. It counts in microseconds, with a column for each CPU."""

import itertools
import json
import re
from collections.abc import Iterable
from typing import Any

from vbench.api import ToolError, ToolResult, ToolRun
from vbench_plugins.workloads.outputs import with_preambles
from vbench_plugins.workloads.realtime.reports import MICROSECONDS, check_columns, json_reports, row
from vbench_plugins.workloads.realtime.threads import ThreadFigures, result_of

TABLE = re.compile(r"^[ \t]*Core:", re.MULTILINE)
BUCKET = re.compile(r"^[ \t]*(\d+(?:\.\d+)?) \(us\):((?:[ \t]+\d{1,20})+)(.*)", re.MULTILINE)
# Without --quiet, these precede the table.
SETTINGS = {"priority": "Thread priority", "workload": "Workload", "memory": "Workload mem"}


def runs(output: str) -> list[ToolRun]:
    if reports := json_reports(output, "oslat"):
        return [ToolRun(json.dumps(one), {"threads": str(len(one["thread"]))}) for one in reports]
    found = []
    for preamble, text in with_preambles(TABLE, output):
        settings = {"threads": str(len(row("Core", text)))}
        for name, label in SETTINGS.items():
            if said := re.search(rf"^[ \t]*{label}:[ \t]+(\S+)", preamble, re.MULTILINE):
                settings[name] = said[1]
        found.append(ToolRun(text, settings, "verbose" if len(settings) > 1 else "quiet"))
    return found


def parse(text: str) -> ToolResult:
    if reports := json_reports(text, "oslat"):
        threads = [_from_json(thread) for thread in reports[0]["thread"].values()]
    else:
        threads = _from_text(text)
    edges = {edge for thread in threads for edge in thread.buckets or ()}
    return result_of(threads, MICROSECONDS, _width(edges))


def _from_text(text: str) -> list[ThreadFigures]:
    means, longest = row("Average", text), row("Maximum", text)
    lines = [(float(edge), counts.split(), rest) for edge, counts, rest in BUCKET.findall(text)]
    if not lines or "overflows" not in lines[-1][2]:
        raise ToolError("its histogram is cut short", "Give all of its output.")
    check_columns(means, [longest, *(counts for _, counts, _ in lines)])
    return [
        ThreadFigures(
            count=sum(int(counts[n]) for _, counts, _ in lines),
            mean=mean,
            longest=longest[n],
            buckets={edge: int(counts[n]) for edge, counts, _ in lines[:-1]},
        )
        for n, mean in enumerate(means)
    ]


def _from_json(thread: dict[str, Any]) -> ThreadFigures:
    buckets = {float(edge): count for edge, count in thread["histogram"].items()}
    count = sum(buckets.values())
    # Nothing marks the bucket that has the overflows, but the longest latency lies beyond it.
    if buckets and thread["max"] > max(buckets):
        del buckets[max(buckets)]
    return ThreadFigures(count, thread["avg"], thread["max"], buckets)


def _width(edges: Iterable[float]) -> float:
    return min((high - low for low, high in itertools.pairwise(sorted(edges))), default=1.0)
