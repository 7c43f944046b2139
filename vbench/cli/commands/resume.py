"""vbench resume."""

from pathlib import Path
from typing import Annotated

import typer

from vbench.cli import options


def resume(
    directory: Annotated[Path, typer.Argument(metavar="DIR", help="The run's directory.")],
    iterations: Annotated[
        int | None,
        typer.Option(metavar="N", min=1, help="Go on until the run has N iterations in all."),
    ] = None,
    keep_on_failure: options.Keep = False,
    detach: options.Detach = False,
) -> None:
    """Run a run's missing and failed windows, or more iterations. Refuses changed inputs."""
    from vbench.cli import running

    raise typer.Exit(running.resume(directory, iterations, keep_on_failure, detach))
