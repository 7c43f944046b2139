"""The state of one connection: what it has changed, started and opened."""

import contextlib
import threading
from typing import Any, Dict, Iterator, List, Optional

from . import wire
from .journal import Journal

CHANGE_GRACE = 120.0


class Session:
    def __init__(self, sink: int) -> None:
        # In memory until the machine is reserved. A guest's stays there: guests are thrown away.
        self.journal = Journal()
        self.reservation: Optional[int] = None
        self.closing = threading.Event()
        self.channels: Dict[int, Any] = {}
        self.jobs: Dict[str, Any] = {}
        self._sink = sink
        self._writing = threading.Lock()
        self._changes = 0
        self._idle = threading.Condition()

    def write(self, data: bytes) -> None:
        # A controller that has gone is noticed by the reading side.
        with self._writing, contextlib.suppress(OSError):
            wire.write_all(self._sink, data)

    def send(self, channel: int, message: Optional[wire.Message], blob: bytes = b"") -> None:
        self.write(wire.encode(channel, message, blob))

    def forward(self, channel: int, data: bytes) -> None:
        guest = self.channels.get(channel)
        if guest is not None:
            guest.put(data)

    @contextlib.contextmanager
    def changing(self) -> Iterator[None]:
        """Brackets a change, so that restoring never overtakes one that is under way."""
        with self._idle:
            if self.closing.is_set():
                raise wire.AgentError("the agent is restoring the machine")
            self._changes += 1
        try:
            yield
        finally:
            with self._idle:
                self._changes -= 1
                self._idle.notify_all()

    def restore(self) -> List[str]:
        """Undoes everything, and returns what could not be undone."""
        with self._idle:
            self.closing.set()
            self._idle.wait_for(lambda: not self._changes, CHANGE_GRACE)
        return self.journal.unwind()
