"""report.html."""

from collections.abc import Mapping

from vbench import api
from vbench.api import Estimate, Report, Run, Summary
from vbench_plugins.reports import charts


class Html(Report):
    """One page that opens offline."""

    name = "html"
    default = True

    def render(self, run: Run, summary: Summary) -> Mapping[str, bytes]:
        import jinja2
        from markupsafe import Markup

        series: dict[tuple[str, str, str], list[Estimate]] = {}
        for estimate in summary.estimates:
            key = (estimate.workload, estimate.case, estimate.metric)
            series.setdefault(key, []).append(estimate)

        def chart(estimates: list[Estimate]) -> Markup:
            svg = charts.to_bytes(
                charts.levels(estimates, run.info.baseline, run.info.flags), "svg"
            )
            return Markup(svg[svg.index(b"<svg") :].decode())

        environment = jinja2.Environment(
            loader=jinja2.PackageLoader(__package__),
            autoescape=True,
            undefined=jinja2.StrictUndefined,
        )
        page = environment.get_template("report.html")
        text = page.render(run=run, summary=summary, series=series, chart=chart, api=api)
        return {"report.html": text.encode()}
