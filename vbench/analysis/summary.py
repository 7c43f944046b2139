"""Each variant's level, and its change against the baseline."""

from collections import Counter
from collections.abc import Sequence

from vbench.analysis import intervals
from vbench.analysis.table import Column, Table
from vbench.model.run import Comparison, Estimate, Run, Summary
from vbench.model.samples import AGGREGATE

METHOD = (
    "Each iteration runs every variant once, in shuffled order. A change is the geometric mean of"
    " the ratios within iterations, with a t interval on their logarithms. The intervals of one"
    " metric hold together with 95% confidence (Bonferroni)."
)
MIN_PAIRS = 3


def summarise(run: Run) -> Summary:
    table = Table(sample for sample in run.samples if sample.machine == AGGREGATE)
    columns = _in_order(list(table), run)
    pairs = [
        (column, other)
        for column in columns
        if column.variant != run.info.baseline
        for other in table.counterparts(column, run.info.baseline)
        if column.values.keys() & other.values.keys()
    ]
    family = Counter(column.quantity.metric for column, _ in pairs)
    comparisons = [
        _compare(of, vs, intervals.ALPHA / family[of.quantity.metric]) for of, vs in pairs
    ]
    return Summary(run.info.flags, METHOD, list(map(_estimate, columns)), comparisons)


def _in_order(columns: Sequence[Column], run: Run) -> list[Column]:
    """As the scenario lists them, whatever order they ran in."""
    variants = {variant.name: place for place, variant in enumerate(run.info.variants)}
    labels = {
        axis: {label: place for place, label in enumerate(labels)}
        for axis, labels in run.info.axes.items()
    }
    metrics = {m: n for n, m in enumerate(dict.fromkeys(c.quantity.metric for c in columns))}

    def place(column: Column) -> tuple[object, ...]:
        point = [places.get(column.params.get(axis, ""), -1) for axis, places in labels.items()]
        workload, case, machine, metric = column.quantity
        return workload, case, metrics[metric], machine, point, variants[column.variant]

    return sorted(columns, key=place)


def _estimate(column: Column) -> Estimate:
    level = intervals.level(list(column.values.values()))
    n = len(column.values)
    return Estimate(*column.series(), column.variant, level.centre, n, level.low, level.high)


def _compare(of: Column, vs: Column, alpha: float) -> Comparison:
    pairs = [(value, vs.values[i]) for i, value in of.values.items() if i in vs.values]
    change = intervals.change(pairs, alpha)
    low, high = (change.low, change.high) if change else (None, None)
    if len(pairs) < MIN_PAIRS:
        verdict = "too few iterations"
    elif low is None or high is None or low <= 0 <= high:
        verdict = "no detectable difference"
    else:
        verdict = "better" if (low > 0) == (of.better == "higher") else "worse"
    return Comparison(
        *of.quantity,
        params={**vs.params, **of.params},
        unit=of.unit,
        better=of.better,
        variant=of.variant,
        baseline=vs.variant,
        value=intervals.level([pair[0] for pair in pairs]).centre,
        baseline_value=intervals.level([pair[1] for pair in pairs]).centre,
        n=len(pairs),
        change=change.centre if change else None,
        low=low,
        high=high,
        significant=verdict in ("better", "worse"),
        verdict=verdict,
    )
