"""Messages for the people at the consoles, which all follow one file."""

import contextlib
import os
from datetime import UTC, datetime
from pathlib import Path

from vbench import locations, process
from vbench.model.errors import InputError, VbenchError

SCREEN = Path("/run/live/screen.log")
RESULTS = "results"
JOB_LOG = f"{RESULTS}/job.log"
RECALLED_LINES = 40


def show(text: str) -> None:
    with SCREEN.open("a", encoding="utf-8", errors="replace") as screen:
        screen.write(text + "\n")


def log(text: str) -> None:
    """Shows it, and keeps it in job.log."""
    show(text)
    path = locations.LIVE_DATA / JOB_LOG
    # A full volume must not keep the consoles from saying so.
    with contextlib.suppress(OSError):
        path.parent.mkdir(exist_ok=True)
        with path.open("a", encoding="utf-8", errors="replace") as file:
            file.write(text + "\n")
            file.flush()
            os.fsync(file.fileno())


def announce(text: str) -> None:
    """Logs one of the job's own events, as against what its commands print."""
    log(f"== {datetime.now(UTC):%Y-%m-%d %H:%M:%S} {text}")


def recall() -> None:
    """Shows the end of job.log, so that an answer is still there after a reboot."""
    with contextlib.suppress(VbenchError):
        end = process.run(["tail", f"--lines={RECALLED_LINES}", locations.LIVE_DATA / JOB_LOG])
        show(f"The end of {JOB_LOG}:\n{end}")


def describe(error: VbenchError | OSError) -> str:
    if isinstance(error, OSError):
        return f"error: {error}"
    problems = error.problems() if isinstance(error, InputError) else [error]
    return "\n".join(f"error: {one.message}\n  {one.hint}".rstrip() for one in problems)
