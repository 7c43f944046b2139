"""A history in the formats of other tools that watch benchmarks."""

import contextlib
import csv
import io
import json
import re
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from vbench.model.cells import to_cell
from vbench.model.errors import InputError
from vbench.model.results.history import History, PastRun, Trend
from vbench.model.spec.window import describe_point
from vbench.results.folder import Folder
from vbench.results.outputs import Outputs
from vbench.results.stored import parse

RECORD = "history.json"


def _name(trend: Trend) -> str:
    return f"{trend.variant} {trend.title} {describe_point(trend.params)}".strip()


def for_otava(history: History) -> dict[str, bytes]:
    """Otava can't read an empty cell, so trends that the same runs have share a file."""
    files, tests = {}, {}
    alike: dict[tuple[int, ...], list[Trend]] = {}
    for trend in history.trends:
        alike.setdefault(tuple(trend.values), []).append(trend)
    for number, (places, trends) in enumerate(alike.items(), 1):
        stem = "otava" if number == 1 else f"otava-{number}"
        # Otava expands ${...} in its configuration.
        columns = [to_cell(re.sub(r"\$", "", _name(trend))) for trend in trends]
        text = io.StringIO()
        rows = (
            [_time(history, n), to_cell(history.runs[n].name), *(t.values[n] for t in trends)]
            for n in places
        )
        csv.writer(text, lineterminator="\n").writerows([["time", "run", *columns], *rows])
        files[f"{stem}.csv"] = text.getvalue().encode()
        tests[stem.replace("otava", "vbench")] = {
            "type": "csv",
            "file": f"{stem}.csv",
            "time_column": "time",
            "attributes": ["run"],
            "metrics": {
                column: {"direction": -1 if trend.better == "lower" else 1}
                for column, trend in zip(columns, trends, strict=True)
            },
        }
    # JSON is YAML too.
    return files | {"otava.yaml": json.dumps({"tests": tests}, indent=1).encode()}


def _time(history: History, place: int) -> str:
    """It needs one for every run. Unless all have dates, they count off the days of 2000."""
    if all(run.date for run in history.runs):
        return history.runs[place].date
    return (datetime(2000, 1, 1, tzinfo=UTC) + timedelta(days=place)).isoformat()


def for_github_action(history: History) -> dict[str, bytes]:
    """github-action-benchmark takes one run at a time, and keeps the series itself."""
    last = len(history.runs) - 1
    files = {}
    for better, tool in (("lower", "customSmallerIsBetter"), ("higher", "customBiggerIsBetter")):
        entries = [
            {
                "name": _name(trend),
                "unit": trend.unit,
                "value": trend.values[last],
                "extra": " ".join(history.runs[last].flags),
            }
            for trend in history.trends
            if trend.better == better and last in trend.values
        ]
        if entries:
            files[f"{tool}.json"] = json.dumps(entries, indent=1).encode()
    return files


@dataclass(frozen=True)
class _Earlier:
    runs: list[PastRun]


def place_for(history: History, folder: Folder) -> Outputs:
    """A history takes the place of an earlier one that has any of its runs, as last night's has."""
    runs = [(run.name, run.date) for run in history.runs]
    earlier: set[tuple[str, str]] = set()
    with contextlib.suppress(OSError, InputError):
        earlier = {(run.name, run.date) for run in parse(_Earlier, folder.read(RECORD), "").runs}
    return Outputs(folder, "history", runs, is_reserved=not earlier.isdisjoint(runs))
