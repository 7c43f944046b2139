"""Makes metrics of netperf's results."""

import re
from collections.abc import Iterator

from vbench.api import (
    LATENCY_MAX,
    LATENCY_MEAN,
    LATENCY_P50,
    LATENCY_P99,
    THROUGHPUT,
    TRANSACTIONS,
    Measurement,
    ToolError,
    ToolResult,
    ToolRun,
    combine,
)
from vbench_plugins.workloads.netperf import tables
from vbench_plugins.workloads.netperf.tables import Fields
from vbench_plugins.workloads.outputs import beginning_at
from vbench_plugins.workloads.shapes import TrafficShape, round_trips

BANNER = re.compile(r"^(?:\W{0,9}MIGRATED )?(.{1,200}?) TEST from (.*)", re.MULTILINE)
# vbench's own run, or a shell's log of commands that it started in the background.
TOGETHER = re.compile(r"^Seconds wanted: |(?:^.{0,200}netperf .{0,500}&[ \t]*\n)+", re.MULTILINE)
BITS = {"10^3bits": 1e3, "10^6bits": 1e6, "10^9bits": 1e9}
BITS |= {"Bytes": 8, "KBytes": 8 << 10, "MBytes": 8 << 20, "GBytes": 8 << 30}
LATENCIES = {"P50_LATENCY": LATENCY_P50, "P99_LATENCY": LATENCY_P99, "MAX_LATENCY": LATENCY_MAX}
SETTINGS = {
    "TEST": "test",
    "LOCAL_SEND_SIZE": "message",
    "REQUEST_SIZE": "request",
    "RESPONSE_SIZE": "response",
    "BURST_SIZE": "burst",
    "SERVER": "server",
}
SELECT = "Select THROUGHPUT,THROUGHPUT_UNITS, and keep netperf's banner and titles (no -P 0)."


def runs(output: str) -> list[ToolRun]:
    """Tests count as having run one after another, unless the file shows that they overlapped."""
    if TOGETHER.search(output):
        return [_together(text) for text in beginning_at(TOGETHER, output)]
    found: list[ToolRun] = []
    # Tests that write to one file at once print their banners first, and so end later.
    open_blocks: list[str] = []
    ended = 0
    for block in beginning_at(BANNER, output):
        tests = _tests(block)
        open_blocks.append(block)
        ended += len(tests)
        if ended < len(open_blocks):
            continue
        if len(open_blocks) > 1:
            found.append(_together("".join(open_blocks)))
        else:
            banner = BANNER.search(block)
            found += (_alone(banner[0] if banner else "", test) for test in tests)
        open_blocks, ended = [], 0
    return [*found, _together("".join(open_blocks))] if open_blocks else found


def _alone(banner: str, test: Fields) -> ToolRun:
    """Written out as with -k."""
    lines = [banner, *(f"{name}={value}" for name, value in test.items())]
    return ToolRun("\n".join(lines), _settings(test))


def _together(output: str) -> ToolRun:
    tests = _all_tests(output)
    return ToolRun(output, {**_settings(tests[0]), "connections": str(len(tests))} if tests else {})


def _all_tests(output: str) -> list[Fields]:
    return [test for block in beginning_at(BANNER, output) for test in _tests(block)]


def parse(output: str, shape: TrafficShape | None) -> ToolResult:
    """Adds up tests that ran at the same time."""
    tests = _all_tests(output)
    if not tests:
        message = f"there are 0 results in a classic table or from -o, -O or -k: {_gist(output)}"
        raise ToolError(message, SELECT)
    wanted = shape.connections if shape else len(BANNER.findall(output)) or 1
    if len(tests) != wanted:
        raise ToolError(f"there are {len(tests)} results, and not {wanted}: {_gist(output)}")
    if any(
        _settings(test) | {"server": ""} != _settings(tests[0]) | {"server": ""} for test in tests
    ):
        raise ToolError("it holds tests of different kinds or sizes", "Import each by itself.")
    _check_lengths(tests, output)
    each = [ToolResult(_measurements(test)) for test in tests]
    found = list(combine(each).measurements)
    rates = [one.value for one in found if one.metric in (THROUGHPUT, TRANSACTIONS)]
    if not all(rates):
        raise ToolError("nothing was received")
    if shape and shape.shape == "rr":
        # Also of connections that completed nothing, which have no latency of their own.
        found = round_trips(rates[0], len(tests))
        found.append(Measurement(THROUGHPUT, 8 * (shape.request + shape.response) * rates[0]))
    parts = {f"#{number}": result for number, result in enumerate(each, 1)}
    return ToolResult(found, parts=parts if len(parts) > 1 else {})


