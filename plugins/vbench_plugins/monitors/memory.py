"""The memory that a host's guests really use, and what its want costs them."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from vbench.api import (
    AGGREGATE,
    Figure,
    Measurement,
    Metric,
    Monitor,
    MonitorContext,
    Params,
    Span,
    ToolResult,
    combine,
)
from vbench_plugins.hypervisors.libvirt.budget import BudgetGroup

USED = Metric("memory_used", "B", "lower", "sum")
SWAPPED = Metric("memory_swapped", "B", "lower", "sum")
SWAP_IN = Metric("swap_in", "pages/s", "lower", "sum")
SWAP_OUT = Metric("swap_out", "pages/s", "lower", "sum")
MAJOR_FAULTS = Metric("major_faults", "1/s", "lower", "sum")
PRESSURE = Metric("memory_pressure", "fraction", "lower", "max")
VMSTAT, HOSTS_PRESSURE = "/proc/vmstat", "/proc/pressure/memory"
GROUP_FILES = ("memory.current", "memory.swap.current", "memory.stat", "memory.pressure")
# In /proc/PID/stat, after the program's name.
MAJOR_FAULTS_FIELD = 9
Files = Mapping[str, str]


class MemoryUseParams(Params):
    always: bool = False
    """Also reads hosts without a `memory-budget`. The kernel then walks each guest's pages at the
    window's edges, which takes a large guest's host a moment."""


class MemoryUse(Monitor[MemoryUseParams]):
    """The guests' memory in RAM and in swap, swapping, major faults and memory pressure."""

    name = "memory"
    params = MemoryUseParams
    metrics = (USED, SWAPPED, SWAP_IN, SWAP_OUT, MAJOR_FAULTS, PRESSURE)

    def counters(
        self, params: MemoryUseParams, context: MonitorContext
    ) -> Mapping[str, Sequence[str]]:
        found = {}
        for host in context.trial.hosts:
            if folder := _budget_of(host, context):
                found[host] = [VMSTAT, *(f"{folder}/{name}" for name in GROUP_FILES)]
            elif params.always and (pids := _pids_on(host, context)):
                own = (f"/proc/{pid}/{name}" for pid in pids for name in ("smaps_rollup", "stat"))
                found[host] = [VMSTAT, HOSTS_PRESSURE, *own]
        return found

    def derive(
        self,
        params: MemoryUseParams,
        context: MonitorContext,
        spans: Mapping[str, Span],
        totals: Sequence[Measurement],
    ) -> Iterator[Figure]:
        results = {}
        for host, span in spans.items():
            folder, pids = _budget_of(host, context), _pids_on(host, context)
            first, last = (
                _of_host(files) | (_of_group(folder, files) if folder else _of_qemus(pids, files))
                for files in (span.before, span.after)
            )
            values = {
                metric: last[metric]
                if metric in (USED, SWAPPED)
                else (last[metric] - first[metric]) / span.seconds
                for metric in self.metrics
                if metric in first and metric in last
            }
            results[host] = ToolResult([Measurement(*pair) for pair in values.items()])
        if results:
            results[AGGREGATE] = combine(list(results.values()))
        for machine, result in results.items():
            yield from (Figure(machine, one) for one in result.measurements)


def _budget_of(host: str, context: MonitorContext) -> str:
    """The folder of the cgroup that confines its guests, if there is one."""
    if any(guest.ram.budget and guest.host == host for guest in context.trial.guests.values()):
        return BudgetGroup.on(host, context.facts[host]).folder
    return ""


def _pids_on(host: str, context: MonitorContext) -> list[int]:
    running = context.guests.items()
    return [one.pid for name, one in running if one.pid and context.trial.host_of(name) == host]


def _numbers(text: str) -> Counter[str]:
    return Counter({name: int(n) for name, n in re.findall(r"^(\w+):? +(\d+)", text, re.MULTILINE)})


def _waited(text: str) -> dict[Metric, float]:
    """The seconds for which some thread has waited for memory."""
    found = re.search(r"^some .* total=(\d+)", text, re.MULTILINE)
    return {PRESSURE: int(found[1]) / 1e6} if found else {}


def _of_host(files: Files) -> dict[Metric, float]:
    """Only recent kernels count the pages that are swapped for each cgroup."""
    counts = _numbers(files[VMSTAT])
    return {SWAP_IN: counts["pswpin"], SWAP_OUT: counts["pswpout"]}


def _of_group(folder: str, files: Files) -> dict[Metric, float]:
    """Cached files are left out, as the kernel drops them first. Shared memory counts as one."""
    stat = _numbers(files[f"{folder}/memory.stat"])
    used = int(files[f"{folder}/memory.current"]) - stat["file"] + stat["shmem"]
    # A page that has been read back keeps its place in swap for a while.
    swapped = int(files.get(f"{folder}/memory.swap.current", 0)) - stat["swapcached"]
    found: dict[Metric, float] = {USED: used, SWAPPED: max(0, swapped)}
    waited = _waited(files.get(f"{folder}/memory.pressure", ""))
    return found | {MAJOR_FAULTS: stat["pgmajfault"]} | waited


def _of_qemus(pids: Sequence[int], files: Files) -> dict[Metric, float]:
    """A page that KSM has merged counts once, since each of its users has a share of it."""
    sizes: Counter[str] = Counter()
    faults = 0
    for pid in pids:
        sizes += _numbers(files[f"/proc/{pid}/smaps_rollup"])
        faults += int(files[f"/proc/{pid}/stat"].rpartition(")")[2].split()[MAJOR_FAULTS_FIELD])
    used = sizes["Pss"] - sizes["Pss_File"] + sizes["Private_Hugetlb"] + sizes["Shared_Hugetlb"]
    found: dict[Metric, float] = {USED: used << 10, SWAPPED: sizes["SwapPss"] << 10}
    return found | {MAJOR_FAULTS: faults} | _waited(files.get(HOSTS_PRESSURE, ""))
