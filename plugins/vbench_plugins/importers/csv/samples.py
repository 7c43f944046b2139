"""Turns a CSV's table into a run."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from vbench.api import FLAGS, InputError, Run, RunInfo, Sample, VariantInfo
from vbench_plugins.importers.csv.columns import Columns, MetricColumn, axis_name, metric_columns
from vbench_plugins.importers.csv.grid import Grid, Row
from vbench_plugins.importers.csv.limits import check_table
from vbench_plugins.importers.csv.sample_reader import TRUTH, SampleReader
from vbench_plugins.importers.csv.table import CsvTable


def run_of(table: CsvTable) -> Run:
    """The run that the table holds."""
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
    if not table.lines:
        raise InputError(f"{path}: there are no samples below the header")
    reader = SampleReader(table, axes, bool(metrics))
    samples = reader.samples()
    sampled = set(table.cells("variant"))
    variants = [name for name in listed if name in sampled]
    info = RunInfo(
        title="Imported samples",
        baseline=variants[0],
        variants=[VariantInfo(name) for name in variants],
        status="imported",
        flags=flags_in(table.cells("flags") if "flags" in table.header else ()),
        axes={axis_name(h): list(filter(None, dict.fromkeys(table.cells(h)))) for h in axes},
        notes=[*notes, *_slips(table), *_invalid(samples)],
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
    figures = sum(len(table.lines) - table.grid.column(index).count("") for index in taken)
    check_table(table.path, rows=figures, columns=len(header))

    def rows() -> Iterator[Row]:
        for number, row in table.grid.rows():
            common = [row[index] for index in kept]
            is_invalid = "valid" in header and not TRUTH.get(common[header.index("valid")].lower())
            for index, column in places:
                if row[index] or is_invalid:
                    own = (*common, column.metric, row[index])
                    yield number, own if has_units else (*own, column.unit)

    return replace(table, header=header if has_units else [*header, "unit"], grid=Grid(rows()))


def _slips(table: CsvTable) -> Iterator[str]:
    for column in (name for name in ("variant", "workload", "metric") if name in table.header):
        spellings: dict[str, str] = {}
        for name in dict.fromkeys(table.cells(column)):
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
