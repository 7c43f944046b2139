"""Loads a scenario at one scale, and expands it into one document for each variant and point."""

import contextlib
import copy
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from vbench.locations import bundled
from vbench.model.errors import InputError, choose_from, under
from vbench.model.params import validate
from vbench.model.plugins.action import Action
from vbench.model.plugins.topology import Topology
from vbench.model.spec.window import Point
from vbench.registry import Registry
from vbench.scenario import variants
from vbench.scenario.edits import UNSET, Document, Edit, flatten, merged, parse_assignment
from vbench.scenario.plugins import check_as_written, configure
from vbench.scenario.source import Source, Table, contains
from vbench.scenario.sweeps import Axis, axes_of, points_of
from vbench.scenario.tables.file import ScenarioFile, file_model
from vbench.scenario.tables.reporting import ReportTable
from vbench.scenario.tables.variations import VariantTable
from vbench.scenario.targets import Targets

FULL = "full"
MAX_POINTS, MAX_VARIANTS, MAX_TRIALS, MAX_PLANNED_GUESTS = 5000, 200, 1_000_000, 100_000
# The sections whose entries have names, and can differ between variants.
NAMED_SECTIONS = ("hosts", "networks", "monitors", "cpus", "images", "guests", "workloads", "tune")


def bundled_scenarios() -> dict[str, Path]:
    root = bundled("scenarios")
    paths = [*sorted(root.glob("*.toml")), *sorted(root.glob("examples/*.toml"))]
    return {path.stem: path for path in paths}


def find_scenario(reference: str) -> Path:
    """A path, or the name of a bundled scenario."""
    path, known = Path(reference), bundled_scenarios()
    if path.exists() and not path.is_dir():
        return path
    name = reference.removesuffix(".toml")
    if name in known:
        return known[name]
    raise InputError(
        f"{reference}: no such file or bundled scenario", choose_from(path.stem, known)
    )


@contextlib.contextmanager
def located(document: Document) -> Iterator[None]:
    """Errors raised inside, by key, come out with their file and line."""
    try:
        yield
    except InputError as error:
        raise document.locate(error) from None


@dataclass(frozen=True)
class Cell:
    """One variant at one point of the sweeps."""

    variant: str
    point: Point
    document: Document
    file: ScenarioFile


