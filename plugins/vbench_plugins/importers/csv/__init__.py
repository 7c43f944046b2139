"""Reads a CSV, from vbench or from elsewhere, as one run or as the runs of many nights."""

from collections.abc import Mapping
from pathlib import Path

from vbench.api import Importer, Run
from vbench_plugins.importers.csv.nights import nights_of
from vbench_plugins.importers.csv.samples import run_of
from vbench_plugins.importers.csv.table import read_table


class Csv(Importer):
    """A CSV of samples, with a row for each sample or a column for each metric."""

    name = "csv"
    suffixes = (".csv", ".tsv")
    default = True

    def read(self, path: Path) -> Run:
        return read_csv(path)

    def read_history(self, path: Path) -> Mapping[str, Run]:
        table = read_table(path, may_be_dated=True)
        return nights_of(table) or {"": run_of(table)}


def read_csv(path: Path) -> Run:
    return run_of(read_table(path))
