"""uperf, from a shape or from the user's own profile."""

from collections.abc import Mapping, Sequence
from typing import Any

from vbench.api import (
    LATENCY_MEAN,
    THROUGHPUT,
    TRANSACTIONS,
    Command,
    InputError,
    Job,
    JobContext,
    ToolResult,
    ToolRun,
    Workload,
    under,
)
from vbench_plugins.workloads.shapes import TrafficShape
from vbench_plugins.workloads.uperf import profiles
from vbench_plugins.workloads.uperf.parser import parse_uperf, uperf_runs

# uperf moves from one transaction to the next on a tick of this many seconds.
TICK = 1


class UperfParams(TrafficShape):
    processes: bool = False
    """A process for each connection, in place of a thread."""
    profile: str | None = None
    """A uperf profile, relative to the scenario, in place of a shape."""
    variables: dict[str, str | int] = {}
    """Values for the profile's $NAMEs. vbench supplies hosts, ports and durations."""


class Uperf(Workload[UperfParams]):
    """Request-response or streaming traffic with uperf, or its own profiles.

    It gives `throughput`, and for "rr" also `transactions`, which are round trips, and
    `latency_mean`. They leave out the time for connecting. If no transaction of a profile has a
    `duration`, those that repeat to move data are timed. A profile with `rate` or `think` has no
    `latency_mean`, because its threads are partly idle.
    """

    name = "uperf"
    params = UperfParams
    metrics = (LATENCY_MEAN, TRANSACTIONS, THROUGHPUT)

    def tools(self, params: UperfParams) -> Sequence[str]:
        return ["uperf"]

    def stand_in(self, params: UperfParams) -> tuple[str, Mapping[str, Any]] | None:
        shape = params.model_dump(include=set(TrafficShape.model_fields))
        return None if params.profile else ("netperf", shape)

    def job(self, params: UperfParams, context: JobContext) -> Job:
        server, (warmup, measure) = context.endpoint(), context.whole_seconds()
        if params.profile:
            if unused := sorted(params.model_fields_set - {"profile", "variables"}):
                raise InputError("a profile has its own shape", "Use `variables`.", (unused[0],))
            with under("profile"):
                tree = profiles.read(context.read_file(params.profile), params.variables)
                notes = profiles.time_counted(tree)
        else:
            tree, notes = profiles.of_shape(params, params.processes), []
        # The last tick of a transaction ends in idleness, so it is run and left out.
        text = profiles.render(tree, server.address, warmup, measure, TICK)
        port = ["-P", str(server.port)]
        flowops = ["-f"] if params.profile else []
        argv = ["uperf", "-R", "-i", str(TICK), *flowops, *port]
        return Job(
            Command([*argv, "-m", "profile.xml"]),
            files={"profile.xml": text},
            diskless=True,
            notes=notes,
            server=Command(["uperf", "-s", *port]),
            head_start=TICK,
        )

    def parse(self, output: str, params: UperfParams | None) -> ToolResult:
        return parse_uperf(output, params.shape if params and not params.profile else None)

    def runs(self, output: str) -> Sequence[ToolRun]:
        return uperf_runs(output)
