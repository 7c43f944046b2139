"""Opens a run directory or its archive, or a file of results by way of its importer."""

import contextlib
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from vbench.analysis.redaction.runs import mapped
from vbench.model.errors import InputError
from vbench.model.plugins.importer import Importer
from vbench.model.printable import printable
from vbench.model.results.run import Run
from vbench.registry import Registry
from vbench.results import archive, upgrade
from vbench.results.directory import RunDirectory
from vbench.results.resolved import read_trials


def read_run(path: Path, registry: Registry) -> Run:
    if not _is_run(path, registry):
        return _importer_for(path, registry).read(path)
    with archive.opened(path) as folder:
        return read_directory(folder)


def read_directory(path: Path) -> Run:
    run = RunDirectory(path).read()
    if run.info.setup is None:
        # Without a sound resolved.json, the report only lacks that section.
        with contextlib.suppress(InputError):
            setup = upgrade.setup_of(run.info, read_trials(path)[0])
            run = replace(run, info=replace(run.info, setup=mapped(setup, printable)))
    return run


def read_history(path: Path, registry: Registry) -> Mapping[str, Run]:
    """The runs there, by their names within it. A file may hold those of many nights."""
    if _is_run(path, registry):
        with archive.opened(path) as folder:
            return {"": RunDirectory(folder).read()}
    return _importer_for(path, registry).read_history(path)


def _is_run(path: Path, registry: Registry) -> bool:
    """An archive is taken for a packed run, unless an importer has asked for its suffix."""
    name = path.name.lower()
    is_imported = any(name.endswith(tuple(one.suffixes)) for one in registry.all(Importer).values())
    return path.is_dir() or (name.endswith(archive.SUFFIXES) and not is_imported)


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
