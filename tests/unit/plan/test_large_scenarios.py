"""A scenario with thousands of workloads is planned, or refused, at once."""

import json
import time

import pytest

from tests.helpers import plan
from vbench.api import InputError

NAMES = [f"w{n}" for n in range(2000)]
GUEST = 'guests.vm.disks.test.size = "16MiB"\n'


def workloads(names, more=""):
    return "".join(f'workloads.{name} = {{ use = "fio"{more} }}\n' for name in names)


def test_a_sweep_over_two_thousand_workloads_is_planned():
    keys, rows = [f"workloads.{name}.bs" for name in NAMES], [["4k"] * 2000, ["8k"] * 2000]
    sweep = (
        f'[sweep.bs]\nkey = {json.dumps(keys)}\nvalues = {json.dumps(rows)}\nlabels = ["4k", "8k"]'
    )
    began = time.process_time()
    (trial,) = plan(GUEST + workloads(NAMES) + sweep).trials
    assert time.process_time() - began < 30
    sizes = [(window.point["bs"], window.workloads[0].params.bs) for window in trial.windows]
    assert sizes == [("4k", 4096), ("8k", 8192)] * 2000


@pytest.mark.parametrize(
    ("more", "cause"),
    [
        (workloads((f"b{n}" for n in range(1000)), ", background = true"), "over 50,000 times"),
        (
            "".join(
                f'sweep.{n} = {{ key = "workloads.{n}.bs", values = ["4k"] }}\n' for n in NAMES
            ),
            "more than 100 axes",
        ),
    ],
    ids=["background", "axes"],
)
def test_what_would_take_minutes_is_refused(more, cause):
    with pytest.raises(InputError, match=cause):
        plan(GUEST + workloads(NAMES) + more)
