"""otava.csv and otava.yaml."""

import csv
import io
import json
from collections.abc import Mapping
from datetime import UTC, datetime, timedelta

from vbench.api import History, Report, Run, Summary, grouped, to_cell


class Otava(Report):
    """A history for Apache Otava, which `vbench history --out` writes."""

    name = "otava"
    history_only = True

    def render(self, run: Run, summary: Summary) -> Mapping[str, bytes]:
        return {}

    def render_history(self, history: History) -> Mapping[str, bytes]:
        """Otava can't read an empty cell, so trends that the same runs have share a file."""
        files, tests = {}, {}
        alike = grouped(history.trends, lambda trend: tuple(trend.values))
        for number, (places, trends) in enumerate(alike.items(), 1):
            stem = "otava" if number == 1 else f"otava-{number}"
            # Otava expands ${...} in its configuration.
            columns = [to_cell(trend.name.replace("$", "")) for trend in trends]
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
    """Otava needs a time for every run. Unless all have dates, they count off the days of 2000."""
    if all(run.date for run in history.runs):
        return history.runs[place].date
    return (datetime(2000, 1, 1, tzinfo=UTC) + timedelta(days=place)).isoformat()
