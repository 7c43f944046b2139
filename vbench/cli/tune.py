"""vbench tune."""

from typing import Annotated

import typer

from vbench.cli import options


def tune(
    scenario: options.ScenarioName,
    site: options.SiteFile = None,
    lab: options.Lab = False,
    scale: options.Scale = None,
    sets: options.Sets = None,
    budget: Annotated[
        str | None, typer.Option(metavar="TIME", help="About how long to take, such as 8h.")
    ] = None,
    out: options.Out = None,
    seed: options.Seed = None,
    tune_host: options.TuneHost = False,
    detach: options.Detach = False,
    allow_paths: options.AllowPaths = None,
    plugins: options.Plugins = None,
) -> None:
    """Search for the best combination of tunings, and confirm it in fresh trials."""
    from vbench.cli.campaign import start
    from vbench.cli.request import Request

    sets = [*(sets or ()), *[f"search.budget={budget}"] * bool(budget)]
    raise typer.Exit(start(Request.of(locals(), search=True), out, seed, False, detach))
