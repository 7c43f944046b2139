"""What `vbench compare` prints."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict

from vbench.analysis.across_runs.between_runs import RunComparison
from vbench.analysis.across_runs.differences import differences
from vbench.cli.views import terminal
from vbench.cli.views.summary import comparison_cells, outlier_lines
from vbench.model.grouping import grouped
from vbench.model.results.gate import Gate
from vbench.model.results.run import Run
from vbench.model.results.summary import ClaimResult
from vbench.model.spec.window import describe_point
from vbench.model.units import format_value


def as_text(runs: Mapping[str, Run], compared: Mapping[str, RunComparison]) -> Iterator[str]:
    """Both are by the runs' letters."""
    for letter, run in runs.items():
        yield ", ".join([f"{letter}: {run.info.title}", *map(str.upper, run.info.flags)])
    for letter, found in compared.items():
        for title, alike in grouped(found.comparisons, lambda c: c.title).items():
            rows = [["", "variant", "A", letter, "n", "change", "95% interval", ""]]
            for c in alike:
                values = [format_value(value, c.unit) for value in (c.baseline_value, c.value)]
                cells = [c.variant, *values, str(c.n), *comparison_cells(c)]
                rows.append([describe_point(c.params), *cells])
            yield f"\n{title}\n{terminal.narrow_table(rows, right=(2, 3, 4, 5))}"
            yield from outlier_lines(alike)
        if changed := differences(runs["A"].info, runs[letter].info):
            yield "\n" + terminal.table([["differs", "A", letter], *changed])
        else:
            yield "\nThe recorded environments are the same."


def as_record(
    names: Mapping[str, str],
    runs: Mapping[str, Run],
    compared: Mapping[str, RunComparison],
    claims: Sequence[ClaimResult],
    gate: Gate | None,
) -> str:
    def about(letter: str) -> dict[str, object]:
        info = runs[letter].info
        changed = differences(runs["A"].info, info)
        return {
            "run": names[letter],
            "date": info.started,
            "flags": info.flags,
            "differences": [
                dict(zip(("what", "first", "own"), row, strict=True)) for row in changed
            ],
            "gaps": list(map(str, compared[letter].gaps)) if letter in compared else [],
        }

    record = {
        "runs": list(map(about, runs)),
        "comparisons": [
            {"run": names[letter], **asdict(comparison)}
            for letter, found in compared.items()
            for comparison in found.comparisons
        ],
        "claims": list(map(asdict, claims)),
        "gate": asdict(gate) if gate else None,
    }
    return json.dumps(record, indent=1, ensure_ascii=False)
