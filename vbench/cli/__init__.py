"""The command line. Each command imports what it needs when it runs, so that --help is quick."""

import gc
import os
import sys
from typing import Annotated

import typer

from vbench import __version__
from vbench.cli import options, streams
from vbench.cli.commands import (
    audit,
    catalogue,
    compare,
    exchange,
    history,
    hosts,
    image,
    live,
    plugin,
    report,
    sharing,
    studies,
    watching,
)
from vbench.cli.views import terminal
from vbench.model.errors import VbenchError

app = typer.Typer(
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
app.command()(studies.run)
app.command()(studies.plan)
app.command()(audit.audit)
app.command()(audit.init)
app.command()(studies.tune)
app.command()(studies.capacity)
app.command()(studies.resume)
app.command()(watching.status)
app.command()(report.report)
app.command()(compare.compare)
app.command()(history.history)
app.command()(sharing.pack)
app.command()(sharing.reproduce)
app.command()(exchange.export)
app.command("import")(exchange.import_output)
app.command()(hosts.restore)
app.command()(hosts.doctor)
app.command()(watching.shell)
app.command()(hosts.lab)
app.command("list")(catalogue.list_scenarios)
app.command()(catalogue.schema)
app.add_typer(image.app, name="image")
app.add_typer(plugin.app, name="plugin")
app.add_typer(live.app, name="live", hidden=True)


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"vbench {__version__}")
        raise typer.Exit


@app.callback()
def _root(
    context: typer.Context,
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """Does this tuning help, on my hardware, by how much, and at what cost?"""
    if context.invoked_subcommand in ("run", "plan"):
        from vbench.model.params import skip_descriptions

        skip_descriptions()


def main() -> None:
    streams.guard()
    # At its usual pace, the collector would go through what is imported, and through a large run's
    # samples, again and again.
    gc.set_threshold(250_000, 20, 20)
    try:
        app(prog_name="vbench")
    except (VbenchError, OSError) as error:
        if os.environ.get("VBENCH_DEBUG"):
            raise
        terminal.complain(error)
        sys.exit(error.exit_status if isinstance(error, VbenchError) else 1)
    except SystemExit as leaving:
        if leaving.code == options.INTERRUPTED:
            terminal.say("Interrupted.")
        raise
