"""vbench export."""

from pathlib import Path
from typing import Annotated

import typer

from vbench.cli import options


def export(
    directory: Annotated[Path, typer.Argument(metavar="DIR", help="A run's directory.")],
    variant: Annotated[str, typer.Argument(help="One of its variants. A search has `winner`.")],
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
    export_variant(directory, variant, formats or (), at or (), out, source, site, registry)
