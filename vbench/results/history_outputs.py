"""A history's JSON, and where `vbench history --out` writes its files."""

import contextlib
import json
from dataclasses import asdict, dataclass

from vbench.model.errors import InputError
from vbench.model.results.history import History, PastRun
from vbench.results.folder import Folder
from vbench.results.outputs import Outputs
from vbench.results.stored import parse

RECORD = "history.json"


@dataclass(frozen=True)
class _Earlier:
    runs: list[PastRun]


def place_for(history: History, folder: Folder) -> Outputs:
    """A history takes the place of an earlier one that has any of its runs, as last night's has."""
    runs = [(run.name, run.date) for run in history.runs]
    earlier: set[tuple[str, str]] = set()
    with contextlib.suppress(OSError, InputError):
        earlier = {(run.name, run.date) for run in parse(_Earlier, folder.read(RECORD), "").runs}
    return Outputs(folder, "history", runs, is_reserved=not earlier.isdisjoint(runs))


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
