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
    site: options.SiteFile = None,
    lab: options.Lab = False,
    tune_host: options.TuneHost = False,
    keep_on_failure: options.Keep = False,
    detach: options.Detach = False,
    allow_paths: options.AllowPaths = None,
    plugins: options.Plugins = None,
) -> None:
    """Run a run's missing and failed windows, or more iterations.

    A run that you began keeps its site, grants and plugins. Another's must be given them again.
    """
    from vbench.campaign.request import Request
    from vbench.cli import running

    given = Request(
        scenario="",
        site=site,
        lab=lab,
        tune_host=tune_host,
        allow_paths=allow_paths or (),
        plugins=plugins or (),
    )
    raise typer.Exit(running.resume(directory, iterations, given, keep_on_failure, detach))
