"""Options that several commands share."""

import glob
import os
from pathlib import Path
from typing import Annotated

import typer

from vbench.model.errors import InputError

GATE_FAILED, INTERRUPTED = 3, 130


def _scenario_names(incomplete: str) -> list[str]:
    from vbench.locations import bundled

    names = sorted(
        path.stem for path in bundled("scenarios").glob("**/*.toml") if path.parent.name != "sites"
    )
    files = (
        f"{path}/" if os.path.isdir(path) else path
        for path in sorted(glob.glob(f"{glob.escape(incomplete)}*"))
    )
    return [
        *(n for n in names if n.startswith(incomplete)),
        *(f for f in files if f.endswith((".toml", "/"))),
    ]


ScenarioName = Annotated[
    str,
    typer.Argument(
        metavar="SCENARIO",
        help="A path, or the name of a bundled scenario.",
        autocompletion=_scenario_names,
    ),
]
Scale = Annotated[
    str | None,
    typer.Option(metavar="NAME", help="A scale of the scenario; `full` is the file as written."),
]
Sets = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="Change a value, by its dotted key."),
]
TuneHost = Annotated[
    bool, typer.Option("--tune-host", help="Allow host-wide settings and commands on the host.")
]
AllowPaths = Annotated[
    list[Path] | None,
    typer.Option(
        "--allow-path", metavar="PATH", help="Let the scenario read this, outside its folder."
    ),
]
Plugins = Annotated[
    list[Path] | None,
    typer.Option(
        "--plugin", metavar="PATH", help="Load a plugin from a .py file, a package or a project."
    ),
]
SiteFile = Annotated[
    Path | None, typer.Option("--site", metavar="FILE", help="Use the hosts of a site file.")
]
Lab = Annotated[bool, typer.Option("--lab", help="Use disposable VMs as hosts, with every grant.")]
Formats = Annotated[
    list[str] | None,
    typer.Option(
        "--format", metavar="F", help="html (the default), markdown, terminal, junit, svg or png."
    ),
]
Metrics = Annotated[
    list[str] | None,
    typer.Option(
        "--metric", metavar="NAME", help="Gate on this metric alone, in place of the headlines."
    ),
]
Redact = Annotated[
    bool,
    typer.Option("--redact", help="Keep only what is known to be harmless, for publishing."),
]


def parse_tolerance(text: str | None) -> float | None:
    """The value of --fail-over."""
    from vbench.model.units import parse_fraction

    if text is None:
        return None
    try:
        limit = parse_fraction(text)
    except ValueError as error:
        raise InputError(f"--fail-over: {error}") from None
    if limit < 0 or (limit >= 1 and "%" not in text):
        raise InputError(f"--fail-over {text}: not a tolerance", "Write it like 5%.")
    return limit
