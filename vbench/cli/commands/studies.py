"""The commands that plan, run and resume a study."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from vbench.cli.run_options import RunOptions, with_run_options


@with_run_options()
def run(given: RunOptions) -> None:
    """Run a scenario, and write its results and report."""
    from vbench.cli.running import start

    raise typer.Exit(start("run", given))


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


@with_run_options(but=("shard",))
def capacity(given: RunOptions) -> None:
    """Find the most guests, or the highest load, that keeps within the scenario's limits."""
    from vbench.cli.running import start

    raise typer.Exit(start("capacity", given))


@with_run_options(but=("keep_on_failure", "detach", "profile"))
def plan(
    given: RunOptions,
    host_topology: Annotated[
        Path | None,
        typer.Option(
            metavar="CAPS.xml|SYSFS_ROOT", help="Plan for this machine, with every grant."
        ),
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print the plan as JSON.")] = False,
    xml: Annotated[bool, typer.Option("--xml", help="Print each distinct domain.")] = False,
) -> None:
    """Show what a run would do, and how long it would take. Changes nothing."""
    from vbench.campaign import PlannedRun
    from vbench.cli.plugins import load_plugins
    from vbench.cli.streams import print_file
    from vbench.cli.views import plan as plan_view
    from vbench.cli.views import terminal
    from vbench.model.errors import InputErrors

    if as_json and xml:
        raise typer.BadParameter("choose either --json or --xml")
    request = given.request()
    registry = load_plugins(request.plugins)
    scenario = request.load_scenario(registry)
    request.check_shard(scenario, given.seed)
    made = request.dry_plan(scenario, terminal.say, host_topology)
    if xml:
        print_file(plan_view.domains(made, registry) + "\n")
    else:
        print(PlannedRun(made).as_json() if as_json else plan_view.as_text(made))
    if any(obstacle.spoils_plan for obstacle in made.obstacles):
        made.refuse_obstacles()
    if made.obstacles:
        terminal.say("\n`vbench run` would refuse this as it stands:")
        for problem in InputErrors(obstacle.error for obstacle in made.obstacles).problems():
            terminal.say(f"  {problem.message}. {problem.hint}")


@with_run_options(but=("scenario", "scale", "sets", "only", "out", "seed", "shard", "profile"))
def resume(
    given: RunOptions,
    directory: Annotated[Path, typer.Argument(metavar="DIR", help="The run's directory.")],
    iterations: Annotated[
        int | None,
        typer.Option(
            metavar="N", min=1, help="Go on with the unsettled variants, up to N iterations in all."
        ),
    ] = None,
) -> None:
    """Run a run's missing and failed windows, or more iterations.

    A run that you began keeps its site, grants and plugins. Another's must be given them again.
    """
    from vbench.cli import running

    raise typer.Exit(running.resume(directory, iterations, given))
