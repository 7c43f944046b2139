"""No workload finds a test disk as another has left it."""

from unittest.mock import Mock

from tests.helpers import plan
from vbench.engine.hosts.disk_state import DiskState, in_safe_order

SERVICE = '[guests.vm]\ndisks.test.size = "1GiB"\n[workloads.postgres]\n'


def refills(text, trials):
    disks, backends = Mock(files={}), Mock(take_back=list)
    state, (only,) = DiskState(disks, backends), plan(text).trials
    for _ in range(trials):
        state.before_trial(only)
        state.after_trial(only)
    return disks.refill.call_count


def test_a_disk_that_held_a_filesystem_is_filled_again_only_for_a_tool_that_uses_it_bare():
    assert refills(SERVICE, 3) == 0
    assert refills(SERVICE + "[workloads.sysbench]\n", 3) == 0
    assert refills(SERVICE + "[workloads.fio]\n", 3) == 2


def test_windows_that_format_come_last():
    (only,) = plan(SERVICE + "[workloads.fio]\n[workloads.http]\n[workloads.sysbench]\n").trials
    names = [window.name for window in in_safe_order(only.windows)]
    assert names == ["fio", "sysbench", "postgres", "http"]
