"""The report's charts, as files of their own."""

import re
from collections.abc import Mapping

from vbench.api import Report, Run, Summary
from vbench_plugins.reports import charts
from vbench_plugins.reports.blocks import charts_in
from vbench_plugins.reports.outline import outline


class Svg(Report):
    """Each chart as an SVG file in charts/."""

    name = "svg"

    def render(self, run: Run, summary: Summary) -> Mapping[str, bytes]:
        found = charts_in([block for section in outline(run, summary) for block in section.blocks])
        files = {}
        for number, chart in enumerate(found, 1):
            stem = re.sub(r"\W+", "-", chart.title, flags=re.ASCII).strip("-")[:80]
            files[f"charts/{number:02}-{stem}.{self.name}"] = charts.render(
                chart.draw, run.info.flags, self.name
            )
        return files


class Png(Svg):
    """Each chart as a PNG file in charts/."""

    name = "png"
