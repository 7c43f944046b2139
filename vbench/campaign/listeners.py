"""Passes the engine's events on, and keeps a run's own record of them."""

import logging
import time
from collections.abc import Callable
from pathlib import Path

from vbench.engine.events import Listener
from vbench.model.results.run import WindowRecord
from vbench.model.results.samples import AGGREGATE
from vbench.model.spec.window import describe_point
from vbench.model.units import format_value
from vbench.results.progress import write_progress

log = logging.getLogger(__name__)


class Lines(Listener):
    """A listener that gives a function one line for each remark and each window."""

    def __init__(self, say: Callable[[str], None] | None) -> None:
        self._say = say

    def say(self, text: str) -> None:
        if self._say:
            self._say(text)

    def recorded(self, record: WindowRecord) -> None:
        self.say(describe_window(record))


class Recorder(Listener):
    """Writes the events to debug.log and progress.json, and tells another listener."""

    def __init__(self, listener: Listener) -> None:
        self._listener = listener
        self._state: dict[str, object] = {}
        # The run's directory, once it has one.
        self.folder: Path | None = None

    def say(self, text: str) -> None:
        log.info("%s", text)
        self._listener.say(text)

    def doing(self, text: str) -> None:
        log.info("%s", text)
        if self.folder:
            write_progress(self.folder, doing=text, **self._state)
        self._listener.doing(text)

    def progress(self, done: int, total: int, seconds_left: float) -> None:
        self._state = {"done": done, "total": total, "ends": time.time() + seconds_left}
        self._listener.progress(done, total, seconds_left)

    def close(self) -> None:
        """The process may live on, as a notebook's does, and must not pass for the run."""
        if self.folder:
            write_progress(self.folder, doing="ended", birth="", **self._state)

    def recorded(self, record: WindowRecord) -> None:
        log.info("%s", describe_window(record))
        self._listener.recorded(record)


def describe_window(record: WindowRecord) -> str:
    totals = [sample for sample in record.samples if sample["machine"] == AGGREGATE]
    of_actions = {name for names in record.actions.values() for name in names[:2]}
    totals = [sample for sample in totals if sample["metric"] in of_actions] or totals
    figures = [f"{s['metric']} {format_value(s['value'], s['unit'])}" for s in totals[:2]]
    outcome = ", ".join(figures) if record.valid else f"INVALID: {record.reason}"
    what = f"{record.variant} {record.window} {describe_point(record.params)}".strip()
    return f"#{record.iteration} {what}: {outcome}"
