import pytest

from tests.helpers import FIXTURES, MINIMAL, builtin_plugins, plan
from vbench.engine.execution import Attempt, Output
from vbench.engine.verdict import LATE, harvest


@pytest.mark.parametrize(
    ("warmup", "delay", "is_noted"), [(0, 0.5, False), (0, 2, True), (5, 2, False), (5, 7, True)]
)
def test_counters_that_were_read_before_the_tool_was_at_work_are_noted(warmup, delay, is_noted):
    (window,) = plan(MINIMAL, sets=[f"run.warmup={warmup}", "run.measure=10"]).trials[0].windows
    (workload,) = window.workloads
    printed = (FIXTURES / "fio-3.39-read.json").read_text()
    output = Output(0, False, 100 - warmup, 110 + delay, printed, "")
    attempt = Attempt(workload, workload.tasks[0], "job", [output], due=100)
    found = harvest(window, [attempt], builtin_plugins())
    assert not found.problems and (LATE in found.notes) == is_noted
