"""The files that derive from a run's record: samples.csv, summary.json and the reports."""

import os
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path

import pydantic_core

from vbench.analysis.redaction import Redactor
from vbench.analysis.summary import summarise
from vbench.analysis.table import point_order
from vbench.model.plugins.report import Report
from vbench.model.results.run import Run
from vbench.model.results.samples import Sample
from vbench.model.results.summary import Summary
from vbench.registry import Registry
from vbench.results import samples_csv
from vbench.results.directory import INFO, RECORD_FILES, RunDirectory, slug
from vbench.results.folder import Folder
from vbench.results.outputs import Files, Outputs, numbered
from vbench.results.stored import FORMAT

SUMMARY, SAMPLES, REDACTED = "summary.json", "samples.csv", "redacted"


def in_order(run: Run) -> list[Sample]:
    """The baseline first, and all in the scenario's order, which is how a bare CSV is read."""
    listed = sorted(run.info.variants, key=lambda variant: variant.name != run.info.baseline)
    variants = {variant.name: place for place, variant in enumerate(listed)}
    point_place = point_order(run.info)
    return sorted(run.samples, key=lambda s: (variants[s.variant], point_place(s.params)))


def samples_file(run: Run) -> bytes:
    return samples_csv.render(in_order(run), list(run.info.axes), run.info.flags)


@dataclass(frozen=True)
class View:
    """A way to report on a run."""

    # None is the run's own.
    baseline: str | None = None
    is_redacted: bool = False

    @property
    def subfolder(self) -> str:
        """Where it goes in a run directory, so that the run's own answer stays as it is."""
        against = f"against-{slug(self.baseline)}" if self.baseline else ""
        return "/".join(filter(None, (against, REDACTED if self.is_redacted else "")))

    def of(self, run: Run) -> tuple[Run, Summary]:
        baseline = self.baseline
        if self.is_redacted:
            redactor = Redactor()
            run = redactor.run(run)
            baseline = baseline and redactor.name(baseline)
        summary = summarise(run, baseline=baseline)
        return replace(run, info=replace(run.info, baseline=baseline or run.info.baseline)), summary


def with_words(run: Run, words: str) -> Run:
    """The run with the text of `--summary`, if there is one, in place of the scenario's."""
    return replace(run, info=replace(run.info, summary=words or run.info.summary))


def _summary_file(summary: Summary) -> bytes:
    # It can have a million entries, which the standard library would take seconds to indent.
    return pydantic_core.to_json({"format": FORMAT, **vars(summary)}, indent=1) + b"\n"


def rendered(run: Run, summary: Summary, reports: Iterable[Report]) -> Files:
    own = {report.name: report.render(run, summary) for report in reports}
    return {SUMMARY: {SUMMARY: _summary_file(summary)}, **own}


def place_in(directory: RunDirectory, view: View) -> Outputs:
    folder = replace(directory.folder, is_public=view.is_redacted)
    return Outputs(folder, "report", "", view.subfolder, is_reserved=True)


def places_for(source: Path, run: Run, view: View, out: Path | None) -> Iterator[Outputs]:
    """Where a report on a run directory or a file may go, with the usual place first."""
    subject = [identity(source, run), view.baseline, view.is_redacted]
    is_in_run = source.is_dir() and (out is None or out.resolve() == source.resolve())
    if is_in_run:
        yield place_in(RunDirectory(source), view)
    elif out:
        yield Outputs(Folder(out, view.is_redacted), "report", subject)
    else:
        beside = Folder(source.parent, view.is_redacted)
        # A run's own report says more than its samples can, so it isn't replaced.
        first = [] if beside.has(INFO) else [""]
        for name in chain(first, numbered(f"{source.stem}-report")):
            within = Path(name, REDACTED if view.is_redacted else "")
            yield Outputs(beside, "report", subject, "/".join(within.parts))


def identity(source: Path, run: Run) -> object:
    """What tells a run from any other, even once it has been moved or extended."""
    if source.is_dir():
        return [run.info.name, run.info.started, run.info.seed, run.info.shard]
    return str(source.resolve())


def write_reports(
    place: Outputs,
    run: Run,
    summary: Summary,
    files: Files,
    registry: Registry,
    say: Callable[[str], None],
    words: str = "",
) -> list[Path]:
    """Writes the files, and draws again any other format there that would now say otherwise."""
    files, earlier = dict(files), place.listing()
    if place.is_reserved and not place.within:
        files[SAMPLES] = {SAMPLES: samples_file(run)}
    reports = registry.all(Report)
    if not place.holds(SUMMARY, files[SUMMARY][SUMMARY]) or words != earlier.words:
        for name in sorted(earlier.files.keys() - files.keys() - {SAMPLES}):
            if name not in reports:
                say(f"The {name} report in {place.path} is out of date, and its plugin is missing.")
            elif any(map(place.has, earlier.files[name])):
                files[name] = reports[name].render(run, summary)
    if place.is_reserved and not earlier.files and _has_other_files(place, files):
        # An earlier release kept no list, so only their names tell its formats.
        for name in sorted(reports.keys() - files.keys()):
            if any(map(place.has, own := reports[name].render(run, summary))):
                files[name] = own
    return place.write(files, say, words)


def _has_other_files(place: Outputs, files: Files) -> bool:
    known = {*RECORD_FILES, *(name for own in files.values() for name in own)}
    return place.has(SUMMARY) and bool(set(os.listdir(place.path)) - known)


def update_reports(
    directory: RunDirectory,
    run: Run,
    summary: Summary,
    registry: Registry,
    say: Callable[[str], None],
) -> None:
    """Writes the run's own reports, and brings up to date all others in its directory."""
    usual = [report for report in registry.all(Report).values() if report.default]
    own = place_in(directory, View())
    words = own.earlier_words()
    shown = with_words(run, words)
    write_reports(own, shown, summary, rendered(shown, summary, usual), registry, say, words)
    for baseline in (None, *(variant.name for variant in run.info.variants)):
        for view in (View(baseline), View(baseline, is_redacted=True)):
            place = place_in(directory, view)
            if view != View() and place.has(SUMMARY):
                words = place.earlier_words()
                shown, seen = view.of(with_words(run, words))
                write_reports(place, shown, seen, rendered(shown, seen, ()), registry, say, words)
