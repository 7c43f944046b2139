"""Charts, drawn by matplotlib."""

import contextlib
import io
import itertools
import math
import textwrap
import warnings
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

from vbench.api import (
    Comparison,
    Estimate,
    Evidence,
    Histogram,
    describe_point,
    display_scale,
    format_value,
    grouped,
)
from vbench_plugins.reports.wording import TONES

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# Blue against orange, which colour-blind readers can tell apart too.
TONE_COLOURS = {"good": "#1463a8", "bad": "#c2500a", "plain": "#6b7280"}
PALETTE = ("#1463a8", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#6b7280", "#d55e00", "#111111")
# In inches. It is narrow, so that the text can be read on a phone.
WIDTH = 4.0
# The letters that fit into a line of a row's name, and into a line across the whole chart.
NAME_LETTERS, LINE_LETTERS = 24, 56
# A chart with more rows than this would have to shrink to fit on a page.
PAGE_ROWS = 26
# More names than this below a chart would run together.
MOST_COLUMN_NAMES = 20
T = TypeVar("T")
# Inches for what every chart has above and below its panels: the flags, and the axis's label.
MARGINS = 0.75
STYLE: Any = {
    "font.size": 8.5,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlesize": 8.5,
    "axes.axisbelow": True,
    "axes.titlelocation": "left",
    "legend.frameon": False,
    # Users' names are text, even with dollar signs in them.
    "text.parse_math": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "vbench",
}


def panels(titles: Sequence[str], heights: Sequence[float]) -> tuple["Figure", list[Any]]:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(WIDTH, sum(heights) + MARGINS), layout="constrained")
    grid = figure.subplots(len(titles), squeeze=False, height_ratios=heights)
    for (axes,), title in zip(grid, titles, strict=True):
        axes.set_title(wrapped(title, LINE_LETTERS - NAME_LETTERS))
    return figure, [axes for (axes,) in grid]


def in_pages(by_panel: Mapping[str, Sequence[T]], margin: int = 2) -> list[dict[str, Sequence[T]]]:
    """The panels' rows, divided among charts. Each panel also takes a `margin` of rows."""
    pages: list[dict[str, Sequence[T]]] = []
    room = 0
    for title, rows in by_panel.items():
        size = math.ceil(len(rows) / math.ceil(len(rows) / PAGE_ROWS))
        for part in (rows[start : start + size] for start in range(0, len(rows), size)):
            if len(part) > room or title in pages[-1]:
                pages.append({})
                room = PAGE_ROWS
            pages[-1][title] = part
            room -= len(part) + margin
    return pages


