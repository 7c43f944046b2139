"""The commands that deal with hosts: vbench doctor, restore and lab."""

from typing import Annotated

import typer

from vbench.cli import options
from vbench.cli.views import terminal


def doctor(
    site: options.SiteFile = None,
    lab: options.Lab = False,
    tune_host: options.TuneHost = False,
    latency: Annotated[
        bool, typer.Option(help="Measure core-to-core latency, which needs the guest image.")
    ] = True,
    brief: Annotated[
        bool, typer.Option("--brief", help="Explain only what is amiss, and try no scenario.")
    ] = False,
    plugins: options.Plugins = None,
) -> None:
    """Say what this machine or site can run, what it lacks, and how to get that."""
    from vbench.campaign.request import Request
    from vbench.cli.views.doctor import examine

    request = Request("", site=site, lab=lab, tune_host=tune_host, plugins=plugins or ())
    raise typer.Exit(examine(request, latency, brief))


def restore(
    site: options.SiteFile = None,
    force: Annotated[
        bool, typer.Option("--force", help="First end the run that holds the host.")
    ] = False,
) -> None:
    """Undo whatever an earlier run left on this machine, or on a site's hosts."""
    from vbench.engine.interrupts import Interrupts
    from vbench.model.errors import VbenchError
    from vbench.scenario.site import Site
    from vbench.testbed.testbed import Testbed

    loaded = Site.read(site) if site else Site()
    failed = False
    # One at a time, so that a host out of reach keeps no other from being restored.
    for role in loaded.users_first() or ["this-machine"]:
        try:
            with Interrupts().installed(), Testbed(loaded, [role], terminal.say) as testbed:
                undone = testbed.reserve("vbench restore", force)
        except VbenchError as error:
            terminal.complain(error)
            failed = True
            continue
        print("\n".join(f"Undid {what}" for what in undone) or f"{role}: nothing to undo")
    raise typer.Exit(failed)


def lab(
    scenario: options.ScenarioName,
    scale: options.Scale = None,
    sets: options.Sets = None,
    plugins: options.Plugins = None,
) -> None:
    """Keep a scenario's lab running until Ctrl-C, and print the path of its site file."""
    import contextlib
    import signal

    from vbench.campaign.request import Request
    from vbench.cli.plugins import load_plugins
    from vbench.engine.interrupts import Interrupts
    from vbench.plan.lab import lab_hosts
    from vbench.testbed.lab.running import open_lab

    loaded = Request(scenario, scale, sets or ()).load_scenario(load_plugins(plugins))
    with Interrupts().installed(), open_lab(lab_hosts(loaded), terminal.say) as running:
        print(running.site_file, flush=True)
        terminal.say(f"Use it with --site {running.site_file}. Ctrl-C ends it.")
        with contextlib.suppress(KeyboardInterrupt):
            signal.pause()
