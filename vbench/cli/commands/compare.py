"""vbench compare."""

import string
from pathlib import Path
from typing import Annotated

import typer

from vbench.cli import options
from vbench.cli.views import terminal
from vbench.model.errors import InputError


def compare(
    sources: Annotated[
        list[Path],
        typer.Argument(metavar="A B [C...]", help="Runs or their samples. A is the reference."),
    ],
    fail_over: Annotated[
        str | None,
        typer.Option(
            metavar="5%",
            help="Exit with 0 if a greater loss is ruled out, 3 if it is shown, and otherwise 1.",
        ),
    ] = None,
    metrics: options.Metrics = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print it as JSON.")] = False,
    formats: options.Formats = None,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Write a report here too.")
    ] = None,
    redact: options.Redact = False,
    plugins: options.Plugins = None,
) -> None:
    """Compare each variant of one run with itself in others, and their environments."""
    from dataclasses import replace

    from vbench.analysis.across_runs.between_runs import compare_runs
    from vbench.analysis.across_runs.differences import differences
    from vbench.analysis.across_runs.gate import checks
    from vbench.analysis.across_runs.many_runs import side_by_side
    from vbench.analysis.answers.capacity import as_capacities
    from vbench.analysis.claims.two_runs import judge_together, stands_for
    from vbench.analysis.redaction import Redactor
    from vbench.analysis.table import SampleTable
    from vbench.cli import gating
    from vbench.cli.plugins import chosen_reports, load_plugins
    from vbench.cli.streams import print_file
    from vbench.cli.views import compare as view
    from vbench.model.plugins.report import Report
    from vbench.model.results.gate import decide
    from vbench.model.results.history import ComparedRun
    from vbench.results import derived
    from vbench.results.directory import INFO, default_destination
    from vbench.results.folder import Folder
    from vbench.results.outputs import Outputs, first_free
    from vbench.results.reading import read_run

    if len(sources) < 2:
        raise InputError("there is only one run to compare", "Give two or more.")
    if out and (out / INFO).exists():
        raise InputError(f"--out {out}: that run's own report would be replaced", "Name another.")
    limit, registry = options.parse_tolerance(fail_over), load_plugins(plugins)
    reports = chosen_reports(formats, registry)
    paths = {_letter(number): path for number, path in enumerate(sources)}
    runs = {letter: read_run(path, registry) for letter, path in paths.items()}
    if redact:
        redactor = Redactor()
        for run in runs.values():
            redactor.learn(run)
        runs = {letter: redactor.run(run) for letter, run in runs.items()}
    if len({run.info.seeks_capacity for run in runs.values()}) > 1:
        hint = "Compare it with another run of `vbench capacity`."
        raise InputError("a search for capacity can't be compared with an ordinary run", hint)
    runs = {letter: as_capacities(run) for letter, run in runs.items()}
    first, later = SampleTable(runs["A"]), list(runs)[1:]
    chosen = gating.chosen_metrics(metrics, limit, {c.quantity.metric for c in first.totals()})
    compared = {n: compare_runs(first, SampleTable(runs[n]), 1 / len(later), chosen) for n in later}
    for letter, found in compared.items():
        if not found.weighed:
            message = (
                f"{paths['A']} and {paths[letter]} have no variant, workload and metric in common"
            )
            raise InputError(message + terminal.listed(list(map(str, found.gaps))))
    # With several later runs, each line says which it is about.
    prefixes = {letter: f"run {letter}: " if later[1:] else "" for letter in later}
    gate = None
    if limit is not None:
        named = [
            replace(check, name=prefixes[letter] + check.name)
            for letter, found in compared.items()
            for check in checks(found, limit, chosen)
        ]
        gate = decide(limit, named)
    variant = stands_for(runs["A"], runs["B"]) if len(runs) == 2 else None
    claims = judge_together(runs["A"], runs["B"], variant) if variant else []
    if as_json:
        names = {letter: letter if redact else str(path) for letter, path in paths.items()}
        print_file(view.as_record(names, runs, compared, claims, gate) + "\n")
    else:
        shown = []
        for letter, found in compared.items():
            info = runs[letter].info
            changed = differences(first.info, info)
            shown.append(ComparedRun(letter, info, found.comparisons, changed, variant, claims))
        terminal.show(r.comparison_text(first.info, shown) for r in registry.all(Report).values())
    for letter, run in runs.items():
        for note in run.info.notes if run.info.status == "imported" else ():
            terminal.say(f"{letter}: {note}")
    if out or formats:
        labels = {n: n if redact else f"{n} {path.resolve().name}" for n, path in paths.items()}
        whole, summary = side_by_side(
            {labels[letter]: run for letter, run in runs.items()},
            {labels[letter]: found for letter, found in compared.items()},
        )
        # A claim between two runs decides no exit status.
        summary = replace(summary, claims=[replace(c, gate=False) for c in claims], gate=gate)
        folder = Folder(out or default_destination("comparison"), is_public=redact)
        subject = ["compare", redact, *(str(path.resolve()) for path in sources)]
        files = derived.rendered(whole, summary, reports)
        place = first_free([Outputs(folder, "report", subject)], files)
        written = derived.write_reports(place, whole, summary, files, registry, terminal.say)
        terminal.say("\nWrote " + ", ".join(map(str, written)))
    if gate:
        raise typer.Exit(gating.conclude(gate))
    if gaps := [f"{prefixes[n]}{gap}" for n, found in compared.items() for gap in found.gaps]:
        terminal.say("\nNot compared:" + terminal.listed(gaps))


def _letter(number: int) -> str:
    rest, last = divmod(number, 26)
    return (_letter(rest - 1) if rest else "") + string.ascii_uppercase[last]
