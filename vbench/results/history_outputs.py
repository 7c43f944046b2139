"""Where `vbench history --out` writes its files."""

import contextlib
from dataclasses import dataclass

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
