"""Tells what a CSV's further columns are: settings that were swept, remarks, or metrics."""

import itertools
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from vbench.api import KNOWN_METRICS, SAMPLE_COLUMNS, InputError, Metric, conversion_factor
from vbench_plugins.importers.csv.grid import are_all_different
from vbench_plugins.importers.csv.numbers import is_number
from vbench_plugins.importers.csv.table import CsvTable

METRICS = {metric.name: metric for metric in KNOWN_METRICS}
# What benchmarks' settings, and columns that only say when or why, are usually called.
SETTING = re.compile(
    r"bs|qd|rw|mtu|(io|queue)?_?depth|(block|io|message|msg|packet|frame)?_?size"
    r"|(n|num)?_?(jobs|threads|queues|v?cpus|cores|vms|guests|clients|conns|connections|streams)"
)
REMARK = re.compile(
    r"date|day|datetime|timestamp|started|seed|id|index|row|(note|comment|remark)s?"
)
MOMENT = re.compile(r"\d{1,4}[-./]\d\d?[-./]\d{1,4}\b.*|\d\d?:\d\d.*")
# Chinese and Japanese keyboards type brackets of full width.
OPENING, CLOSING = "([\uff08\uff3b", ")]\uff09\uff3d"
BRACKETS = re.compile(
    rf"(.+?)\s*[{re.escape(OPENING)}]([^{re.escape(OPENING + CLOSING)}]*)[{re.escape(CLOSING)}]"
)
AXIS = "axis"


def plain(name: str) -> str:
    """A heading in lower case, with underscores between its words."""
    return re.sub(r"[\s-]+", "_", name.lower())


def known_metric(name: str) -> Metric | None:
    return METRICS.get(plain(name))


def axis_name(heading: str) -> str:
    match = BRACKETS.fullmatch(heading)
    return match[1] if match and match[2].lower() == AXIS else heading


def as_axis(heading: str) -> str:
    """The heading that marks this column as an axis."""
    return f"{axis_name(heading)} ({AXIS})"


def is_called_a_setting(heading: str) -> bool:
    match = BRACKETS.fullmatch(heading)
    name = match[1] if match else heading
    return axis_name(heading) != heading or bool(SETTING.fullmatch(plain(name)))


class Columns:
    """The columns of a table that vbench gives no meaning of its own."""

    def __init__(self, table: CsvTable) -> None:
        self._table = table
        self.headings = [name for name in table.header if name and name not in SAMPLE_COLUMNS]

    def axes(self, headings: Sequence[str]) -> list[str]:
        """A column of remarks or times is no axis: as one, it would leave nothing to pair."""
        doubtful = [name for name in headings if not self._is_surely_axis(name)]
        axes = [name for name in headings if name not in doubtful]
        if not doubtful or self.tell_rows_apart(axes):
            return axes
        axes = list(headings)
        for name in sorted(doubtful, key=lambda name: -len(set(self._table.cells(name)))):
            without = [axis for axis in axes if axis != name]
            if self.tell_rows_apart(without):
                axes = without
        return axes

    def _is_surely_axis(self, heading: str) -> bool:
        if REMARK.fullmatch(plain(heading)):
            return False
        labels = set(self._table.cells(heading))
        # One label throughout names the point, as a run that swept a single value does.
        if len(labels) == 1:
            return True
        if len(labels) == len(self._table.lines) and not is_called_a_setting(heading):
            return False
        return not all(map(MOMENT.fullmatch, labels)) and self._is_swept(heading)

    def tell_rows_apart(self, headings: Iterable[str]) -> bool:
        standard = ("variant", "iteration", "workload", "case", "machine", "metric")
        names = [*(name for name in standard if name in self._table.header), *headings]
        return are_all_different(list(map(self._table.cells, names)))

    def _is_swept(self, heading: str) -> bool:
        """Whether the variants went through the same labels, whatever the iterations' numbers."""
        shared = self._shared_labels(heading, 1 if is_called_a_setting(heading) else 2)
        return len(list(itertools.islice(shared, 2))) == 2

    def _shared_labels(self, heading: str, least: int) -> Iterator[str]:
        """Those that several variants, or else the only one, have in so many iterations."""
        cells = self._table.cells
        wanted = min(2, len(set(cells("variant"))))
        iterations: dict[tuple[str, str], tuple[str, ...]] = {}
        variants = Counter[str]()
        rows = zip(cells("variant"), cells(heading), cells("iteration"), strict=True)
        for variant, label, iteration in rows:
            seen = iterations.get((variant, label), ())
            if label and len(seen) < least and iteration not in seen:
                iterations[variant, label] = (*seen, iteration)
                if len(seen) + 1 == least:
                    variants[label] += 1
                    if variants[label] == wanted:
                        yield label

    def is_grid(self, heading: str, least: int) -> bool:
        """Whether it has several labels, and all recur as a sweep's would."""
        labels = set(self._table.cells(heading)) - {""}
        return len(labels) > 1 and set(self._shared_labels(heading, least)) == labels


