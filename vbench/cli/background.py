"""Detaches a run from its terminal."""

import os
import sys
from pathlib import Path

from vbench.cli.logout import outlive_logout
from vbench.cli.views import terminal
from vbench.results.directory import LOG
from vbench.results.folder import Folder
from vbench.results.progress import write_progress


def leave(folder: Path) -> None:
    """Returns in a new process, which prints to the folder's log. This one says so, and ends."""
    outlive_logout()
    with Folder(folder).open_to_add(LOG) as log, open(os.devnull, "rb") as nothing:
        sys.stdout.flush()
        ready, tell = os.pipe()
        if pid := os.fork():
            os.close(tell)
            os.read(ready, 1)
            print(folder, flush=True)
            terminal.say(f"Detached. Follow it with `vbench status`; stop it with `kill {pid}`.")
            os._exit(0)
        os.setsid()
        for descriptor, file in enumerate((nothing, log, log)):
            os.dup2(file.fileno(), descriptor)
    write_progress(folder, doing="preparing")
    os.close(ready)
    os.close(tell)
