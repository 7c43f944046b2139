"""vbench resume."""

from pathlib import Path
from typing import Annotated

import typer

from vbench.cli.run_options import RunOptions, with_run_options


@with_run_options(but=("scenario", "scale", "sets", "only", "out", "seed", "shard", "profile"))
def resume(
    given: RunOptions,
    directory: Annotated[Path, typer.Argument(metavar="DIR", help="The run's directory.")],
    iterations: Annotated[
        int | None,
        typer.Option(metavar="N", min=1, help="Go on until the run has N iterations in all."),
    ] = None,
) -> None:
    """Run a run's missing and failed windows, or more iterations.

    A run that you began keeps its site, grants and plugins. Another's must be given them again.
    """
    from vbench.cli import running

    raise typer.Exit(running.resume(directory, iterations, given))
