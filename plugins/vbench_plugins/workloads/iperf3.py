"""iperf3: TCP throughput, and UDP jitter and loss."""

import json
import re
from collections.abc import Mapping, Sequence
from typing import Annotated, Any, Literal

from pydantic import Field

from vbench.api import (
    JITTER,
    THROUGHPUT,
    BitRate,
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
    Workload,
)

SENT = Metric("sent_throughput", "bit/s", "higher", "sum")
LOSS = Metric("loss", "fraction", "lower")
RETRANSMITS = Metric("retransmits", "1/s", "lower", "sum")


class Iperf3Params(Params):
    protocol: Literal["tcp", "udp"] = "tcp"
    """UDP also gives jitter and loss."""
    rate: BitRate | None = None
    """What each stream sends, such as "100Mbit/s". UDP needs it; 0 is as fast as it can."""
    streams: Annotated[Count, Field(ge=1, le=128)] = 1
    """Parallel connections."""
    message: Annotated[Size, Field(ge=1)] | None = None
    """The size of each write or datagram."""
    reverse: bool = False
    """The server sends."""


class Iperf3(Workload[Iperf3Params]):
    """TCP or UDP with iperf3. Throughput is what the receiver got."""

    name = "iperf3"
    params = Iperf3Params
    metrics = (THROUGHPUT, JITTER, LOSS, SENT, RETRANSMITS)

    def packages(self, params: Iperf3Params) -> Sequence[str]:
        return ["iperf3"]

    def job(self, params: Iperf3Params, context: JobContext) -> Job:
        server, (warmup, measure) = context.endpoint(), context.whole_seconds()
        if params.protocol == "udp" and params.rate is None:
            hint = 'Set, for example, rate = "100Mbit/s".'
            raise InputError("without a rate, UDP would send only 1 Mbit/s", hint, ("rate",))
        port = ["--port", str(server.port), "--interval", "0"]
        argv = ["iperf3", "--json", "--client", server.address, *port]
        argv += ["--parallel", str(params.streams), *["--reverse"] * params.reverse]
        argv += ["--udp"] * (params.protocol == "udp")
        for option, value in (("--bitrate", params.rate), ("--length", params.message)):
            argv += [] if value is None else [option, str(round(value))]
        # A run of its own, as --omit leaves the warm-up's datagrams in some versions' loss.
        first = Command([*argv, "--time", str(warmup)]) if warmup else None
        listen = Command(["iperf3", "--server", "--bind", server.address, *port])
        return Job(Command([*argv, "--time", str(measure)]), first, diskless=True, server=listen)

    def parse(self, output: str, params: Iperf3Params | None) -> ToolResult:
        start = re.search(r'\{\s*"(start|error)"', output)
        try:
            if not start:
                raise ToolError("there is no JSON result", "Run iperf3 with --json.")
            document = json.JSONDecoder().raw_decode(output, start.start())[0]
            # Some versions exit with 0 after an error or a signal.
            if document.get("error") or not document["end"]:
                raise ToolError(str(document.get("error", "the test did not finish")))
            return ToolResult(_measurements(document["end"]))
        except (ValueError, KeyError, TypeError, ZeroDivisionError, RecursionError) as error:
            raise ToolError(f"iperf3's JSON is cut short or damaged ({error!r})") from None


def _measurements(end: Mapping[str, Any]) -> list[Measurement]:
    sent = end.get("sum_sent") or end["sum"]
    received = end.get("sum_received") or end["sum"]
    rate = float(received["bits_per_second"])
    if "sum_received" not in end:
        rate *= 1 - received["lost_percent"] / 100  # an old version's UDP gives the sender's
    if not rate:
        raise ToolError(f"nothing was received, of {sent['bytes']} bytes sent")
    found = [Measurement(THROUGHPUT, rate)]
    if "jitter_ms" in received:
        # At a fixed rate, it is the jitter that is news.
        found.insert(0, Measurement(JITTER, received["jitter_ms"] / 1000))
        found.append(Measurement(LOSS, received["lost_percent"] / 100, weight=sent["packets"]))
    if "retransmits" in sent:
        found.append(Measurement(RETRANSMITS, sent["retransmits"] / sent["seconds"]))
    return [*found, Measurement(SENT, float(sent["bits_per_second"]))]
