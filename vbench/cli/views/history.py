"""What `vbench history` prints."""

import json
from dataclasses import asdict

from vbench.analysis.across_runs.steps import MIN_RUNS
from vbench.cli.views import terminal
from vbench.model.grouping import grouped
from vbench.model.results.history import History
from vbench.model.units import counted, format_change, format_interval, format_value


def as_record(history: History) -> str:
    record = {
        "runs": [asdict(run) for run in history.runs],
        "changes": [asdict(change) for change in history.changes],
        "odd": [
            {"run": history.runs[place].name, "name": trend.name, "value": trend.values[place]}
            for trend in history.trends
            for place in trend.odd
        ],
        "gate": asdict(history.gate) if history.gate else None,
        "method": history.method,
    }
    return json.dumps(record, indent=1, ensure_ascii=False)


def as_text(history: History) -> str:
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
            lines.append(terminal.paragraph(f"{one.verdict}: {one.name}, from {size}", "  "))
        rows = changes[0].environment
        for what, before, after in rows[: terminal.MAX_PROBLEMS]:
            lines.append(terminal.paragraph(f"changed: {what}, from {before} to {after}", "  "))
        if rows[terminal.MAX_PROBLEMS :]:
            lines.append(f"  and {len(rows) - terminal.MAX_PROBLEMS} more, which --json lists")
        if not rows:
            lines.append("  Nothing that the runs record had changed.")
    odd = [
        f"{trend.name} in {history.runs[place].name}: "
        + format_value(trend.values[place], trend.unit)
        for trend in sorted(history.trends, key=lambda trend: not trend.is_headline)
        for place in reversed(trend.odd)
    ]
    if odd:
        lines.append("\nSet aside as odd runs, which are no steps:" + terminal.listed(odd))
    return "\n".join(lines)
