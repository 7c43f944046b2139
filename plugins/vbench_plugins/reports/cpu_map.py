"""Draws a host's CPUs, coloured by what runs on them."""

import itertools
from typing import TYPE_CHECKING

from vbench.api import KEPT, CpuMap
from vbench_plugins.reports.charts import PALETTE, WIDTH

if TYPE_CHECKING:
    from matplotlib.figure import Figure

IDLE = "#eef0f3"
COLOURS = {
    KEPT: "#111111",
    "emulator threads": "#b8bec8",
    "IOThreads": "#6b7280",
    "IRQs": "#d55e00",
}
CORES_IN_A_ROW, GAP, MAX_LEGEND = 32, 0.6, 12


def draw(cpus: CpuMap) -> "Figure":
    """A column for each core and a square for each thread, with gaps between L3 caches."""
    from matplotlib.figure import Figure
    from matplotlib.patches import Patch

    colours = itertools.cycle(PALETTE[:5])
    palette = {use: COLOURS.get(use) or next(colours) for use in cpus.uses}
    owners, squares, labels, y = cpus.owners(), [], {}, 0.0
    for number, caches in zip(cpus.node_numbers, cpus.nodes, strict=True):
        depth = max(len(core) for cache in caches for core in cache)
        labels[y + depth / 2] = f"node {number}"
        x, count = 0.0, 0
        for cache in caches:
            for core in cache:
                if count and count % CORES_IN_A_ROW == 0:
                    x, y = 0.0, y + depth + GAP / 2
                squares += [(x, y + thread, cpu) for thread, cpu in enumerate(core)]
                x, count = x + 1, count + 1
            x += GAP
        y += depth + 2 * GAP
    width = max(16.0, *(x + 1 for x, _, _ in squares))
    shown = [use for use in palette if use in owners.values()][-MAX_LEGEND:]
    height = y * (WIDTH - 0.8) / width + 0.45 + 0.22 * -(-len(shown) // 2)
    figure = Figure(figsize=(WIDTH, height), layout="constrained")
    axes = figure.subplots()
    xs, ys, numbers = zip(*squares, strict=True)
    faces = [palette.get(owners.get(cpu, ""), IDLE) for cpu in numbers]
    axes.bar(xs, 0.88, 0.88, ys, align="edge", color=faces)
    axes.set(xlim=(0, width), ylim=(y - GAP, 0), xticks=[], aspect="equal", frame_on=False)
    axes.set_yticks(list(labels), list(labels.values()))
    axes.tick_params(length=0)
    patches = [Patch(color=palette[use]) for use in shown]
    figure.legend(patches, shown, loc="outside lower center", ncols=2)
    return figure
