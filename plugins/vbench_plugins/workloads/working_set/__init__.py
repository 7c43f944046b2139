"""A stand-in for an application's memory, whose make-up the scenario chooses."""

import json
from collections import Counter
from importlib import resources
from typing import Annotated

from pydantic import Field

from vbench.api import (
    TRANSACTIONS,
    Buckets,
    Command,
    Count,
    Fraction,
    InputError,
    Job,
    JobContext,
    Measurement,
    Params,
    Size,
    ToolError,
    ToolResult,
    Workload,
    format_size,
)
from vbench_plugins.workloads import latencies
from vbench_plugins.workloads.services.common import (
    LEAST_STEP,
    MOST_STEPS,
    SETUP_TIMEOUT,
    digest_in,
    timeline_of,
)
from vbench_plugins.workloads.stress import SYSTEM_MEMORY
from vbench_plugins.workloads.ticks import tick_of

PROGRAM = "memory_client.py"
# No second Python, which would be slow to start in a guest that has been swapped out.
MEASURE = 'read pid <holder && kill -USR1 "$pid" && exec cat figures'
BUCKETS = Buckets(share=1 / 64)
# For the plan's estimate: the bytes that it fills in a second.
FILL_RATE = 500e6
Share = Annotated[Fraction, Field(ge=0, le=1)]


class WorkingSetParams(Params):
    size: Annotated[Size, Field(ge=1 << 20)] = 64 << 20
    """The memory that it holds in each guest."""
    identical: Share = 0.3
    """The share of that which is the same in all guests, and is only read. KSM can merge it."""
    compressible: Share = 0.5
    """The share of each page that compression can remove."""
    hot: Annotated[Fraction, Field(gt=0, le=1)] = 0.25
    """The share that nearly all touches go to."""
    strays: Share = 0.01
    """The share of the touches that may go to any page."""
    touches: Annotated[Count, Field(ge=1, le=10_000)] = 16
    """The pages that one request touches."""
    rate: Annotated[Count, Field(ge=1, le=10**6)] | None = None
    """Requests a second. By default, as many as one vCPU can answer."""
    churn: Annotated[Fraction, Field(ge=0, le=0.9)] = 0.0
    """The share of the guest's remaining memory that is used once and freed before the window, as
    by a batch job. A balloon or free page reporting can take that back."""


class WorkingSet(Workload[WorkingSetParams]):
    """Holds memory in a guest, and times requests that touch it, for tests of overcommit."""

    name = "working-set"
    params = WorkingSetParams
    metrics = (TRANSACTIONS, *latencies.METRICS)

    def job(self, params: WorkingSetParams, context: JobContext) -> Job:
        if context.guest is None:
            hint = "Set `on` to a group of guests that vbench boots."
            raise InputError("it would take the memory of a machine that isn't vbench's", hint)
        if context.measure is None:
            raise InputError("it never ends by itself", 'Give a time, such as "30s".', ("measure",))
        memory = context.guest.ram.current or context.guest.memory
        if params.size > memory - SYSTEM_MEMORY:
            message = f"{context.machine} has only {format_size(memory)}"
            raise InputError(message, "Use less, or give it more.", ("size",))
        order = params.model_dump() | {"warmup": context.warmup, "measure": context.measure}
        order["step"] = context.timeline_step or max(LEAST_STEP, context.measure / MOST_STEPS)
        order["tick"] = tick_of(context)
        program = resources.files(__package__).joinpath(PROGRAM).read_text(encoding="utf-8")
        return Job(
            Command(["sh", "-c", MEASURE]),
            files={PROGRAM: program, "order.json": json.dumps(order, indent=1)},
            diskless=True,
            setup=Command(["python3", PROGRAM]),
            setup_timeout=SETUP_TIMEOUT,
            setup_seconds=(params.size + params.churn * (memory - params.size)) / FILL_RATE,
        )

    def parse(self, output: str, params: WorkingSetParams | None) -> ToolResult:
        digest = digest_in(output)
        histogram: Counter[float] = Counter()
        try:
            for nanoseconds, count in digest["latencies"]:
                histogram[nanoseconds / 1e9] += count
            work = Measurement(TRANSACTIONS, histogram.total() / digest["seconds"])
            times, timeline = latencies.summary(histogram), timeline_of(digest)
        except (KeyError, TypeError, ValueError, ArithmeticError):
            raise ToolError("it gave no figures, as when its guest's kernel kills it") from None
        found = [*times, work] if params and params.rate else [work, *times]
        return ToolResult(found, {"": dict(histogram)}, timeline=timeline, buckets=BUCKETS)
