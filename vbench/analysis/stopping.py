"""When a run has iterations enough. It looks at widths alone, never at which side wins."""

from vbench.analysis import intervals
from vbench.analysis.comparisons import compare_all, error_rate
from vbench.analysis.table import Table
from vbench.model.run import Run

# With fewer, a narrow interval is too often luck.
EARLIEST_STOP = 5


def is_precise(run: Run, iterations: int, least: int, precision: float) -> bool:
    if iterations < max(least, EARLIEST_STOP):
        return False
    table = Table(run)
    headline = [c for c in compare_all(table, run.info) if c.family == "headline"]
    spans = [
        (1 + c.low, 1 + c.change, 1 + c.high)
        if c.change is not None
        and c.low is not None
        and c.high is not None
        and c.n >= EARLIEST_STOP
        else None
        for c in headline
    ]
    # With nothing to compare, it is the levels that must be precise.
    for column in () if headline else table.totals():
        if column.quantity.metric == table.headlines[column.quantity.workload]:
            level = intervals.level(list(column.values.values()), error_rate(run.info))
            spans.append(
                None
                if level.low is None or level.high is None
                else (level.low, level.centre, level.high)
            )
    return bool(spans) and all(
        span and span[2] - span[0] <= 2 * precision * abs(span[1]) for span in spans
    )
