"""The tables and the answer that a run ends with."""

import re
import statistics
from collections import Counter
from collections.abc import Iterator, Sequence

from vbench.api import (
    AGGREGATE,
    FLAGS,
    Run,
    Summary,
    counted,
    describe_point,
    format_change,
    format_value,
    grouped,
    is_cost,
    latest_attempts,
    paragraph,
    result_rows,
    text_table,
)
from vbench_plugins.monitors import memory
from vbench_plugins.reports import reproduction
from vbench_plugins.reports.terminal.parts import (
    claim_lines,
    comparison_cells,
    narrow_table,
    outlier_lines,
)
from vbench_plugins.reports.wording import ANSWER_COLUMNS, is_of_power, own_tunings

# A run has these only if it is about memory.
OF_MEMORY = {metric.name for metric in (memory.USED, memory.SWAPPED, memory.PRESSURE)}
MOST_CAUSES, MOST_NOTES = 10, 20


def of_run(run: Run, summary: Summary) -> str:
    info = run.info
    parts = [info.title, *(f"{flag.upper()}: {FLAGS.get(flag, '')}" for flag in info.flags)]
    parts += _curves(summary) if info.seeks_capacity else _tables(run, summary)
    parts += claim_lines(summary.claims)
    if info.search:
        kept = info.search["kept"] if info.search["confirmed"] else ()
        rows = [[one["label"], f"{one['share']:.0%} of the gain"] for one in kept]
        rows += [[name, f"dropped: {why}"] for name, why in info.search["dropped"].items()]
        rows[:0] = [
            [f"{info.search['per']}={one['level']}", f"{one['tuning']}: {one['why']}"]
            for one in info.search.get("policy", ())
        ]
        parts.append("\nThe search\n" + text_table(rows, indent="  "))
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
    omitted = {what: why for v in info.variants if not v.skipped for what, why in v.omitted.items()}
    remarks += [f"Left out {what}: {why}" for what, why in omitted.items()]
    remarks += [
        f"{counted(count, 'invalid window')} of {variant}: {reason}"
        for (variant, reason), count in invalid.most_common(MOST_CAUSES)
    ]
    if more := sum(count for _, count in invalid.most_common()[MOST_CAUSES:]):
        remarks.append(f"The report gives the causes of {counted(more, 'more invalid window')}.")
    if repeats := len(run.windows) - len(latest_attempts(run.windows)):
        remarks.append(f"Measured again after a failure: {counted(repeats, 'window')}.")
    warnings = dict.fromkeys(
        [*(n for v in info.variants for n in v.notes), *(n for w in run.windows for n in w.notes)]
    )
    remarks += [f"Note: {warning}" for warning in list(warnings)[:MOST_NOTES]]
    if more := len(list(warnings)[MOST_NOTES:]):
        remarks.append(f"The report has {counted(more, 'more note')}.")
    parts += [*([""] if remarks else []), *remarks, *_moved(summary), *_answers(summary)]
    parts += ("\n" + paragraph(line, "") for line in own_tunings(info))
    if run.original:
        parts += _reproduction(run.original, summary)
    return re.sub(r"\n{3,}", "\n\n", "\n".join(parts)).rstrip()


def _tables(run: Run, summary: Summary) -> Iterator[str]:
    changes = grouped(summary.comparisons, lambda c: c.title)
    steps = {(c.title, c.variant, describe_point(c.params)): c for c in summary.steps}
    asked = {name for names in run.actions().values() for name in names} | OF_MEMORY
    for title, estimates in grouped(summary.estimates, lambda e: e.title).items():
        first, compared = estimates[0], changes.get(title, [])
        if first.machine != AGGREGATE and not compared:
            continue
        is_headline = first.metric == summary.headlines[first.workload]
        is_spent = is_cost(first.unit) or is_of_power(first.unit)
        is_shown = is_headline or first.metric in asked or (compared and is_spent)
        if run.windows and not is_shown:
            continue
        rows = [["", "variant", "value", "n", "change", "95% interval", ""]]
        rungs = [["", "step", "from", "change", ""]]
        for row in result_rows(estimates, compared, summary.baseline):
            point = describe_point(row.params)
            if row.comparison:
                cells = comparison_cells(row.comparison)
            else:
                cells = ["", "", "baseline" if row.is_baseline else ""]
            if step := steps.get((title, row.variant, point)):
                change, _, conclusion = comparison_cells(step)
                rungs.append([point, row.variant, step.baseline, change, conclusion])
            rows.append([point, row.variant, row.figure, str(row.n), *cells])
        yield f"\n{title}\n{narrow_table(rows, right=(2, 3, 4))}"
        yield from outlier_lines(compared)
        if rungs[1:]:
            yield f"\n{narrow_table(rungs, right=(3,))}"
            yield from outlier_lines([c for c in summary.steps if c.title == title])


