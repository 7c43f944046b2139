"""The table that a run ends with."""

from collections import Counter
from collections.abc import Iterator

from vbench.cli import terminal
from vbench.model.run import FLAGS, Comparison, Run, Summary
from vbench.model.spec import describe_point
from vbench.model.units import format_change, format_value

# Of each workload. The report has the others.
METRICS_SHOWN = 2


def closing_text(run: Run, summary: Summary) -> str:
    info = run.info
    parts = [info.title, *(f"{flag.upper()}: {FLAGS.get(flag, '')}" for flag in info.flags)]
    parts += _tables(run, summary)
    invalid = Counter((w.variant, w.reason) for w in run.windows if not w.valid)
    remarks = [*info.notes, *(f"Skipped {v.name}: {v.skipped}" for v in info.variants if v.skipped)]
    remarks += [
        f"{variant.name} lacks {', '.join(lack.partition(':')[0] for lack in variant.lacks)}"
        for variant in info.variants
        if variant.lacks and not variant.skipped
    ]
    remarks += [
        f"{count} invalid window{'s' * (count > 1)} of {variant}: {reason}"
        for (variant, reason), count in invalid.most_common(10)
    ]
    return "\n".join([*parts, *([""] if remarks else []), *remarks])


def _tables(run: Run, summary: Summary) -> Iterator[str]:
    changes = {
        (c.workload, c.case, c.metric, c.variant, describe_point(c.params)): c
        for c in summary.comparisons
    }
    blocks: dict[tuple[str, str], dict[str, list[list[str]]]] = {}
    for e in summary.estimates:
        point = describe_point(e.params)
        change = changes.get((e.workload, e.case, e.metric, e.variant, point))
        verdict = (
            _against(change) if change else ["", "", "baseline" * (e.variant == run.info.baseline)]
        )
        row = [point, e.variant, format_value(e.value, e.unit), str(e.n), *verdict]
        blocks.setdefault((e.workload, e.case), {}).setdefault(e.metric, []).append(row)
    for (workload, case), metrics in blocks.items():
        for metric, rows in list(metrics.items())[:METRICS_SHOWN]:
            yield "\n" + " ".join(filter(None, (workload, case, metric)))
            header = ["", "variant", "value", "n", "change", "95% interval", ""]
            yield terminal.table([header, *rows], right=(2, 3, 4))


def _against(comparison: Comparison) -> list[str]:
    change, low, high = comparison.change, comparison.low, comparison.high
    interval = (
        "" if low is None or high is None else f"{format_change(low)} to {format_change(high)}"
    )
    return ["" if change is None else format_change(change), interval, comparison.verdict]
