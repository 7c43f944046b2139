"""STREAM: memory bandwidth."""

import re
from collections.abc import Sequence
from typing import Annotated

from pydantic import Field

from vbench.api import (
    BANDWIDTH,
    Command,
    Count,
    InputError,
    Job,
    JobContext,
    Measurement,
    Name,
    Params,
    Size,
    ToolError,
    ToolResult,
    Workload,
    format_size,
)

KERNELS = ("Copy", "Scale", "Add", "Triad")
OWN = "/usr/lib/vbench/stream"
OWN_NOTE = "STREAM is vbench's own implementation of it, and not the reference code."
# Enough for most CPUs, where the host doesn't tell.
ASSUMED_CACHE = 32 << 20


class StreamParams(Params):
    threads: Annotated[Count, Field(ge=1)] | None = None
    """By default, one for each of the host's L3 caches that the machine's CPUs would cover."""
    array: Annotated[Size, Field(ge=1 << 20)] | None = None
    """The size of each of the three arrays. By default, four times those caches."""
    tool: Name | None = None
    """Your own binary, by its name among the site's `tools`. It runs to completion."""


class Stream(Workload[StreamParams]):
    """Memory bandwidth by STREAM's four kernels, with OpenMP, validated."""

    name = "stream"
    params = StreamParams
    metrics = (BANDWIDTH,)

    def tools(self, params: StreamParams) -> Sequence[str]:
        return [params.tool] if params.tool else []

    def job(self, params: StreamParams, context: JobContext) -> Job:
        # By the host's caches, not the guest's idea of them, so that every variant does the same.
        assert context.host
        in_each = len(context.host.cpus) / len({core.l3 for core in context.host.cores})
        caches = max(1, int(context.cpus / in_each))
        least = 4 * caches * (context.host.l3_size or ASSUMED_CACHE)
        threads, array = params.threads or caches, params.array or least
        if threads > context.cpus:
            raise InputError(
                f"{context.machine} has {context.cpus} CPUs", "Use fewer.", ("threads",)
            )
        env = {"OMP_NUM_THREADS": str(threads), "OMP_PROC_BIND": "spread"}
        if params.tool:
            if context.measure or params.array:
                hint = 'Set measure = "completion", and leave `array` out.'
                raise InputError(
                    "its length and arrays were fixed when it was built", hint, ("tool",)
                )
            return Job(Command([params.tool], env), diskless=True)
        memory = context.guest.memory if context.guest else context.host.memory
        if memory and 3 * array > 0.9 * memory - (96 << 20):
            message = f"three arrays of {format_size(array)} don't fit in {format_size(memory)}"
            raise InputError(message, "Give it more memory, or set `array`.", ("array",))
        notes = [OWN_NOTE]
        if array < least:
            notes.append(
                "STREAM's arrays are under four times the caches, so it partly measures those."
            )
        argv = [OWN, str(array // 8), f"{context.warmup:g}", f"{context.measure or 0:g}"]
        return Job(Command(argv, env), diskless=True, notes=notes)

    def parse(self, output: str, params: StreamParams | None) -> ToolResult:
        # Of several runs in one file, the first.
        run, validates, _ = output.partition("Solution Validates")
        rates = dict(re.findall(r"^(\w+): +(\d{1,12}\.\d+) ", run, re.MULTILINE))
        if missing := [kernel for kernel in KERNELS if not float(rates.get(kernel, 0))]:
            raise ToolError(f"there is no rate for {', '.join(missing)}")
        # STREAM exits with 0 either way.
        if not validates or "Failed Validation" in run:
            raise ToolError("the solution did not validate")
        return ToolResult(
            [Measurement(BANDWIDTH, float(rates[k]) * 1e6, k.lower()) for k in KERNELS]
        )
