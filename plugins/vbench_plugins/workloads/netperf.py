"""netperf, with the same shapes as uperf."""

import itertools
import re
from collections.abc import Sequence

from vbench.api import (
    LATENCY_MEAN,
    THROUGHPUT,
    TRANSACTIONS,
    Command,
    Job,
    JobContext,
    Measurement,
    Metric,
    ToolError,
    ToolResult,
    Workload,
)
from vbench_plugins.workloads.shapes import Shape, round_trips

# One netperf for each connection. Each prints to a file, so that their lines don't mix.
MANY = """count=$1; echo "Seconds wanted: $2"; shift 2; pids=
while [ "$count" -gt 0 ]; do "$@" >"out.$count" 2>&1 & pids="$pids $!"; count=$((count - 1)); done
status=0; for pid in $pids; do wait "$pid" || status=$?; done; cat out.*; exit $status
"""
BANNER = re.compile(r"^.* TEST from ", re.MULTILINE)
NUMBER = re.compile(r"\d{1,15}(\.\d+)?")


class Netperf(Workload[Shape]):
    """Request-response or streaming traffic with netperf, one process for each connection."""

    name = "netperf"
    params = Shape
    metrics = (LATENCY_MEAN, TRANSACTIONS, THROUGHPUT)

    def packages(self, params: Shape) -> Sequence[str]:
        return ["netperf"]

    def job(self, params: Shape, context: JobContext) -> Job:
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

    def parse(self, output: str, params: Shape | None) -> ToolResult:
        blocks = [_result(block) for block in BANNER.split(output)[1:]]
        if not blocks or len(blocks) != (params.connections if params else len(blocks)):
            raise ToolError(f"there are {len(blocks)} results: {output.strip():.200}")
        if len({metric for metric, _ in blocks}) > 1:
            raise ToolError("it holds tests of different kinds", "Import each kind by itself.")
        # netperf takes a short write for the end of the test, and says nothing.
        wanted = re.search(r"^Seconds wanted: (\d{1,9})", output, re.MULTILINE)
        for took in re.findall(r"/s,(\d{1,9}\.\d+)$", output, re.MULTILINE) if wanted else ():
            # Its alarm is set before its clock is read, and on a busy CPU it waits in between.
            if wanted and float(took) < 0.9 * int(wanted[1]) - 0.5:
                raise ToolError(f"a connection ended after {took} s of its {wanted[1]} s")
        metric, total = blocks[0][0], sum(value for _, value in blocks)
        if not total:
            raise ToolError("nothing was received")
        parts = {f"#{n}": ToolResult([Measurement(*block)]) for n, block in enumerate(blocks, 1)}
        found = [Measurement(metric, total)]
        if metric == TRANSACTIONS:
            found = round_trips(total, len(blocks))
            if params:
                found.append(
                    Measurement(THROUGHPUT, 8 * (params.request + params.response) * total)
                )
        return ToolResult(found, parts=parts if len(parts) > 1 else {})


def _result(block: str) -> tuple[Metric, float]:
    lines = [line.strip(' \t",') for line in block.splitlines()[1:]]
    unit = re.search(r"10\^(\d)bits/s", block)
    metric, scale = (THROUGHPUT, 10.0 ** int(unit[1])) if unit else (TRANSACTIONS, 1.0)
    if not unit and "Trans" not in block:
        raise ToolError(f"a test gave no rate of bits or transactions: {' '.join(lines):.200}")
    for header, row in itertools.pairwise(lines):
        named = dict(zip(header.split(","), row.split(","), strict=False))
        if "," in header and NUMBER.fullmatch(named.get("Throughput", "")):
            return metric, float(named["Throughput"]) * scale
    rows = [line.split() for line in lines if line and all(map(NUMBER.fullmatch, line.split()))]
    # UDP has a second row, for what arrived.
    row_index, column = (1, 3) if "Okay" in block else (0, 4 if unit else 5)
    try:
        return metric, float(rows[row_index][column]) * scale
    except IndexError:
        raise ToolError("a test's figures are missing") from None
