"""Shows a run as it goes. It draws only on events, so it is still during a window."""

import contextlib
import shutil
import sys
from datetime import datetime, timedelta

from vbench.campaign.listeners import describe_window
from vbench.cli.views import terminal
from vbench.engine.events import Listener
from vbench.model.results.run import WindowRecord
from vbench.model.units import format_duration

CLEAR_LINE = b"\r\x1b[K"


class ProgressLine(Listener):
    def __init__(self) -> None:
        self._live = sys.stderr.isatty()
        self._count = ""
        self._left = ""
        self._end = ""

    def say(self, text: str) -> None:
        self.clear()
        terminal.say(text)

    def doing(self, text: str) -> None:
        outlook = f"  ({self._left} left, ends about {self._end})" if self._left else ""
        line = f"{self._count} {text}{outlook}".strip()
        self._draw(line[: shutil.get_terminal_size().columns - 1])

    def progress(self, done: int, total: int, seconds_left: float) -> None:
        self._count = f"[{done:>{len(str(total))}}/{total}]"
        self._left = format_duration(seconds_left) if done < total else ""
        end = datetime.now().astimezone() + timedelta(seconds=seconds_left)
        self._end = f"{end:%b %d %H:%M}" if seconds_left > 12 * 3600 else f"{end:%H:%M}"

    def recorded(self, record: WindowRecord) -> None:
        left = f"  ({self._left} left)" if self._left else ""
        self.say(f"{self._count} {describe_window(record)}{left}")

    def clear(self) -> None:
        self._draw("")

    def _draw(self, line: str) -> None:
        if self._live:
            with contextlib.suppress(OSError):
                sys.stderr.buffer.write(CLEAR_LINE)
                print(line, end="", file=sys.stderr, flush=True)