def legend(figure: "Figure", drawn: Mapping[str, Any]) -> None:
    """The figure grows to make room for it."""
    if drawn:
        names = [wrapped(name, LINE_LETTERS - 7) for name in drawn]
        columns = max(1, min(4, LINE_LETTERS // (max(map(len, drawn)) + 7)))
        lines = math.ceil(sum(name.count("\n") + 1 for name in names) / columns)
        figure.set_figheight(figure.get_figheight() + 0.18 * lines)
        figure.legend(drawn.values(), names, loc="outside lower center", ncols=columns)


def wrapped(text: str, letters: int) -> str:
    """In up to three lines. Its own line breaks stay."""
    options: Any = {"max_lines": 3, "placeholder": "…", "break_on_hyphens": False}
    return "\n".join(textwrap.fill(line, letters, **options) for line in text.split("\n"))


def height_of(names: Collection[str]) -> float:
    """The inches that a row for each of these takes."""
    lines = max(wrapped(name, NAME_LETTERS).count("\n") + 1 for name in names)
    return (0.06 + 0.14 * lines) * len(names)


def name_rows(axes: Any, names: Sequence[str]) -> None:
    axes.set_yticks(range(len(names)), [wrapped(name, NAME_LETTERS) for name in names])
    axes.set_ylim(len(names) - 0.4, -0.6)
    axes.tick_params(axis="y", length=0)


def name_columns(axes: Any, names: Sequence[str]) -> None:
    is_crowded = len(names) * (max(map(len, names)) + 1) > LINE_LETTERS - 14
    slanted = {"rotation": 30, "ha": "right"} if is_crowded else {}
    places = range(0, len(names), math.ceil(len(names) / MOST_COLUMN_NAMES))
    axes.set_xticks(places, [wrapped(names[place], NAME_LETTERS) for place in places], **slanted)


def label_below(axes: Any, text: str) -> None:
    """It ends at the right, so it can reach under the rows' names."""
    axes.set_xlabel(wrapped(text, LINE_LETTERS - 8), loc="right")


def changes(
    points: Mapping[str, Sequence[Comparison]], comparisons: Sequence[Comparison], what: str
) -> "Figure":
    """Each change and its interval, on a scale that suits all the `comparisons`.

    An interval that leaves the panel is cut, with an arrowhead.
    """
    # A panel's title and ticks need their room however few rows it has.
    heights = [height_of([c.variant for c in rows]) + 0.45 for rows in points.values()]
    figure, all_axes = panels(list(points), heights)
    centres = [100 * (c.change or 0) for c in comparisons]
    ends = [100 * end for c in comparisons for end in (c.low, c.high) if end is not None]
    reach = max(10.0, *map(abs, centres))
    left = max(min(0, *centres, *ends), min(0, *centres) - reach) - 0.05 * reach
    right = min(max(0, *centres, *ends), max(0, *centres) + reach) + 0.05 * reach
    for axes, rows in zip(all_axes, points.values(), strict=True):
        axes.axvline(0, color="#111", linewidth=0.8)
        for place, c in enumerate(rows):
            colour = TONE_COLOURS[TONES.get(c.verdict, "plain")]
            if c.low is not None and c.high is not None:
                low, high = max(100 * c.low, left), min(100 * c.high, right)
                axes.plot([low, high], [place] * 2, color=colour, linewidth=2)
                for end, edge, marker in ((low, left, "<"), (high, right, ">")):
                    if end == edge:
                        axes.plot(end, place, marker, color=colour, clip_on=False)
            face = colour if c.significant else "white"
            axes.plot(100 * (c.change or 0), place, "o", color=colour, markerfacecolor=face)
        name_rows(axes, [c.variant for c in rows])
        axes.set_xlim(left, right)
        axes.xaxis.set_major_formatter(lambda value, _: f"{value:+g}%" if value else "0")
        axes.locator_params(axis="x", nbins=4)
        axes.grid(axis="x", color="#e5e7eb")
    first = comparisons[0]
    sense = f"\n{first.better} is better" if first.better else ""
    label_below(all_axes[-1], f"change in {what} against {first.baseline}{sense}")
    return figure


def multiples(estimates: Sequence[Estimate], anchor: str) -> "Figure":
    """A group of bars for each point."""
    variants = grouped(estimates, lambda e: e.variant)
    points = list(grouped(estimates, lambda e: describe_point(e.params)))
    figure, (axes,) = panels([""], [2.2])
    width, bars = 0.8 / len(variants), {}
    for n, (variant, own) in enumerate(variants.items()):
        places = [points.index(describe_point(e.params)) - 0.4 + (n + 0.5) * width for e in own]
        spans = [
            [e.value - (e.low or e.value) for e in own],
            [(e.high or e.value) - e.value for e in own],
        ]
        bars[variant] = axes.bar(
            places,
            [e.value for e in own],
            width,
            yerr=[list(map(abs, side)) for side in spans],
            color=PALETTE[n % len(PALETTE)],
            error_kw={"linewidth": 0.7},
        )
    axes.axhline(1, color="#111", linewidth=0.8)
    name_columns(axes, points)
    axes.set_ylabel(wrapped(f"1 = {anchor}", 32))
    legend(figure, bars)
    return figure


def beside_the_paper(claims: Sequence[tuple[str, float, Sequence[Evidence]]]) -> "Figure":
    """For each claim's name: the paper's change, and this run's at each point."""
    figure, (axes,) = panels([""], [height_of([name for name, _, _ in claims]) + 0.1])
    drawn = {}
    for place, (_, paper, evidence) in enumerate(claims):
        for number, one in enumerate(evidence):
            row = place + 0.5 * ((number + 0.5) / len(evidence) - 0.5)
            if one.low is not None and one.high is not None:
                axes.plot(
                    [100 * one.low, 100 * one.high], [row] * 2, color=PALETTE[0], linewidth=0.8
                )
            (drawn["this run, at each point"],) = axes.plot(
                100 * one.value, row, "o", color=PALETTE[0], markersize=3
            )
        (drawn["the paper"],) = axes.plot(
            100 * paper, place, "D", color="#111", markerfacecolor="none"
        )
    name_rows(axes, [name for name, _, _ in claims])
    axes.axvline(0, color="#111", linewidth=0.8)
    axes.xaxis.set_major_formatter(lambda value, _: f"{value:+g}%" if value else "0")
    axes.locator_params(axis="x", nbins=4)
    axes.grid(axis="x", color="#e5e7eb")
    legend(figure, drawn)
    return figure


def distributions(points: Mapping[str, Mapping[str, Histogram]]) -> "Figure":
    """For each latency, the share of operations that took longer, which shows the tail."""
    figure, all_axes = panels(list(points), [1.7] * len(points))
    lines = {}
    for axes, variants in zip(all_axes, points.values(), strict=True):
        for n, (variant, histogram) in enumerate(variants.items()):
            total = sum(histogram.values())
            slower = [
                1 - (seen - count) / total
                for seen, count in zip(
                    itertools.accumulate(histogram.values()), histogram.values(), strict=True
                )
            ]
            style = {
                "color": PALETTE[n % len(PALETTE)],
                "linestyle": "-" if n < len(PALETTE) else "--",
            }
            (lines[variant],) = axes.loglog(list(histogram), slower, linewidth=1.4, **style)
        axes.set_ylim(max(axes.get_ylim()[0], 1e-5), 1.5)
        axes.xaxis.set_major_formatter(lambda value, _: format_value(value, "s"))
        axes.yaxis.set_major_formatter(lambda value, _: f"{100 * value:g}%")
        low, high = axes.get_xlim()
        if high / low < 100:
            ticks = (step * 10.0**power for power in range(-9, 3) for step in (1, 2, 5))
            axes.set_xticks(
                [tick for tick in ticks if low <= tick <= high][:: 1 + (high > 30 * low)]
            )
        axes.minorticks_off()
        axes.grid(color="#e5e7eb")
        axes.set_ylabel("took this long or longer")
    legend(figure, lines)
    return figure


def costs(
    shown: Mapping[str, Sequence[str]],
    points: Mapping[str, Mapping[str, Mapping[str, float]]],
    unit: str,
) -> "Figure":
    """Stacked bars, by point, variant and part. `shown` has the variants to draw at each point."""
    figure, all_axes = panels(list(shown), [height_of(names) + 0.6 for names in shown.values()])
    bars = {}
    for axes, (point, variants) in zip(all_axes, shown.items(), strict=True):
        longest = max(sum(parts.values()) for parts in points[point].values())
        divisor, scaled = display_scale(longest, unit)
        axes.set_xlim(0, 1.05 * longest / divisor or 1)
        for place, parts in enumerate(points[point][variant] for variant in variants):
            start = 0.0
            for (part, value), colour in zip(parts.items(), itertools.cycle(PALETTE)):
                bars[part] = axes.barh(place, value / divisor, 0.7, start, color=colour)
                start += value / divisor
        name_rows(axes, list(variants))
        label_below(axes, f"host CPU, {scaled}")
    legend(figure, bars)
    return figure


def timeline(lines: Sequence[tuple[str, Sequence[Sequence[float]]]], label: str) -> "Figure":
    figure, (axes,) = panels([""], [2.2])
    colours: dict[str, str] = {}
    drawn = {}
    for variant, points in lines:
        colour = colours.setdefault(variant, PALETTE[len(colours) % len(PALETTE)])
        (drawn[variant],) = axes.plot(*zip(*points, strict=True), color=colour, linewidth=1)
    axes.set(xlabel="seconds into the window", ylabel=label)
    legend(figure, drawn)
    return figure


def render(draw: Callable[[], "Figure"], flags: Sequence[str], kind: str) -> bytes:
    """A chart may travel alone, so it carries the run's flags."""
    # It reads a matplotlibrc in the working directory, which may be a stranger's run.
    with contextlib.chdir("/"):
        import matplotlib

    output = io.BytesIO()
    metadata = dict.fromkeys(("Date", "Creator", "Format", "Type")) if kind == "svg" else None
    with matplotlib.rc_context(STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure = draw()
        if flags:
            figure.suptitle(", ".join(flags), x=0.99, ha="right", fontsize=8, color="#9a4b00")
        figure.savefig(output, format=kind, dpi=216, metadata=metadata)
    return output.getvalue()
