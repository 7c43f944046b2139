"""vbench tune."""

from dataclasses import replace
from typing import Annotated

import typer

from vbench.cli.run_options import RunOptions, with_run_options


@with_run_options(but=("only", "keep_on_failure", "shard", "profile"))
def tune(
    given: RunOptions,
    budget: Annotated[
        str | None, typer.Option(metavar="TIME", help="About how long to take, such as 8h.")
    ] = None,
) -> None:
    """Search for the best combination of tunings and keys, and confirm it in fresh trials."""
    from vbench.cli.running import start

    if budget:
        given = replace(given, sets=[*(given.sets or ()), f"search.budget={budget}"])
    raise typer.Exit(start("tune", given))
