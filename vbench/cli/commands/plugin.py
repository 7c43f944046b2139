"""vbench plugin."""

from typing import Annotated

import typer

from vbench.cli import options
from vbench.cli.views import terminal
from vbench.model.text_layout import text_table

app = typer.Typer(no_args_is_help=True, help="List plugins, or start one of your own.")


@app.command("list")
def list_plugins(
    plugins: options.Plugins = None,
    parameters: Annotated[bool, typer.Option("--params", help="Show their parameters.")] = False,
) -> None:
    """List the plugins, and name those that failed to load."""
    from vbench.cli.plugins import load_plugins

    rows = [["kind", "name", "from", "summary"]]
    for _, entry in sorted(load_plugins(plugins).entries.items()):
        summary = (type(entry.plugin).__doc__ or "").strip().partition("\n")[0]
        rows.append([entry.kind, entry.plugin.name, entry.origin, summary])
        if parameters:
            for name, field in entry.plugin.params.model_fields.items():
                rows.append(["", f"  {field.alias or name}", "", field.description or ""])
    print(text_table(rows))


@app.command()
def new(
    kind: Annotated[
        str,
        typer.Argument(
            help="tuning, workload, action, hypervisor, storage, backend, network, topology,"
            " monitor, check, rule, report, exporter or importer."
        ),
    ],
    name: Annotated[str, typer.Argument(help="Its name in scenarios, and that of its folder.")],
) -> None:
    """Write a working plugin package, with a test, into the folder NAME."""
    from vbench.cli.scaffold import write_package

    folder = write_package(kind, name)
    print(folder)
    terminal.say(f"Next: cd {folder} && pip install --editable '.[test]' && pytest")


@app.command()
def record(
    site: options.SiteFile = None,
    host: Annotated[str, typer.Option(metavar="ROLE", help="Which of the site's hosts.")] = "hv",
) -> None:
    """Print a recording of a host, for vbench.testing.RecordedHost. Changes nothing."""
    import json

    from vbench.scenario.site import Site
    from vbench.testbed.facts import recording
    from vbench.testbed.testbed import Testbed

    loaded = Site.read(site) if site else Site()
    with Testbed(loaded, loaded.roles_for([host])[-1:], terminal.say) as testbed:
        print(json.dumps(recording.record(testbed.hosts[host]), indent=0))
