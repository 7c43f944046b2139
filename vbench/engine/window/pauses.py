"""Finds the machines that stood still in a window, without waking any during it.

A suspended guest's clock stops, and so it falls behind the controller's. A stopped process's
guest keeps its clock, and so a timer that is set for the window's end goes off late.
"""

from dataclasses import dataclass

from vbench.model.facts import HostFacts
from vbench.testbed.transport.client import ClockReading

# The share of the time by which a guest's clock may be wrong, as an emulated one's is.
CLOCK_ERROR = 0.02
# The share of a long window by which an overloaded machine's timer may be late.
TIMER_ERROR = 0.1
# The share of the time by which two sound clocks may drift apart.
DRIFT = 1e-4


def slack_of(facts: HostFacts, is_guest: bool) -> float:
    """The seconds for which a healthy but busy machine may keep a process waiting."""
    if facts.emulated:
        return 10.0
    return 2.0 if is_guest and not facts.accelerated else 1.0


@dataclass(frozen=True)
class Timekeeping:
    """One machine's clock round one window."""

    machine: str
    slack: float
    before: ClockReading
    after: ClockReading
    # How late its timer for the window's end went off, and the window's length.
    lateness: float = 0.0
    length: float = 0.0

    def seconds_lost(self) -> float:
        """For how long its clock stood still. Zero if that can't be told from the clock's error."""
        lost = self.before.offset - self.after.offset
        doubt = self.before.error + self.after.error + DRIFT * (self.after.at - self.before.at)
        return lost if lost > doubt else 0.0

    def problem(self) -> str | None:
        lost = self.before.offset - self.after.offset
        doubt = self.before.error + self.after.error
        if lost > doubt + self.slack / 2 + CLOCK_ERROR * (self.after.at - self.before.at):
            return f"{self.machine} was paused: its clock lost {lost:.1f} s"
        if self.lateness > max(self.slack, TIMER_ERROR * self.length):
            return (
                f"{self.machine} was paused or starved: it stood still until"
                f" {self.lateness:.1f} s after the window's end"
            )
        return None
