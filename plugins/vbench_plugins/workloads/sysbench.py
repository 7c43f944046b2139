"""sysbench's tests of the CPU and of memory."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from vbench.api import (
    BANDWIDTH,
    LATENCY_MEAN,
    Buckets,
    Count,
    InputError,
    Job,
    JobContext,
    Measurement,
    Metric,
    Params,
    Size,
    Starter,
    Timeline,
    ToolError,
    ToolResult,
    ToolRun,
    Workload,
    format_size,
)
from vbench_plugins.workloads import latencies
from vbench_plugins.workloads.outputs import beginning_at
from vbench_plugins.workloads.shell import warmed_up

EVENTS = Metric("events", "1/s", "higher", "sum")
# An event goes through a whole block, and the tool ends only between two.
LARGEST_USUAL_BLOCK = 256 << 20
# It has 1,024 buckets from 1 us to 100 s.
BUCKETS = Buckets(1e-6, 0.0182)
FIRST_LINE = re.compile(r"^Running the test with", re.MULTILINE)
BUCKET = re.compile(r"^ *(\d+\.\d+) \|[* ]{40} (\d+)\b", re.MULTILINE)
PROGRESS = re.compile(r"^\[ (\d+)s \] (?:thds: \d+ eps: )?(\d+\.\d+)", re.MULTILINE)
OF_MEMORY = {"block", "operation", "random"}


class SysbenchParams(Params):
    test: Literal["cpu", "memory"] = "cpu"
    """In "cpu", an event finds primes. In "memory", it goes once through a block."""
    threads: Annotated[Count, Field(ge=1, le=4096)] | None = None
    """By default, one for each CPU of the smallest machine that runs it in any variant."""
    rate: Annotated[Count, Field(ge=1)] | None = None
    """Events a second. Latency then counts from when each was due, and is the headline. By
    default, as many as it can."""
    max_prime: Annotated[Count, Field(ge=3, le=10**9)] = 10_000
    """For "cpu": how far each event looks for primes."""
    block: Annotated[Size, Field(ge=8)] | None = None
    """For "memory": each thread's own block, a power of two. By default they take up to a quarter
    of the memory together, and each up to 256 MiB."""
    operation: Literal["read", "write"] = "write"
    """For "memory": what is done to each word."""
    random: bool = False
    """For "memory": goes to words at random, which shows the cost of the TLB's misses."""

    @model_validator(mode="after")
    def _fits_the_test(self) -> Self:
        foreign = self.model_fields_set & (OF_MEMORY if self.test == "cpu" else {"max_prime"})
        if foreign:
            raise ValueError(f'test = "{self.test}" has no `{min(foreign)}`; remove it')
        if self.block and self.block.bit_count() != 1:
            raise ValueError('`block` is no power of two; use one such as "64MiB"')
        return self


class Sysbench(Workload[SysbenchParams]):
    """sysbench's tests of the CPU and of memory.

    The test "cpu" gives `events`, and "memory" gives `bandwidth`. Percentiles come from the tool's
    histogram. vbench rounds their rank up, and sysbench to the nearest event, so the p99 can be
    that of the next slower event than the one that sysbench prints.
    """

    name = "sysbench"
    params = SysbenchParams
    metrics = (EVENTS, BANDWIDTH, *latencies.METRICS)
    starter = Starter(
        "Does a guest compute faster without its mitigations?",
        {"no-mitigations": {"tune.kernel-args": {"on": "vm", "args": ["mitigations=off"]}}},
    )

    def packages(self, params: SysbenchParams) -> Sequence[str]:
        return ["sysbench"]

    def metric_names(self, params: SysbenchParams) -> Sequence[str]:
        of_the_other = BANDWIDTH if params.test == "cpu" else EVENTS
        return [metric.name for metric in self.metrics if metric != of_the_other]

    def job(self, params: SysbenchParams, context: JobContext) -> Job:
        warmup, measure = context.whole_seconds()
        size = context.work_size()
        threads = params.threads or max(1, size.cpus // size.parts)
        argv = ["sysbench", f"--threads={threads}", "--histogram=on", "--percentile=99"]
        if params.rate:
            argv.append(f"--rate={params.rate}")
        if context.timeline_step:
            argv.append("--report-interval=1")
        if params.test == "cpu":
            argv.append(f"--cpu-max-prime={params.max_prime}")
        else:
            block = _block(params, threads, size.memory and size.memory // size.parts)
            # By default it ends after 100 GiB, and its threads share a block that fits in a cache.
            argv += ["--memory-total-size=0", "--memory-scope=local"]
            argv += [f"--memory-block-size={block}", f"--memory-oper={params.operation}"]
            argv.append(f"--memory-access-mode={'rnd' if params.random else 'seq'}")
        command = warmed_up([*argv, params.test, "run"], "--time", warmup, measure)
        return Job(command, diskless=True, head_start=warmup - context.warmup)

    def parse(self, output: str, params: SysbenchParams | None) -> ToolResult:
        if fatal := re.search(r"FATAL: .*", output):
            raise ToolError(f"sysbench says: {fatal[0]:.200}")
        events = re.search(r"total number of events: +(\d+)", output)
        total = re.search(r" sum: +(\d+\.\d\d)", output)
        speed = re.search(r"events per second: +(\d+\.\d\d)", output)
        moved = re.search(r"MiB transferred \((\d+\.\d\d) MiB/sec\)", output)
        if speed:
            metric, unit, rate = EVENTS, 1, float(speed[1])
        elif moved:
            metric, unit, rate = BANDWIDTH, 1 << 20, float(moved[1])
        if not events or not total or not (speed or moved):
            raise ToolError(f"it is no result of the tests cpu or memory: {output.strip()[-200:]}")
        count = int(events[1])
        if not count:
            raise ToolError("no event ended in the window")
        work = Measurement(metric, rate * unit, resolution=0.01 * unit)
        mean = Measurement(LATENCY_MEAN, float(total[1]) / 1e3 / count, weight=count)
        found = [mean, work] if params and params.rate else [work, mean]
        histogram: Counter[float] = Counter()
        for latency, number in BUCKET.findall(output):
            histogram[float(latency) / 1e3] += int(number)
        if not histogram:
            return ToolResult(found)
        found += [one for one in latencies.summary(histogram) if one.metric != LATENCY_MEAN]
        points = [(float(at), float(value) * unit) for at, value in PROGRESS.findall(output)]
        timeline = Timeline(metric, points) if points else None
        return ToolResult(found, {"": dict(histogram)}, timeline=timeline, buckets=BUCKETS)

    def runs(self, output: str) -> Sequence[ToolRun]:
        said = r"(threads|limit|block size|operation|scope): (\w+) *$"
        return [
            ToolRun(text, {key.split()[0]: value for key, value in re.findall(said, text, re.M)})
            for text in beginning_at(FIRST_LINE, output)
        ]


def _block(params: SysbenchParams, threads: int, memory: int | None) -> int:
    if not memory:
        return params.block or LARGEST_USUAL_BLOCK
    usual = min(LARGEST_USUAL_BLOCK, 1 << (memory // 4 // threads).bit_length() - 1)
    block = params.block or usual
    if block * threads > memory * 3 // 4:
        message = f"{format_size(block * threads)} of blocks don't fit in {format_size(memory)}"
        raise InputError(message, "Use smaller blocks, or fewer threads.", ("block",))
    return block
