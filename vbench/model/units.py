"""Sizes, durations and CPU lists as people type them, and values as people read them."""

import math
import re
from collections.abc import Iterable
from fractions import Fraction

_NUMBER = r"(\d[\d_]{0,20}(?:\.\d{0,20})?|\.\d{1,20})"
_SIZE = re.compile(rf"{_NUMBER}\s*(?:([kmgt])i?)?(?:b|bytes?)?")
_SPAN = re.compile(rf"\s*{_NUMBER}\s*([a-zµμ]+)")
_SECONDS = {
    spelling: Fraction(seconds)
    for seconds, spellings in {
        "1e-9": "ns nsec",
        "1e-6": "us µs μs usec usecs",
        "1e-3": "ms msec msecs",
        "1": "s sec secs second seconds",
        "60": "m min mins minute minutes",
        "3600": "h hr hrs hour hours",
        "86400": "d day days",
    }.items()
    for spelling in spellings.split()
}
MAX_CPU = 8191
MAX_VALUE = 1e100
"""The limit on a measurement. The squares of larger ones would overflow in the statistics."""
_PREFIXES = {"": 1, "k": 1e3, "K": 1e3, "M": 1e6, "G": 1e9, "T": 1e12}
_PREFIXES |= {"Ki": 2**10, "Mi": 2**20, "Gi": 2**30, "Ti": 2**40}
# For each unit of a result: what it measures, and its size.
_SCALES: dict[str, tuple[str, float]] = {
    **{spelling: ("time", float(seconds)) for spelling, seconds in _SECONDS.items()},
    **{f"{prefix}B/s": ("data rate", 8 * size) for prefix, size in _PREFIXES.items()},
    **{
        prefix + bits: ("data rate", size)
        for prefix, size in _PREFIXES.items()
        for bits in ("bit/s", "bps")
    },
    **dict.fromkeys(("1/s", "/s", "ops/s", "IOPS", "iops"), ("rate", 1)),
    "fraction": ("share", 1),
    "%": ("share", 0.01),
}
# A lone m is as likely to mean metres or millions as minutes.
del _SCALES["m"]


def _text(value: object) -> str:
    is_scalar = isinstance(value, str | int | float) and not isinstance(value, bool)
    return str(value).strip().lower() if is_scalar else ""


def _number(text: str) -> Fraction:
    return Fraction(text.replace("_", ""))


def parse_size(value: object) -> int:
    """Bytes. Every prefix is binary, as it is for memory and blocks: 4k = 4KB = 4 KiB = 4096."""
    match = _SIZE.fullmatch(_text(value))
    if match:
        size = _number(match[1]) * 1024 ** " kmgt".index(match[2] or " ")
        if size.denominator == 1:
            return int(size)
    raise ValueError(f'{value!r} is not a size in whole bytes; write it like "4k" or "256MiB"')


def parse_duration(value: object) -> float:
    """Seconds, from a number or from spans such as `5min`, `5 m` and `1h 30m`."""
    text = _text(value)
    if isinstance(value, float) and 0 <= value < math.inf:
        return value
    if re.fullmatch(_NUMBER, text):
        return float(_number(text))
    spans = _SPAN.findall(text)
    if spans and not _SPAN.sub("", text) and all(unit in _SECONDS for _, unit in spans):
        return float(sum(_number(number) * _SECONDS[unit] for number, unit in spans))
    raise ValueError(f'{value!r} is not a duration; write it like "500ms", "30s" or "5min"')


def parse_cpu_list(value: object) -> tuple[int, ...]:
    """CPU numbers, from a number, a list or the kernel's `0-3,8`."""
    text = ",".join(map(str, value)) if isinstance(value, list | tuple) else str(value)
    cpus: set[int] = set()
    for part in filter(None, re.split(r"[,\s]+", re.sub(r"\s*-\s*", "-", text))):
        match = re.fullmatch(r"(\d{1,4})(?:-(\d{1,4}))?", part)
        if not match or not int(match[1]) <= int(match[2] or match[1]) <= MAX_CPU:
            raise ValueError(f'{value!r} is not a list of CPUs; write it like "0-3,8"')
        cpus.update(range(int(match[1]), int(match[2] or match[1]) + 1))
    return tuple(sorted(cpus))


def format_cpu_list(cpus: Iterable[int]) -> str:
    """CPU numbers as the kernel writes them, such as "0-3,8"."""
    runs: list[list[int]] = []
    for cpu in sorted(set(cpus)):
        if runs and runs[-1][1] == cpu - 1:
            runs[-1][1] = cpu
        else:
            runs.append([cpu, cpu])
    return ",".join(str(low) if low == high else f"{low}-{high}" for low, high in runs)


