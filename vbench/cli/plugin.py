"""vbench plugin."""

from typing import Annotated

import typer

from vbench.cli import options, terminal

app = typer.Typer(no_args_is_help=True, help="See which plugins are installed.")


@app.command("list")
def list_plugins(
    plugins: options.Plugins = None,
    parameters: Annotated[bool, typer.Option("--params", help="Show their parameters.")] = False,
) -> None:
    """List the plugins, and name those that failed to load."""
    from vbench.cli.request import load_plugins

    rows = [["kind", "name", "from", "summary"]]
    for _, entry in sorted(load_plugins(plugins).entries.items()):
        summary = (type(entry.plugin).__doc__ or "").strip().partition("\n")[0]
        rows.append([entry.kind, entry.plugin.name, entry.origin, summary])
        for name, field in entry.plugin.params.model_fields.items() if parameters else ():
            rows.append(["", f"  {field.alias or name}", "", field.description or ""])
    print(terminal.table(rows))
