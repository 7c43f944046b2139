"""Reads a column of numbers as a spreadsheet wrote it, in whichever locale."""

import functools
import math
import re

from vbench.api import InputError
from vbench_plugins.importers.csv.table import CsvTable

BLANKS = re.compile("[\\s'\u2019_]")
# One separator with three digits after it could be either kind.
AMBIGUOUS = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")
HUNDREDS = re.compile(r"[+-]?[1-9]\d\d")
# The usual kind, which needs no tidying.
PLAIN = re.compile(r"-?[0-9]{1,99}(?:\.[0-9]*)?")
WHOLE = re.compile(r"\d{1,9}([.,]0{1,2})?|\d([.,]\d{1,9})?[eE]\+?0{0,2}[0-8]")
OTHER = {".": ",", ",": "."}


def _tidy(text: str) -> str:
    return BLANKS.sub("", text).replace("\u2212", "-")


def decimal_mark(table: CsvTable) -> str:
    """Decided by the first value that can be read only one way."""
    doubtful: dict[str, tuple[int, str]] = {}
    # The metrics with a doubtful value such as 1.101, and those with one such as 991.
    in_doubt, in_hundreds = set(), set()
    if not re.search("[.,]", "".join(table.cells("value"))):
        return "."
    values = zip(table.lines, table.cells("metric"), map(_tidy, table.cells("value")), strict=True)
    for line, metric, cell in values:
        marks = re.findall("[.,]", cell)
        if AMBIGUOUS.fullmatch(cell):
            doubtful.setdefault(marks[0], (line, cell))
            in_doubt.add(metric)
        elif marks and is_number(cell):
            return str(OTHER[marks[-1]] if marks.count(marks[-1]) > 1 else marks[-1])
        elif HUNDREDS.fullmatch(cell):
            in_hundreds.add(metric)

    def refuse(mark: str, name: str) -> InputError:
        line, cell = doubtful[mark]
        message = f"{table.path}:{line}: the {name} in {cell} could mark decimals or thousands"
        hint = "Save it with a decimal point, commas between the cells, and none between thousands."
        return InputError(message, hint)

    if "," in doubtful:
        # Semicolons are what a spreadsheet resorts to where the comma is the decimal mark.
        if table.delimiter != ";" or in_doubt & in_hundreds:
            raise refuse(",", "comma")
        return ","
    if doubtful and table.delimiter != "," and (table.delimiter == ";" or in_doubt & in_hundreds):
        raise refuse(".", "point")
    return "."


def is_number(cell: str) -> bool:
    """With either decimal mark."""
    return any(_number(mark).fullmatch(_tidy(cell)) for mark in OTHER)


@functools.cache
def _number(mark: str) -> re.Pattern[str]:
    decimal, group = re.escape(mark), re.escape(OTHER[mark])
    whole = rf"(\d*|[1-9]\d{{0,2}}({group}\d{{2,3}})*{group}\d{{3}})"
    return re.compile(rf"[+-]?(?={decimal}?\d){whole}({decimal}\d*)?([eE][+-]?\d+)?")


def read_number(cell: str, mark: str) -> float | None:
    if mark == "." and PLAIN.fullmatch(cell):
        return float(cell)
    text = _tidy(cell)
    if not _number(mark).fullmatch(text):
        return None
    number = float(text.replace(OTHER[mark], "").replace(mark, "."))
    return number if math.isfinite(number) else None


@functools.lru_cache(maxsize=1 << 10)
def whole_number(cell: str) -> int | None:
    """A spreadsheet may have formatted it as 1,00 or 1E+00."""
    number = float(cell.replace(",", ".")) if WHOLE.fullmatch(cell) else None
    return int(number) if number is not None and number.is_integer() else None
