"""A percentile that lay beyond its histogram is absent, and its absence helps no limit."""

import pytest

from tests.helpers import load
from tests.simulated_runs import planner_for, simulate
from vbench.studies.iterations import IterationStudy
from vbench.studies.limits import Selection

SCENARIO = """
[run]
iterations = 20
[guests.vm]
[workloads.oslat]
[[claims]]
id = "prompt"
metric = "latency_p999"
of.variant = "default"
value.max = "100us"
gate = true
"""


def run_with(tmp_path, stalls):
    windows = iter(range(20))

    def system(trial, window):
        number = next(windows)
        if number < stalls:
            return {"latency_max": 0.05}
        return {"latency_max": 9e-5, "latency_p999": 2e-5 + number * 1e-7}

    scenario = load(SCENARIO)
    made = planner_for(scenario)(scenario)
    return simulate(IterationStudy(made, 1), system, tmp_path / "run")


@pytest.mark.parametrize(("stalls", "verdict"), [(0, "reproduced"), (1, "inconclusive")])
def test_one_such_window_keeps_a_gate_from_passing(tmp_path, stalls, verdict):
    assert [claim.verdict for claim in run_with(tmp_path, stalls).summary.claims] == [verdict]


def test_a_search_takes_it_to_be_as_bad_as_the_longest(tmp_path):
    samples = run_with(tmp_path, 1).record.samples
    (column,) = Selection("oslat", "latency_p999").columns(samples).values()
    assert (len(column.values), max(column.values.values())) == (20, 0.05)
