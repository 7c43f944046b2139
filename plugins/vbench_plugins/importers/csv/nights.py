"""Divides a CSV with a column of dates into runs, such as one for each night."""

import itertools
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime, time, timedelta
from typing import NamedTuple

from vbench.api import SAMPLE_COLUMNS, InputError, Run, grouped
from vbench_plugins.importers.csv import columns
from vbench_plugins.importers.csv.dates import dating_columns, read_dates
from vbench_plugins.importers.csv.grid import Grid
from vbench_plugins.importers.csv.limits import check_runs
from vbench_plugins.importers.csv.numbers import whole_number
from vbench_plugins.importers.csv.samples import flags_in, run_of
from vbench_plugins.importers.csv.table import CsvTable, is_date_heading

SERIES = ("variant", "workload", "case", "machine", "metric")
# Two of these on one day are two runs.
BUILD = re.compile(
    r"(git_)?(commit|sha|hash|rev|revision|build|pipeline)(_\w+)?|(job|run)_(id|number|no)"
)
# These may look like numbers, and are no metrics.
VERSION = re.compile(r"(\w+_)?(version|release)|kernel|qemu|libvirt")
# These may recur as the labels of a sweep do, and are none.
INCIDENTAL = re.compile(r"run|rep|repeat|trial|attempt|author|committer|weekday|message|subject")
# Rows that are further apart than this are never of one run.
LONGEST_GAP = timedelta(hours=12)
MOST_DAYS_OF_A_RUN = 4
ONLY_VARIANT = "imported"


class Row(NamedTuple):
    moment: datetime
    line: int
    cells: tuple[str, ...]


@dataclass
class Night:
    """The rows of one run."""

    rows: list[Row] = field(default_factory=list)

    @property
    def began(self) -> datetime:
        return self.rows[0].moment


class DatedTable:
    """A table's rows in the order of their dates, and what each of its further columns is."""

    def __init__(self, table: CsvTable, dating: Sequence[str]) -> None:
        self.table = table
        self._places = {heading: index for index, heading in enumerate(table.header)}
        dated = zip(read_dates(table, dating), table.grid.rows(), strict=True)
        self.rows = sorted(Row(moment, *row) for moment, row in dated)
        further = [h for h in table.header if h and h not in (*SAMPLE_COLUMNS, *dating)]
        labels = [heading for heading in further if not self._is_metric(heading)]
        self.axes = [heading for heading in labels if self._is_axis(heading)]
        # They describe a run, as its commit does.
        self.remarks = [heading for heading in labels if heading not in self.axes]
        self.builds = [h for h in self.remarks if BUILD.fullmatch(columns.plain(h))]

    def cells(self, row: Row, headings: Iterable[str]) -> tuple[str, ...]:
        """Its cells in those of the columns that the table has."""
        return tuple(row.cells[self._places[h]] for h in headings if h in self._places)

    def series(self, row: Row) -> tuple[str, ...]:
        return self.cells(row, (*SERIES, *self.axes))

    def sample(self, row: Row) -> tuple[str, ...]:
        return self.cells(row, (*SERIES, *self.axes, "iteration"))

    def _is_metric(self, heading: str) -> bool:
        name = columns.plain(heading)
        if is_date_heading(heading) and name != "time":
            return False
        if any(names.fullmatch(name) for names in (BUILD, VERSION, INCIDENTAL)):
            return False
        return self.table.is_wide and columns.may_be_metric(heading, self.table)

    def _is_axis(self, heading: str) -> bool:
        """Whether its labels name tests that take turns, and not states that follow one another."""
        name = columns.plain(heading)
        if columns.is_called_a_setting(heading):
            return True
        if is_date_heading(heading) or columns.REMARK.fullmatch(name) or INCIDENTAL.fullmatch(name):
            return False
        place = self._places[heading]
        for rows in grouped(self.rows, lambda row: self.cells(row, SERIES)).values():
            labels = [row.cells[place] for row in rows if row.cells[place]]
            if len(set(labels)) > 1 and len(list(itertools.groupby(labels))) >= 2 * len(
                set(labels)
            ):
                return True
            alike = grouped(rows, lambda row: (row.moment, self.cells(row, ["iteration"])))
            differ = (len({row.cells[place] for row in own}) > 1 for own in alike.values())
            if not BUILD.fullmatch(name) and any(differ):
                return True
        return False


