"""STREAM: memory bandwidth."""

import math
import re
from collections.abc import Sequence
from typing import Annotated, Literal

from pydantic import Field

from vbench.api import (
    BANDWIDTH,
    Command,
    Count,
    Draft,
    HostFacts,
    InputError,
    Job,
    JobContext,
    Measurement,
    Name,
    Params,
    Size,
    ToolError,
    ToolResult,
    ToolRun,
    Unavailable,
    Workload,
    format_size,
)
from vbench_plugins.workloads.outputs import beginning_at, with_preambles

KERNELS = ("Copy", "Scale", "Add", "Triad")
TABLE = re.compile(r"^[ \t]*Copy:", re.MULTILINE)
SETTINGS = {
    "threads": re.compile(r"Number of Threads (?:counted|requested) = (\d+)"),
    "array": re.compile(r"Array size = (\d+)"),
}
OWN = "/usr/lib/vbench/stream"
OWN_NOTE = "STREAM is vbench's own implementation of it, and not the reference code."
# Enough for most CPUs, where the host doesn't tell.
ASSUMED_CACHE = 32 << 20
# A host with this many L3 caches, of at most this many cores, has one for every memory channel.
MANY_CACHES, SMALL_CACHE = 16, 4
# What the guest's kernel and the agent need.
SYSTEM_MEMORY = 96 << 20


class StreamParams(Params):
    threads: Annotated[Count, Field(ge=1)] | Literal["all", "each"] = "all"
    """A number, or enough to fill the memory channels: with "all", on the smallest machine in any
    variant, and with "each", on each machine itself."""
    array: Annotated[Size, Field(ge=1 << 20)] | None = None
    """The size of each of the three arrays. By default, four times the host's L3 caches. If less
    fits in memory, the three together must still be that much."""
    tool: Name | None = None
    """Your own binary, by its name among the site's `tools`. It runs to completion."""


def _threads(cpus: int, host: HostFacts) -> int:
    """Enough to fill the memory channels. By the host's layout, which a guest may not be told."""
    cores = math.ceil(cpus * len(host.cores) / len(host.cpus))
    cores_per_cache = len(host.cores) / len({core.l3 for core in host.cores})
    caches = int(cores / cores_per_cache)
    return caches if caches >= MANY_CACHES and cores_per_cache <= SMALL_CACHE else cores


def _largest_array(memory: int) -> int:
    """In whole MiB. It leaves more to spare than a size that the user gives has to."""
    return max(1, int(0.8 * memory - SYSTEM_MEMORY) // 3 >> 20) << 20


class Stream(Workload[StreamParams]):
    """Memory bandwidth by STREAM's four kernels, with OpenMP, validated.

    It is vbench's own implementation, and gives `bandwidth` for the cases `copy`, `scale`, `add`
    and `triad`. It runs a thread on each core. With 16 or more L3 caches of up to four cores each,
    as on an EPYC 7002, it runs one for each cache.
    """

    name = "stream"
    params = StreamParams
    metrics = (BANDWIDTH,)

    def tools(self, params: StreamParams) -> Sequence[str]:
        return [params.tool] if params.tool else []

    def job(self, params: StreamParams, context: JobContext) -> Job:
        assert context.host
        size = context.work_size(is_common=params.threads != "each")
        if isinstance(params.threads, int):
            threads = params.threads
        else:
            threads = min(context.cpus, max(1, _threads(size.cpus, context.host) // size.parts))
        if threads > context.cpus:
            message = (
                f"{threads} threads are too many for the {context.cpus} CPUs of {context.machine}"
            )
            raise InputError(message, "Use fewer, or leave `threads` out.", ("threads",))
        # By cores, or two threads could land on siblings, and all of them on one socket.
        env = {"OMP_NUM_THREADS": str(threads), "OMP_PROC_BIND": "spread", "OMP_PLACES": "cores"}
        if params.tool:
            if context.measure or params.array:
                hint = 'Set measure = "completion", and leave `array` out.'
                raise InputError(
                    "its length and arrays were fixed when it was built", hint, ("tool",)
                )
            return Job(Command([params.tool], env), diskless=True)
        caches = len({core.l3 for core in context.host.cores})
        beyond_one_cache = 4 * (context.host.l3_size or ASSUMED_CACHE)
        array = params.array or caches * beyond_one_cache // size.parts
        if size.memory and not params.array:
            array = min(array, _largest_array(size.memory) // size.parts)
        if context.memory and not params.array:
            array = min(array, _largest_array(context.memory))
        if context.memory and 3 * array > 0.9 * context.memory - SYSTEM_MEMORY:
            message = (
                f"three arrays of {format_size(array)} don't fit in {format_size(context.memory)}"
            )
            raise InputError(message, "Give it more memory, or set `array`.", ("array",))
        least = min(threads * beyond_one_cache, caches * beyond_one_cache // size.parts)
        # STREAM goes round its three arrays, so it takes all of them to push one out of the caches.
        if 3 * array < least and not params.array:
            raise Unavailable(
                f"the smallest machine has room for arrays of {format_size(array)}, and those under"
                f" {format_size(least // 3 >> 20 << 20)} would measure the host's caches",
                "Give it more memory. To measure the caches, set `array`.",
                ("array",),
            )
        notes = [OWN_NOTE]
        if not isinstance(params.threads, int):
            notes.append(f"STREAM has threads = {threads} and array = {format_size(array)}.")
        if array < least:
            notes.append(
                "STREAM's arrays are under four times the caches, which its rules ask for."
            )
        argv = [OWN, str(array // 8), f"{context.warmup:g}", f"{context.measure or 0:g}"]
        return Job(Command(argv, env), diskless=True, notes=notes)

    def parse(self, output: str, params: StreamParams | None) -> ToolResult:
        # Of several runs in one file, the first.
        run = beginning_at(TABLE, output)[0]
        rates = dict(re.findall(r"^[ \t]*(\w+):[ \t]+(\d{1,12}\.\d+)\s", run, re.MULTILINE))
        if missing := [kernel for kernel in KERNELS if not float(rates.get(kernel, 0))]:
            raise ToolError(f"there is no rate for {', '.join(missing)}")
        # STREAM exits with 0 either way.
        if "Failed Validation" in run:
            raise ToolError("the solution did not validate")
        if "Solution Validates" not in run:
            message = "the validation line, `Solution Validates`, is missing after the rates"
            raise ToolError(message, "Give all of STREAM's output.")
        return ToolResult(
            [Measurement(BANDWIDTH, float(rates[k]) * 1e6, k.lower()) for k in KERNELS]
        )

    def runs(self, output: str) -> Sequence[ToolRun]:
        found = []
        for preamble, text in with_preambles(TABLE, output):
            said = {name: pattern.findall(preamble) for name, pattern in SETTINGS.items()}
            settings = {name: values[-1] for name, values in said.items() if values}
            found.append(ToolRun(text, settings, "whole" if settings else "table"))
        return found

    def add_to_draft(self, draft: Draft) -> None:
        draft.workloads["memory"] = {"use": self.name}
        draft.quick["workloads.memory.array"] = "16MiB"
