"""report.html."""

from collections.abc import Mapping

from vbench.api import FLAGS, Report, Run, Summary
from vbench_plugins.reports import charts
from vbench_plugins.reports.blocks import Chart
from vbench_plugins.reports.outline import outline, subtitle


class Html(Report):
    """One page that opens offline."""

    name = "html"
    default = True

    def render(self, run: Run, summary: Summary) -> Mapping[str, bytes]:
        import jinja2
        from markupsafe import Markup

        def svg(chart: Chart) -> Markup:
            text = charts.render(chart.draw, run.info.flags, "svg").decode()
            return Markup(text[text.index("<svg") :])  # matplotlib has escaped the names in it

        environment = jinja2.Environment(
            loader=jinja2.PackageLoader(__package__),
            autoescape=True,
            undefined=jinja2.StrictUndefined,
            trim_blocks=True,
        )
        text = environment.get_template("report.html").render(
            title=run.info.title,
            subtitle=subtitle(run),
            flags={flag: FLAGS.get(flag, "") for flag in run.info.flags},
            sections=outline(run, summary),
            svg=svg,
            kind=lambda block: type(block).__name__,
        )
        return {"report.html": text.encode()}
