"""customSmallerIsBetter.json and customBiggerIsBetter.json."""

import json
from collections.abc import Mapping

from vbench.api import History, Report, Run, Summary

TOOLS = {"lower": "customSmallerIsBetter", "higher": "customBiggerIsBetter"}


class GitHubActionBenchmark(Report):
    """A history's last run for github-action-benchmark, which `vbench history --out` writes."""

    name = "github-action-benchmark"
    history_only = True

    def render(self, run: Run, summary: Summary) -> Mapping[str, bytes]:
        return {}

    def render_history(self, history: History) -> Mapping[str, bytes]:
        """github-action-benchmark takes one run at a time, and keeps the series itself."""
        last = len(history.runs) - 1
        files = {}
        for better, tool in TOOLS.items():
            entries = [
                {
                    "name": trend.name,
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
