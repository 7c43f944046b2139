"""debug.log: all that the logger `vbench` is told during a run. Nothing is written in a window."""

import contextlib
import logging
from collections.abc import Iterator
from typing import BinaryIO

from vbench.model.printable import printable

_logger = logging.getLogger("vbench")


class DebugLog(logging.Handler):
    """Lines wait in memory until the run has a directory, and while a window is open."""

    def __init__(self) -> None:
        super().__init__()
        self.setFormatter(logging.Formatter("%(asctime)s %(message)s"))
        self.is_held = False
        self._file: BinaryIO | None = None
        self._waiting: list[str] = []

    def write_into(self, file: BinaryIO) -> None:
        """The file is closed with the log."""
        self._file = file
        self.flush()

    def emit(self, record: logging.LogRecord) -> None:
        # Indented, so that every line at the margin begins a record.
        self._waiting.append(printable(self.format(record)).strip().replace("\n", "\n    ") + "\n")
        self.flush()

    def flush(self) -> None:
        assert self.lock
        with self.lock:
            if self.is_held or self._file is None or not self._waiting:
                return
            lines, self._waiting = self._waiting, []
            # A full disk is for the results themselves to report.
            with contextlib.suppress(OSError):
                self._file.write("".join(lines).encode())
                self._file.flush()

    def close(self) -> None:
        if self._file:
            with contextlib.suppress(OSError):
                self._file.close()
        super().close()


@contextlib.contextmanager
def recording() -> Iterator[DebugLog]:
    log, level, propagates = DebugLog(), _logger.level, _logger.propagate
    _logger.addHandler(log)
    _logger.setLevel(logging.DEBUG)
    # The handlers of a program that uses vbench would write during windows.
    _logger.propagate = False
    try:
        yield log
    except Exception:
        _logger.debug("The run ended with an error.", exc_info=True)
        raise
    finally:
        _logger.removeHandler(log)
        _logger.setLevel(level)
        _logger.propagate = propagates
        log.close()


@contextlib.contextmanager
def held() -> Iterator[None]:
    logs = [handler for handler in _logger.handlers if isinstance(handler, DebugLog)]
    for log in logs:
        log.is_held = True
    try:
        yield
    finally:
        for log in logs:
            log.is_held = False
            log.flush()
