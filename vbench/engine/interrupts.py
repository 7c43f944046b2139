"""Makes Ctrl-C, SIGTERM and a closed terminal end a run in the same orderly way."""

import contextlib
import signal
import threading
from collections.abc import Iterator

SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


class Interrupts:
    """Raises KeyboardInterrupt once. Later signals can't cut the restoring short."""

    def __init__(self) -> None:
        self.received = False
        self._shielded = False

    @contextlib.contextmanager
    def installed(self) -> Iterator["Interrupts"]:
        previous = {}
        if threading.current_thread() is threading.main_thread():
            for number in SIGNALS:
                # nohup's choice is kept.
                if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:
                    previous[number] = signal.signal(number, self._handle)
        try:
            yield self
        finally:
            for number, handler in previous.items():
                signal.signal(number, handler)

    def shield(self) -> None:
        """From now on a signal is only noted."""
        self._shielded = True

    def _handle(self, *_: object) -> None:
        self.received = True
        if not self._shielded:
            self.shield()
            raise KeyboardInterrupt
