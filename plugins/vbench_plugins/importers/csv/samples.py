"""Turns a CSV's table into the samples of a run."""

import functools
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from vbench.api import (
    AGGREGATE,
    FLAGS,
    MAX_VALUE,
    InputError,
    Point,
    Run,
    RunInfo,
    Sample,
    VariantInfo,
)
from vbench_plugins.importers.csv.columns import (
    Columns,
    MetricColumn,
    axis_name,
    known_metric,
    metric_columns,
)
from vbench_plugins.importers.csv.limits import check_table, within_limits
from vbench_plugins.importers.csv.numbers import decimal_mark, read_number
from vbench_plugins.importers.csv.table import CsvTable

# As spreadsheets of several languages spell them.
TRUTH = dict.fromkeys(("", "true", "1", "yes", "wahr", "vrai", "verdadero", "vero", "waar"), True)
TRUTH |= dict.fromkeys(("false", "0", "no", "falsch", "faux", "falso", "onwaar"), False)
# A lookup, so that a million samples share three strings.
DIRECTIONS = {word: word for word in ("", "higher", "lower")}
WHOLE = re.compile(r"\d{1,9}([.,]0{1,2})?|\d([.,]\d{1,9})?[eE]\+?0{0,2}[0-8]")


def run_of(table: CsvTable) -> Run:
    """The run that the table holds. It uses the table's rows up."""
    path = table.path
    metrics = metric_columns(table) if table.is_wide else []
    columns, measured = Columns(table), {column.heading for column in metrics}
    labels = [heading for heading in columns.headings if heading not in measured]
    axes = columns.axes(labels)
    notes = table.notes
    notes += [
        f"The column {name} tells no samples apart, and was left out."
        for name in labels
        if name not in axes
    ]
    # An empty cell gives no sample, and must change neither the baseline nor a headline.
    listed = dict.fromkeys(table.cells("variant"))
    if metrics:
        notes.append(f"Read as metrics: {', '.join(column.metric for column in metrics)}.")
        table = _one_row_for_each_sample(table, metrics)
    if not table.rows:
        raise InputError(f"{path}: there are no samples below the header")
    reader = _SampleReader(table, axes, bool(metrics))
    flags = flags_in(table.cells("flags") if "flags" in table.header else ())
    numbers = [number for number, _ in table.rows]
    # Each row goes as its sample comes, so that the two are never in memory together.
    table.rows.reverse()
    samples = list(within_limits(path, (reader.sample(*table.rows.pop()) for _ in numbers)))
    _refuse_clashes(samples, numbers, path)
    _settle_directions(samples, numbers, path)
    sampled = {sample.variant for sample in samples}
    variants = [name for name in listed if name in sampled]
    info = RunInfo(
        title="Imported samples",
        baseline=variants[0],
        variants=[VariantInfo(name) for name in variants],
        status="imported",
        flags=flags,
        axes={
            axis: list(dict.fromkeys(s.params[axis] for s in samples if axis in s.params))
            for axis in map(axis_name, axes)
        },
        notes=[*notes, *_slips(samples), *_invalid(samples)],
    )
    _put_headlines_first(samples, [column.metric for column in metrics])
    return Run(info, (), samples)


def flags_in(cells: Iterable[str]) -> list[str]:
    marked = set(re.findall(r"\w+", " ".join(set(cells)).lower()))
    return [flag for flag in FLAGS if flag in marked]


def _put_headlines_first(samples: list[Sample], columns: Sequence[str]) -> None:
    """A workload's headline is the metric of its first valid sample, so that one is moved up.

    It should be the first of `columns` that the workload has, or else the first in the file.
    """
    # By workload and metric, in the file's order: the place of its first valid sample.
    places: dict[str, dict[str, int | None]] = {}
    for index, sample in enumerate(samples):
        if sample.workload not in places:
            places[sample.workload] = dict.fromkeys(columns)
        own = places[sample.workload]
        if own.setdefault(sample.metric, None) is None and sample.valid:
            own[sample.metric] = index
    for own in places.values():
        if valid := [index for index in own.values() if index is not None]:
            first, headline = min(valid), valid[0]
            samples[first], samples[headline] = samples[headline], samples[first]


def _one_row_for_each_sample(table: CsvTable, metrics: Sequence[MetricColumn]) -> CsvTable:
    """An empty cell is a figure that wasn't taken."""
    places = [(table.header.index(column.heading), column) for column in metrics]
    taken = {index for index, _ in places}
    kept = [index for index in range(len(table.header)) if index not in taken]
    header = [*(table.header[index] for index in kept), "metric", "value"]
    has_units = "unit" in header
    figures = sum(bool(row[index]) for _, row in table.rows for index in taken)
    check_table(table.path, rows=figures, columns=len(header))
    rows = []
    for number, row in table.rows:
        common = tuple(row[index] for index in kept)
        is_invalid = "valid" in header and not TRUTH.get(common[header.index("valid")].lower())
        for index, column in places:
            if row[index] or is_invalid:
                own = (*common, column.metric, row[index])
                rows.append((number, own if has_units else (*own, column.unit)))
    return replace(table, header=header if has_units else [*header, "unit"], rows=rows)