def format_size(size: float) -> str:
    """Bytes with a binary prefix, such as "256 MiB"."""
    power = min(4, int(math.log2(size)) // 10) if size >= 1 else 0
    return f"{size / 1024**power:.4g} {('B', 'KiB', 'MiB', 'GiB', 'TiB')[power]}"


def format_duration(seconds: float) -> str:
    """Seconds in at most two units, such as "1 h 30 min"."""
    if seconds < 59.5:
        return f"{seconds:.0f} s" if seconds >= 10 else f"{seconds:.2g} s"
    whole = round(seconds)
    parts = [(whole // 86400, "d"), (whole // 3600 % 24, "h"), (whole // 60 % 60, "min")]
    parts.append((whole % 60, "s"))
    first = next(index for index, (count, _) in enumerate(parts) if count)
    return " ".join(f"{count} {unit}" for count, unit in parts[first : first + 2] if count)


def conversion_factor(unit: str, wanted: str) -> float | None:
    """What turns a value in `unit` into one in `wanted`. None if that isn't known."""
    if unit == wanted:
        return 1.0
    if unit not in _SCALES or wanted not in _SCALES:
        return None
    (kind, size), (wanted_kind, wanted_size) = _SCALES[unit], _SCALES[wanted]
    return size / wanted_size if kind == wanted_kind else None


def display_scale(value: float, unit: str) -> tuple[float, str]:
    """The divisor and the unit in which a value in base units reads well."""
    if unit.partition("/")[0] in ("s", "J"):
        steps = [(1.0, ""), (1e-3, "m"), (1e-6, "µ"), (1e-9, "n")]
    elif unit in ("B", "B/s", "bit/s", "Hz"):
        steps = [(1e12, "T"), (1e9, "G"), (1e6, "M"), (1e3, "k"), (1.0, "")]
    elif unit == "fraction":
        return 0.01, "%"
    else:
        return 1.0, "/s" if unit == "1/s" else unit
    divisor, prefix = next((step for step in steps if abs(value) >= step[0]), steps[-1])
    return (divisor, prefix + unit) if value else (1.0, unit)


def format_value(value: float, unit: str) -> str:
    """A value in base units as people read it, such as "49 µs"."""
    divisor, shown = display_scale(value, unit)
    scaled = value / divisor
    number = f"{scaled:,.0f}" if abs(scaled) >= 999.5 else f"{scaled:.3g}"
    return number + (shown if shown[:1] in ("", "/", "%") else f" {shown}")


def format_change(fraction: float) -> str:
    """A fraction as a signed percentage, such as "+4.2%"."""
    if fraction > 99:
        return "> +9900%"
    return f"{fraction:+.1%}" if abs(fraction) < 1 else f"{fraction:+.0%}"


def format_share(fraction: float) -> str:
    """The size of a change, such as "4.2%"."""
    return format_change(fraction).replace("+", "")


def format_margin(fraction: float) -> str:
    """Rounded up, so that it never claims more than is known."""
    return f"±{max(1, math.ceil(round(fraction * 1000, 6))) / 10:g}%"


def parse_fraction(value: object) -> float:
    """From `"-75%"` or -0.75."""
    text = _text(value).replace("\u2212", "-")
    match = re.fullmatch(rf"([+-]?)\s*{_NUMBER}\s*(%?)", text)
    if not match:
        raise ValueError(f'{value!r} is not a percentage; write it like "5%"')
    return float(_number(match[2]) / (100 if match[3] else 1)) * (-1 if match[1] == "-" else 1)


def parse_bit_rate(value: object) -> float:
    """Bits a second. Prefixes are decimal, as they are for networks."""
    match = re.fullmatch(rf"{_NUMBER}\s*([kmgt]?)(?:bits?/s|bits?|bps|b/s)?", _text(value))
    if not match or "B" in str(value).replace("Bit", ""):
        raise ValueError(f'{value!r} is not a rate in bits; write it like "100Mbit/s"')
    return float(_number(match[1]) * 1000 ** " kmgt".index(match[2] or " "))


def format_interval(low: float | None, high: float | None) -> str:
    """Two changes as in "-1.0% to +4.2%". Empty if either is unknown."""
    return "" if low is None or high is None else f"{format_change(low)} to {format_change(high)}"


def counted(number: int, noun: str) -> str:
    """As in "1 guest" and "2 guests"."""
    return f"1 {noun}" if number == 1 else f"{number} {noun}s"
