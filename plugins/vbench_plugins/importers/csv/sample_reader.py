"""Reads the samples in a table that has a row for each, and refuses those that make no sense."""

import functools
from collections.abc import Callable, Sequence
from typing import TypeVar

from vbench.api import AGGREGATE, MAX_VALUE, InputError, Point, Sample
from vbench_plugins.importers.csv.columns import axis_name, known_metric
from vbench_plugins.importers.csv.grid import are_all_different
from vbench_plugins.importers.csv.limits import check_series
from vbench_plugins.importers.csv.numbers import decimal_mark, read_number, whole_number
from vbench_plugins.importers.csv.table import CsvTable

# As spreadsheets of several languages spell them.
TRUTH = dict.fromkeys(("", "true", "1", "yes", "wahr", "vrai", "verdadero", "vero", "waar"), True)
TRUTH |= dict.fromkeys(("false", "0", "no", "falsch", "faux", "falso", "onwaar"), False)
DIRECTIONS = {word: word for word in ("", "higher", "lower")}
T = TypeVar("T")


class SampleReader:
    """It works on a column at a time, and reads each different cell only once."""

    def __init__(self, table: CsvTable, axes: Sequence[str], was_wide: bool) -> None:
        self._table = table
        self._axes = axes
        self._was_wide = was_wide

    def samples(self) -> list[Sample]:
        valid = self._read("valid", lambda cell: TRUTH.get(cell.lower()), "true or false")
        values = self._values(valid)
        iterations = self._read("iteration", whole_number, "a whole number")
        stated = self._read("better", lambda cell: DIRECTIONS.get(cell.lower()), "higher or lower")
        variants, metrics = (
            self._read(column, lambda cell: cell or None, "a name")
            for column in ("variant", "metric")
        )
        machines = self._read("machine", lambda cell: cell or AGGREGATE, "a name")
        workloads, cases, units = map(self._cells, ("workload", "case", "unit"))
        quantities = workloads, cases, machines, metrics
        self._check_series([variants, *quantities, *map(self._cells, self._axes)], iterations)
        self._check_units()
        better = self._directions(stated)
        rest = values, units, better, valid, self._points()
        return list(map(Sample, variants, iterations, *quantities, *rest))

    def _cells(self, heading: str) -> list[str]:
        table = self._table
        return table.cells(heading) if heading in table.header else [""] * len(table.lines)

    def _refusal(self, index: int, heading: str, wanted: str) -> InputError:
        table = self._table
        name = self._cells("metric")[index] if heading == "value" and self._was_wide else heading
        place = f"{table.path}:{table.lines[index]}"
        cell = self._cells(heading)[index]
        return InputError(f"{place}: {name} is `{cell:.40}`", f"It must be {wanted}.")

    def _read(self, heading: str, meaning: Callable[[str], T | None], wanted: str) -> list[T]:
        cells = self._cells(heading)
        meanings: dict[str, T] = {}
        for cell in dict.fromkeys(cells):
            if (found := meaning(cell)) is None:
                raise self._refusal(cells.index(cell), heading, wanted)
            meanings[cell] = found
        return list(map(meanings.__getitem__, cells))

    def _values(self, valid: Sequence[bool]) -> list[float]:
        mark, values = decimal_mark(self._table), list[float]()
        for cell, is_valid in zip(self._cells("value"), valid, strict=True):
            value = read_number(cell, mark)
            if is_valid and value is None:
                wanted = f"a number, here with `{mark}` before the decimals"
                raise self._refusal(len(values), "value", wanted)
            if is_valid and value and abs(value) > MAX_VALUE:
                wanted = f"less than {MAX_VALUE:g}, or the statistics would overflow"
                raise self._refusal(len(values), "value", wanted)
            values.append(value or 0.0)
        return values

    def _points(self) -> list[Point]:
        """Rows at one point share its dictionary."""
        names = list(map(axis_name, self._axes))

        @functools.cache
        def point(*labels: str) -> Point:
            return {name: label for name, label in zip(names, labels, strict=True) if label}

        if not names:
            return [point()] * len(self._table.lines)
        return list(map(point, *map(self._cells, self._axes)))

    def _check_series(self, names: Sequence[Sequence[str]], iterations: Sequence[int]) -> None:
        path, lines = self._table.path, self._table.lines
        check_series(path, len(set(zip(*names, strict=True))), len(set(self._cells("workload"))))
        if are_all_different([*names, iterations]):
            return
        seen: dict[object, int] = {}
        for identity, line in zip(zip(*names, iterations, strict=True), lines, strict=True):
            if (first := seen.setdefault(identity, line)) != line:
                hint = (
                    "Number the iterations apart, or add a column that says how they differ."
                    " Head a column of numbers like `depth (axis)`."
                )
                raise InputError(f"{path}:{line}: the same sample as on line {first}", hint)

    def _kinds(self, cells: Sequence[str]) -> dict[tuple[str, str, str], int]:
        """Each workload and metric with each of its cells there, and the line that first has it."""
        rows = zip(self._cells("workload"), self._cells("metric"), cells, strict=True)
        firsts: dict[tuple[str, str, str], int] = {}
        for kind, line in zip(rows, self._table.lines, strict=True):
            if kind not in firsts:
                firsts[kind] = line
        return firsts

    def _check_units(self) -> None:
        if "unit" not in self._table.header:
            return
        units: dict[tuple[str, str], str] = {}
        for (workload, metric, own), line in self._kinds(self._cells("unit")).items():
            if (unit := units.setdefault((workload, metric), own)) != own:
                message = f"{self._table.path}:{line}: the unit is `{own}` here, and `{unit}` above"
                raise InputError(message, "Convert them to one unit.")

    def _directions(self, stated: Sequence[str]) -> list[str]:
        """All of a metric's samples get one `better`: the file's, or else what vbench knows."""
        settled: dict[tuple[str, str], str] = {}
        firsts: dict[tuple[str, str], tuple[str, int]] = {}
        for (workload, metric, own), line in self._kinds(stated).items():
            known = known_metric(metric)
            settled.setdefault((workload, metric), known.better if known else "")
            if not own:
                continue
            better, first = firsts.setdefault((workload, metric), (own, line))
            if better != own:
                raise InputError(
                    f"{self._table.path}:{line}: the rows of {metric} disagree on `better`:"
                    f" it is {own} here, and {better} on line {first}",
                    "Give all of a metric's rows the same.",
                )
            settled[workload, metric] = own
        quantities = zip(self._cells("workload"), self._cells("metric"), strict=True)
        return list(map(settled.__getitem__, quantities))
