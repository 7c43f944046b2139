"""vbench capacity."""

import typer

from vbench.cli.run_options import RunOptions, with_run_options


@with_run_options(but=("shard",))
def capacity(given: RunOptions) -> None:
    """Find the most guests, or the highest load, that keeps within the scenario's limits."""
    from vbench.cli.running import start

    raise typer.Exit(start("capacity", given))
