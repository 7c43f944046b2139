"""samples.csv."""

import csv
import functools
import io
import re
from collections.abc import Iterable, Sequence

from vbench.model.samples import COLUMNS, Sample

FORMULA = re.compile(r"'*[=+\-@\t\r]")


@functools.lru_cache(maxsize=1 << 14)
def _as_text(cell: str) -> str:
    """A spreadsheet would run a cell that starts like a formula, and an apostrophe stops it."""
    is_number = re.fullmatch(r"[+-]?[\d.]+", cell)
    return f"'{cell}" if FORMULA.match(cell) and not is_number else cell


def render(samples: Iterable[Sample], axes: Sequence[str], flags: Sequence[str]) -> bytes:
    output = io.StringIO()
    writer = csv.writer(output, lineterminator="\n")
    writer.writerow([*COLUMNS, *map(_as_text, axes)])
    for s in samples:
        names = map(_as_text, (s.workload, s.case, s.machine, s.metric))
        figure = (repr(s.value), _as_text(s.unit), s.better, str(s.valid).lower(), " ".join(flags))
        point = (_as_text(s.params.get(axis, "")) for axis in axes)
        writer.writerow([_as_text(s.variant), s.iteration, *names, *figure, *point])
    return output.getvalue().encode()
