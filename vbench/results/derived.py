"""The files that derive from a run's record."""

from collections.abc import Iterable
from pathlib import Path

from vbench.model.plugins import Report
from vbench.model.run import Run, Summary
from vbench.results import samples_csv
from vbench.results.directory import to_json, write_atomically


def write_samples(run: Run, folder: Path) -> None:
    content = samples_csv.render(run.samples, list(run.info.axes), run.info.flags)
    write_atomically(folder / "samples.csv", content)


def write_reports(
    run: Run, summary: Summary, reports: Iterable[Report], folder: Path
) -> list[Path]:
    written = [folder / "summary.json"]
    write_atomically(written[0], to_json(summary))
    for report in reports:
        for name, content in report.render(run, summary).items():
            write_atomically(folder / name, content)
            written.append(folder / name)
    return written
