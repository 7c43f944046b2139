"""iperf3: TCP throughput, and UDP jitter and loss."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Annotated, Literal

from pydantic import Field

from vbench.api import (
    JITTER,
    PACKETS,
    THROUGHPUT,
    BitRate,
    Command,
    Count,
    Draft,
    InputError,
    Job,
    JobContext,
    Params,
    Size,
    Timeline,
    ToolResult,
    ToolRun,
    Workload,
)
from vbench_plugins.workloads.iperf3 import parser

# iperf3's shortest interval, and how many of them make a step of the rate over time.
TICK, TICKS_IN_A_STEP = 0.1, 5


class Iperf3Params(Params):
    protocol: Literal["tcp", "udp"] = "tcp"
    """UDP also gives jitter, loss and the packets that arrive in a second."""
    rate: BitRate | None = None
    """What each stream sends, such as "100Mbit/s". UDP needs it; 0 is as fast as it can."""
    streams: Annotated[Count, Field(ge=1, le=128)] = 1
    """Parallel connections."""
    message: Annotated[Size, Field(ge=1)] | None = None
    """The size of each write or datagram."""
    reverse: bool = False
    """The server sends."""


class Iperf3(Workload[Iperf3Params]):
    """TCP or UDP with iperf3. Throughput is what the receiver got.

    It gives `throughput`, `sent_throughput` and `retransmits`. UDP's `jitter` is iperf3's running
    average, so it reflects the last packets.
    """

    name = "iperf3"
    params = Iperf3Params
    metrics = (THROUGHPUT, JITTER, PACKETS, parser.LOSS, parser.SENT, parser.RETRANSMITS)

    def packages(self, params: Iperf3Params) -> Sequence[str]:
        return ["iperf3"]

    def job(self, params: Iperf3Params, context: JobContext) -> Job:
        server, (warmup, measure) = context.endpoint(), context.whole_seconds()
        if params.protocol == "udp" and params.rate is None:
            hint = 'Set, for example, rate = "100Mbit/s".'
            raise InputError("without a rate, UDP would send only 1 Mbit/s", hint, ("rate",))
        port = ["--port", str(server.port)]
        argv = ["iperf3", "--json", "--client", server.address, *port]
        argv += ["--interval", str(TICK if context.timeline_step else 0)]
        argv += ["--parallel", str(params.streams)]
        if params.reverse:
            argv.append("--reverse")
        if params.protocol == "udp":
            argv.append("--udp")
        for option, value in (("--bitrate", params.rate), ("--length", params.message)):
            argv += [] if value is None else [option, str(round(value))]
        # A run of its own, as --omit leaves the warm-up's datagrams in some versions' loss.
        first = Command([*argv, "--time", str(warmup)]) if warmup else None
        listen = Command(["iperf3", "--server", "--bind", server.address, *port, "--interval", "0"])
        return Job(Command([*argv, "--time", str(measure)]), first, diskless=True, server=listen)

    def parse(self, output: str, params: Iperf3Params | None) -> ToolResult:
        result = parser.parse(output)
        if params and result.timeline:
            return replace(result, timeline=_in_longer_steps(result.timeline))
        return result

    def runs(self, output: str) -> Sequence[ToolRun]:
        return parser.runs(output)

    def add_to_draft(self, draft: Draft) -> None:
        for nic in draft.nics:
            draft.workloads[nic] = {
                "use": self.name,
                "server": draft.host,
                "network": nic,
                "streams": min(draft.vm.vcpus, 8),
            }


def _in_longer_steps(fine: Timeline) -> Timeline:
    """Its own intervals show a stall, but hold too few blocks for a steady rate."""
    marks = [ended - TICK / 2 for ended, rate in fine.points if rate > 0]
    points, began = [], 0.0
    for first in range(0, len(fine.points), TICKS_IN_A_STEP):
        own = fine.points[first : first + TICKS_IN_A_STEP]
        ended = own[-1][0]
        points.append((ended, Timeline(fine.metric, own).mean(began, ended) or 0.0))
        began = ended
    return Timeline(fine.metric, points, marks, TICK)
