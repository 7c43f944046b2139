"""report.html."""

import re
from collections.abc import Mapping, Sequence

from vbench.api import FLAGS, History, Report, Run, Summary, counted
from vbench_plugins.reports import charts, trends
from vbench_plugins.reports.blocks import Block, Chart, Fold, Prose, Section, Text, charts_in
from vbench_plugins.reports.outline import outline, subtitle
from vbench_plugins.reports.wording import QUOTED, has_backquotes

# For each section. More would be slow to draw and to open, and nobody would look at them.
MOST_CHARTS = 40
BEFORE_A_UNIT = re.compile(r" (?!to |against |or |\()")


class Html(Report):
    """One page that opens offline."""

    name = "html"
    default = True

    def render(self, run: Run, summary: Summary) -> Mapping[str, bytes]:
        sections = list(map(_with_fewer_charts, outline(run, summary)))
        page = _page(run.info.title, subtitle(run), run.info.flags, sections, has_backquotes(run))
        return {"report.html": page}

    def render_history(self, history: History) -> Mapping[str, bytes]:
        flags = list(dict.fromkeys(flag for run in history.runs for flag in run.flags))
        runs = counted(len(history.runs), "run")
        return {"history.html": _page(history.title, runs, flags, trends.outline(history), True)}


def _with_fewer_charts(section: Section) -> Section:
    ranked = sorted(charts_in(section.blocks), key=lambda chart: -chart.interest)
    left_out = set(map(id, ranked[MOST_CHARTS:]))
    if not left_out:
        return section

    def kept(blocks: Sequence[Block]) -> list[Block]:
        own = (block for block in blocks if id(block) not in left_out)
        return [Fold(b.title, kept(b.blocks)) if isinstance(b, Fold) else b for b in own]

    which = ", those with the largest clear changes" if ranked[0].interest else ""
    note = (
        f"This section has {MOST_CHARTS} of its {len(ranked):,} charts{which}."
        " `vbench report --format svg` draws them all."
    )
    return Section(section.title, [Text(note), *kept(section.blocks)])


def _unbroken(figures: str) -> str:
    """So that a line can end only before a word such as "to", and never before a unit."""
    return BEFORE_A_UNIT.sub("\N{NO-BREAK SPACE}", figures)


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

    def words(text: str) -> str:
        if keeps_backquotes or "`" not in text:
            return text
        parts = QUOTED.split(text)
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
