"""netperf, with the same shapes as uperf."""

from collections.abc import Sequence

from vbench.api import (
    LATENCY_MEAN,
    THROUGHPUT,
    TRANSACTIONS,
    Command,
    Job,
    JobContext,
    ToolResult,
    ToolRun,
    Workload,
)
from vbench_plugins.workloads.netperf import parser
from vbench_plugins.workloads.shapes import TrafficShape

# One netperf for each connection. Each prints to a file, so that their lines don't mix.
MANY = """count=$1; echo "Seconds wanted: $2"; shift 2; pids=
while [ "$count" -gt 0 ]; do "$@" >"out.$count" 2>&1 & pids="$pids $!"; count=$((count - 1)); done
status=0; for pid in $pids; do wait "$pid" || status=$?; done; cat out.*; exit $status
"""


class Netperf(Workload[TrafficShape]):
    """Request-response or streaming traffic with netperf, one process for each connection.

    It gives the metrics of `uperf`. Its processes start slightly apart.
    """

    name = "netperf"
    params = TrafficShape
    metrics = (LATENCY_MEAN, TRANSACTIONS, THROUGHPUT)

    def packages(self, params: TrafficShape) -> Sequence[str]:
        return ["netperf"]

    def job(self, params: TrafficShape, context: JobContext) -> Job:
        server, (warmup, measure) = context.endpoint(), context.whole_seconds()
        if params.shape == "rr":
            test, options = "TCP_RR", ["-D", "-r", f"{params.request},{params.response}"]
        else:
            test = "TCP_MAERTS" if params.reverse else "TCP_STREAM"
            options = ["-m", f"{params.message},{params.message}"]

        def client(seconds: int) -> Command:
            argv = ["netperf", "-H", server.address, "-p", str(server.port), "-t", test]
            argv += ["-f", "x" if params.shape == "rr" else "k", "-l", str(seconds)]
            argv += ["--", *options, "-o", "THROUGHPUT,THROUGHPUT_UNITS,ELAPSED_TIME"]
            return Command(["sh", "-c", MANY, "sh", str(params.connections), str(seconds), *argv])

        listen = ["netserver", "-D", "-N", "-4", "-L", server.address, "-p", str(server.port)]
        first = client(warmup) if warmup else None
        return Job(client(measure), first, diskless=True, server=Command(listen))

    def parse(self, output: str, params: TrafficShape | None) -> ToolResult:
        return parser.parse(output, params)

    def runs(self, output: str) -> Sequence[ToolRun]:
        return parser.runs(output)
