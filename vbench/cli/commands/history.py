"""vbench history."""

from pathlib import Path
from typing import Annotated

import typer

from vbench.cli import options
from vbench.cli.views import terminal
from vbench.model.errors import InputError
from vbench.model.text_layout import paragraph


def history(
    sources: Annotated[
        list[str], typer.Argument(metavar="RUN...", help="Runs of one scenario, or a CSV of them.")
    ],
    as_json: Annotated[bool, typer.Option("--json", help="Print the steps as JSON.")] = False,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Write charts and exports here.")
    ] = None,
    fail_over: Annotated[
        str | None,
        typer.Option(
            metavar="5%",
            help="Exit with 3 if the recent runs are worse by more, and 1 if that can't be told.",
        ),
    ] = None,
    metrics: options.Metrics = None,
    latest: Annotated[
        int, typer.Option(metavar="N", min=1, help="How many runs count as recent.")
    ] = 3,
    redact: options.Redact = False,
    plugins: options.Plugins = None,
) -> None:
    """Find the steps in a scenario's results over time, and what changed at each.

    --out writes history.html, history.json, files for Apache Otava and github-action-benchmark,
    and with --fail-over, junit.xml.
    """
    from dataclasses import replace

    from vbench.analysis.across_runs.history import Digest, digest, history_of
    from vbench.analysis.across_runs.history_gate import history_gate
    from vbench.analysis.redaction import Redactor
    from vbench.cli import gating
    from vbench.cli.plugins import load_plugins
    from vbench.cli.streams import print_file
    from vbench.model.plugins.report import Report
    from vbench.results.folder import Folder
    from vbench.results.history_outputs import RECORD, as_record, place_for
    from vbench.results.outputs import first_free
    from vbench.results.reading import read_history

    limit = options.parse_tolerance(fail_over)
    if len({Path(source).resolve() for source in sources}) < len(sources):
        raise InputError("a run is given twice, which would hide the spread between runs")
    registry = load_plugins(plugins)
    digests: list[Digest] = []
    redactor = Redactor()
    # For each night, the file that has it.
    files_of: dict[str, str] = {}
    for source in sources:
        for place, (label, run) in enumerate(read_history(Path(source), registry).items()):
            name = f"{source} {label}".strip() if len(sources) > 1 else label or source
            if label and files_of.setdefault(run.info.started, source) != source:
                message = f"{files_of[run.info.started]} and {source} both have the run of {label}"
                raise InputError(message, "Give each run once, and each machine's history alone.")
            if redact:
                name, run = f"run {len(digests) + 1}", redactor.run(run)
            elif label and not place:
                terminal.say(paragraph(f"{source}: {' '.join(run.info.notes)}", ""))
            digests.append(digest(name, run))
    found = history_of(digests)
    chosen = gating.chosen_metrics(metrics, limit, {trend.metric for trend in found.trends})
    if limit is not None:
        found = replace(found, gate=history_gate(found, limit, latest, chosen))
    reports = registry.all(Report).values()
    if as_json:
        print_file(as_record(found) + "\n")
    else:
        terminal.show(report.history_text(found) for report in reports)
    if out:
        files = {RECORD: as_record(found).encode()}
        for report in reports:
            files |= report.render_history(found)
        own = {"history": files}
        outputs = first_free([place_for(found, Folder(out, redact))], own)
        terminal.say("\nWrote " + ", ".join(map(str, outputs.write(own, terminal.say))))
    if found.gate:
        raise typer.Exit(gating.conclude(found.gate))
