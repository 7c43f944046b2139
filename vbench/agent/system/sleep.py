"""Keeps a machine from suspending, by one of logind's locks."""

import os
import subprocess

from vbench.agent.errors import AgentError

# logind writes this as it starts, even where there is no display.
LOGIND = "/run/systemd/seats/seat0"
# The lock lasts until its input ends, which it does however its owner dies.
INHIBIT = [
    *("systemd-inhibit", "--what=sleep:idle", "--mode=block", "--who=vbench"),
    *("--why=A benchmark is running", "sh", "-c", "echo held; exec cat"),
]


class StayingAwake:
    """Takes the lock, or raises `AgentError`. Without logind, there is none to take."""

    def __init__(self) -> None:
        self._holder = None
        if not os.path.exists(LOGIND):
            return
        try:
            holder = self._holder = subprocess.Popen(
                INHIBIT,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                cwd="/",
                start_new_session=True,
            )
        except FileNotFoundError:
            raise AgentError("systemd-inhibit is not installed") from None
        said = b""
        for line in holder.stdout or ():
            if line == b"held\n":
                return
            said += line
        self.close()
        raise AgentError(said.decode(errors="replace").strip())

    def close(self) -> None:
        if self._holder:
            self._holder.communicate()
            self._holder = None
