"""The workload `working-set`: what its memory is made of, and what it measures."""

import json
import time
import zlib

import pytest

from tests.helpers import plan
from vbench.api import InputError
from vbench_plugins.workloads.working_set import WorkingSet, WorkingSetParams, memory_client

PAGE = memory_client.PAGE


def held(**changes):
    order = WorkingSetParams(size=1000 * PAGE, **changes).model_dump()
    return memory_client.HeldMemory(order | {"step": 0.1, "tick": 0.005})


def pages(working_set):
    return [working_set._memory[n * PAGE : (n + 1) * PAGE] for n in range(1000)]


def test_only_the_identical_share_can_be_merged_even_after_work():
    one, other = held(identical=0.3), held(identical=0.3)
    one.work(0.05)
    assert len(set(pages(one))) == 1000 and len(set(pages(one)) & set(pages(other))) == 300


@pytest.mark.parametrize("share", [0, 0.75])
def test_a_page_compresses_by_the_share_given(share):
    size = len(zlib.compress(pages(held(compressible=share))[500]))
    assert size / PAGE == pytest.approx(1 - share, abs=0.03)


def test_only_hot_pages_are_touched():
    working_set = held(identical=0, hot=0.25, strays=0)
    before = pages(working_set)
    working_set.work(0.05)
    changed = [n for n, page in enumerate(pages(working_set)) if page != before[n]]
    assert len(changed) > 50 and max(changed) < 250


def test_at_a_fixed_rate_a_stall_delays_all_that_was_due_in_it():
    working_set, delays = held(rate=200), [0.2]
    working_set._request = lambda: delays and time.sleep(delays.pop())
    digest = working_set.work(0.5)
    result = WorkingSet().parse(json.dumps(digest), WorkingSetParams(rate=200))
    assert sum(n for latency, n in result.histograms[""].items() if latency > 0.1) >= 19
    assert result.measurements[0].metric.name == "latency_mean"
    assert result.timeline.marks[0] > 0.19 and result.timeline.points[0] == (0.1, 0)


@pytest.mark.parametrize(
    ("table", "words"),
    [
        ('size = "1GiB"', "has only 512 MiB"),
        ('size = "200MiB"\n[tune.balloon]\nto = "256MiB"', "has only 256 MiB"),
        ('on = "hv"', "isn't vbench's"),
    ],
)
def test_it_takes_only_what_a_guest_has(table, words):
    with pytest.raises(InputError, match=words):
        plan(f"[guests.vm]\n[workloads.working-set]\n{table}")
