"""What the reports of cyclictest and oslat have in common, as text and as JSON."""

import re
from collections.abc import Iterable, Sized
from typing import Any

from vbench.api import ToolError
from vbench_plugins.workloads.outputs import documents

MICROSECONDS, NANOSECONDS = 1e6, 1e9
OPENING = re.compile(
    r'\{\s*"(?:file_version|cmdline:?|rt_test_version:?|start_time|end_time|return_code|sysinfo'
    r'|num_threads|resolution_in_ns|thread)"'
)


def json_reports(text: str, tool: str) -> list[dict[str, Any]]:
    """The reports that --json wrote. Refuses one of a run that failed."""
    reports = list(documents(text, OPENING, tool))
    for report in reports:
        if status := report.get("return_code"):
            raise ToolError(f"{tool} failed with status {status}")
    return reports


def row(label: str, text: str) -> list[float]:
    """The figures of the line with this label, which has one for each thread."""
    match = re.search(rf"^[# \t]*{label}:((?:[ \t]+[\d.]+)+)", text, re.MULTILINE)
    if not match:
        raise ToolError(f"there is no line `{label}`", "Give all of its output.")
    return [float(word) for word in match[1].split()]


def check_columns(threads: Sized, rows: Iterable[Sized]) -> None:
    """Refuses a table in which a row lacks the figure of a thread."""
    if any(len(one) < len(threads) for one in rows):
        raise ToolError("a line of its table is cut short", "Give all of its output.")
