"""The commands for other tools' formats: vbench export and import."""

import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from vbench.cli import options
from vbench.cli.views import terminal


def export(
    directory: Annotated[
        Path,
        typer.Argument(metavar="DIR", help="A run's directory, or a VM for an audit's remedy."),
    ],
    variant: Annotated[
        list[str],
        typer.Argument(
            metavar="VARIANT", help="Any name that the answer gives. A search has `winner`."
        ),
    ],
    formats: Annotated[
        list[str] | None,
        typer.Option("--format", metavar="F", help="libvirt, proxmox or tuned. By default, all."),
    ] = None,
    at: Annotated[
        list[str] | None, typer.Option(metavar="AXIS=LABEL", help="The point of a sweep.")
    ] = None,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="By default, export/VARIANT in the run.")
    ] = None,
    source: Annotated[
        str | None,
        typer.Option("--from", metavar="SOURCE", help="Where the VM that was copied is now."),
    ] = None,
    site: options.SiteFile = None,
    plugins: options.Plugins = None,
) -> None:
    """Write a variant as a libvirt XML diff, qm commands and a tuned profile."""
    from vbench.cli.exporting import export_variant
    from vbench.cli.plugins import load_plugins

    registry = load_plugins(plugins)
    # A name such as `cache=none aio=native` is several words, unless it is quoted.
    name = " ".join(variant)
    export_variant(directory, name, formats or (), at or (), out, source, site, registry)


def import_output(
    tool: Annotated[str, typer.Argument(help="A workload plugin, such as fio.")],
    files: Annotated[
        list[Path],
        typer.Argument(metavar="FILE...", help="Runs with equal settings are iterations."),
    ],
    variant: Annotated[str, typer.Option(help="The variant that they belong to.")] = "imported",
    plugins: options.Plugins = None,
    ignore: Annotated[
        list[str] | None,
        typer.Option(metavar="SETTING", help="Runs that differ only in this repeat one test."),
    ] = None,
) -> None:
    """Print samples.csv for a tool's output that was made elsewhere."""
    from vbench.cli.importing import import_files
    from vbench.cli.plugins import load_plugins
    from vbench.model.plugins.workload import Workload
    from vbench.results import samples_csv

    workload: Workload[Any] = load_plugins(plugins).get(Workload, tool)
    samples, notes = import_files(workload, files, variant, ignore or ())
    for note in notes:
        terminal.say(note)
    sys.stdout.buffer.write(samples_csv.render(samples, (), ()))
