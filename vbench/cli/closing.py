"""The table that a run ends with."""

from collections import Counter
from collections.abc import Iterator

from vbench.cli import terminal
from vbench.model.run import FLAGS, Run
from vbench.model.samples import AGGREGATE
from vbench.model.summary import Comparison, Estimate, Summary
from vbench.model.units import format_change, format_interval, format_value
from vbench.model.window import describe_point


def closing_text(run: Run, summary: Summary) -> str:
    info = run.info
    parts = [info.title, *(f"{flag.upper()}: {FLAGS.get(flag, '')}" for flag in info.flags)]
    parts += _tables(run, summary)
    if info.search:
        kept = info.search["kept"] if info.search["confirmed"] else ()
        rows = [[one["label"], f"{one['share']:.0%} of the gain"] for one in kept]
        rows += [[name, f"dropped: {why}"] for name, why in info.search["dropped"].items()]
        parts.append("\nThe search\n" + terminal.table(rows, indent="  "))
    invalid = Counter((w.variant, w.reason) for w in run.windows if not w.valid)
    remarks = [
        *run.software(),
        *info.notes,
        *(f"Skipped {v.name}: {v.skipped}" for v in info.variants if v.skipped),
    ]
    remarks += [
        f"{variant.name} lacks {', '.join(lack.partition(':')[0] for lack in variant.lacks)}"
        for variant in info.variants
        if variant.lacks and not variant.skipped
    ]
    remarks += [
        f"{count} invalid window{'s' * (count > 1)} of {variant}: {reason}"
        for (variant, reason), count in invalid.most_common(10)
    ]
    warnings = dict.fromkeys(
        [*(n for v in info.variants for n in v.notes), *(n for w in run.windows for n in w.notes)]
    )
    remarks += [f"Note: {warning}" for warning in list(warnings)[:8]]
    return "\n".join([*parts, *([""] if remarks else []), *remarks])


def _tables(run: Run, summary: Summary) -> Iterator[str]:
    def key(one: Comparison | Estimate) -> tuple[str, ...]:
        return (
            one.workload,
            one.case,
            one.machine,
            one.metric,
            one.variant,
            describe_point(one.params),
        )

    changes, steps = ({key(c): c for c in found} for found in (summary.comparisons, summary.steps))
    costs = {key(c)[:4] for c in summary.comparisons if c.family == "cost"}
    compared = {AGGREGATE, *(c.machine for c in summary.comparisons)}
    blocks: dict[tuple[str, ...], list[list[str]]] = {}
    for e in summary.estimates:
        is_cost = key(e)[:4] in costs
        if e.machine in compared and (
            e.metric == summary.headlines[e.workload] or is_cost or not run.windows
        ):
            change, step = changes.get(key(e)), steps.get(key(e))
            cells = (
                comparison_cells(change)
                if change
                else ["", "", "baseline" * (e.variant == summary.baseline)]
            )
            against = f"vs {step.baseline}: {' '.join(comparison_cells(step)[::2])}" if step else ""
            row = [key(e)[-1], e.variant, format_value(e.value, e.unit), str(e.n), *cells, against]
            blocks.setdefault(key(e)[:4], []).append(row)
    for title, rows in blocks.items():
        yield "\n" + " ".join(word for word in title if word not in ("", AGGREGATE))
        header = ["", "variant", "value", "n", "change", "95% interval", "", ""]
        yield terminal.table([header, *rows], right=(2, 3, 4))
    if summary.claims:
        claims = ([c.verdict, c.id + " (gate)" * c.gate, c.reason] for c in summary.claims)
        yield "\nClaims\n" + terminal.table(claims, indent="  ")


def comparison_cells(comparison: Comparison) -> list[str]:
    change = "" if comparison.change is None else format_change(comparison.change)
    return [change, format_interval(comparison.low, comparison.high), comparison.verdict]
