"""cyclictest and oslat: how late a thread wakes, and how long a running one is held up."""

import math
from collections.abc import Sequence
from typing import Annotated

from pydantic import Field

from vbench.api import (
    Command,
    Count,
    Duration,
    Job,
    JobContext,
    Params,
    ToolResult,
    ToolRun,
    Workload,
)
from vbench_plugins.workloads import latencies
from vbench_plugins.workloads.realtime import cyclictest, oslat

Priority = Annotated[Count, Field(ge=0, le=99)]
# oslat would take every CPU of the machine, whichever the workload's `cpus` allow.
ON_OWN_CPUS = 'exec "$@" --cpu-list "$(sed -n "s/^Cpus_allowed_list:\\s*//p" /proc/self/status)"'
# oslat spins for a second before it measures.
PREHEAT = 1.0
# cyclictest locks about 50 bytes of memory for each spike that it can list.
MAX_SPIKES = 100_000


def _microseconds(seconds: float) -> str:
    return str(round(seconds * 1e6))


class CyclictestParams(Params):
    interval: Annotated[Duration, Field(ge=1e-5, le=1)] = 0.001
    """How long each thread sleeps. There is one thread on each of the workload's `cpus`."""
    priority: Priority = 95
    """The threads' SCHED_FIFO priority. 0 makes them ordinary threads."""
    histogram: Annotated[Duration, Field(ge=1e-5, le=1)] = 0.01
    """The longest latency that the histogram has a bucket for. Each is 1 µs wide. Longer
    latencies are listed one by one."""


class Cyclictest(Workload[CyclictestParams]):
    """How late a sleeping real-time thread wakes: the longest, the mean and a histogram.

    A percentile is the upper edge of its bucket. The tool is told to leave the CPUs' idle states
    alone, so that `cstates` can show what they cost. On a host, it needs the grant `tune`.
    """

    name = "cyclictest"
    params = CyclictestParams
    metrics = latencies.METRICS
    # On a host it needs root's privileges, and so the same grant as any program.
    runs_anything = True

    def packages(self, params: CyclictestParams) -> Sequence[str]:
        return ["rt-tests"]

    def job(self, params: CyclictestParams, context: JobContext) -> Job:
        warmup, measure = context.whole_seconds()
        argv = ["cyclictest", "--quiet", "--mlockall", "--smp", "--distance", "0"]
        # It would keep every CPU out of its idle states, which is a tuning to be measured.
        argv += ["--default-system", "--interval", _microseconds(params.interval)]
        if params.priority:
            argv += ["--priority", str(params.priority)]
        histogram = ["--histogram", _microseconds(params.histogram)]
        # The histogram only counts its overflows, so percentiles among them need this list.
        most = context.cpus * math.ceil(1 + measure / max(params.histogram, params.interval))
        histogram += ["--spike", _microseconds(params.histogram - 1e-6)]
        histogram += ["--spike-nodes", str(min(most, MAX_SPIKES))]
        first = Command([*argv, "--duration", str(warmup)]) if warmup else None
        return Job(Command([*argv, *histogram, "--duration", str(measure)]), first, diskless=True)

    def parse(self, output: str, params: CyclictestParams | None) -> ToolResult:
        return cyclictest.parse(output, is_own=params is not None)

    def runs(self, output: str) -> Sequence[ToolRun]:
        return cyclictest.runs(output)


class OslatParams(Params):
    priority: Priority = 0
    """The threads' SCHED_FIFO priority. With 0 they are ordinary threads. There is one on each of
    the workload's `cpus`, and it never sleeps."""
    bucket_width: Annotated[Duration, Field(ge=1e-6, le=0.01)] = 1e-6
    """The width of each of the histogram's 1024 buckets."""


class Oslat(Workload[OslatParams]):
    """How long a thread that never sleeps is interrupted: the longest time, and a histogram.

    A percentile beyond the histogram's end is left out, so no limit on it passes. On a host, it
    needs the grant `tune`.
    """

    name = "oslat"
    params = OslatParams
    metrics = latencies.METRICS
    runs_anything = True

    def packages(self, params: OslatParams) -> Sequence[str]:
        return ["rt-tests"]

    def job(self, params: OslatParams, context: JobContext) -> Job:
        warmup, measure = context.whole_seconds()
        argv = ["sh", "-c", ON_OWN_CPUS, "sh", "oslat", "--quiet", "--bucket-size", "1024"]
        argv += ["--bucket-width", str(round(params.bucket_width * 1e6) * 1000)]
        if params.priority:
            argv += ["--rtprio", str(params.priority)]
        first = Command([*argv, "--duration", str(warmup)]) if warmup else None
        command = Command([*argv, "--duration", str(measure)])
        return Job(command, first, diskless=True, head_start=PREHEAT)

    def parse(self, output: str, params: OslatParams | None) -> ToolResult:
        return oslat.parse(output)

    def runs(self, output: str) -> Sequence[ToolRun]:
        return oslat.runs(output)
