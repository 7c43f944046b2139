"""Charts in absolute units: bars, curves, and a ladder's waterfall."""

import contextlib
from collections.abc import Collection, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from vbench.api import Estimate, display_scale, format_value, grouped, parse_size
from vbench_plugins.reports.charts import (
    PALETTE,
    TONE_COLOURS,
    height_of,
    label_below,
    legend,
    name_columns,
    name_rows,
    panels,
    wrapped,
)

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# A paper's figures, by the text that names each.
Marks = Mapping[str, float]
MARKERS = "osD^vP*X"
PAPER = {"color": "#111111", "linestyle": (0, (4, 2)), "linewidth": 0.9}
# With fewer points a line suggests a shape that nobody has seen.
CURVE_FROM = 4
# With more, the points' markers, intervals or bars would run together.
MOST_MARKED = 60


def _scale(estimates: Sequence[Estimate], what: str) -> tuple[float, str]:
    first = estimates[0]
    divisor, unit = display_scale(max(abs(e.value) for e in estimates), first.unit)
    label = f"{what} ({unit})" if unit else what
    return divisor, label + (f", {first.better} is better" if first.better else "")


def errors(estimates: Sequence[Estimate], divisor: float) -> list[list[float]]:
    return [
        [max(0, e.value - (e.value if e.low is None else e.low)) / divisor for e in estimates],
        [max(0, (e.value if e.high is None else e.high) - e.value) / divisor for e in estimates],
    ]


def _limits(estimates: Sequence[Estimate], marks: Marks, divisor: float) -> tuple[float, float]:
    """From zero. An interval that would dwarf the values is cut at the edge."""
    values = [*(e.value for e in estimates), *marks.values()]
    top = min(max(*values, *(e.high or 0 for e in estimates)), 1.5 * max(values))
    return min(0, 1.1 * min(values)) / divisor, max(0, top) * 1.12 / divisor or 1


