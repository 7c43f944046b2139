"""progress.json, which tells `vbench status` how a run is getting on."""

import contextlib
import json
import os
import socket
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from vbench.agent.system.files import boot_id
from vbench.model.errors import InputError
from vbench.results.directory import PROGRESS
from vbench.results.folder import Folder
from vbench.results.schema import StoredProgress
from vbench.results.stored import parse


def _birth(pid: int) -> str:
    """Tells a process from a later one with its number. Empty if it has ended."""
    with contextlib.suppress(OSError):
        fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
        return "" if fields[0] == "Z" else f"{boot_id()} {fields[19]}"
    return ""


def write_progress(folder: Path, **state: object) -> None:
    pid = os.getpid()
    record = {"host": socket.gethostname(), "pid": pid, "birth": _birth(pid), "time": time.time()}
    # A full disk is for the results themselves to report.
    with contextlib.suppress(OSError):
        Folder(folder).write(PROGRESS, json.dumps(record | state).encode())


def read_progress(folder: Path) -> dict[str, Any]:
    """Empty if it is missing or damaged, since no result depends on it."""
    with contextlib.suppress(OSError, InputError):
        return dict(parse(StoredProgress, Folder(folder).read(PROGRESS), PROGRESS))
    return {}


def is_here(progress: Mapping[str, Any]) -> bool:
    return progress.get("host") == socket.gethostname()


def is_running(progress: Mapping[str, Any]) -> bool:
    return is_here(progress) and _birth(progress["pid"]) == (progress["birth"] or None)


def refuse_if_running(folder: Path) -> None:
    if is_running(read_progress(folder)):
        raise InputError(f"{folder} is still running", "See `vbench status`.")
