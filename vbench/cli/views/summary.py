"""The tables and the answer that a run ends with."""

import shlex
import statistics
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

from vbench.cli.views import terminal
from vbench.model.grouping import grouped
from vbench.model.results.claims import EMULATED
from vbench.model.results.result_rows import result_rows
from vbench.model.results.run import FLAGS, Run, latest_attempts
from vbench.model.results.samples import AGGREGATE, is_cost
from vbench.model.results.summary import TOO_FEW, ClaimResult, Comparison, Summary
from vbench.model.spec.window import describe_point
from vbench.model.units import (
    counted,
    format_change,
    format_duration,
    format_interval,
    format_value,
)

# What to suggest to a run that has too few iterations to know its own noise.
FIRST_ITERATIONS = 5
MOST_CAUSES, MOST_NOTES = 10, 20


def closing_text(run: Run, summary: Summary) -> str:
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
    return "\n".join(
        [*parts, *([""] if remarks else []), *remarks, *_moved(summary), *_answers(summary)]
    )


def _tables(run: Run, summary: Summary) -> Iterator[str]:
    changes = grouped(summary.comparisons, lambda c: c.title)
    steps = {(c.title, c.variant, describe_point(c.params)): c for c in summary.steps}
    of_actions = {name for names in run.actions().values() for name in names}
    for title, estimates in grouped(summary.estimates, lambda e: e.title).items():
        first, compared = estimates[0], changes.get(title, [])
        if first.machine != AGGREGATE and not compared:
            continue
        is_headline = first.metric == summary.headlines[first.workload]
        is_shown = is_headline or first.metric in of_actions or (compared and is_cost(first.unit))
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
        yield f"\n{title}\n{terminal.narrow_table(rows, right=(2, 3, 4))}"
        yield from outlier_lines(compared)
        if rungs[1:]:
            yield f"\n{terminal.narrow_table(rungs, right=(3,))}"
            yield from outlier_lines([c for c in summary.steps if c.title == title])


def outlier_lines(compared: Sequence[Comparison]) -> Iterator[str]:
    for c in (c for c in compared if c.outliers):
        name = f"{c.variant} {describe_point(c.params)}".strip()
        yield terminal.paragraph(f"Left out of {name}, as far from the others: {c.left_out}", "")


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
            yield terminal.table(rows, right=(0, 1, 2), indent="  ")


def claim_lines(claims: Sequence[ClaimResult]) -> Iterator[str]:
    if claims:
        yield "\nClaims"
    groups = grouped(claims, lambda claim: (claim.verdict, _short_reason(claim)))
    for (verdict, reason), alike in groups.items():
        names = ", ".join(f"{c.id} (gate)" if c.gate else c.id for c in alike)
        yield terminal.paragraph(f"{verdict}: {names}", "  ")
        if reason:
            yield terminal.paragraph(reason, "      ")


def _short_reason(claim: ClaimResult) -> str:
    """Under emulation nothing else that a claim lacks matters. The report has the rest."""
    return EMULATED if claim.reason.startswith(EMULATED) else claim.reason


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
        yield terminal.paragraph(f"Against {c.baseline}, {name} moved with {', '.join(moves)}.", "")


def _answers(summary: Summary) -> Iterator[str]:
    for answer in summary.answers:
        yield f"\nThe answer for {answer.title}"
        yield from (terminal.paragraph(line, "  ") for line in answer.lines)


def extension_advice(run: Run, summary: Summary, folder: Path) -> str:
    """How to settle the headline comparisons that are still open. Empty if there is no way."""
    if not run.windows or not run.info.can_be_extended or run.info.shard:
        return ""
    done = len({window.iteration for window in run.windows})
    each = sum(window.seconds for window in run.windows) / done

    def offer(iterations: int) -> str:
        command = shlex.join(["vbench", "resume", str(folder), "--iterations", str(iterations)])
        return f"`{command}` takes about {format_duration((iterations - done) * each)}"

    headline = [c for c in summary.comparisons if c.family == "headline"]
    if done < FIRST_ITERATIONS and any(c.verdict == TOO_FEW for c in headline):
        return f"{offer(FIRST_ITERATIONS)}, and gives first verdicts and a measure of the noise."
    unsettled = sum(bool(c.needed_iterations or c.remedy) for c in headline)
    needed = sorted(c.needed_iterations for c in headline if c.needed_iterations and not c.remedy)
    return "\n".join(
        f"{offer(n)}, and should settle {sum(other <= n for other in needed)} of the"
        f" {counted(unsettled, 'open comparison')}."
        for n in dict.fromkeys([*needed[:1], *needed[-1:]])
    )


def comparison_cells(comparison: Comparison) -> list[str]:
    change = "" if comparison.change is None else format_change(comparison.change)
    return [change, format_interval(comparison.low, comparison.high), comparison.conclusion]