class Scenario:
    def __init__(
        self, source: Source, registry: Registry, scale: str | None = None, sets: Sequence[str] = ()
    ) -> None:
        self.source = source
        self.registry = registry
        self._model = file_model(registry)
        self.name = source.path.stem
        # The files that it names are relative to this folder. A received run only claims to know
        # the folder, so then the user must allow each path.
        self.folder = source.path.resolve().parent
        self.reads_own_folder = True
        # For a stored run's scenario: the folder with its copies of those files, which come first.
        self.copies: Path | None = None
        self._supplied: set[tuple[str, str]] = set()
        self._cells: dict[str, list[Cell]] = {}
        self._guests: dict[tuple[object, ...], int] = {}
        self._guest_total = 0
        self.sets = tuple(sets)
        # Its variants are those of a search, and not the file's.
        self.is_search = False
        # The edits of each variant that a search has put on top of the baseline.
        self.added: Mapping[str, Sequence[Edit]] = {}
        overrides = [edit for text in sets for edit in parse_assignment(text)]
        for edit in overrides:
            if edit.path[0] in ("scales", "default_scale"):
                message = f"{edit.origin}: the scale is applied first, so this would change nothing"
                raise InputError(message, "Choose one with --scale, and --set the key itself.")
        document = Document(source, source.data)
        with located(document):
            check_as_written(source.data, registry)
        unscaled = self._read_header(document)
        self.scale = scale or unscaled.default_scale
        self.scales = [FULL, *unscaled.scales]
        if FULL in unscaled.scales:
            problem = InputError("the file's own values are the scale `full`", "Rename this one.")
            raise document.locate(problem.under("scales", FULL))
        if self.scale not in self.scales:
            place = f"--scale {scale}" if scale else source.where(("default_scale",))
            raise InputError(
                f"{place}: there is no such scale", choose_from(self.scale, self.scales)
            )
        scaling = flatten(unscaled.scales.get(self.scale, {}), ("scales", self.scale))
        of_file = [edit for edit in overrides if variants.belongs_to_file(edit.path)]
        self.document = document.edited([*scaling, *of_file])
        self._overrides = [edit for edit in overrides if edit not in of_file]
        self.header = self._read_header(self.document)
        self.variants = self.header.variants or {"default": VariantTable()}
        with located(self.document):
            if len(self.variants) > MAX_VARIANTS:
                raise InputError(
                    f"more than {MAX_VARIANTS} variants", "Use a sweep.", ("variants",)
                )
            self.axes = axes_of(self.header, self._overrides)
            self._edits = {name: variants.edits_of(name, self.variants) for name in self.variants}
            self.baseline = self._check_variants(unscaled)
        self._documents = {name: self.document.edited(e) for name, e in self._edits.items()}
        self.check_targets()

    @property
    def enabled_variants(self) -> list[str]:
        return [name for name, table in self.variants.items() if table.enabled]

    @cached_property
    def as_written(self) -> "Scenario | None":
        """Without a scale or `--set`. None if the file is incomplete without them."""
        if self.scale == FULL and not self.sets:
            return self
        try:
            return Scenario(self.source, self.registry, FULL)
        except InputError:
            return None

    def tables_of(self, variant: str) -> Table:
        """The file as this variant has it, after `--set` and before any sweep."""
        reaching = [edit for edit in self._overrides if self.reaches(edit, variant)]
        return self._documents[variant].edited(reaching).data

    def cells(self, variant: str) -> list[Cell]:
        """One for each trial of an iteration."""
        axes = [axis for axis in self.axes_for(variant) if not axis.workloads]
        start = self._documents[variant]
        if variant not in self._cells:
            self._cells[variant] = [self._cell(variant, p, start, e) for p, e in points_of(axes)]
        return self._cells[variant]

    def axes_for(self, variant: str) -> list[Axis]:
        return [axis for axis in self.axes if variant in (axis.variants or self.variants)]

    def swept_edits(self, cell: Cell) -> list[Edit]:
        points = (a.points[cell.point[a.name]] for a in self.axes if a.name in cell.point)
        return [edit for edits in points for edit in edits]

    def all_cells(self) -> list[Cell]:
        return [cell for variant in self.enabled_variants for cell in self.cells(variant)]

    def repeats(self, cell: Cell, workloads: set[str]) -> list[Cell]:
        """One for each window that these workloads get within the cell's trial."""
        axes = [axis for axis in self.axes_for(cell.variant) if axis.workloads & workloads]
        if not axes:
            return [cell]
        # Only this window's workloads, or planning would take the square of their number.
        tables = cell.document.data.get("workloads", {})
        own = {name: tables[name] for name in sorted(workloads) if name in tables}
        start = replace(cell.document, data={**cell.document.data, "workloads": own})
        return [
            self._cell(
                cell.variant,
                {**cell.point, **point},
                start,
                [edit for edit in edits if edit.path[1] in workloads],
            )
            for point, edits in points_of(axes)
        ]

    def resolved(self) -> Table:
        """The file after its scale and `--set`, for the record."""
        shared = [e for e in self._overrides if self.reaches(e, self.baseline)]
        data = self.document.edited(shared).data
        return {key: value for key, value in data.items() if key != "scales"}

    def on_top_of_baseline(self, added: Mapping[str, Sequence[Edit]]) -> "Scenario":
        """The same scenario, with these variants in place of all but the baseline."""
        base = self.baseline
        other = self.with_axes([replace(axis, variants=()) for axis in self.axes_for(base)])
        other.variants = {base: self.variants[base].model_copy(update={"extends": ()})}
        other.added = added
        other.variants |= {name: VariantTable(extends=(base,)) for name in added}
        other._edits = self._edits | {name: [*self._edits[base], *added[name]] for name in added}
        other._documents = self._documents | {
            name: self._documents[base].edited(edits) for name, edits in added.items()
        }
        return other

    def with_axes(self, axes: Sequence[Axis], only: str | None = None) -> "Scenario":
        """The same scenario for a search, with other sweeps, and perhaps only one variant."""
        other = copy.copy(self)
        other.is_search, other.as_written = True, self.as_written
        # Claims and anchors name variants and points that a search doesn't run.
        kept = self.header.report
        report = ReportTable(headline=kept.headline, summary=kept.summary)
        other.header = self.header.model_copy(update={"claims": [], "report": report})
        other.axes, other._cells = list(axes), {}
        other._guests, other._guest_total = {}, 0
        if only:
            other.variants = {only: self.variants[only].model_copy(update={"extends": ()})}
            other.baseline = only
        return other

    def is_set(self, path: tuple[str, ...]) -> bool:
        """Whether `--set` has fixed this key."""
        return any(edit.path == path for edit in self._overrides)

    def declares(self, section: str, name: str) -> bool:
        return contains(self.source.data, (section, name)) or (section, name) in self._supplied

    def _read_header(self, document: Document) -> ScenarioFile:
        """Checks all but the sections that a variant or a sweep may still complete."""
        open_ended = (*NAMED_SECTIONS, "topology", *self.registry.all(Action))
        data = {
            key: value
            for key, value in document.data.items()
            if key not in open_ended or not isinstance(value, dict)
        }
        with located(document):
            return validate(self._model, data)

    def _cell(self, variant: str, point: Point, start: Document, edits: Sequence[Edit]) -> Cell:
        reaching = [edit for edit in (*edits, *self._overrides) if self.reaches(edit, variant)]
        document = start.edited(reaching)
        data = {k: v for k, v in document.data.items() if k not in variants.FILE_SECTIONS}
        with located(document):
            file = validate(self._model, self._expand(data))
            place, count = (variant, *point.items()), sum(t.count for t in file.guests.values())
            self._guest_total += count - self._guests.get(place, 0)
            self._guests[place] = count
            if self._guest_total > MAX_PLANNED_GUESTS:
                message = f"variants and sweeps multiply into over {MAX_PLANNED_GUESTS:,} guests"
                raise InputError(message, "Split the scenario.", ("guests",))
            return Cell(variant, point, document, file)

    def _expand(self, data: Table) -> Table:
        """Lays the scenario's own tables over those of its topology."""
        table = validate(ScenarioFile, {"topology": data.get("topology")}).topology
        if table is None or not table.enabled:
            return data
        with under("topology"):
            plugin, params = configure(self.registry, Topology, "", table)
            tables = plugin.expand(params)
        self._supplied |= {(section, name) for section in tables for name in tables[section]}
        return merged(tables, data)

    def reaches(self, edit: Edit, variant: str) -> bool:
        """A sweep or `--set` doesn't bring back a guest or tuning that this variant lacks."""
        entry = edit.path[:2]
        if edit.path[0] not in NAMED_SECTIONS or contains(self._documents[variant].data, entry):
            return True
        others = (self.document, *self._documents.values())
        return not any(contains(document.data, entry) for document in others)

    def check_targets(self) -> None:
        tables = {}
        for variant, document in self._documents.items():
            shaping = [edit for edit in self._overrides if edit.path[0] == "topology"]
            try:
                tables[variant] = self._expand(
                    document.edited(shaping).data if shaping else document.data
                )
            except InputError:
                return  # a sweep completes its topology, or else its cells will be refused
        targets = Targets(tables, self.axes, self._overrides, self.registry)
        targets.check_overrides()
        with located(self.document):
            targets.check_sweeps()

    def _check_variants(self, unscaled: ScenarioFile) -> str:
        """Returns the baseline."""
        for name, table in self.variants.items():
            if not name.strip() or not name.isprintable():
                raise InputError("a variant needs a printable name", key=("variants", name))
            if self.header.variants and name not in unscaled.variants and not table.extends:
                hint = choose_from(name, unscaled.variants) + " A new one needs `extends`."
                raise InputError(f"the file has no variant `{name}`", hint, ("variants", name))
        points = sum(
            math.prod(len(a.points) for a in self.axes_for(name)) for name in self.variants
        )
        if points > MAX_POINTS:
            message = f"variants and sweeps multiply into {points:,} points"
            raise InputError(message, f"The limit is {MAX_POINTS:,}.", ("sweep",))
        if (trials := points * self.header.run.iterations.max) > MAX_TRIALS:
            message = f"iterations, variants and sweeps multiply into {trials:,} trials"
            raise InputError(message, f"The limit is {MAX_TRIALS:,}.", ("run", "iterations"))
        enabled = self.enabled_variants
        if not enabled:
            raise InputError("every variant is switched off", "Enable one.", ("variants",))
        baseline = self.header.run.baseline or enabled[0]
        if baseline not in enabled:
            hint = choose_from(baseline, enabled)
            raise InputError(f"there is no enabled variant `{baseline}`", hint, ("run", "baseline"))
        return baseline

    def before_unset(self, cell: Cell) -> Cell:
        """The cell as it would be had its variant removed nothing."""
        kept = [edit for edit in self._edits[cell.variant] if edit.value is not UNSET]
        if len(kept) == len(self._edits[cell.variant]):
            return cell
        edits = (*kept, *self.swept_edits(cell), *self._overrides)
        document = self.document.edited(edit for edit in edits if edit.path[0] == "guests")
        with located(document):
            file = validate(ScenarioFile, {"guests": document.data.get("guests", {})})
        return replace(cell, document=document, file=file)
