"""report.html."""

import re
from collections.abc import Mapping, Sequence

from vbench.api import FLAGS, History, Report, Run, Summary, counted
from vbench_plugins.reports import charts, trends
from vbench_plugins.reports.blocks import Chart, Prose, Section
from vbench_plugins.reports.outline import outline, subtitle
from vbench_plugins.reports.wording import QUOTED, has_backquotes


class Html(Report):
    """One page that opens offline."""

    name = "html"
    default = True

    def render(self, run: Run, summary: Summary) -> Mapping[str, bytes]:
        sections = outline(run, summary)
        page = _page(run.info.title, subtitle(run), run.info.flags, sections, has_backquotes(run))
        return {"report.html": page}

    def render_history(self, history: History) -> Mapping[str, bytes]:
        flags = list(dict.fromkeys(flag for run in history.runs for flag in run.flags))
        runs = counted(len(history.runs), "run")
        return {"history.html": _page(history.title, runs, flags, trends.outline(history), True)}


def _unbroken(figures: str) -> str:
    """So that a line can end only before a word such as "to", and never before a unit."""
    return re.sub(r" (?!to |against |or |\()", "\N{NO-BREAK SPACE}", figures)


def _page(
    title: str,
    below: str,
    flags: Sequence[str],
    sections: Sequence[Section],
    keeps_backquotes: bool,
) -> bytes:
    import jinja2
    from markupsafe import Markup

    def svg(chart: Chart) -> Markup:
        text = charts.render(chart.draw, flags, "svg").decode()
        return Markup(text[text.index("<svg") :])  # matplotlib has escaped the names in it

    def words(text: str) -> Markup:
        parts = [text] if keeps_backquotes else QUOTED.split(text)
        forms = (Markup("{}"), Markup("<code>{}</code>"))
        return Markup().join(forms[n % 2].format(part) for n, part in enumerate(parts))

    def prose(block: Prose) -> Markup:
        from markdown_it import MarkdownIt

        # This preset escapes HTML. An image would be fetched whenever the page is opened.
        return Markup(MarkdownIt("js-default").disable("image").render(block.markdown))

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
    )
    text = environment.get_template("report.html").render(
        title=title,
        subtitle=below,
        flags={flag: FLAGS.get(flag, "") for flag in flags},
        sections=sections,
        svg=svg,
        prose=prose,
        words=words,
        figure=_unbroken,
        kind=lambda block: type(block).__name__,
    )
    return text.encode()
