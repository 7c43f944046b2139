"""vbench live: what the live image's own services run. Users never type these."""

import typer

from vbench import locations
from vbench.model.errors import VbenchError

app = typer.Typer()


@app.callback()
def _only_on_the_live_system() -> None:
    if not locations.is_live():
        hint = "`vbench image build live` makes that."
        raise VbenchError("this machine has not booted the live image", hint)


@app.command()
def prepare() -> None:
    """Name the machine, find the data, and admit the keys in it."""
    from vbench.live.boot import prepare

    prepare()


@app.command()
def job(context: typer.Context) -> None:
    """Carry out what is left of the job."""
    from vbench.live.service import JobService

    JobService(context.find_root()).serve()


@app.command()
def console() -> None:
    """Show the machine's state on this terminal, and offer the menu."""
    from vbench.live.console import Console

    Console().run()
