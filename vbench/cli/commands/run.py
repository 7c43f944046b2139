"""vbench run."""

import typer

from vbench.cli.run_options import RunOptions, with_run_options


@with_run_options()
def run(given: RunOptions) -> None:
    """Run a scenario, and write its results and report."""
    from vbench.cli.running import start

    raise typer.Exit(start("run", given))
