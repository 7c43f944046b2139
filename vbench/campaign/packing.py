"""Makes the archive of `vbench pack`, or says what keeps a run from being published."""

import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from vbench.analysis.redaction.packing import Packer
from vbench.analysis.redaction.runs import mapped
from vbench.analysis.summary import summarise
from vbench.campaign.screening import Screen
from vbench.model.errors import InputError
from vbench.model.plugins.report import Report
from vbench.model.results.run import Run
from vbench.registry import Registry
from vbench.results import archive, derived
from vbench.results.directory import FILES, SCENARIO, RunDirectory, slug
from vbench.results.folder import Folder
from vbench.results.outputs import numbered
from vbench.results.progress import refuse_if_running
from vbench.results.reading import read_directory


@dataclass(frozen=True)
class PackedRun:
    path: Path
    # Each file's size, by its name.
    sizes: dict[str, int]
    record: Run


def pack_run(
    source: Path,
    out: Path | None,
    allowed: Sequence[str],
    hides: bool,
    registry: Registry,
    say: Callable[[str], None],
) -> PackedRun:
    directory = RunDirectory(source)
    if not source.is_dir():
        raise InputError(f"{source} is no directory", "Name a run directory.")
    refuse_if_running(source)
    words = derived.place_in(directory, derived.View()).earlier_words()
    run = derived.with_words(read_directory(source), words)
    names = [*filter(directory.folder.has, [SCENARIO]), *directory.folder.names_in(FILES)]
    written = {name: directory.read_file(name) for name in names}
    screen = Screen(run, written)
    packed = Packer(screen.texts.values()).run(run)
    screen.search_record(packed)
    hidden = screen.settle(allowed, hides, say)
    if hidden:
        packed = _without_digests(mapped(packed, hidden.applied_to))
        written = {hidden.applied_to(n): hidden.in_file(content) for n, content in written.items()}
    files = _files_of(packed, registry) | written
    content = archive.archived(slug(packed.info.name), files)
    path = _destination(source, out, content)
    Folder(path.parent, is_public=True).write(path.name, content)
    return PackedRun(path, {name: len(one) for name, one in files.items()}, packed)


def _without_digests(run: Run) -> Run:
    """A file's digest would let a weak password in it be guessed."""
    used = [replace(one, digest="") for one in run.info.files]
    original = run.original and _without_digests(run.original)
    return replace(run, info=replace(run.info, files=used), original=original)


def _files_of(run: Run, registry: Registry) -> dict[str, bytes]:
    """The record, and the reports that whoever gets it would draw from it."""
    with tempfile.TemporaryDirectory() as folder:
        directory = RunDirectory(Path(folder))
        directory.write_record(run)
        run = directory.read()
        record = {name: directory.read_file(name) for name in directory.folder.names_in(".")}
    reports = [report for report in registry.all(Report).values() if report.default]
    drawn = derived.rendered(run, summarise(run), reports).values()
    files = {name: content for own in drawn for name, content in own.items()}
    return files | {derived.SAMPLES: derived.samples_file(run)} | record


def _destination(source: Path, out: Path | None, content: bytes) -> Path:
    """Nothing is replaced but the very same archive."""

    def is_free(path: Path) -> bool:
        return not path.exists() or (path.is_file() and path.read_bytes() == content)

    if out and not out.is_dir():
        if not is_free(out):
            raise InputError(f"--out {out} exists already", "Name a new file, or remove that one.")
        return out
    run = source if source.name not in ("", "..") else source.resolve()
    places = ((out or run.parent) / f"{name}.tar.gz" for name in numbered(run.name))
    return next(filter(is_free, places))
