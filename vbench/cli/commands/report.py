"""vbench report."""

from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from vbench.cli import options
from vbench.cli.views import terminal
from vbench.model.errors import InputError, choose_from

if TYPE_CHECKING:
    from vbench.model.results.run import Run


def report(
    sources: Annotated[
        list[Path],
        typer.Argument(metavar="DIR...|SAMPLES.csv", help="A run, its shards, or bare samples."),
    ],
    baseline: Annotated[
        str | None, typer.Option(metavar="VARIANT", help="Compare with this one.")
    ] = None,
    formats: options.Formats = None,
    out: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Where to write. By default, beside the input."),
    ] = None,
    words: Annotated[
        Path | None,
        typer.Option("--summary", metavar="FILE", help="Your own words for its top, in Markdown."),
    ] = None,
    redact: options.Redact = False,
    plugins: options.Plugins = None,
) -> None:
    """Analyse a run again, and write summary.json and reports."""
    from vbench.cli.plugins import chosen_reports, load_plugins
    from vbench.cli.views.advice import extension_advice
    from vbench.model.plugins.report import Report
    from vbench.results import derived, shards
    from vbench.results.outputs import first_free
    from vbench.results.reading import read_run
    from vbench.textfile import read_text

    registry = load_plugins(plugins)
    reports = chosen_reports(formats, registry)
    source = sources[0]
    if sources[1:]:
        source, out = shards.merge(sources, out), None
    run = read_run(source, registry)
    if baseline is not None:
        ran = [variant.name for variant in run.info.variants if not variant.skipped]
        if baseline not in ran:
            raise InputError(
                f"--baseline {baseline}: no such variant ran", choose_from(baseline, ran)
            )
    if baseline is not None or not source.is_dir():
        _refuse_without_baseline(run, baseline or run.info.baseline, source)
    view = derived.View(None if baseline == run.info.baseline else baseline, redact)
    places = derived.places_for(source, run, view, out)
    first = next(places)
    text = read_text(words) if words else first.earlier_words()
    run, summary = view.of(derived.with_words(run, text))
    files = derived.rendered(run, summary, reports)
    place = first_free(chain([first], places), files)
    # As they are shown, since a redacted folder must not hold them as they were written.
    text = run.info.summary if text else ""
    written = derived.write_reports(place, run, summary, files, registry, terminal.say, text)
    terminal.show(one.closing_text(run, summary) for one in registry.all(Report).values())
    terminal.say("\nWrote " + ", ".join(map(str, written)))
    if advice := extension_advice(run, summary, source):
        terminal.say(advice)
    raise typer.Exit(options.GATE_FAILED if summary.failed_gates else 0)


def _refuse_without_baseline(run: "Run", baseline: str, source: Path) -> None:
    """A run's own report is still written, because it says why its windows failed."""
    measured = dict.fromkeys(sample.variant for sample in run.samples if sample.valid)
    if not measured:
        raise InputError(f"{source}: every sample is marked invalid, so there is nothing to report")
    if baseline not in measured:
        message = f"{source}: every sample of the baseline, {baseline}, is marked invalid"
        raise InputError(message, f"Choose another with --baseline: {', '.join(measured)}.")
