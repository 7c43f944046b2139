"""The state of one connection: what it has changed, started and opened."""

import contextlib
import fcntl
import os
import threading
from typing import Any, Callable, Dict, Iterator, List, Optional

from vbench.agent.errors import RESTORING, AgentError, explain
from vbench.agent.message import Message
from vbench.agent.system import processes
from vbench.agent.undo.journal import Journal

CHANGE_GRACE = 120.0


class Session:
    def __init__(self, send: Callable[[int, Optional[Message], bytes], None]) -> None:
        # Takes a channel, a message and bytes. It never blocks.
        self.send = send
        # In memory until the machine is reserved. A guest's stays there: guests are thrown away.
        self.journal = Journal()
        # The directory of the machine's reservation, once this agent holds it.
        self.state: Optional[str] = None
        # The reservation's lock, if that directory is to go when the agent does.
        self.transient_lock: Optional[int] = None
        # Set when the machine is to stay as it is: across a reboot, or for a user to look at.
        self.abandoned = False
        # Devices that are open exclusively.
        self.held: List[int] = []
        # In a guest that changes host: until when its channel may have nobody at the other end.
        self.unattended_until: Optional[float] = None
        self.closing = threading.Event()
        self.channels: Dict[int, Any] = {}
        self.jobs: Dict[str, Any] = {}
        # For each series of readings within a window, what ends it.
        self.followed: Dict[str, threading.Event] = {}
        self._restoring = threading.Lock()
        self._changes = 0
        self._idle = threading.Condition()

    def forward(self, channel: int, data: bytes) -> None:
        guest = self.channels.get(channel)
        if guest is not None:
            guest.put(data)

    @contextlib.contextmanager
    def changing(self) -> Iterator[None]:
        """Brackets a change, so that restoring never overtakes one that is under way."""
        with self._idle:
            if self.closing.is_set():
                raise AgentError("the agent is restoring the machine", RESTORING)
            self._changes += 1
        try:
            yield
        finally:
            with self._idle:
                self._changes -= 1
                self._idle.notify_all()

    def let_go(self) -> None:
        while self.held:
            os.close(self.held.pop())

    def vacate(self) -> None:
        """Removes a transient reservation, unless another agent holds it or an undo is owed."""
        if self.transient_lock is None or self.state is None:
            return
        import shutil  # slow to load

        # Whoever holds the gate is about to take the reservation, and will remove it later.
        with contextlib.suppress(OSError), open(os.path.join(self.state, "gate")) as gate:
            fcntl.flock(gate, fcntl.LOCK_EX | fcntl.LOCK_NB)
            fcntl.flock(self.transient_lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            if not any(name.startswith("journal-") for name in os.listdir(self.state)):
                shutil.rmtree(self.state)

    def restore(self) -> Message:
        """Undoes everything. Says what could not be undone, and whether a reboot has begun."""
        with self._idle:
            self.closing.set()
            if not self._idle.wait_for(lambda: not self._changes, CHANGE_GRACE):
                with contextlib.suppress(AgentError, OSError):  # the rest is still owed
                    processes.steps.end_all()
                self._idle.wait_for(lambda: not self._changes, 5)
        with self._restoring:
            if self.abandoned:
                return {"failures": [], "rebooting": False}
            self.let_go()
            failures = self.journal.unwind()
            if self.state:
                from vbench.agent.undo import kexec  # which guests never need

                try:
                    self.abandoned = kexec.undo(self.state)
                except Exception as error:
                    failures.append("could not undo the kernel's arguments: " + explain(error))
            return {"failures": failures, "rebooting": self.abandoned}
