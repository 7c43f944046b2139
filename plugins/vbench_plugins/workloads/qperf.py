"""qperf: TCP bandwidth and latency."""

import re
from collections.abc import Sequence
from typing import Annotated, Literal

from pydantic import Field

from vbench.api import (
    LATENCY_MEAN,
    THROUGHPUT,
    TRANSACTIONS,
    Command,
    Job,
    JobContext,
    Measurement,
    Params,
    Size,
    ToolError,
    ToolResult,
    ToolRun,
    Workload,
)
from vbench_plugins.workloads.outputs import beginning_at

TEST = re.compile(r"^[ \t]*(\w+_(?:bw|lat)):[ \t]*$", re.MULTILINE)
MESSAGE = re.compile(r"^[ \t]*msg_size[ \t]*=([^(\n]*)", re.MULTILINE)
# qperf picks a unit to suit the value, in steps of 1000.
RATES = {f"{prefix}B/sec": 8 * 1000**n for n, prefix in enumerate("KMGT", 1)}
RATES |= {f"{prefix}b/sec": 1000**n for n, prefix in enumerate("KMGT", 1)}
RATES |= {"bytes/sec": 8, "bits/sec": 1}
TIMES = {"ns": 10**9, "us": 10**6, "ms": 10**3, "sec": 1}


class QperfParams(Params):
    test: Literal["tcp_bw", "tcp_lat"] = "tcp_bw"
    """Streaming bandwidth, or one-way latency, which is half a round trip."""
    message: Annotated[Size, Field(ge=1)] | None = None
    """The message size. By default 64 KiB for bandwidth, and 1 byte for latency."""


class Qperf(Workload[QperfParams]):
    """TCP throughput or latency with qperf.

    It gives `throughput`, or `latency_mean` and `transactions`.
    """

    name = "qperf"
    params = QperfParams
    metrics = (THROUGHPUT, LATENCY_MEAN, TRANSACTIONS)

    def packages(self, params: QperfParams) -> Sequence[str]:
        return ["qperf"]

    def job(self, params: QperfParams, context: JobContext) -> Job:
        server, (warmup, measure) = context.endpoint(), context.whole_seconds()
        # A server runs one test at a time, so each client has its own.
        port = ["--listen_port", str(server.port)]
        # Its usual three digits would hide a small gain.
        options = [
            "--precision",
            "9",
            *(["--msg_size", str(params.message)] if params.message else []),
        ]

        def client(seconds: int) -> Command:
            return Command(
                ["qperf", *port, *options, "--time", str(seconds), server.address, params.test]
            )

        first = client(warmup) if warmup else None
        return Job(client(measure), first, diskless=True, server=Command(["qperf", *port]))

    def parse(self, output: str, params: QperfParams | None) -> ToolResult:
        parts = re.split(r"^[ \t]*(\w+):[ \t]*$", output, flags=re.MULTILINE)
        tests = [
            (name, dict(re.findall(r"^\s*(\w+)\s*=\s*(.+?)\s*$", body, re.MULTILINE)))
            for name, body in zip(parts[1::2], parts[2::2], strict=True)
            if name.endswith(("_bw", "_lat"))
        ]
        if not tests:
            raise ToolError(f"there is no result: {output.strip():.200}")
        names = [name for name, _ in tests]
        found = []
        for index, (name, fields) in enumerate(tests):
            # Several tests in one output are told apart by name, and a repeated one by size.
            case = name if len(tests) > 1 else ""
            if names.count(name) > 1:
                case += "/" + fields.get("msg_size", f"#{index + 1}").partition(" (")[0].replace(
                    " ", ""
                )
            found.append(_measurement(name, fields, case))
        round_trips = (
            Measurement(TRANSACTIONS, 0.5 / m.value, m.case)
            for m in found
            if m.metric == LATENCY_MEAN
        )
        return ToolResult([*found, *round_trips])

    def runs(self, output: str) -> Sequence[ToolRun]:
        """A run ends where a test comes again with the same size of message."""
        found: list[list[str]] = [[]]
        seen: set[tuple[str, str]] = set()
        for text in beginning_at(TEST, output):
            test, message = _test_of(text)
            # Without their sizes, a sweep by --loop looks like repeats, so each stays a case.
            if message and (test, message) in seen:
                found.append([])
                seen.clear()
            seen.add((test, message))
            found[-1].append(text)
        return [ToolRun("".join(texts), _settings(texts)) for texts in found]


def _test_of(text: str) -> tuple[str, str]:
    """The name of a test, and the size of its messages if it printed that."""
    test, message = TEST.search(text), MESSAGE.search(text)
    return test[1] if test else "", "".join(message[1].split()) if message else ""


def _settings(texts: Sequence[str]) -> dict[str, str]:
    tests, messages = zip(*map(_test_of, texts), strict=True)
    return {
        "test": "+".join(dict.fromkeys(tests)),
        "message": "+".join(dict.fromkeys(filter(None, messages))),
    }


def _measurement(name: str, fields: dict[str, str], case: str) -> Measurement:
    text = fields.get("latency") or fields.get("bw") or fields.get("recv_bw") or ""
    match = re.fullmatch(r"([\d,]+(?:\.\d+)?)\s+(\S+)", text)
    if not match or match[2] not in RATES | TIMES:
        raise ToolError(f"{name} has no figure that can be read")
    value = float(match[1].replace(",", ""))
    if not value:
        raise ToolError(f"{name} received nothing")
    if match[2] in TIMES:
        return Measurement(LATENCY_MEAN, value / TIMES[match[2]], case)
    return Measurement(THROUGHPUT, value * RATES[match[2]], case)
