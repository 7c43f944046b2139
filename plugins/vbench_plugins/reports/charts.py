"""Charts, drawn by matplotlib."""

import io
from collections.abc import Sequence
from typing import TYPE_CHECKING

from vbench.api import Estimate, describe_point, display_scale

if TYPE_CHECKING:
    from matplotlib.figure import Figure

BASELINE_COLOUR, COLOUR = "#8a919c", "#2f6fb3"


def levels(estimates: Sequence[Estimate], baseline: str, flags: Sequence[str]) -> "Figure":
    """One panel for each point, with a bar and its interval for each variant."""
    from matplotlib.figure import Figure  # slow to import

    panels: dict[str, list[Estimate]] = {}
    for estimate in estimates:
        panels.setdefault(describe_point(estimate.params), []).append(estimate)
    heights = [len(rows) + 2.5 for rows in panels.values()]
    figure = Figure(figsize=(6.4, 0.25 * sum(heights) + 0.4), layout="constrained")
    grid = figure.subplots(len(panels), squeeze=False, height_ratios=heights)
    for (axes,), (point, rows) in zip(grid, panels.items(), strict=True):
        top = max(row.value for row in rows)
        divisor, unit = display_scale(top, rows[0].unit)
        for place, row in enumerate(rows):
            colour = BASELINE_COLOUR if row.variant == baseline else COLOUR
            axes.barh(place, row.value / divisor, 0.65, color=colour)
            if row.low is not None and row.high is not None:
                axes.plot([row.low / divisor, row.high / divisor], [place] * 2, "|-", color="#111")
        axes.set_yticks(range(len(rows)), [row.variant for row in rows], parse_math=False)
        axes.invert_yaxis()
        axes.set_xlim(0, min(axes.get_xlim()[1], 2 * top / divisor) or 1)
        axes.set_title(point, loc="left", fontsize=10, parse_math=False)
        axes.set_xlabel(f"{rows[0].metric} ({unit}), {rows[0].better} is better", parse_math=False)
        axes.spines[["top", "right"]].set_visible(False)
    if flags:
        figure.suptitle(", ".join(flags), x=0.99, ha="right", fontsize=9, color="#9a4b00")
    return figure


def to_bytes(figure: "Figure", kind: str) -> bytes:
    import matplotlib

    output = io.BytesIO()
    metadata = dict.fromkeys(("Date", "Creator", "Format", "Type")) if kind == "svg" else None
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "vbench"}):
        figure.savefig(output, format=kind, dpi=150, metadata=metadata)
    return output.getvalue()
