"""Connects this terminal to one in a kept guest."""

import base64
import contextlib
import os
import shutil
import sys
import termios
import threading
import tty
from pathlib import Path

from vbench.engine.keep_on_failure import KEPT
from vbench.model.errors import InputError, VbenchError, choose_from
from vbench.results import ownership
from vbench.results.folder import Folder
from vbench.results.schema import StoredKept
from vbench.results.stored import parse
from vbench.scenario.site import Site
from vbench.testbed.transport import calls
from vbench.testbed.transport.client import AgentClient
from vbench.testbed.transport.link import Link
from vbench.testbed.transport.route import route_to

END_OF_INPUT = b"\x04"


def open_shell(directory: Path, name: str | None, command: str | None) -> int:
    if not (directory / KEPT).exists():
        raise InputError(f"{directory} has no running guests", "Run with --keep-on-failure.")
    stored = Folder(directory).read(KEPT)
    kept = parse(StoredKept, stored, directory / KEPT)
    if not ownership.is_remembered(stored.decode()):
        message = f"{directory}: it was not you who left those guests running, on this machine"
        raise InputError(message, "Open the shell as the user who made the run.")
    guests = kept["guests"]
    name = next(iter(guests)) if name is None and len(guests) == 1 else name
    if name is None or name not in guests:
        raise InputError("name one of the kept guests", choose_from(name or "", guests))
    site = Site.read(Path(kept["site"])) if kept["site"] else Site()
    role = guests[name]["host"]
    with contextlib.closing(Link(role, route_to(role, site).argv)) as link:
        try:
            guest = link.attach(str(name), guests[name]["channel"])
        except VbenchError:
            raise VbenchError(f"the guest {name} is no longer running") from None
        if not guest.heard.wait(60):
            raise VbenchError(f"the guest {name} does not answer", "Is another shell open in it?")
        if command is None:
            return _interact(guest)
        running = guest.submit(calls.machine.run, argv=["sh", "-c", command], timeout=86400)
        done = guest.wait(running, None)
        # The user's own command, so its colours and control characters are wanted.
        sys.stdout.buffer.write(done["stdout"].encode(errors="replace"))
        sys.stderr.buffer.write(done["stderr"].encode(errors="replace"))
        return int(done["status"])


def _interact(guest: AgentClient) -> int:
    columns, rows = shutil.get_terminal_size()
    term = os.environ.get("TERM", "dumb")
    guest.call(calls.shell.start, argv=["bash", "--login"], rows=rows, columns=columns, term=term)

    def forward_input() -> None:
        with contextlib.suppress(VbenchError, OSError):
            while data := os.read(0, 4096):
                guest.call(calls.shell.write, data=data)
            guest.call(calls.shell.write, data=END_OF_INPUT)

    with contextlib.ExitStack() as stack:
        if os.isatty(0):
            stack.callback(termios.tcsetattr, 0, termios.TCSADRAIN, termios.tcgetattr(0))
            tty.setraw(0)
        threading.Thread(target=forward_input, daemon=True).start()
        while "output" in (answer := guest.wait(guest.submit(calls.shell.read), None)):
            sys.stdout.buffer.write(base64.b64decode(answer["output"]))
            sys.stdout.buffer.flush()
        return int(answer["status"])
