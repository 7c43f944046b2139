import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from vbench.model import units


@pytest.mark.parametrize(
    "text", ["4k", "4K", "4 KiB", "4kB", "4KB", " 4 kib ", "4096", 4096, "4096B"]
)
def test_sizes(text):
    assert units.parse_size(text) == 4096


def test_fractional_size():
    assert units.parse_size("1.5GiB") == 3 << 29


@pytest.mark.parametrize("text", ["5min", "5 m", "5m", "300", 300, "300 s", "5 Minutes", "4m 60s"])
def test_durations(text):
    assert units.parse_duration(text) == 300


def test_milliseconds_are_not_minutes():
    assert units.parse_duration("500ms") == 0.5


@pytest.mark.parametrize("bad", ["", "k", "-4k", "4 x", "1,5G", "0.3", True, None, [4], "inf"])
def test_not_a_size(bad):
    with pytest.raises(ValueError, match="not a size"):
        units.parse_size(bad)


@pytest.mark.parametrize("bad", ["", "-1s", -1, "1,5s", "5 parsecs", True, float("nan"), "5m3"])
def test_not_a_duration(bad):
    with pytest.raises(ValueError, match="not a duration"):
        units.parse_duration(bad)


@settings(derandomize=True)
@given(st.sets(st.integers(0, 600)))
def test_cpu_lists_round_trip(cpus):
    assert units.parse_cpu_list(units.format_cpu_list(cpus)) == tuple(sorted(cpus))


@pytest.mark.parametrize(
    ("value", "unit", "text"),
    [(3.69e-5, "s", "36.9 µs"), (2610.2, "1/s", "2,610/s"), (9.41e9, "bit/s", "9.41 Gbit/s")],
)
def test_display(value, unit, text):
    assert units.format_value(value, unit) == text
