"""Turns what a tool printed elsewhere into samples. Only like runs are iterations of one case."""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from vbench.engine.window.collecting import read_output, sample_row
from vbench.model.errors import InputError, InputErrors, ToolError, choose_from
from vbench.model.grouping import grouped
from vbench.model.plugins.workload import Workload
from vbench.model.results.samples import AGGREGATE, Buckets, Sample, ToolResult, ToolRun, combine
from vbench.model.units import counted
from vbench.textfile import read_text

MAX_SIZE = 64 << 20
MOST_LISTED = 10


@dataclass(frozen=True)
class ReadRun:
    """One of a tool's runs, and what its parser read."""

    path: Path
    run: ToolRun
    result: ToolResult


def import_files(
    workload: Workload[Any], files: Sequence[Path], variant: str, ignored: Collection[str]
) -> tuple[list[Sample], list[str]]:
    """The samples of all runs in the files, and what the user should know of them."""
    runs: list[ReadRun] = []
    faults = []
    for path in files:
        try:
            runs += _read(workload, path)
        except ToolError as error:
            faults.append(InputError(f"{path}: {error.message}", error.hint))
    if faults:
        raise InputErrors(faults)
    labels = _labels([one.run for one in runs], ignored)
    notes = [f"{one.path}: {note}" for one in runs for note in one.result.notes]
    samples = []
    cases = grouped(zip(labels, runs, strict=True), lambda pair: pair[0])
    for label, pairs in cases.items():
        results = [one.result for _, one in pairs]
        unknown = {name for result in results for name in _beyond_histogram(result)}
        if unknown and len(results) > 1:
            names = " and ".join(sorted(unknown))
            notes.append(f"No run of the case gives {names}, since only the better ones could.")
        for iteration, result in enumerate(results, 1):
            for row in _rows(workload.name, label, result):
                if row["metric"] not in unknown:
                    samples.append(Sample(variant, iteration, **row, valid=True, params={}))
    return samples, [*_grouping(labels), *dict.fromkeys(notes)]


def _read(workload: Workload[Any], path: Path) -> Iterator[ReadRun]:
    # Text that was copied from a web page has no-break spaces.
    text = read_text(path, MAX_SIZE).replace("\N{NO-BREAK SPACE}", " ")
    try:
        runs = workload.runs(text)
    except (ValueError, LookupError, TypeError, AttributeError, ArithmeticError) as error:
        raise ToolError(f"its runs can't be told apart ({error!r:.200})") from None
    if not runs:
        raise ToolError("it holds no run")
    for number, run in enumerate(runs, 1):
        try:
            result = read_output(workload, run.output, None)
        except ToolError as error:
            place = f"run {number} of {len(runs)}: " if len(runs) > 1 else ""
            raise ToolError(place + error.message, error.hint) from None
        # The percentiles come from the histograms, as they do in a run of vbench's own.
        whole = replace(combine([result]), parts=result.parts)
        yield ReadRun(path, replace(run, output=""), whole)


def _beyond_histogram(result: ToolResult) -> set[str]:
    """The percentiles that its histograms would give if they had no end."""
    endless = combine([replace(result, buckets=Buckets())])
    given = {one.metric.name for one in result.measurements}
    return {one.metric.name for one in endless.measurements} - given


def _rows(tool: str, label: str, result: ToolResult) -> Iterator[dict[str, Any]]:
    for machine, part in {AGGREGATE: result, **result.parts}.items():
        for one in part.measurements:
            case = "/".join(filter(None, (label, one.case)))
            yield sample_row(tool, machine, replace(one, case=case))


def _labels(runs: Sequence[ToolRun], ignored: Collection[str]) -> list[str]:
    """A label for each run, of as few settings as tell unlike runs apart."""
    names = dict.fromkeys(name for run in runs for name in run.settings)
    for name in ignored:
        if name not in names:
            raise InputError(f"--ignore: no run has a setting `{name}`", choose_from(name, names))
    labels: list[tuple[str, ...]] = [() for _ in runs]
    for name in (name for name in names if name not in ignored):
        formats = {run.format for run in runs if name in run.settings}
        values = [run.settings.get(name, "") if run.format in formats else None for run in runs]
        known = {pair for pair in zip(labels, values, strict=True) if pair[1] is not None}
        if len(known) > len({label for label, _ in known}):
            labels = [
                label if value is None else (*label, f"{name}={value}")
                for label, value in zip(labels, values, strict=True)
            ]
    return [" ".join(label) for label in labels]


def _grouping(labels: Sequence[str]) -> list[str]:
    """Says which runs count as iterations, and which as cases."""
    counts = Counter(labels)
    if len(counts) == 1:
        return [f"The {len(labels)} runs count as iterations."] if len(labels) > 1 else []
    lines = [f"The {len(labels)} runs count as {len(counts)} cases, by their settings:"]
    for label, count in list(counts.items())[:MOST_LISTED]:
        lines.append(f"  {label or 'without those settings'}: {counted(count, 'iteration')}")
    if len(counts) > MOST_LISTED:
        lines.append(f"  and {len(counts) - MOST_LISTED} more")
    return [*lines, "If they repeat one test all the same, name the setting with --ignore."]
