"""Reads a column of numbers as a spreadsheet wrote it, in whichever locale."""

import functools
import math
import re
from collections.abc import Iterable

BLANKS = re.compile("[\\s'\u2019_]")
# One separator with three digits after it could be either kind.
AMBIGUOUS = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")
OTHER = {".": ",", ",": "."}


def _tidy(text: str) -> str:
    return BLANKS.sub("", text).replace("\u2212", "-")


def decimal_mark(cells: Iterable[str], delimiter: str) -> str | None:
    """Decided by the first cell that can be read only one way. None if that leaves it open."""
    doubtful = set()
    for cell in map(_tidy, cells):
        marks = re.findall("[.,]", cell)
        if AMBIGUOUS.fullmatch(cell):
            doubtful.add(marks[0])
        elif marks:
            return str(OTHER[marks[-1]] if marks.count(marks[-1]) > 1 else marks[-1])
    if "," not in doubtful:
        return "."
    # Semicolons are what a spreadsheet resorts to where the comma is the decimal mark.
    return "," if delimiter == ";" else None


@functools.cache
def _number(mark: str) -> re.Pattern[str]:
    decimal, group = re.escape(mark), re.escape(OTHER[mark])
    whole = rf"(\d*|[1-9]\d{{0,2}}({group}\d{{2,3}})*{group}\d{{3}})"
    return re.compile(rf"[+-]?(?={decimal}?\d){whole}({decimal}\d*)?([eE][+-]?\d+)?")


def read_number(cell: str, mark: str) -> float | None:
    text = _tidy(cell)
    if not _number(mark).fullmatch(text):
        return None
    number = float(text.replace(OTHER[mark], "").replace(mark, "."))
    return number if math.isfinite(number) else None