def nights_of(table: CsvTable) -> dict[str, Run]:
    """The table's runs by their dates. Empty if it is the samples of a single run."""
    dating = dating_columns(table)
    if table.has_keys and (not dating or len(set(table.cells(dating[0]))) == 1 == len(dating)):
        return {}
    dated = DatedTable(table, dating)
    nights = _divided(dated)
    if table.has_keys and _is_one_long_run(dated, nights):
        return {}
    check_runs(table.path, len(nights))
    samples_table, night_of = _as_one_run(dated, nights, dating)
    whole = run_of(samples_table)
    samples = grouped(whole.samples, lambda sample: night_of[sample.iteration])
    # A night that lacks the headline must not make another metric the headline.
    headlines = {s.workload: s.metric for s in reversed(whole.samples) if s.valid}
    info = replace(
        whole.info,
        scenario={"report": {"headline": headlines}},
        notes=[*_reading(dated, dating), *whole.info.notes],
    )
    runs = {}
    for number, (name, night) in enumerate(zip(_names(nights), nights, strict=True)):
        flags = flags_in(cell for row in night.rows for cell in dated.cells(row, ["flags"]))
        remarks = {heading: _remark(dated, night, heading) for heading in dated.remarks}
        own = replace(info, started=night.began.isoformat(), flags=flags, inputs=remarks)
        runs[name] = Run(own, (), samples.get(number, []))
    return runs


def _divided(dated: DatedTable) -> list[Night]:
    """Rows may each have a time of their own, so a run goes on until a sample comes again."""
    nights: list[Night] = []
    # For each sample of the latest run, when it was taken and of which build.
    taken: dict[tuple[str, ...], object] = {}
    for row in dated.rows:
        sample = dated.sample(row)
        occasion = row.moment, dated.cells(row, dated.builds)
        is_apart = not nights or row.moment - nights[-1].rows[-1].moment > LONGEST_GAP
        if is_apart or taken.get(sample, occasion) != occasion:
            nights.append(Night())
            taken = {}
        nights[-1].rows.append(row)
        taken[sample] = occasion
    return nights


def _is_one_long_run(dated: DatedTable, nights: Sequence[Night]) -> bool:
    """Whether it has its variants on different days, or its iterations on a few."""
    days = Counter(one for night in nights for one in set(map(dated.series, night.rows)))
    is_counted_on = len(set(map(dated.sample, dated.rows))) == len(dated.rows)
    return max(days.values()) <= (MOST_DAYS_OF_A_RUN if is_counted_on else 1)


def _as_one_run(
    dated: DatedTable, nights: Sequence[Night], dating: Sequence[str]
) -> tuple[CsvTable, Mapping[int, int]]:
    """A table whose iterations are numbered through all nights, and the night of each.

    Read as a whole, all nights agree on the decimal mark, the units and the metrics.
    """
    table = dated.table
    left_out = ("variant", "iteration", *dating, *dated.remarks)
    kept = [index for index, heading in enumerate(table.header) if heading not in left_out]
    numbers: dict[tuple[int, int], int] = {}
    rows = []
    for place, night in enumerate(nights):
        repeats: Counter[tuple[str, ...]] = Counter()
        for row in night.rows:
            repeats[dated.series(row)] += 1
            (given,) = dated.cells(row, ["iteration"]) or [str(repeats[dated.series(row)])]
            if (iteration := whole_number(given)) is None:
                message = f"{table.path}:{row.line}: iteration is `{given:.40}`"
                raise InputError(message, "It must be a whole number.")
            number = numbers.setdefault((place, iteration), len(numbers))
            (variant,) = dated.cells(row, ["variant"]) or [ONLY_VARIANT]
            rows.append((row.line, (variant, str(number), *(row.cells[index] for index in kept))))
    headings = [table.header[index] for index in kept]
    headings = [columns.as_axis(h) if h in dated.axes else h for h in headings]
    subheader = ("", "", *(table.subheader[index] for index in kept)) if table.subheader else ()
    header = ["variant", "iteration", *headings]
    whole = replace(table, header=header, grid=Grid(sorted(rows)), subheader=subheader)
    return whole, {number: place for (place, _), number in numbers.items()}


def _names(nights: Sequence[Night]) -> list[str]:
    """Their dates, with the time or a count where a date has several."""
    days = Counter(night.began.date() for night in nights)
    names, seen = [], Counter[str]()
    for night in nights:
        name = f"{night.began:%Y-%m-%d}"
        if days[night.began.date()] > 1 and night.began.time() != time():
            name += f" {night.began:%H:%M:%S}"
        seen[name] += 1
        names.append(name if seen[name] == 1 else f"{name} #{seen[name]}")
    return names


def _remark(dated: DatedTable, night: Night, heading: str) -> str:
    cells = (cell for row in night.rows for cell in dated.cells(row, [heading]) if cell)
    return ", ".join(dict.fromkeys(cells)) or "-"


def _reading(dated: DatedTable, dating: Sequence[str]) -> list[str]:
    """How the columns were read."""
    notes = [f"The runs are told apart by {' and '.join(dating)}."]
    if dated.axes:
        axes = ", ".join(map(columns.axis_name, dated.axes))
        notes.append(f"Each label is followed by itself in: {axes}.")
    if dated.remarks:
        notes.append(f"Read as descriptions of a run: {', '.join(dated.remarks)}.")
    return notes
