"""Reads iperf3's reports, from either end: JSON, --json-stream and text."""

import json
import re
from collections.abc import Iterator, Mapping
from typing import Any

from vbench.api import (
    JITTER,
    PACKETS,
    THROUGHPUT,
    Measurement,
    Metric,
    Timeline,
    ToolError,
    ToolResult,
    ToolRun,
)
from vbench_plugins.workloads.iperf3 import text
from vbench_plugins.workloads.outputs import documents

Json = Mapping[str, Any]
SENT = Metric("sent_throughput", "bit/s", "higher", "sum")
LOSS = Metric("loss", "fraction", "lower")
RETRANSMITS = Metric("retransmits", "1/s", "lower", "sum")
OPENING = re.compile(r'\{\s*"(?:start|error|event|data|end)"')
SUMS = ("sum", "sum_sent", "sum_received")
SETTINGS = ("protocol", "reverse", "bidir", "num_streams", "blksize", "target_bitrate")
SENDER_ONLY = "This is the sending server's output, which doesn't say how much arrived."


def _keeping_both_directions(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """Early versions of --bidir give each direction's sums under the same keys."""
    found: dict[str, Any] = {}
    for key, value in pairs:
        found[key + text.REVERSE if key in found and key in SUMS else key] = value
    return found


DECODER = json.JSONDecoder(object_pairs_hook=_keeping_both_directions)


def _reports(output: str) -> list[dict[str, Any]]:
    reports: list[dict[str, Any]] = []
    is_streamed = False
    for document in documents(output, OPENING, "iperf3", DECODER):
        event = document.get("event")
        if event is None:
            # With --json-stream-full-output, the whole follows its own events.
            if is_streamed and reports[-1].get("start") == document.get("start"):
                reports.pop()
            reports.append(document)
        elif event in ("start", "end", "error"):
            if event == "start" or not reports or reports[-1].get("end"):
                reports.append({})
            reports[-1][event] = document["data"]
        is_streamed = event is not None and bool(reports)
    reports = reports or text.reports(output)
    # A server that is stopped while it waits reports that as a test which failed.
    tests = [report for report in reports if not _is_idle_end(report)]
    if not reports:
        message = "there is no JSON result, and no summary as text"
        raise ToolError(message, "Give all of iperf3's output, best with --json.")
    return tests or reports


def _is_idle_end(report: Json) -> bool:
    has_begun = "test_start" in report.get("start", {})
    return not has_begun and "the server has terminated" in report.get("error", "")


def runs(output: str) -> list[ToolRun]:
    found = []
    for report in _reports(output):
        start = report.get("start", {})
        test = start.get("test_start", {})
        settings = {name: str(test[name]) for name in SETTINGS if name in test}
        settings["server"] = str(start.get("connecting_to", {}).get("host", ""))
        # Only the JSON has the size of the blocks, and only some versions have the rate.
        found.append(ToolRun(json.dumps({"start": {}, **report}), settings, "+".join(settings)))
    return found


def parse(output: str) -> ToolResult:
    """Of several reports, the first."""
    try:
        report = _reports(output)[0]
        # Some versions exit with 0 after an error or a signal.
        if report.get("error") or not report.get("end"):
            raise ToolError(str(report.get("error", "the test did not finish")))
        start, end = report.get("start", {}), report["end"]
        test = start.get("test_start", {})
        is_server = "accepted_connection" in start
        if any(key.endswith(text.REVERSE) for key in end):
            found = [
                *_direction(end, "", "forward", is_server, False),
                *_direction(end, text.REVERSE, "reverse", is_server, True),
            ]
        elif test.get("bidir"):
            raise ToolError("it ran with --bidir, and has the sums of only one direction")
        else:
            found = list(_direction(end, "", "", is_server, bool(test.get("reverse"))))
        steps = [interval["sum"] for interval in report.get("intervals", ())]
        points = [(float(step["end"]), float(step["bits_per_second"])) for step in steps]
    except (ValueError, KeyError, TypeError, AttributeError, ZeroDivisionError) as error:
        raise ToolError(f"iperf3's report is cut short or damaged ({error!r})") from None
    arrived = {one.case for one in found if one.metric == THROUGHPUT}
    is_partial = any(one.case not in arrived for one in found)
    timeline = Timeline(THROUGHPUT, points) if len(points) > 1 else None
    return ToolResult(found, notes=[SENDER_ONLY] if is_partial else [], timeline=timeline)


def _direction(
    end: Json, suffix: str, case: str, is_server: bool, is_reverse: bool
) -> Iterator[Measurement]:
    """A server isn't told the client's figures, and prints zeros for them."""
    both, sent, received = (end.get(name + suffix) for name in SUMS)
    if not is_server or not is_reverse:
        arrived = received or end["sum" + suffix]
        rate = float(arrived["bits_per_second"])
        if not received and not is_server and not is_reverse:
            rate *= 1 - arrived["lost_percent"] / 100  # an old version's UDP gives the sender's
        if not rate:
            raise ToolError(f"nothing was received, of {(sent or arrived)['bytes']} bytes sent")
        if "jitter_ms" in arrived:
            # At a fixed rate, it is the jitter that is news.
            yield Measurement(JITTER, arrived["jitter_ms"] / 1000, case)
        yield Measurement(THROUGHPUT, rate, case)
        if "jitter_ms" in arrived:
            packets = (sent or arrived).get("packets") or arrived["packets"]
            loss = arrived["lost_percent"] / 100
            yield Measurement(LOSS, loss, case, packets)
            # The receiver counts up to the last that reached it, with those that it missed.
            counted = arrived.get("packets") or packets
            missed = arrived.get("lost_packets", loss * counted)
            yield Measurement(PACKETS, (counted - missed) / arrived["seconds"], case)
    sent = sent or both
    if sent and (is_reverse or not is_server):
        if "retransmits" in sent:
            yield Measurement(RETRANSMITS, sent["retransmits"] / sent["seconds"], case)
        yield Measurement(SENT, float(sent["bits_per_second"]), case)
