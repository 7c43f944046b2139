"""What the workload `command` reads from a program's output."""

import time

import pytest

from tests.helpers import FIXTURES
from vbench.api import ToolError
from vbench_plugins.workloads.command import AnyCommand, CommandParams


def read(output, **metric):
    params = CommandParams(run="x", metrics={"m": {**metric, "better": "lower"}})
    result = AnyCommand().parse(output, params)
    return result.measurements[0].value


def test_several_matches():
    output, pattern = (FIXTURES / "tools/command-matches.txt").read_text(), r"Max: +(\d+)"
    with pytest.raises(ToolError, match=r"matches 4 times.*`metrics\.m\.pick`"):
        read(output, pattern=pattern)
    wanted = {"last": 24, "first": 31, "max": 870, "min": 24, "sum": 953, "mean": 238.25}
    for pick, value in wanted.items():
        assert read(output, pattern=pattern, pick=pick) == value


def test_commas():
    with pytest.raises(ToolError, match='set decimal = ","'):
        read("0,125", pattern="(.+)")
    assert read("0,125", pattern="(.+)", decimal=",") == 0.125
    assert read("1.234,5", pattern="(.+)", decimal=",") == 1234.5
    assert read("1,125", pattern="(.+)", decimal=".") == 1125
    assert read("1,250", pattern="(.+)", decimal=",") == 1.25
    assert read("1,250,000", pattern="(.+)") == 1_250_000
    assert read("1,250.5", pattern="(.+)") == 1250.5


@pytest.mark.parametrize("source", [{"pattern": '"(1.*)"'}, {"json": "n"}])
def test_a_comma_that_could_be_either_mark_is_refused(source):
    with pytest.raises(ToolError, match=r"comma in 1,250 .*`metrics\.m\.decimal`"):
        read('{"n": "1,250"}', **source)


def test_a_series_needs_its_decimal_mark_too():
    def series(key, **table):
        params = CommandParams(run="x", **{key: {"pattern": r"(\S+) (\S+)", **table}})
        return AnyCommand().parse("1,250 7", params)

    for key, table in (("histogram", {"unit": "s"}), ("progress", {})):
        with pytest.raises(ToolError, match=rf"`{key}\.decimal`"):
            series(key, **table)
    assert series("histogram", unit="s", decimal=",").histograms == {"": {1.25: 7}}
    assert series("progress", decimal=".").timeline.points == [(1250, 7)]


@pytest.mark.parametrize("line", ["[INFO] at work", "[", '["a", b]', "[12] at work", '{"a": ['])
def test_json_among_many_log_lines(line):
    result = '{\n "a": {\n  "b": [\n   1,\n   7\n  ]\n }\n}\n'
    log = f"{line}\n" * 50_000
    began = time.process_time()
    assert read(f"{log}done\n{result}{log}", json="a.b.1") == 7
    assert time.process_time() - began < 5