def _curves(summary: Summary) -> Iterator[str]:
    for one in summary.capacity:
        for curve in one.curves:
            rows = [[one.axis, curve.metric, "n", ""]]
            for load, points in grouped(curve.points, lambda point: point[0]).items():
                mean = statistics.fmean(figure for _, figure in points)
                mark = "capacity" if load == one.value else ""
                rows.append(
                    [f"{load:,.12g}", format_value(mean, curve.unit), str(len(points)), mark]
                )
            limit = format_value(curve.bound, curve.unit)
            yield f"\n{one.name}: {curve.workload} {curve.metric}, with its limit at {limit}"
            yield text_table(rows, right=(0, 1, 2), indent="  ")


def _moved(summary: Summary) -> Iterator[str]:
    """The largest moves, for the first few differences. The report has them all."""
    for one in [one for one in summary.moved_with if one.counters][:4]:
        c = one.difference
        counters = sorted(one.counters, key=lambda moved: -abs(moved.change or 1e9))[:4]
        moves = (
            f"{moved.case} {moved.metric} ".lstrip()
            + (moved.verdict if moved.change is None else format_change(moved.change))
            for moved in counters
        )
        name = f"{c.variant}'s {c.title} {describe_point(c.params)}".strip()
        yield paragraph(f"Against {c.baseline}, {name} moved with {', '.join(moves)}.", "")


def _answers(summary: Summary) -> Iterator[str]:
    for answer in summary.answers:
        yield f"\nThe answer for {answer.title}"
        lines = [paragraph(line, "  ") for line in answer.lines]
        if answer.rows:
            rows = [
                [r.point, r.variant, r.verdict, r.change, r.interval, r.cost, r.energy]
                for r in answer.rows
            ]
            lines.insert(1, _small_table(ANSWER_COLUMNS, rows, right=(3, 5, 6)))
        yield from lines


def _small_table(header: Sequence[str], rows: Sequence[Sequence[str]], right: Sequence[int]) -> str:
    """Between blank lines, and without the heading of a column that is empty."""
    names = [name if any(row[n] for row in rows) else "" for n, name in enumerate(header)]
    indented = [[f"  {row[0]}" if row[0] else "", *row[1:]] for row in rows]
    return f"\n{narrow_table([names, *indented], right)}\n"


def _reproduction(original: Run, summary: Summary) -> Iterator[str]:
    found = summary.reproduction
    yield f"\nThe reproduction\n{paragraph(reproduction.sentence(found), '  ')}"
    rows = [
        [reproduction.subject(one), one.variant, one.verdict]
        + [reproduction.in_brief(effect) for effect in (one.original, one.here)]
        for one in found
    ]
    if rows:
        yield _small_table(["", "variant", "verdict", "the original", "this run"], rows, ())
    yield from (paragraph(line, "  ") for line in reproduction.reasons(found))
    yield "\nWhat differs from the original"
    for kind, differences in reproduction.by_kind(summary.differences).items():
        if differences:
            yield f"  {kind.capitalize()}"
        for what, before, after in differences[: reproduction.MOST_LISTED]:
            yield paragraph(f"{what}: {before} in the original, and {after} here", "    ")
        if more := len(differences[reproduction.MOST_LISTED :]):
            yield f"    The report has {more} more."
    yield from (
        paragraph(line, "  ") for line in reproduction.sameness(original, summary.differences)
    )
