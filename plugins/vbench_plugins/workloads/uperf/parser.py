"""Reads uperf's output. Its totals include connecting, so only its transactions are used."""

import itertools
import re
from collections import Counter
from typing import NamedTuple

from vbench.api import THROUGHPUT, Measurement, ToolError, ToolResult
from vbench_plugins.workloads.shapes import round_trips
from vbench_plugins.workloads.uperf.profiles import NAME

RAW = re.compile(
    r"^timestamp_ms:([\d.]{1,30}) name:(Txn\d+) nr_bytes:(\d{1,30}) nr_ops:(\d{1,30})\s*$", re.M
)
NUMBER = r"(\d{1,12}(?:\.\d+)?)"
PLAIN = re.compile(
    rf"^(Txn\d+) +\S+? ?/ *{NUMBER} *\(s\) = +{NUMBER}([KMGT]?)b/s +(\d{{1,15}})(?:op|txn)/s", re.M
)
FLOWOP = re.compile(r"^(write|send|read|recv|think|nop) +(\d{1,30}) ", re.M)
FAILURE = re.compile(r"^.*(?:Slave aborted|Errors detected|\*\* Error|Error connecting).*", re.M)


class Work(NamedTuple):
    seconds: float
    bits: float
    flowops: float


def parse_uperf(output: str, shape: str | None) -> ToolResult:
    output = output.replace("\r", "\n")
    if failure := FAILURE.search(output):
        raise ToolError(failure[0].strip("* "))
    # Of several runs in one file, the last.
    output = output[max(0, output.rfind("\nStarting ")) :]
    warmup = re.search(rf"profile:{NAME}(\d{{1,9}})", output)
    parts = _ticks(output, int(warmup[1]) if warmup else 0) or _transactions(output)
    seconds, bits, flowops = (sum(column) for column in zip(Work(0, 0, 0), *parts, strict=True))
    if seconds <= 0 or bits <= 0:
        raise ToolError("no transaction moved any data")
    throughput = Measurement(THROUGHPUT, bits / seconds)
    share = {"rr": 0.5, "stream": 0.0}.get(shape or "")
    rate = flowops / seconds * (_round_trip_share(output) if share is None else share)
    started = re.search(r"^Starting (.*) running", output, re.MULTILINE)
    connections = sum(map(int, re.findall(r"\d{1,9}", started[1]))) if started else 0
    if rate <= 0 or not connections:
        return ToolResult([throughput])
    latency, transactions = round_trips(rate, connections)
    # A profile that pauses spends only a part of its time on round trips.
    pauses = re.search(r"^think +\d", output, re.MULTILINE)
    return ToolResult([*[latency] * (not pauses), transactions, throughput])


def _ticks(output: str, warmup: int) -> list[Work]:
    """From the raw lines, which are cumulative."""
    lines: dict[str, list[tuple[float, int, int]]] = {}
    for time, name, size, count in RAW.findall(output):
        lines.setdefault(name, []).append((float(time) / 1000, 8 * int(size), int(count)))
    moving = [own for own in lines.values() if own[-1][1]]
    begin = moving[0][0][0] + warmup - 0.1 if moving else 0
    return [
        Work(*(b - a for a, b in zip(before, after, strict=True)))
        for own in moving
        # In the last tick the threads have stopped, and uperf has yet to notice.
        for before, after in itertools.pairwise(own[:-1] if len(own) > 2 else own)
        if before[0] >= begin
    ]


def _transactions(output: str) -> list[Work]:
    last = {name: figures for name, *figures in PLAIN.findall(output)}
    found = []
    for seconds, rate, prefix, flowops in last.values():
        bits = float(rate) * 1000 ** " KMGT".index(prefix or " ")
        found += [Work(*(float(seconds) * x for x in (1, bits, float(flowops))))] * bool(bits)
    return found


def _round_trip_share(output: str) -> float:
    """How many round trips a flowop is, where uperf has printed its table of them."""
    counts: Counter[str] = Counter()
    for name, count in FLOWOP.findall(output):
        counts[name] += int(count)
    trips = min(counts["write"] + counts["send"], counts["read"] + counts["recv"])
    # Connecting counts too, in a profile that connects for each request.
    setting_up = re.findall(r"^(?:connect|accept|disconnect) +(\d{1,30}) ", output, re.MULTILINE)
    return trips and trips / (
        counts.total() + sum(n for n in map(int, setting_up) if n > trips / 2)
    )