def _gist(output: str) -> str:
    return " ".join(output[:1000].split())[:200]


def _settings(test: Fields) -> dict[str, str]:
    return {name: test[field] for field, name in SETTINGS.items() if field in test}


def _tests(block: str) -> list[Fields]:
    """The results below one banner, with what that says of them."""
    shared = {}
    if banner := BANNER.search(block):
        shared["TEST"] = banner[1].strip()
        for field, pattern in (
            ("BURST_SIZE", r"first burst (\d{1,9})"),
            ("SERVER", r" to (\S+)"),
            ("PACED", r": (?:spin )?(interval)"),
        ):
            if said := re.search(pattern, banner[2]):
                shared[field] = said[1]
    return [shared | fields for fields in tables.results(block.expandtabs().split("\n"))]


def _check_lengths(tests: list[Fields], output: str) -> None:
    """netperf takes a short write for the end of the test, and says nothing."""
    if wanted := re.search(r"^Seconds wanted: (\d{1,9})", output, re.MULTILINE):
        for took in (_number(test, "ELAPSED_TIME") for test in tests):
            # Its alarm is set before its clock is read, and on a busy CPU it waits in between.
            if took is not None and took < 0.9 * int(wanted[1]) - 0.5:
                raise ToolError(f"a connection ended after {took:g} s of its {wanted[1]} s")


def _number(test: Fields, name: str) -> float | None:
    """None for what wasn't selected, and for the -1 of what wasn't measured."""
    text = test.get(name, "-1").strip()
    if not tables.NUMBER.fullmatch(text):
        raise ToolError(f"its {name} is `{text:.40}`, which is not a number")
    return None if text.startswith("-") else float(text)


def _measurements(test: Fields) -> list[Measurement]:
    value, unit = _number(test, "THROUGHPUT"), test.get("THROUGHPUT_UNITS", "").split("/")[0]
    found: list[Measurement] = []
    if unit == "Trans" or _is_round_trips(test):
        rate = value if unit == "Trans" else _number(test, "TRANSACTION_RATE")
        found += _round_trips(test, rate)
    if value is not None and unit in BITS:
        found.append(Measurement(THROUGHPUT, value * BITS[unit]))
    if found:
        return found
    if value is None:
        raise ToolError("its output selectors (-o, -O or -k) give no rate or latency", SELECT)
    if not unit:
        raise ToolError("its THROUGHPUT has no unit, which depends on -f", SELECT)
    # With -f b, netperf prints bytes and calls them bits.
    raise ToolError(f"its rate is in {unit:.20}, which can't be relied on", "Use -f m or -f x.")


def _is_round_trips(test: Fields) -> bool:
    """A stream has latencies too, but they are of its calls to send."""
    kind = test.get("TEST", test.get("DIRECTION"))
    if kind is not None:
        return bool(re.search(r"(?i)response|connect|send\|recv", kind))
    # These keep 1 and -1 in a stream.
    if "TRANSACTION_RATE" in test or "RT_LATENCY" in test:
        return _number(test, "TRANSACTION_RATE") != 1 and test.get("RT_LATENCY") != "-1.000"
    if "THROUGHPUT_UNITS" in test:
        return False
    raise ToolError("without its banner, nothing says which test it was", SELECT)


def _round_trips(test: Fields, rate: float | None) -> Iterator[Measurement]:
    mean = _number(test, "MEAN_LATENCY") or _number(test, "RT_LATENCY")
    if mean:
        yield Measurement(LATENCY_MEAN, mean / 1e6, weight=rate or 1)
    elif rate and "PACED" not in test:
        in_flight = 1 + (_number(test, "BURST_SIZE") or 0)
        yield Measurement(LATENCY_MEAN, in_flight / rate, weight=rate)
    if rate is not None:
        yield Measurement(TRANSACTIONS, rate)
    for name, metric in LATENCIES.items():
        if microseconds := _number(test, name):
            yield Measurement(metric, microseconds / 1e6)
