"""STREAM measures memory, and the caches only if the scenario says so."""

import pytest

from tests.helpers import plan
from vbench.api import InputError

SMALL = '[guests.vm]\nmemory = "256MiB"\n[workloads.stream]\n'


def test_a_guest_too_small_to_get_past_the_caches_is_refused():
    with pytest.raises(InputError, match=r"arrays of 36 ?MiB.*would measure the host's caches"):
        plan(SMALL).refuse_obstacles()


@pytest.mark.parametrize(
    ("text", "is_cached"), [(SMALL + 'array = "8MiB"', True), (SMALL.replace("256M", "4G"), False)]
)
def test_an_array_that_the_scenario_names_is_used_and_marked(text, is_cached):
    (task,) = plan(text).trials[0].windows[0].tasks()
    assert any("four times the caches" in note for note in task.job.notes) == is_cached


def test_a_run_that_skips_what_is_unavailable_leaves_it_out():
    made = plan(SMALL + "[workloads.stress-ng]", sets=["run.unavailable=skip"])
    assert [window.name for window in made.trials[0].windows] == ["stress-ng"]
    assert "would measure the host's caches" in made.variants[0].omitted["stream"]
