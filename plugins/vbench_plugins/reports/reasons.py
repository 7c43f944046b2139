"""A report's sections on what lies behind a difference: the counters, and the profiles."""

from collections import Counter
from collections.abc import Iterator, Mapping
from functools import partial
from typing import TYPE_CHECKING

from vbench.api import (
    Run,
    Summary,
    counted,
    describe_point,
    format_change,
    format_interval,
    format_value,
    grouped,
)
from vbench_plugins.reports.blocks import Block, Chart, Fold, Heading, Table, Text
from vbench_plugins.reports.charts import panels
from vbench_plugins.reports.wording import in_words, quantity

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Stacks = Mapping[str, int]
MOST_OPEN = 6
# A frame with a smaller share of the samples would be under a few pixels wide.
LEAST_SHARE, MOST_DEPTH = 0.004, 24
# How many letters fit across a whole flame graph.
LETTERS = 74


def moved_with(run: Run, summary: Summary) -> Iterator[Block]:
    if not summary.moved_with:
        return
    yield Text(
        "For each real difference, these counters moved with it. That suggests where to look, and"
        " proves no cause. The intervals of one difference's counters hold together."
    )
    blocks: list[list[Block]] = []
    for one in summary.moved_with:
        c = one.difference
        where = f" at {describe_point(c.params)}" if c.params else ""
        size = "" if c.change is None else f" {format_change(c.change)}"
        title = f"{c.variant} against {c.baseline}{where}: {in_words(c, summary)}{size}"
        rows = [
            [
                f"{quantity(moved)}, {moved.machine}",
                format_value(moved.baseline_value, moved.unit),
                format_value(moved.value, moved.unit),
                "" if moved.change is None else format_change(moved.change),
                format_interval(moved.low, moved.high),
            ]
            for moved in one.counters
        ]
        header = ["moved with it", c.baseline, c.variant, "change", "95% interval"]
        none = Text(f"None of the {counted(one.examined, 'counter')} clearly moved with it.")
        blocks.append([Heading(title), Table(header, rows, (1, 2, 3, 4)) if rows else none])
    yield from (block for own in blocks[:MOST_OPEN] for block in own)
    if rest := blocks[MOST_OPEN:]:
        yield Fold(f"{len(rest)} more differences", [block for own in rest for block in own])


def profiles(run: Run, summary: Summary) -> Iterator[Block]:
    if not run.profiles:
        return
    baseline = run.profiles.get(run.info.baseline)
    yield Text(
        "perf sampled QEMU in one more window of each variant, which is no part of the results. A"
        " frame's width is its share of that variant's samples. Orange frames have more samples"
        f" than in {run.info.baseline}, and blue ones fewer. One window is no test of either."
    )
    threads = {name: _by_thread(stacks) for name, stacks in run.profiles.items()}
    kinds = list(dict.fromkeys(kind for own in threads.values() for kind in own))
    rows = [[name, *(f"{own[kind]:,}" for kind in kinds)] for name, own in threads.items()]
    yield Table(["samples of", *kinds], rows, range(1, 1 + len(kinds)))
    for name, stacks in run.profiles.items():
        yield Heading(name)
        yield Chart(f"Profile of {name}", partial(flame_graph, stacks, baseline or stacks))


def _by_thread(stacks: Stacks) -> Counter[str]:
    kinds = grouped(stacks, lambda stack: stack.partition(";")[0])
    return Counter({kind: sum(stacks[stack] for stack in own) for kind, own in kinds.items()})


def _inclusive(stacks: Stacks) -> Counter[tuple[str, ...]]:
    """The samples of each frame, with those of all that it called."""
    counts: Counter[tuple[str, ...]] = Counter()
    for stack, count in stacks.items():
        frames = tuple(stack.split(";"))[:MOST_DEPTH]
        counts.update({frames[:depth]: count for depth in range(1, len(frames) + 1)})
    return counts


def flame_graph(stacks: Stacks, baseline: Stacks) -> "Figure":
    from matplotlib.colors import LinearSegmentedColormap

    own, other, total = _inclusive(stacks), _inclusive(baseline), sum(stacks.values())
    shown = sorted(frame for frame, count in own.items() if count >= LEAST_SHARE * total)
    depth = max(map(len, shown), default=1)
    figure, (axes,) = panels([""], [0.125 * depth])
    shades = LinearSegmentedColormap.from_list("", ["#7fb2e0", "#eceef1", "#f0994f"])
    # Where the next callee of each frame begins.
    free: dict[tuple[str, ...], float] = {(): 0.0}
    boxes = []
    for frame in shown:
        start = free[frame] = free[frame[:-1]]
        width = own[frame] / total
        free[frame[:-1]] += width
        growth = (own[frame] - other[frame]) / max(own[frame], other[frame])
        boxes.append((len(frame), width, start, shades((1 + growth) / 2)))
        if (room := int(width * LETTERS) - 1) > 2:
            name = frame[-1] if len(frame[-1]) <= room else frame[-1][: room - 1] + "…"
            axes.text(start + 0.003, len(frame), name, va="center", fontsize=6, family="monospace")
    if boxes:
        rows, widths, starts, colours = zip(*boxes, strict=True)
        axes.barh(rows, widths, 1, starts, color=colours, edgecolor="white", linewidth=0.4)
    axes.set(xlim=(0, 1), ylim=(0.5, depth + 0.5))
    axes.set_axis_off()
    return figure
