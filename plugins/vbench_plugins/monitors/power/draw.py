"""A host's mean draw, from its agent's readings."""

import itertools
import json
import statistics
from collections.abc import Sequence
from dataclasses import dataclass

from vbench.api import VbenchError
from vbench_plugins.monitors.power.on_agent import COUNTERS, DRAM, MOST_WATTS, PLATFORM

# RAPL's counters have 32 bits, so they wrap one step after their highest value.
STEPS = 1 << 32
# A counter moves about once a millisecond, so a shorter span would be off by over a percent.
SHORTEST_SPAN = 0.09
FEWEST_SAMPLES = 3


class NoFigure(VbenchError):
    """Why sensors that are there give no figure."""


@dataclass(frozen=True)
class SensorValue:
    """The agent's `Sensor`, and what it read as."""

    path: str
    part: str
    socket: str
    highest: int
    lag: float
    value: int


@dataclass(frozen=True)
class SensorReading:
    time: float
    source: str
    sensors: Sequence[SensorValue]

    @classmethod
    def parse(cls, text: str) -> "SensorReading":
        found = json.loads(text)
        for path in (one["path"] for one in found["sensors"] if one["value"] is None):
            hint = ", which takes root" if found["source"] in COUNTERS else ""
            raise NoFigure(f"{path} can't be read{hint}")
        return cls(found["time"], found["source"], [SensorValue(**s) for s in found["sensors"]])


@dataclass(frozen=True)
class Draw:
    watts: float
    # Such as "CPU+DRAM". Figures that cover different things are never compared.
    covers: str


def mean_draw(before: str, between: Sequence[str], after: str, sockets: int) -> Draw | None:
    """None for a host without sensors. Raises `NoFigure` if it has some that can't be trusted."""
    first, last = SensorReading.parse(before), SensorReading.parse(after)
    if not first.sensors and not last.sensors:
        return None
    inner = (one for one in map(SensorReading.parse, between) if first.time < one.time < last.time)
    readings = [first, *inner, last]
    if len({tuple(sensor.path for sensor in one.sensors) for one in readings}) > 1:
        raise NoFigure("its sensors changed during the window")
    seen = {sensor.socket for sensor in first.sensors}
    if first.sensors[0].part != PLATFORM and len(seen) != sockets:
        raise NoFigure(f"it has {sockets} sockets, and `{first.source}` shows {len(seen)}")
    is_counted = first.source in COUNTERS
    parts = set()
    total = 0.0
    for index, sensor in enumerate(first.sensors):
        history = [(one.time, one.sensors[index].value) for one in readings]
        watts = _counted(sensor, history) if is_counted else _sampled(sensor, history)
        # Firmware may leave the memory's sensor off, and a socket may have no memory.
        if not watts and sensor.part != DRAM:
            raise NoFigure(f"{sensor.path} shows no draw")
        if watts:
            parts.add(sensor.part)
        total += watts
    return Draw(total, ("" if is_counted else "sampled ") + "+".join(sorted(parts)))


def _counted(sensor: SensorValue, history: Sequence[tuple[float, int]]) -> float:
    span = history[-1][0] - history[0][0]
    if span < SHORTEST_SPAN:
        raise NoFigure("the window is too short for its counters")
    wrap = sensor.highest / 1e6 * STEPS / (STEPS - 1)
    total = 0.0
    for (then, earlier), (now, later) in itertools.pairwise(history):
        joules, most = (later - earlier) / 1e6, MOST_WATTS * (now - then)
        if wrap and most >= wrap:
            raise NoFigure(f"{sensor.path} was read too late to rule out a further wrap")
        if joules < 0:
            joules += wrap
            if not 0 < joules <= most:
                raise NoFigure(f"{sensor.path} was reset during the window")
        total += joules
    return total / span


def _sampled(sensor: SensorValue, history: Sequence[tuple[float, int]]) -> float:
    """Without the edges, where a tool starts and ends, or means that reach back before them."""
    start = history[0][0]
    samples = [value for time, value in history[1:-1] if time - sensor.lag >= start]
    if len(samples) < FEWEST_SAMPLES:
        problem = f"a window holds fewer than {FEWEST_SAMPLES} readings of its gauges"
        problem += f", which are means over {sensor.lag:g} s" if sensor.lag else ""
        raise NoFigure(f"{problem}. Raise `run.measure`, or lower `monitors.power.every`")
    return statistics.fmean(samples) / 1e6
