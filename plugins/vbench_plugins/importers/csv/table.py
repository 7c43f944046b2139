"""Finds the table in a CSV, however it was saved: its header, its delimiter and its rows."""

import csv
import itertools
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from vbench.api import SAMPLE_COLUMNS, InputError, from_cell, read_text
from vbench_plugins.importers.csv.grid import Grid, Row
from vbench_plugins.importers.csv.limits import MAX_SIZE, check_table

KEYS, FIGURE = ("variant", "iteration"), ("metric", "value")
MAX_PREAMBLE = 50
TOTALS = re.compile(r"(grand )?totals?|sum|mean|average|avg|median", re.IGNORECASE)
DATE_HEADING = re.compile(
    r"((run|start|build|commit|test)[ _-]?)?(date|time|date[ _/-]?time|timestamp)( ?\(.*\))?"
    r"|day|night|datum|(started|created)([ _]at)?",
    re.IGNORECASE,
)


@dataclass
class CsvTable:
    path: Path
    delimiter: str
    header: list[str]
    grid: Grid
    # The row below the header, if it holds no figure. It may give the columns' units.
    subheader: tuple[str, ...] = ()
    # What the user should know of how the file was read.
    notes: list[str] = field(default_factory=list)

    @property
    def is_wide(self) -> bool:
        """Whether it has a column for each metric, and not a row for each sample."""
        return "metric" not in self.header

    @property
    def has_keys(self) -> bool:
        """Whether it has variants and iterations. A history may have only dates."""
        return set(KEYS) <= set(self.header)

    @property
    def lines(self) -> list[int]:
        """For each row, its line in the file."""
        return self.grid.lines

    def cells(self, heading: str) -> list[str]:
        return self.grid.column(self.header.index(heading))


def is_date_heading(heading: str) -> bool:
    return bool(DATE_HEADING.fullmatch(heading))


def _counter(header: Sequence[str]) -> int:
    """The place of the column that every row of samples has a number in."""
    if "iteration" in header:
        return header.index("iteration")
    return next(index for index, heading in enumerate(header) if is_date_heading(heading))


def read_table(path: Path, may_be_dated: bool = False) -> CsvTable:
    """With `may_be_dated`, a column of dates can take the place of variant and iteration."""
    text = read_text(path, MAX_SIZE)
    start, delimiter, header = _find_header(
        itertools.islice(_lines(text), MAX_PREAMBLE), path, may_be_dated
    )
    # A spreadsheet may have saved a million rows of bare delimiters, which cost nothing.
    filled = sum(1 for _ in re.finditer(r"\w.*", text))
    check_table(path, rows=filled - 1, columns=len(header))
    grid = Grid(_rows(text, start, delimiter, header, path), _texts)
    table = CsvTable(path, delimiter, header, grid)
    _trim(table)
    if not table.lines:
        raise InputError(f"{path}: there are no samples below the header")
    return table


def _lines(text: str) -> Iterator[str]:
    """One at a time, since a list of them takes twice the memory of the text."""
    return map(re.Match.group, re.finditer(r".*\n|.+", text))


def _texts(cells: Sequence[str]) -> Iterable[str]:
    joined = "".join(cells)
    if joined.isascii() and joined.isprintable() and "'" not in joined:
        return map(str.strip, cells)  # which is all that `from_cell` would do, and quicker
    return map(from_cell, cells)


def _trim(table: CsvTable) -> None:
    """Leaves out a row of units below the header, and totals or remarks at the foot."""
    at = {name: index for index, name in enumerate(table.header)}
    figures = [at[name] for name in (at if table.is_wide else ("iteration", "value")) if name in at]
    first = 0
    for number, row in table.grid.rows():
        if any(re.match(r"[+-]?\d[^/]*$", row[index]) for index in figures):
            break
        table.subheader = table.subheader or row
        table.notes.append(f"Line {number} holds no figure, and was left out.")
        first += 1
    end = len(table.lines)
    for number, row in itertools.islice(table.grid.rows_from_the_end(), end - first):
        if not table.is_wide and not row[at["metric"]]:
            table.notes.append(f"Line {number} names no metric, and was left out.")
        elif table.is_wide and _is_footer(row, table.header):
            table.notes.append(f"Line {number} is a total or a remark, and was left out.")
        else:
            break
        end -= 1
    if end - first < len(table.lines):
        table.grid = Grid(itertools.islice(table.grid.rows(), first, end))


