"""How far a workload fell behind during an action."""

from types import SimpleNamespace

import pytest

from vbench.api import IOPS, Timeline
from vbench.engine.window.attempt import Output
from vbench.engine.window.collecting import Collected
from vbench.engine.window.dip import add_dip


@pytest.mark.parametrize(
    ("during", "slack", "dip"),
    [
        ([[100, 100, 100, 100]], 0, 0),
        ([[100, 0, 100, 100]], 0, 0.25),
        # A paced client catches up, as iperf3 does after post-copy's stalls.
        ([[100, 0, 200, 100]], 0, 0.25),
        ([[50, 50, 50, 50]], 0, 0.5),
        ([[0, 0, 0, 0]], 0, 1),
        ([[50, 50, 50, 50], [100, 100, 100, 100]], 0, 0.25),
        # The tool's start is known only to within a second. The lost work is still the same.
        ([[50, 50, 50, 50]], 1, 0.5),
    ],
)
def test_the_dip_is_the_share_of_the_work_that_was_lost_or_late(during, slack, dip):
    """Each machine does 100 a second, but for the action, from 3 s to 7 s into a 10 s window."""
    found, attempts = Collected(), []
    for machine_name, rates in enumerate(during):
        points = list(enumerate([100] * 3 + rates + [100] * 3, 1))
        found.timelines["io", machine_name] = Timeline(IOPS, points)
        output = Output(0, False, 1000, 1010 + slack, "", "")
        where = {
            "workload": SimpleNamespace(name="io", measure=10),
            "task": SimpleNamespace(machine=machine_name),
        }
        attempts.append(SimpleNamespace(outputs=[output], own_warmup=0, due=1000, **where))
    add_dip(found, attempts, "pause", 1003, 1007)
    assert [(row["metric"], row["value"]) for row in found.samples] == [("dip", pytest.approx(dip))]
