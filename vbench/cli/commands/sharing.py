"""vbench pack and vbench reproduce."""

from pathlib import Path
from typing import Annotated

import typer

from vbench.cli import options
from vbench.cli.run_options import RunOptions, with_run_options
from vbench.cli.views import terminal


def pack(
    directory: Annotated[Path, typer.Argument(metavar="DIR", help="A run's directory.")],
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="By default, DIR.tar.gz beside the run.")
    ] = None,
    allowed: Annotated[
        list[str] | None,
        typer.Option("--allow", metavar="PLACE", help="Publish what it stopped at in this place."),
    ] = None,
    hides: Annotated[
        bool, typer.Option("--hide", help="Put marks in place of whatever else it would stop at.")
    ] = False,
    plugins: options.Plugins = None,
) -> None:
    """Make one archive of a run to publish, without its site, logs or the hosts' identities."""
    from vbench.campaign.packing import pack_run
    from vbench.cli.plugins import load_plugins
    from vbench.cli.views import packed as view

    registry = load_plugins(plugins)
    print(view.as_text(pack_run(directory, out, allowed or (), hides, registry, terminal.say)))


@with_run_options(but=("scenario",))
def reproduce(
    given: RunOptions,
    source: Annotated[
        Path, typer.Argument(metavar="DIR-OR-ARCHIVE", help="A run, or what `vbench pack` made.")
    ],
) -> None:
    """Run another run's experiment on your hosts, and say which of its findings hold.

    It has the original's scale, seed, --set and --only, but none of its site, grants and plugins.
    """
    from vbench.cli import running

    raise typer.Exit(running.reproduce(source, given))
