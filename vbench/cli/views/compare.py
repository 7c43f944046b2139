"""What `vbench compare --json` prints."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict

from vbench.analysis.across_runs.between_runs import RunComparison
from vbench.analysis.across_runs.differences import differences
from vbench.model.results.gate import Gate
from vbench.model.results.run import Run
from vbench.model.results.summary import ClaimResult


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
