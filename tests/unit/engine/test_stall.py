"""The longest time without progress, and the time that a paused guest's clock leaves out."""

from types import SimpleNamespace

import pytest

from vbench.api import IOPS, Timeline
from vbench.engine.window.attempt import Output
from vbench.engine.window.collecting import Collected
from vbench.engine.window.dip import add_dip
from vbench.engine.window.pauses import Timekeeping
from vbench.engine.window.stall import add_stall, with_pause
from vbench.testbed.transport.client import ClockReading

STEADY = list(enumerate([100] * 10, 1))


def marked(*silences):
    """A tool with a mark every 10 ms of its 10 s, but for these stretches."""
    marks = [n / 100 for n in range(1000) if not any(a < n / 100 < b for a, b in silences)]
    return Timeline(IOPS, STEADY, marks, 0.01)


def figures(*timelines, ended=1010):
    """Of an action from 3 s to 7 s into the window."""
    found, attempts = Collected(), []
    for name, timeline in enumerate(timelines):
        found.timelines["io", name] = timeline
        where = {
            "workload": SimpleNamespace(name="io", measure=10),
            "task": SimpleNamespace(machine=name),
        }
        output = Output(0, False, 1000, ended, "", "")
        attempts.append(SimpleNamespace(outputs=[output], own_warmup=0, due=1000, **where))
    add_dip(found, attempts, "pause", 1003, 1007)
    add_stall(found, attempts, 1003, 1007)
    return {row["metric"]: row["value"] for row in found.samples}, found.notes


@pytest.mark.parametrize(
    ("machines", "stall"),
    [
        ([[]], 0.01),
        ([[(4, 4.25), (5, 5.1)]], 0.25),
        # Those before and after the action are not its own.
        ([[(1, 2.5), (4, 4.05), (7.5, 9)]], 0.05),
        # One that it begins counts in full.
        ([[(6.5, 8)]], 1.5),
        ([[(4, 4.25)], [(5, 5.5)]], 0.5),
    ],
)
def test_the_stall_is_the_longest_gap_of_any_machine(machines, stall):
    found, notes = figures(*(marked(*silences) for silences in machines))
    assert found["stall"] == pytest.approx(stall) and notes == []


def test_a_tool_without_marks_gives_whole_steps_and_says_so():
    found, notes = figures(Timeline(IOPS, list(enumerate([100] * 4 + [0, 0] + [100] * 4, 1))))
    assert found["stall"] == 3 and "every 1 s, so its stall may be wrong" in notes[0]


def test_a_tool_that_may_have_missed_the_action_s_start_has_no_stall():
    found, notes = figures(marked(), ended=1014)
    assert found == {} and "started too late to have a stall" in notes[-1]


def test_a_stopped_clock_counts_in_the_stall_the_dip_and_the_chart():
    whole = with_pause(marked((4, 4.1)), 2, 3, 5)
    assert figures(whole)[0] == pytest.approx({"stall": 2.1, "dip": 0.5})
    assert whole.mean(4, 6) == 0 and whole.mean(0, 12) == pytest.approx(1000 / 12)


def test_a_pause_is_not_added_to_a_gap_at_another_time():
    assert figures(with_pause(marked((4, 4.5)), 1, 3.1, 3.2))[0]["stall"] == pytest.approx(1.01)


@pytest.mark.parametrize(("lost", "counted"), [(0.5, 0.5), (0.01, 0), (-0.01, 0), (0.03, 0.03)])
def test_a_clock_s_drift_is_no_pause(lost, counted):
    before, after = ClockReading(5, 0.001, 0), ClockReading(5 - lost, 0.001, 200)
    assert Timekeeping("vm", 1, before, after).seconds_lost() == pytest.approx(counted)
