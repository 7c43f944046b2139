"""Runs programs on the controller's own machine."""

import contextlib
import os
import shlex
import signal
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path

from vbench.model.errors import VbenchError

# Ordinary users often lack these, and mke2fs lives there.
SYSTEM_PATH = "/usr/sbin:/sbin"


def search_path() -> str:
    return f"{os.environ.get('PATH', os.defpath)}:{SYSTEM_PATH}"


def run(
    argv: Sequence[str | Path],
    cwd: Path | None = None,
    env: Mapping[str, str] | None = None,
    log: Path | None = None,
) -> str:
    """Returns what the program printed, unless that goes to `log`. A failure is ready to paste."""
    words = [str(word) for word in argv]
    with contextlib.ExitStack() as stack:
        output = stack.enter_context(log.open("a")) if log else subprocess.PIPE
        try:
            child = subprocess.Popen(
                words,
                cwd=cwd,
                env={**os.environ, "PATH": search_path(), **(env or {})},
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                text=True,
                errors="replace",
                start_new_session=True,
            )
        except FileNotFoundError:
            raise VbenchError(f"{words[0]} is not installed", "Run `make setup`.") from None
        try:
            stdout, stderr = child.communicate()
        except BaseException:
            _stop(child)
            raise
    if child.returncode:
        said = log.read_text(errors="replace") if log else stderr or stdout
        tail = "\n".join(said.strip().splitlines()[-8:])
        raise VbenchError(f"`{shlex.join(words)}` failed:\n{tail}", f"See {log}." if log else "")
    return stdout or ""


def _stop(child: "subprocess.Popen[str]") -> None:
    """Lets the program clean up as it would after Ctrl-C, and then ends what is left of it."""
    with contextlib.suppress(ProcessLookupError, subprocess.TimeoutExpired):
        os.killpg(child.pid, signal.SIGINT)
        child.wait(30)
    with contextlib.suppress(ProcessLookupError):
        os.killpg(child.pid, signal.SIGKILL)
    child.wait()