@dataclass(frozen=True)
class MetricColumn:
    heading: str
    metric: str
    unit: str


def may_be_metric(heading: str, table: CsvTable) -> bool:
    if is_called_a_setting(heading) or REMARK.fullmatch(plain(heading)):
        return False
    return bool(known_metric(_named(heading, table).metric)) or _holds_numbers(heading, table)


def metric_columns(table: CsvTable) -> list[MetricColumn]:
    """Of a table with a column for each metric. The first is the headline."""
    columns, metrics, doubtful = Columns(table), list[MetricColumn](), list[MetricColumn]()
    for heading in columns.headings:
        if may_be_metric(heading, table):
            column = _named(heading, table)
            (metrics if known_metric(column.metric) or column.unit else doubtful).append(column)
    measured = {column.heading for column in (*metrics, *doubtful)}
    labels = [heading for heading in columns.headings if heading not in measured]
    # Rows that nothing else tells apart must differ in a setting.
    grids = [column for column in doubtful if columns.is_grid(column.heading, 1)]
    if len(grids) == 1 and not columns.tell_rows_apart(labels):
        doubtful.remove(grids[0])
    is_told_apart = len(grids) < 2 or columns.tell_rows_apart(labels)
    for column in (column for column in doubtful if column in grids):
        if not is_told_apart or columns.is_grid(column.heading, 2):
            raise InputError(
                f"{table.path}: the column {column.heading} could be a setting or a metric",
                f"Head it `{column.heading} ({AXIS})`, or give its unit, as in"
                f" `{column.heading} (count)`.",
            )
    metrics += doubtful
    _check(metrics, table)
    # One that never varies within a variant is a poor headline, and may be a setting after all.
    return sorted(metrics, key=lambda c: (_is_steady(c, table), table.header.index(c.heading)))


def _named(heading: str, table: CsvTable) -> MetricColumn:
    """Its unit may be in brackets, in the row below, or the ending of a name that vbench knows."""
    column = MetricColumn(heading, heading, "")
    stem, _, ending = plain(heading).rpartition("_")
    if match := BRACKETS.fullmatch(heading):
        column = MetricColumn(heading, match[1], match[2].strip())
    elif stem in METRICS and conversion_factor(ending, METRICS[stem].unit):
        column = MetricColumn(heading, stem, ending)
    elif table.subheader:
        below = table.subheader[table.header.index(heading)]
        column = replace(column, unit=below.strip(f"{OPENING}{CLOSING} -"))
    known = known_metric(column.metric)
    return replace(column, metric=known.name) if known else column


def _holds_numbers(heading: str, table: CsvTable) -> bool:
    """A few cells that are none are slips, which are then refused by their line."""
    cells = Counter(cell for cell in table.cells(heading) if cell)
    words = [cell for cell in cells if not is_number(cell)]
    if any(re.fullmatch(r"\d+ ?[kmg]i?b?", word.lower()) and cells[word] > 1 for word in words):
        return False  # sizes, such as 512 beside 4k
    return bool(cells) and 2 * sum(cells[word] for word in words) <= cells.total()


def _is_steady(column: MetricColumn, table: CsvTable) -> bool:
    pairs = set(zip(table.cells("variant"), table.cells(column.heading), strict=True))
    return not known_metric(column.metric) and len(pairs) == len({name for name, _ in pairs})


def _check(metrics: Sequence[MetricColumn], table: CsvTable) -> None:
    if not metrics:
        hint = "Add metric and value, or a column of plain numbers for each metric."
        raise InputError(f"{table.path}: no column holds a metric's figures", hint)
    for name, count in Counter(column.metric for column in metrics).items():
        if count > 1:
            raise InputError(f"{table.path}: {count} columns hold {name}", "Remove or rename one.")
    for name in ("unit", "better"):
        if name in table.header and len(metrics) > 1:
            hint = "Put units in the headings, as in `latency (ms)`, or use metric and value."
            raise InputError(f"{table.path}: the column {name} could be of any metric", hint)
    for index in (index for index, name in enumerate(table.header) if not name and index):
        if all(map(is_number, table.grid.column(index))):
            raise InputError(
                f"{table.path}: column {index + 1} has figures and no name", "Name it."
            )
