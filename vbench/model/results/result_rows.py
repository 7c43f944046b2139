"""The rows of a table of results, for the terminal and the reports alike."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from vbench.model.grouping import grouped
from vbench.model.results.summary import Comparison, Estimate
from vbench.model.spec.window import Point
from vbench.model.units import format_value


@dataclass(frozen=True)
class ResultRow:
    """One variant at one point. `figure` and `n` are those that its change was worked out from."""

    variant: str
    params: Point
    figure: str
    n: int
    comparison: Comparison | None = None
    is_baseline: bool = False


def result_rows(
    estimates: Sequence[Estimate], comparisons: Sequence[Comparison], baseline: str
) -> Iterator[ResultRow]:
    """For one quantity's estimates, and its comparisons with the baseline."""
    baseline = comparisons[0].baseline if comparisons else baseline
    baselines = [e for e in estimates if e.variant == baseline]
    baseline_counts = {frozenset(e.params.items()): e.n for e in baselines}
    by_point = grouped(comparisons, lambda c: (c.variant, frozenset(c.params.items())))
    fewest_axes = min((len(e.params) for e in estimates), default=0)
    wider = grouped((c for c in comparisons if len(c.params) > fewest_axes), lambda c: c.variant)
    for e in estimates:
        # A baseline with an axis of its own gives a comparison for each of that axis's labels.
        own = by_point.get((e.variant, frozenset(e.params.items()))) or [
            c for c in wider.get(e.variant, ()) if e.params.items() <= c.params.items()
        ]
        if not own:
            figure = format_value(e.value, e.unit)
            yield ResultRow(e.variant, e.params, figure, e.n, None, e.variant == baseline)
        for c in own:
            figure = format_value(c.value, c.unit)
            # The baseline's own row then shows iterations that this change leaves out.
            if c.n and c.n != baseline_counts.get(frozenset(c.params.items())):
                figure += f" against {format_value(c.baseline_value, c.unit)}"
            yield ResultRow(e.variant, c.params, figure, c.n or e.n, c)
