"""vbench resume."""

from pathlib import Path
from typing import Annotated

import typer

from vbench.cli import options


def resume(
    directory: Annotated[Path, typer.Argument(metavar="DIR", help="The run's directory.")],
    keep_on_failure: options.Keep = False,
    detach: options.Detach = False,
) -> None:
    """Run what an unfinished run still lacks. Refuses a changed scenario or host."""
    from vbench.cli import campaign

    raise typer.Exit(campaign.resume(directory, keep_on_failure, detach))
