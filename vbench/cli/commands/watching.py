"""The commands that look into a run while it lives: vbench status and shell."""

import time
from pathlib import Path
from typing import Annotated

import typer

from vbench.model.text_layout import text_table


def status(
    directories: Annotated[
        list[Path] | None,
        typer.Argument(metavar="[DIR]...", help="Run directories. By default, those in results/."),
    ] = None,
) -> None:
    """Say how runs are getting on. Exits with 1 if one that is named has stopped short."""
    from vbench.results.directory import INFO, PROGRESS

    known = sorted(
        {p.parent for name in (INFO, PROGRESS) for p in Path("results").glob(f"*/{name}")}
    )
    rows = [_row(folder) for folder in directories or known]
    header = ["run", "state", "windows", ""]
    print(text_table([header, *rows], right=(2,)) if rows else "There is no run in results/.")
    is_well = all(row[1] in ("running", "done", "elsewhere") for row in rows)
    raise typer.Exit(0 if is_well or not directories else 1)


def _row(folder: Path) -> list[str]:
    from vbench.model.units import format_duration
    from vbench.results.directory import INFO, LOG, RunDirectory
    from vbench.results.progress import is_here, is_running, read_progress

    progress = read_progress(folder)
    info = RunDirectory(folder).read_info() if (folder / INFO).exists() or not progress else None
    windows = RunDirectory(folder).read_windows() if info else []
    count, invalid = str(len(windows)), sum(not window.valid for window in windows)
    details = [f"{invalid} invalid"] if invalid else []
    if is_running(progress):
        state = "running"
        details += [progress["doing"], f"process {progress['pid']}"]
        if "total" in progress and "ends" in progress:
            count += f"/{progress['total']}"
            details.append(f"about {format_duration(max(0, progress['ends'] - time.time()))} left")
    elif info and info.status != "running":
        state = info.status
        if info.error:
            details.append(info.error)
    elif progress and not is_here(progress):
        state = "elsewhere"
        since = format_duration(max(0, time.time() - progress["time"]))
        details.append(f"on {progress['host']}, {since} ago: {progress['doing']}")
    else:
        state = "stopped"
        details.append(f"go on with `vbench resume {folder}`" if info else f"see {folder / LOG}")
    return [str(folder), state, count, "; ".join(details)]


def shell(
    directory: Annotated[
        Path, typer.Argument(metavar="DIR", help="A run that --keep-on-failure has left running.")
    ],
    guest: Annotated[str | None, typer.Argument(help="By default, the only guest.")] = None,
    command: Annotated[
        str | None, typer.Option("--command", "-c", help="Run this, in place of a shell.")
    ] = None,
) -> None:
    """Open a shell in a guest of a failed trial."""
    from vbench.cli.console import open_shell

    raise typer.Exit(open_shell(directory, guest, command))
