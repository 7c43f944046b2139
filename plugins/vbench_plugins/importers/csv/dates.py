"""Reads a CSV's column of dates, however they are spelled."""

import re
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta

from dateutil import parser

from vbench.api import InputError
from vbench_plugins.importers.csv.table import CsvTable, is_date_heading

TIME_OF_DAY = re.compile(r"\d\d?:\d\d[\w:.+ -]*")
# The day and the month, in either order, and then the year.
YEAR_LAST = re.compile(r"(\d\d?)([./-]) ?(\d\d?)\2 ?(?:\d{4}|\d\d)(?!\d)")
SINCE_1970 = re.compile(r"(1\d{9})(?:\.\d+|\d{3})?")
# A spreadsheet's own count of days, which it saves if the cell has lost its format.
SERIAL = re.compile(r"[45]\d{4}(?:[.,]\d+)?")
SERIAL_EPOCH = datetime(1899, 12, 30, tzinfo=UTC)
HINT = "Write dates like 2026-03-11, or 2026-03-11 02:00."


def dating_columns(table: CsvTable) -> list[str]:
    """The column with the rows' dates, and any with their times of day. Empty if there is none."""
    first = {
        heading: next(filter(None, table.cells(heading)), "")
        for heading in filter(is_date_heading, table.header)
    }
    dates = [heading for heading, cell in first.items() if _is_date(heading, cell)]
    times = [heading for heading, cell in first.items() if TIME_OF_DAY.fullmatch(cell)]
    if dates and ":" not in first[dates[0]]:
        return [dates[0], *times[:1]]
    if first and not dates and not table.has_keys:
        heading, cell = next(iter(first.items()))
        raise _no_date(table, table.lines[0], heading, cell)
    return dates[:1]


def _is_date(heading: str, cell: str) -> bool:
    # A column `time` may say how long something took.
    if SERIAL.fullmatch(cell) and "dat" not in heading.lower():
        return False
    return any(_moment(cell, "", is_day_first) for is_day_first in (False, True))


def read_dates(table: CsvTable, headings: Sequence[str]) -> list[datetime]:
    """The moment of each row. One without a time zone counts as UTC."""
    rows = list(zip(*map(table.cells, headings), strict=True))
    lines: dict[tuple[str, ...], int] = {}
    for cells, line in zip(rows, table.lines, strict=True):
        lines.setdefault(cells, line)
    is_day_first = _is_day_first(table, {cells[0]: line for cells, line in lines.items()})
    moments = {}
    for cells, line in lines.items():
        moment = _moment(cells[0], "".join(cells[1:]), is_day_first)
        if moment is None:
            raise _no_date(table, line, headings[0], " ".join(cells))
        moments[cells] = moment
    return [moments[cells] for cells in rows]


def _no_date(table: CsvTable, line: int, heading: str, cell: str) -> InputError:
    return InputError(f"{table.path}:{line}: {heading} is `{cell:.40}`, which is no date", HINT)


def _is_day_first(table: CsvTable, lines: dict[str, int]) -> bool:
    """Whether 01/02/2026 is in February. A day past the 12th anywhere in the column settles it."""
    found = [(match, line) for cell, line in lines.items() if (match := YEAR_LAST.match(cell))]
    for match, _ in found:
        if match[2] == "." or int(match[1]) > 12:
            return True
        if int(match[3]) > 12:
            return False
    for match, line in found:
        if int(match[1]) != int(match[3]):
            message = f"{table.path}:{line}: {match[0]} could begin with the day or with the month"
            raise InputError(message, HINT)
    return False


def _moment(date: str, time: str, is_day_first: bool) -> datetime | None:
    if seconds := SINCE_1970.fullmatch(date):
        return datetime.fromtimestamp(int(seconds[1]), UTC)
    if SERIAL.fullmatch(date):
        return SERIAL_EPOCH + timedelta(seconds=round(86400 * float(date.replace(",", "."))))
    if year_last := YEAR_LAST.match(date):
        # dateutil would swap the two where the column's order makes no date of them.
        if int(year_last[3 if is_day_first else 1]) > 12:
            return None
    elif not re.search(r"\d{4}|[A-Za-z]{3}", date):
        return None
    options = {"dayfirst": is_day_first and bool(year_last), "tzinfos": _offset}
    try:
        # It fills in what is missing from `default`, so a whole date doesn't depend on that.
        one, other = (
            parser.parse(f"{date:.60} {time:.30}", default=datetime(year, month, month), **options)
            for year, month in ((2000, 1), (2004, 3))
        )
        is_whole = one == other and 1970 < one.year < 2200
    except (ValueError, ArithmeticError):
        return None
    return one.replace(tzinfo=one.tzinfo or UTC) if is_whole else None


def _offset(name: str | None, seconds: int | None) -> int:
    """A zone's name, such as CST, says too little, and the order of nights doesn't need it."""
    return seconds or 0
