"""vbench report."""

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
    from dataclasses import replace

    from vbench.analysis.redaction import redacted
    from vbench.analysis.summary import summarise
    from vbench.cli.plugins import chosen_reports, load_plugins
    from vbench.cli.views.summary import closing_text, extension_advice
    from vbench.results import derived, shards
    from vbench.results.directory import INFO, slug
    from vbench.results.reading import read_run
    from vbench.textfile import read_text

    registry = load_plugins(plugins)
    reports = chosen_reports(formats, registry)
    source = sources[0]
    if sources[1:]:
        source, out = shards.merge(sources, out), None
    run, is_placed = read_run(source, registry), out is not None
    if out is None and not source.is_dir():
        # A run's own report says more than its samples can, so it isn't replaced.
        out = source.parent / (f"{source.stem}-report" if (source.parent / INFO).exists() else "")
    if out is None:
        derived.write_samples(run, source)
    if baseline is not None:
        ran = [variant.name for variant in run.info.variants if not variant.skipped]
        if baseline not in ran:
            raise InputError(
                f"--baseline {baseline}: no such variant ran", choose_from(baseline, ran)
            )
        if out is None and baseline != run.info.baseline:
            out = source / f"against-{slug(baseline)}"  # The run's own answer stays as it is.
    if baseline is not None or not source.is_dir():
        _refuse_without_baseline(run, baseline or run.info.baseline, source)
    if words:
        run = replace(run, info=replace(run.info, summary=read_text(words)))
    if redact:
        # Apart from the run's own files, which have all that this leaves out.
        run, out = redacted(run), out if is_placed else (out or source) / "redacted"
    summary = summarise(run, baseline=baseline)
    run = replace(run, info=replace(run.info, baseline=baseline or run.info.baseline))
    written = derived.write_reports(run, summary, reports, out or source)
    print(closing_text(run, summary))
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