def _is_footer(row: Sequence[str], header: Sequence[str]) -> bool:
    if "variant" in header and TOTALS.fullmatch(row[header.index("variant")]):
        return True
    cell = row[_counter(header)]
    if cell[:1].isdigit():
        return False
    # A date may begin with its month's name.
    return "iteration" in header or not re.search(r"\d", cell) or sum(map(bool, row)) == 1


def _find_header(
    lines: Iterable[str], path: Path, may_be_dated: bool
) -> tuple[int, str, list[str]]:
    """It may lie below a title, and it shows the delimiter."""
    nearest: set[str] = set()
    has_dates = False
    for index, line in enumerate(lines):
        for delimiter in ",;\t|":
            cells = next(
                csv.reader([line[:10_000]], delimiter=delimiter, skipinitialspace=True), []
            )
            names = [n.lower() if n.lower() in SAMPLE_COLUMNS else n for n in map(from_cell, cells)]
            found = {*KEYS, *FIGURE} & set(names)
            nearest = max(nearest, found, key=len)
            is_dated = _is_dated_header(names)
            has_dates |= is_dated
            if found not in ({*KEYS}, {*KEYS, *FIGURE}) and not (is_dated and may_be_dated):
                continue
            for name in (name for name in names if name and names.count(name) > 1):
                raise InputError(
                    f"{path}:{index + 1}: two columns are called {name}", "Remove one."
                )
            return index, delimiter, names
    needed = (*KEYS, *FIGURE) if nearest & set(FIGURE) else KEYS
    missing = ", ".join(name for name in needed if name not in nearest)
    hint = (
        "The header needs variant and iteration, with metric and value or a column for each metric."
    )
    if may_be_dated:
        hint += " A column `date` can take the place of the first two."
    elif has_dates:
        hint += " If each date is a run, use `vbench history`."
    raise InputError(f"{path}: no column for {missing}", hint)


def _is_dated_header(names: Sequence[str]) -> bool:
    """A line above the table, such as `Date,2026-03-11`, has a figure beside that word."""
    others = [name for name in names if name and not is_date_heading(name)]
    has_words = any(not name[0].isdigit() for name in others)
    has_both_or_neither = ("metric" in names) == ("value" in names)
    return any(map(is_date_heading, names)) and has_words and has_both_or_neither


def _rows(text: str, start: int, delimiter: str, header: list[str], path: Path) -> Iterator[Row]:
    """Their cells are as the file has them."""
    body = itertools.islice(_lines(text), start + 1, None)
    width, counter = len(header), _counter(header)
    reader = csv.reader(body, delimiter=delimiter, skipinitialspace=True)
    try:
        for cells in reader:
            number = start + 1 + reader.line_num
            is_usual = len(cells) == width and cells[counter][:1].isdigit()
            if is_usual or _is_row(list(map(from_cell, cells)), header, f"{path}:{number}"):
                yield number, cells if is_usual else (cells + [""] * width)[:width]
    except csv.Error as error:
        raise InputError(f"{path}:{start + 1 + reader.line_num}: {error}") from None


def _is_row(texts: list[str], header: Sequence[str], place: str) -> bool:
    """An empty line is none, and nor is the header again."""
    if any(texts[len(header) :]):
        hint = "If its numbers have decimal commas, save it with semicolons."
        raise InputError(f"{place}: more cells than the header has columns", hint)
    row, counter = (texts + [""] * len(header))[: len(header)], _counter(header)
    if row[counter].lower() == header[counter].lower():
        _check_repeated_header(row, header, place)
        return False
    return any(texts)


def _check_repeated_header(row: Sequence[str], header: Sequence[str], place: str) -> None:
    """Files that were joined each bring one. A row may stop short, and must not change columns."""
    if any(cell and cell.lower() != name.lower() for cell, name in zip(row, header, strict=True)):
        hint = "Give the joined files the same columns, in the same order."
        raise InputError(f"{place}: this header differs from the first", hint)