class _SampleReader:
    def __init__(self, table: CsvTable, axes: Sequence[str], was_wide: bool) -> None:
        self._table = table
        self._axes = {heading: axis_name(heading) for heading in axes}
        self._was_wide = was_wide
        self._mark = decimal_mark(table)
        # Rows at one point share its dictionary.
        self._points: dict[tuple[str, ...], Point] = {}

    def sample(self, line: int, cells: Sequence[str]) -> Sample:
        row = dict(zip(self._table.header, cells, strict=True))

        def refuse(column: str, wanted: str) -> InputError:
            name = row["metric"] if column == "value" and self._was_wide else column
            message = f"{self._table.path}:{line}: {name} is `{row[column]:.40}`"
            return InputError(message, f"It must be {wanted}.")

        value, iteration = read_number(row["value"], self._mark), whole_number(row["iteration"])
        valid, better = TRUTH.get(row.get("valid", "").lower()), row.get("better", "").lower()
        if valid is None:
            raise refuse("valid", "true or false")
        if value is None and valid:
            raise refuse("value", f"a number, here with `{self._mark}` before the decimals")
        if value and abs(value) > MAX_VALUE and valid:
            raise refuse("value", f"less than {MAX_VALUE:g}, or the statistics would overflow")
        if iteration is None:
            raise refuse("iteration", "a whole number")
        if better not in DIRECTIONS:
            raise refuse("better", "higher or lower")
        for column in ("variant", "metric"):
            if not row[column]:
                raise refuse(column, "a name")
        return Sample(
            variant=row["variant"],
            iteration=iteration,
            workload=row.get("workload", ""),
            case=row.get("case", ""),
            machine=row.get("machine") or AGGREGATE,
            metric=row["metric"],
            value=value or 0.0,
            unit=row.get("unit", ""),
            better=DIRECTIONS[better],
            valid=valid,
            params=self._point(row),
        )

    def _point(self, row: Mapping[str, str]) -> Point:
        labels = tuple(row[heading] for heading in self._axes)
        if labels not in self._points:
            self._points[labels] = {axis: row[h] for h, axis in self._axes.items() if row[h]}
        return self._points[labels]


@functools.lru_cache(maxsize=1 << 10)
def whole_number(cell: str) -> int | None:
    """A spreadsheet may have formatted it as 1,00 or 1E+00."""
    number = float(cell.replace(",", ".")) if WHOLE.fullmatch(cell) else None
    return int(number) if number is not None and number.is_integer() else None


def _refuse_clashes(samples: Sequence[Sample], numbers: Sequence[int], path: Path) -> None:
    seen: dict[object, int] = {}
    units: dict[tuple[str, str], str] = {}
    for s, number in zip(samples, numbers, strict=True):
        identity = s.variant, s.iteration, s.workload, s.case, s.machine, s.metric, id(s.params)
        first = seen.setdefault(identity, number)
        if first != number:
            hint = (
                "Number the iterations apart, or add a column that says how they differ."
                " Head a column of numbers like `depth (axis)`."
            )
            raise InputError(f"{path}:{number}: the same sample as on line {first}", hint)
        unit = units.setdefault((s.workload, s.metric), s.unit)
        if unit != s.unit:
            message = f"{path}:{number}: the unit is `{s.unit}` here, and `{unit}` above"
            raise InputError(message, "Convert them to one unit.")


def _settle_directions(samples: list[Sample], numbers: Sequence[int], path: Path) -> None:
    """Gives all of a metric's samples one `better`: the file's, or else what vbench knows."""
    stated: dict[tuple[str, str], tuple[str, int]] = {}
    for sample, number in zip(samples, numbers, strict=True):
        if sample.better:
            better, line = stated.setdefault(
                (sample.workload, sample.metric), (sample.better, number)
            )
            if better != sample.better:
                raise InputError(
                    f"{path}:{number}: the rows of {sample.metric} disagree on `better`:"
                    f" it is {sample.better} here, and {better} on line {line}",
                    "Give all of a metric's rows the same.",
                )
    settled = {quantity: better for quantity, (better, _) in stated.items()}
    for index, sample in enumerate(samples):
        quantity = sample.workload, sample.metric
        if quantity not in settled:
            known = known_metric(sample.metric)
            settled[quantity] = known.better if known else ""
        if sample.better != settled[quantity]:
            samples[index] = replace(sample, better=settled[quantity])


def _slips(samples: Sequence[Sample]) -> Iterator[str]:
    for column in ("variant", "workload", "metric"):
        spellings: dict[str, str] = {}
        for name in dict.fromkeys(getattr(sample, column) for sample in samples):
            if (first := spellings.setdefault(name.casefold().rstrip("."), name)) != name:
                yield f"`{first}` and `{name}` count as two {column}s. Is one a slip?"


def _invalid(samples: Sequence[Sample]) -> Iterator[str]:
    invalid = Counter(sample.variant for sample in samples if not sample.valid)
    totals = Counter(sample.variant for sample in samples) if invalid else invalid
    for variant, count in invalid.items():
        which = (
            "every sample" if count == totals[variant] else f"{count} of {totals[variant]} samples"
        )
        yield f"Marked invalid, and left out: {which} of {variant}."
