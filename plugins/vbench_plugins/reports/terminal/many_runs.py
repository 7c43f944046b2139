"""What `vbench compare` and `vbench history` print."""

from collections.abc import Iterator, Sequence

from vbench.api import (
    MIN_RUNS,
    ComparedRun,
    History,
    RunInfo,
    counted,
    describe_point,
    format_change,
    format_interval,
    format_value,
    grouped,
    paragraph,
    text_table,
)
from vbench_plugins.reports.terminal.parts import (
    claim_lines,
    comparison_cells,
    narrow_table,
    outlier_lines,
)

MOST_LISTED = 12


def of_comparison(first: RunInfo, later: Sequence[ComparedRun]) -> Iterator[str]:
    for letter, info in {"A": first, **{run.letter: run.info for run in later}}.items():
        yield ", ".join([f"{letter}: {info.title}", *map(str.upper, info.flags)])
    for run in later:
        for title, alike in grouped(run.comparisons, lambda c: c.title).items():
            rows = [["", "variant", "A", run.letter, "n", "change", "95% interval", ""]]
            for c in alike:
                values = [format_value(value, c.unit) for value in (c.baseline_value, c.value)]
                cells = [c.variant, *values, str(c.n), *comparison_cells(c)]
                rows.append([describe_point(c.params), *cells])
            yield f"\n{title}\n{narrow_table(rows, right=(2, 3, 4, 5))}"
            yield from outlier_lines(alike)
        if run.differences:
            yield "\n" + text_table([["differs", "A", run.letter], *run.differences])
        else:
            yield "\nThe recorded environments are the same."
        if run.stands_for:
            yield f"\nFor the claims, A is taken to be {first.baseline}, and B {run.stands_for}."
            yield from claim_lines(run.claims)


def of_history(history: History) -> str:
    flags = dict.fromkeys(flag.upper() for run in history.runs for flag in run.flags)
    lines = [", ".join([f"{history.title}: {counted(len(history.runs), 'run')}", *flags])]
    if len(history.runs) < MIN_RUNS:
        lines.append(f"It takes {MIN_RUNS} runs to tell a step from the spread between runs.")
    elif not history.changes:
        lines.append("No step stands out from the spread between runs.")
    for place, changes in grouped(history.changes, lambda change: change.place).items():
        run = history.runs[place]
        day = "" if run.date[:10] in run.name else run.date[:10]
        lines.append(f"\nFrom {run.name} {day}".rstrip())
        for one in changes:
            size = f"{format_value(one.before, one.unit)} to {format_value(one.after, one.unit)}"
            if one.change is not None:
                size += f", {format_change(one.change)} ({format_interval(one.low, one.high)})"
            lines.append(paragraph(f"{one.verdict}: {one.name}, from {size}", "  "))
        rows = changes[0].environment
        for what, before, after in rows[:MOST_LISTED]:
            lines.append(paragraph(f"changed: {what}, from {before} to {after}", "  "))
        if rows[MOST_LISTED:]:
            lines.append(f"  and {len(rows) - MOST_LISTED} more, which --json lists")
        if not rows:
            lines.append("  Nothing that the runs record had changed.")
    odd = [
        f"{trend.name} in {history.runs[place].name}: "
        + format_value(trend.values[place], trend.unit)
        for trend in sorted(history.trends, key=lambda trend: not trend.is_headline)
        for place in reversed(trend.odd)
    ]
    if odd:
        lines.append("\nSet aside as odd runs, which are no steps:")
        lines += [f"  {line}" for line in odd[:MOST_LISTED]]
    if odd[MOST_LISTED:]:
        lines.append(f"  and {len(odd) - MOST_LISTED} more")
    return "\n".join(lines)
