"""Sweep axes, and the points that they multiply into."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from vbench.model.errors import InputError, Key, choose_from, under
from vbench.model.results.samples import SAMPLE_COLUMNS
from vbench.model.spec.window import Point
from vbench.scenario.edits import Edit, Path, assign, split_key
from vbench.scenario.source import dotted
from vbench.scenario.tables.file import ScenarioFile
from vbench.scenario.tables.variations import SweepTable, label_of
from vbench.scenario.variants import belongs_to_file

MAX_AXES = 100


@dataclass(frozen=True)
class Axis:
    name: str
    paths: Sequence[Path]
    # The edits of each point, by its label.
    points: Mapping[str, Sequence[Edit]]
    variants: Sequence[str]
    compare: bool
    # The table that it comes from.
    origin: Key

    @cached_property
    def workloads(self) -> set[str]:
        """The workloads that it repeats. Empty for an axis that needs trials of its own."""
        only = all(path[0] == "workloads" and len(path) > 2 for path in self.paths)
        return {path[1] for path in self.paths} if only else set()


def axes_of(file: ScenarioFile, overrides: Sequence[Edit]) -> list[Axis]:
    if len(file.sweep) > MAX_AXES:
        raise InputError(f"more than {MAX_AXES} axes", "Let keys share one.", ("sweep",))
    axes: list[Axis] = []
    for name, table in file.sweep.items():
        with under("sweep", name):
            axis = _axis(name, table, file, {edit.path: edit.value for edit in overrides})
            for other in axes:
                apart = (
                    axis.variants and other.variants and not {*axis.variants} & {*other.variants}
                )
                if set(axis.paths) & set(other.paths) and not apart:
                    message = f"the axis `{other.name}` sweeps the same key"
                    raise InputError(message, "Keep one of the two.", ("key",))
        axes.append(axis)
    return axes


def points_of(axes: Sequence[Axis]) -> Iterator[tuple[Point, list[Edit]]]:
    for choice in itertools.product(*(axis.points.items() for axis in axes)):
        point = {axis.name: label for axis, (label, _) in zip(axes, choice, strict=True)}
        yield point, [edit for _, edits in choice for edit in edits]


def _axis(name: str, table: SweepTable, file: ScenarioFile, fixed: Mapping[Path, Any]) -> Axis:
    if name in SAMPLE_COLUMNS:
        raise InputError(f"`{name}` is a column of the results", "Give the axis another name.")
    for variant in table.variants:
        if variant not in file.variants:
            hint = choose_from(variant, file.variants)
            raise InputError(f"there is no variant `{variant}`", hint, ("variants",))
    paths = [split_key(key) for key in table.key]
    for path in filter(belongs_to_file, paths):
        raise InputError(f"`{dotted(path)}` can't be swept", "Use --set or a scale.", ("key",))
    rows = table.rows()
    for row in rows:
        if not isinstance(row, list) or len(row) != len(paths):
            hint = f"With {len(paths)} keys, each value is a list of {len(paths)}."
            raise InputError(f"{row!r} doesn't match `key`", hint, ("values",))
    labels = table.names()
    if len(labels) != len(rows):
        message = f"{len(labels)} labels for {len(rows)} values"
        raise InputError(message, "Give one for each.", ("labels",))
    if len(set(labels)) != len(labels):
        raise InputError("a value or label appears twice", "List each once.", ("values",))
    chosen = dict(zip(labels, rows, strict=True))
    if fixed.keys() & set(paths):
        chosen = _collapse(chosen, paths, fixed)
    origin = ("sweep", name, "values")
    points = {
        label: [edit for pair in zip(paths, row, strict=True) for edit in assign(*pair, origin)]
        for label, row in chosen.items()
    }
    return Axis(name, paths, points, table.variants, table.compare, ("sweep", name))


def _collapse(
    rows: Mapping[str, list[Any]], paths: Sequence[Path], fixed: Mapping[Path, Any]
) -> dict[str, list[Any]]:
    """What is left of an axis once `--set` has fixed some of its keys."""
    pinned = {
        label: [fixed.get(path, value) for path, value in zip(paths, row, strict=True)]
        for label, row in rows.items()
    }
    matching = {
        label: row for label, row in pinned.items() if label_of(row) == label_of(rows[label])
    }
    return matching or {label_of(row): row for row in pinned.values()}
