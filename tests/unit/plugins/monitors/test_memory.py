"""The monitor `memory`, from files in the kernel's own forms."""

from types import SimpleNamespace

import pytest

from tests.helpers import machine, plan
from vbench.api import MonitorContext, Span
from vbench.scenario.site import Site
from vbench_plugins.monitors.memory import MemoryUse, MemoryUseParams

TEXT = "[guests.vm]\ncount = 2\n[workloads.working-set]\n"
GROUP = "/sys/fs/cgroup/machine.slice/machine-vbench_hv.slice"
PRESSURE = "some avg10=0.00 avg60=0.00 avg300=0.00 total={}\nfull avg10=0.00 total=1\n"


def figures(text, files, always=False):
    """`files` gives those at the start of 10 s and at their end, for 0 and for 1."""
    trial, params = plan(text, site=Site().with_tuning()).trials[0], MemoryUseParams(always=always)
    running = {f"vm-{n}": SimpleNamespace(pid=70 + n) for n in range(2)}
    context = MonitorContext(trial, trial.windows[0], {"hv": machine()}, running)
    spans = {
        host: Span(10, *({path: files(n)[path] for path in paths} for n in (0, 1)))
        for host, paths in MemoryUse().counters(params, context).items()
    }
    found = MemoryUse().derive(params, context, spans, [])
    return {f.measurement.metric.name: f.measurement.value for f in found if f.machine == "all"}


def host_files(n):
    found = {
        "/proc/vmstat": f"pswpin {5 + 100 * n}\npswpout {7 + 300 * n}\n",
        "/proc/pressure/memory": PRESSURE.format(1_000_000 * n),
        f"{GROUP}/memory.current": "9000\n",
        f"{GROUP}/memory.swap.current": "4000\n",
        f"{GROUP}/memory.stat": f"file 3000\nshmem 1000\nswapcached 500\npgmajfault {50 * n}\n",
        f"{GROUP}/memory.pressure": PRESSURE.format(9 + 2_500_000 * n),
    }
    for pid in (70, 71):
        sizes = "Rss: 900 kB\nPss: 600 kB\nPss_File: 100 kB\nSwap: 80 kB\nSwapPss: 40 kB\n"
        found[f"/proc/{pid}/smaps_rollup"] = f"55e0-7ffc ---p 00000000 00:00 0 [rollup]\n{sizes}"
        found[f"/proc/{pid}/stat"] = f"{pid} (qemu) a) S 1 2 3 0 -1 64 999 0 {20 * n} 0 5 5"
    return found


def test_a_budget_is_read_from_its_cgroup():
    assert figures(TEXT + '[tune.memory-budget]\nshare = "50%"', host_files) == pytest.approx(
        {"memory_used": 7000, "memory_swapped": 3500, "swap_in": 10, "swap_out": 30}
        | {"major_faults": 5, "memory_pressure": 0.25}
    )


def test_other_guests_are_read_only_when_that_is_asked_for():
    assert figures(TEXT, host_files) == {}
    assert figures(TEXT, host_files, always=True) == pytest.approx(
        {"memory_used": 1000 << 10, "memory_swapped": 80 << 10, "swap_in": 10, "swap_out": 30}
        | {"major_faults": 4, "memory_pressure": 0.1}
    )
