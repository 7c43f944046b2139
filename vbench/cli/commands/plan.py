"""vbench plan."""

from pathlib import Path
from typing import Annotated

import typer

from vbench.cli import options


def plan(
    scenario: options.ScenarioName,
    site: options.SiteFile = None,
    lab: options.Lab = False,
    scale: options.Scale = None,
    sets: options.Sets = None,
    only: options.Only = None,
    out: options.Out = None,
    seed: options.Seed = None,
    tune_host: options.TuneHost = False,
    shard: options.Shard = None,
    allow_paths: options.AllowPaths = None,
    plugins: options.Plugins = None,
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
    from vbench.campaign.request import Request
    from vbench.cli.plugins import load_plugins
    from vbench.cli.streams import print_file
    from vbench.cli.views import plan as plan_view
    from vbench.cli.views import terminal
    from vbench.model.errors import InputErrors

    if as_json and xml:
        raise typer.BadParameter("choose either --json or --xml")
    request = Request(
        scenario=scenario,
        scale=scale,
        sets=sets or (),
        only=only or (),
        site=site,
        lab=lab,
        tune_host=tune_host,
        allow_paths=allow_paths or (),
        plugins=plugins or (),
        shard=options.parse_shard(shard),
    )
    registry = load_plugins(request.plugins)
    made = request.dry_plan(request.load_scenario(registry), terminal.say, host_topology)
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
