"""Standard output and error, as every command prints to them."""

import io
import sys
from typing import Any, TextIO

from vbench.model.printable import printable


class _Descriptor(io.FileIO):
    """A reader that leaves early, as `head` does, changes neither the work nor its exit status."""

    def write(self, data: Any) -> int:
        try:
            return super().write(data)
        except BrokenPipeError:
            return len(data)


class _PrintableText(io.TextIOWrapper):
    """Messages quote what tools printed. Output that must stay as it is goes to `buffer`."""

    def write(self, text: str) -> int:
        super().write(printable(text))
        return len(text)


def _guarded(stream: TextIO) -> TextIO:
    if not isinstance(stream, io.TextIOWrapper):
        return stream
    return _PrintableText(
        io.BufferedWriter(_Descriptor(stream.fileno(), "w", closefd=False)),
        encoding=stream.encoding,
        errors="replace",  # a terminal may have no µ
        line_buffering=stream.line_buffering or stream.write_through,
    )


def print_file(text: str) -> None:
    """Prints what is meant to be saved as a file, and so is UTF-8 in any locale."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")
    sys.stdout.write(text)


def guard() -> None:
    sys.stdout, sys.stderr = _guarded(sys.stdout), _guarded(sys.stderr)
