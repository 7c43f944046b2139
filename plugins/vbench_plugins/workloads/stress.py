"""stress-ng: a noisy neighbour, or a guest that keeps changing its memory."""

import re
from collections.abc import Sequence
from typing import Annotated, Literal

from pydantic import Field

from vbench.api import (
    Command,
    Count,
    InputError,
    Job,
    JobContext,
    Measurement,
    Metric,
    Params,
    Size,
    ToolError,
    ToolResult,
    ToolRun,
    Workload,
    format_size,
)
from vbench_plugins.workloads.outputs import beginning_at

# Those that load only the CPUs, the caches, the memory or the scheduler, and change nothing.
Stressor = Literal[
    "cpu", "matrix", "cache", "stream", "memcpy", "vm", "switch", "timer", "pipe", "fork"
]
OPERATIONS = Metric("bogo_ops", "1/s", "higher", "sum")
# The stressor, its operations, three times, and then its rates by the clock and by CPU time.
ROW = re.compile(r"\][ \t]+([a-z][\w-]*)[ \t]+(\d+)(?:[ \t]+[\d.]+){3}[ \t]+([\d.]+)[ \t]+[\d.]+")
HEADER = re.compile(r"\][ \t]+stressor[ \t]+bogo ops")
# Every version begins a run with it. Older ones print the table after `run completed`.
DISPATCH = re.compile(r"\][ \t]+dispatching hogs:(.*)")
WORKER_MEMORY = re.compile(r"vm: using (\S+) per stressor instance")
FAILURE = re.compile(
    r"\bfail:[ \t]+\[\d+\].*|(?:failed|metrics untrustworthy): [1-9]\d*:.*|unsuccessful run.*"
)
# Only move-inv fills whole pages with new random words. Those named rand-* shrink to a sixth.
VM_METHODS = {"random": "move-inv", "uniform": "write64"}
# What the guest's kernel and the agent need.
SYSTEM_MEMORY = 96 << 20


class StressParams(Params):
    stressors: Annotated[
        dict[Stressor, Annotated[Count, Field(ge=0, le=4096)]], Field(min_length=1)
    ] = {"cpu": 0}
    """How many workers of each kind, where 0 is one for each CPU. The kinds are cpu, matrix, cache,
    stream, memcpy, vm, switch, timer, pipe and fork."""
    memory: Annotated[Size, Field(ge=1 << 20)] = 64 << 20
    """How much memory the `vm` workers write over and over, together."""
    contents: Literal["random", "uniform"] = "random"
    """What they write. Random pages can't be compressed or merged, and uniform ones shrink to
    almost nothing. An application's memory lies between the two."""
    load: Annotated[Count, Field(ge=1, le=100)] = 100
    """The percentage of the time for which a `cpu` worker is busy."""


class StressNg(Workload[StressParams]):
    """Load on the CPUs, the caches or the memory with stress-ng, usually in the background."""

    name = "stress-ng"
    params = StressParams
    metrics = (OPERATIONS,)

    def packages(self, params: StressParams) -> Sequence[str]:
        return ["stress-ng"]

    def job(self, params: StressParams, context: JobContext) -> Job:
        warmup, measure = context.whole_seconds()
        argv = ["stress-ng", "--metrics-brief", "--stdout"]
        for kind, workers in params.stressors.items():
            argv += [f"--{kind}", str(workers or context.cpus)]
        if "cpu" in params.stressors:
            argv += ["--cpu-load", str(params.load)]
        if "vm" in params.stressors:
            if context.memory and params.memory > context.memory - SYSTEM_MEMORY:
                message = f"{context.machine} has only {format_size(context.memory)}"
                raise InputError(message, "Use less, or give it more.", ("memory",))
            argv += ["--vm-bytes", str(params.memory), "--vm-keep"]
            argv += ["--vm-method", VM_METHODS[params.contents]]
        first = Command([*argv, "--timeout", str(warmup)]) if warmup else None
        return Job(Command([*argv, "--timeout", str(measure)]), first, diskless=True)

    def parse(self, output: str, params: StressParams | None) -> ToolResult:
        if failure := FAILURE.search(output):
            raise ToolError(f'the run failed, and says "{failure[0].strip():.200}"')
        rows = ROW.findall(output)
        if not rows:
            raise ToolError("there is no table of operations", "Run it with --metrics-brief.")
        kinds = [kind for kind, _, _ in rows]
        if len(set(kinds)) < len(kinds):
            raise ToolError("its table has a stressor twice", "Give each a run of its own.")
        if absent := [kind for kind in (params.stressors if params else ()) if kind not in kinds]:
            raise ToolError(f"the stressor {absent[0]} did not run")
        if idle := [kind for kind, operations, _ in rows if not int(operations)]:
            if params:
                # It still made load. Only a workload that is measured is invalid without figures.
                return ToolResult([])
            raise ToolError(f"the stressor {idle[0]} counted no operations", "Run it for longer.")
        return ToolResult([Measurement(OPERATIONS, float(rate), kind) for kind, _, rate in rows])

    def runs(self, output: str) -> Sequence[ToolRun]:
        found = []
        for text in beginning_at(DISPATCH if DISPATCH.search(output) else HEADER, output):
            settings = {}
            if dispatched := DISPATCH.search(text):
                workers = (" ".join(words.split()) for words in dispatched[1].split(","))
                settings["workers"] = "+".join(sorted(workers))
            if memory := WORKER_MEMORY.search(text):
                settings["memory"] = memory[1]
            found.append(ToolRun(text, settings, "+".join(settings)))
        return found
