"""Opens a run directory, or a file of results by way of its importer."""

from collections.abc import Mapping
from pathlib import Path

from vbench.model.errors import InputError
from vbench.model.plugins.importer import Importer
from vbench.model.results.run import Run
from vbench.registry import Registry
from vbench.results.directory import RunDirectory


def read_run(path: Path, registry: Registry) -> Run:
    if path.is_dir():
        return RunDirectory(path).read()
    return _importer_for(path, registry).read(path)


def read_history(path: Path, registry: Registry) -> Mapping[str, Run]:
    """The runs there, by their names within it. A file may hold those of many nights."""
    if path.is_dir():
        return {"": read_run(path, registry)}
    return _importer_for(path, registry).read_history(path)


def _importer_for(path: Path, registry: Registry) -> Importer:
    importers = list(registry.all(Importer).values())
    # Reversed, so that of two with one suffix the first to be loaded has it.
    by_suffix = {suffix: one for one in reversed(importers) for suffix in one.suffixes}
    matching = [suffix for suffix in by_suffix if path.name.lower().endswith(suffix)]
    if matching:
        return by_suffix[max(matching, key=len)]
    for importer in importers:
        if importer.default:
            return importer
    raise InputError(f"{path}: no importer reads such a file", "See `vbench plugin list`.")