def _style(number: int) -> dict[str, Any]:
    return {
        "color": PALETTE[number % len(PALETTE)],
        "marker": MARKERS[(number + number // len(PALETTE)) % len(MARKERS)],
        "linestyle": "-" if number < len(PALETTE) else "--",
        "markersize": 3,
        "linewidth": 1.1,
        "elinewidth": 0.7,
    }


def is_scale(labels: Collection[str]) -> bool:
    """Whether a sweep's labels are amounts, enough of them for a curve."""
    with contextlib.suppress(ValueError):
        amounts = list(map(parse_size, labels))
        return len(amounts) >= CURVE_FROM and amounts == sorted(amounts)
    return False


def bars(
    estimates: Sequence[Estimate],
    among: Sequence[Estimate],
    baseline: str,
    marks: Marks,
    what: str,
    leaders: Collection[int] = (),
) -> "Figure":
    """A bar for each variant, on a scale that suits all those that it is `among`."""
    figure, (axes,) = panels([""], [height_of([e.variant for e in estimates]) + 0.15])
    divisor, label = _scale(among, what)
    colours = [TONE_COLOURS["plain" if e.variant == baseline else "good"] for e in estimates]
    drawn = axes.barh(
        range(len(estimates)),
        [e.value / divisor for e in estimates],
        0.7,
        xerr=errors(estimates, divisor),
        color=colours,
        error_kw={"linewidth": 0.8},
    )
    texts = [format_value(e.value, e.unit) + (" ★" if id(e) in leaders else "") for e in estimates]
    axes.bar_label(drawn, texts, padding=3, fontsize=8)
    name_rows(axes, [e.variant for e in estimates])
    left, right = _limits(among, marks, divisor)
    axes.set_xlim(left, right * 1.25)
    axes.locator_params(axis="x", nbins=4)
    label_below(axes, label)
    legend(figure, {text: axes.axvline(value / divisor, **PAPER) for text, value in marks.items()})
    return figure


def against_axis(
    by_panel: Mapping[str, Sequence[Estimate]],
    axis: str,
    labels: Sequence[str],
    leaders: Collection[int],
    marks: Marks,
    what: str,
) -> "Figure":
    """Curves or groups of bars. `leaders` has the `id` of each estimate that leads at its point."""
    everything = [e for own in by_panel.values() for e in own]
    variants = list(dict.fromkeys(e.variant for e in everything))
    figure, all_axes = panels(list(by_panel), [1.9] * len(by_panel))
    divisor, label = _scale(everything, what)
    drawn, is_curve = {}, is_scale(labels)
    columns = {text: place for place, text in enumerate(labels)}
    for axes, estimates in zip(all_axes, by_panel.values(), strict=True):
        present = grouped(estimates, lambda e: e.variant)
        for slot, (variant, own) in enumerate(present.items()):
            number, width = variants.index(variant), 0.84 / max(2, len(present))
            shift = (slot - (len(present) - 1) / 2) * width
            places = [columns[e.params[axis]] for e in own]
            values, spans = [e.value / divisor for e in own], errors(own, divisor)
            if is_curve and len(labels) > MOST_MARKED:
                style = {key: _style(number)[key] for key in ("color", "linestyle", "linewidth")}
                (drawn[variant],) = axes.plot(places, values, **style)
                continue
            if is_curve:
                # A little apart, so that equal curves don't hide one another.
                nudged = [place + shift / 4 for place in places]
                drawn[variant] = axes.errorbar(nudged, values, spans, **_style(number))
                continue
            drawn[variant] = axes.bar(
                [place + shift for place in places],
                values,
                width,
                yerr=spans,
                color=PALETTE[number % len(PALETTE)],
                hatch="//" if number >= len(PALETTE) else None,
                error_kw={"linewidth": 0.7},
            )
            stars = ["★" if id(e) in leaders else "" for e in own]
            axes.bar_label(drawn[variant], stars, fontsize=8)
        drawn |= {text: axes.axhline(value / divisor, **PAPER) for text, value in marks.items()}
        name_columns(axes, labels)
        axes.set_ylim(_limits(estimates, marks, divisor))
        axes.set_ylabel(wrapped(label.replace(", ", "\n"), 30))
        axes.grid(axis="y", color="#e5e7eb")
    has_stars = not is_curve and any(id(e) in leaders for e in everything)
    all_axes[-1].set_xlabel(f"{axis} (★ has the best figure)" if has_stars else axis)
    legend(figure, drawn)
    return figure


def load_curves(pairs: Sequence[tuple[Estimate, Estimate]], axis: str) -> "Figure":
    """Each pair is the IOPS and the latency at one queue depth."""
    variants = grouped(pairs, lambda pair: pair[0].variant)
    figure, (axes,) = panels([""], [2.0])
    divisor, label = _scale([latency for _, latency in pairs], "mean latency")
    drawn = {}
    for number, (variant, own) in enumerate(variants.items()):
        rates, waits = [iops for iops, _ in own], [latency for _, latency in own]
        xs, ys = [e.value for e in rates], [e.value / divisor for e in waits]
        spans = errors(waits, divisor), errors(rates, 1)
        drawn[variant] = axes.errorbar(xs, ys, *spans, **_style(number))
        for estimate, place in (
            zip(rates, zip(xs, ys, strict=True), strict=True) if not number else ()
        ):
            axes.annotate(
                estimate.params[axis], place, (-3, 4), textcoords="offset points", ha="right"
            )
    axes.set_xlim(_limits([iops for iops, _ in pairs], {}, 1))
    axes.set_ylim(_limits([latency for _, latency in pairs], {}, divisor))
    axes.xaxis.set_major_formatter("{x:,.0f}")
    axes.locator_params(axis="x", nbins=4)
    axes.set(xlabel=f"IOPS, at each {axis}", ylabel=label.replace(", ", "\n"))
    axes.grid(color="#e5e7eb")
    legend(figure, drawn)
    return figure


def waterfall(
    ladders: Mapping[str, Sequence[Estimate]], tones: Mapping[int, str], what: str
) -> "Figure":
    """From the first rung's level, by each step, to the last. `tones` is by an estimate's `id`."""
    heights = [height_of([rung.variant for rung in own]) + 0.8 for own in ladders.values()]
    figure, all_axes = panels(list(ladders), heights)
    for axes, rungs in zip(all_axes, ladders.values(), strict=True):
        divisor, label = _scale(rungs, what)
        starts = [0.0, *(rung.value for rung in rungs[:-1]), 0.0]
        ends = [*rungs, rungs[-1]]
        for row, (start, end) in enumerate(zip(starts, ends, strict=True)):
            size, tone = end.value - start, tones.get(id(end), "plain")
            is_step = 0 < row < len(rungs)
            colour = TONE_COLOURS[tone] if is_step else "#9ca3af"
            face = "white" if is_step and tone == "plain" else colour
            axes.barh(
                row,
                size / divisor,
                0.7,
                start / divisor,
                color=face,
                edgecolor=colour,
                linewidth=0.6,
            )
            axes.errorbar(
                end.value / divisor, row, xerr=errors([end], divisor), color="#111", linewidth=0.7
            )
            text = ("+" if is_step and size > 0 else "") + format_value(size, end.unit)
            # Beside the plot, where no interval can run through it.
            beside = axes.get_yaxis_transform()
            axes.text(1.01, row, text, transform=beside, va="center", fontsize=8)
        name_rows(axes, [*(rung.variant for rung in rungs), "in the end"])
        axes.set_xlim(_limits(rungs, {}, divisor))
        axes.locator_params(axis="x", nbins=4)
        label_below(axes, label)
    return figure
