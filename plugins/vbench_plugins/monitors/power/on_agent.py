"""Finds and reads a host's sensors of energy and power.

Only sensors that are known to measure the host's CPUs, its memory or all of it are read. Other
devices in hwmon, such as GPUs, NICs and power supplies, are a part of the host or overlap with one.
"""

import glob
import json
import os
import re
import time
from typing import Callable, Dict, Iterator, List, NamedTuple, Optional, Tuple

from vbench.agent.api import read_text

SYS = "/sys"
# No CPU package draws this much, so a counter that is read often enough for it can't wrap unseen.
MOST_WATTS = 1000.0
# The share of that time after which it is read again. The rest allows for a late reading.
HEADROOM = 0.92
# As the CPUs' modalias gives X86_FEATURE_HYPERVISOR, and the vendors AMD and Hygon.
IN_A_GUEST = re.compile(r"^cpu:type:x86,.*,009F\b")
OF_AMD = re.compile(r"^cpu:type:x86,ven000[29]")
CPU, DRAM, BOTH, PLATFORM = "CPU", "DRAM", "CPU+DRAM", "platform"


class Sensor(NamedTuple):
    path: str
    part: str
    # Any name that the sensors of one socket share.
    socket: str = ""
    # For a counter, its highest value in µJ. 0 if it never wraps.
    highest: int = 0
    # For a gauge, the seconds before a reading that it is the mean of.
    lag: float = 0.0


def _text(*path: str) -> str:
    try:
        return read_text(os.path.join(*path))
    except OSError:
        return ""


def _number(*path: str) -> Optional[int]:
    text = _text(*path)
    return int(text) if text.isdigit() else None


def _cpu_kind() -> str:
    return _text(SYS, "devices/system/cpu/modalias")


def _zones(parent: str) -> Iterator[Tuple[str, str]]:
    """The names and folders of RAPL's zones. Those of `intel-rapl-mmio` would repeat them."""
    for folder in sorted(glob.glob(f"{SYS}/class/powercap/{parent}:*")):
        if folder.rpartition(":")[0].endswith("/" + parent):
            yield _text(folder, "name"), folder


def _counter(zone: str, part: str, socket: str = "") -> Sensor:
    return Sensor(f"{zone}/energy_uj", part, socket, _number(zone, "max_energy_range_uj") or 0)


def _rapl() -> Iterator[Sensor]:
    """A package's counter includes its `core` and `uncore`, and not its `dram`."""
    seen = set()
    for name, zone in _zones("intel-rapl"):
        package = re.fullmatch(r"package-(\d+)(-die-\d+)?", name)
        # AMD has one counter for a package, which some kernels show once for each of its dies.
        if not package or (package.group(1) in seen and OF_AMD.search(_cpu_kind())):
            continue
        seen.add(package.group(1))
        yield _counter(zone, CPU, package.group(1))
        for inner, folder in _zones(os.path.basename(zone)):
            if inner == "dram":
                yield _counter(folder, DRAM, package.group(1))


def _psys() -> Iterator[Sensor]:
    """A further package's `psys-N` is of the same platform."""
    return (_counter(zone, PLATFORM) for name, zone in _zones("intel-rapl") if name == "psys")


def _chips(name: str) -> Iterator[str]:
    """The folders of a driver's devices. An old driver keeps its files under `device`."""
    for chip in sorted(glob.glob(f"{SYS}/class/hwmon/hwmon*")):
        folder = chip if os.path.exists(f"{chip}/name") else f"{chip}/device"
        if _text(folder, "name") == name:
            yield folder


def _amd_energy() -> Iterator[Sensor]:
    """The driver adds up the wraps itself. Each `Ecore` is inside an `Esocket`."""
    for chip in _chips("amd_energy"):
        for path in sorted(glob.glob(f"{chip}/energy*_label")):
            label = _text(path)
            if label.startswith("Esocket"):
                yield Sensor(path[: -len("label")] + "input", CPU, label)


def _rails(driver: str, *parts: str) -> Callable[[], Iterator[Sensor]]:
    """For a driver with a device for each socket, whose gauges measure these parts in turn."""
    return lambda: (
        Sensor(f"{chip}/power{number}_input", part, chip)
        for chip in _chips(driver)
        for number, part in enumerate(parts, 1)
    )


def _meter(chip: str, part: str) -> Sensor:
    lag = (_number(chip, "power1_average_interval") or 0) / 1000
    return Sensor(f"{chip}/power1_average", part, chip, lag=lag)


def _grace() -> Iterator[Sensor]:
    """Its meters `CPU` and `SysIO` are inside this one, and `Module` includes a GPU."""
    for chip in _chips("power_meter"):
        if _text(chip, "power1_oem_info").startswith("Grace Power Socket"):
            yield _meter(chip, BOTH)


def _acpi() -> Iterator[Sensor]:
    """Of several meters, there is no telling which contains which."""
    chips = list(_chips("power_meter"))
    if len(chips) == 1 and _text(chips[0], "power1_is_battery") != "1":
        yield _meter(chips[0], PLATFORM)


COUNTERS = {"rapl": _rapl, "amd_energy": _amd_energy, "psys": _psys}
SOURCES: Dict[str, Callable[[], Iterator[Sensor]]] = {
    **COUNTERS,
    "amd_hsmp": _rails("amd_hsmp_hwmon", CPU),
    "grace": _grace,
    "smpro": _rails("smpro_hwmon", CPU, CPU, DRAM, DRAM, CPU),
    "xgene": _rails("apm_xgene", CPU, CPU),
    "acpi": _acpi,
}


def _find(source: str) -> Tuple[str, List[Sensor]]:
    """The first source that the host has. What a guest is shown is not its own draw."""
    if not IN_A_GUEST.search(_cpu_kind()):
        for name in SOURCES if source == "auto" else [source]:
            sensors = list(SOURCES[name]())
            if sensors:
                return name, sensors
    return "", []


def interval(source: str, of_gauges: float) -> Optional[float]:
    """The seconds between readings within a window, or None if its edges are enough."""
    name, sensors = _find(source)
    if sensors and name not in COUNTERS:
        return of_gauges
    ranges = [sensor.highest for sensor in sensors if sensor.highest]
    return HEADROOM * min(ranges) / 1e6 / MOST_WATTS if ranges else None


def read(source: str) -> str:
    """As JSON. A value is in µJ or µW, and is null if it can't be read."""
    name, sensors = _find(source)
    # Other monitors' counters are read first, so the window's own time would be too early.
    now = time.monotonic()
    values = [dict(sensor._asdict(), value=_number(sensor.path)) for sensor in sensors]
    return json.dumps({"time": now, "source": name, "sensors": values})
