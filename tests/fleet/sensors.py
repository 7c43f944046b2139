"""A host's sensors of power, as Linux's drivers show them, and a clock that moves them."""

import shutil
from dataclasses import dataclass
from pathlib import Path

from tests.fleet.tree import Tree

# The nJ of a counter's step. intel_rapl_common.c rounds 2^-14 J and 2^-16 J down, and has a fixed
# step for the DRAM of Haswell to Ice Lake servers and for the platform of Sapphire Rapids.
INTEL_STEP, AMD_STEP, DRAM_STEP, PSYS_STEP = 61035, 15258, 15300, 10**9
STEPS = 1 << 32
MODALIAS = "/sys/devices/system/cpu/modalias"
FOLDERS = ("class/powercap", "class/hwmon", "devices/virtual/powercap", "devices/platform")


@dataclass
class Counter:
    file: Path
    watts: float
    step: int
    nanojoules: int
    wraps: bool = True

    @property
    def turns(self) -> int:
        return self.nanojoules // self.step // STEPS

    def show(self) -> None:
        steps = self.nanojoules // self.step
        self.file.write_text(f"{(steps % STEPS if self.wraps else steps) * self.step // 1000}\n")


class Sensors:
    def __init__(self, root: Path) -> None:
        self._root, self._tree = root, Tree(root)
        self.counters: dict[str, Counter] = {}
        self._seconds, self._chips = 5000.0, 0

    def remove(self) -> None:
        for folder in FOLDERS:
            shutil.rmtree(self.file(f"/sys/{folder}"), ignore_errors=True)
        for path in (MODALIAS, "/fleet/clock", "/proc/stat"):
            self.file(path).unlink(missing_ok=True)

    def file(self, path: str) -> Path:
        return self._root / path.lstrip("/")

    def cpu(self, vendor: int, is_guest: bool = False) -> None:
        features = ",0000,0001,009E" + (",009F" if is_guest else "") + ",00C0"
        self._tree.put(MODALIAS, f"cpu:type:x86,ven{vendor:04X}fam0019mod0011:feature:{features}")

    def zone(self, zone: str, name: str, watts: float, step: int) -> None:
        """A zone of powercap, such as `intel-rapl:0:1`. It is 100 J short of wrapping."""
        parts = zone.split(":")
        nested = "/".join(":".join(parts[: depth + 1]) for depth in range(len(parts)))
        folder = f"/sys/devices/virtual/powercap/{nested}"
        self._tree.put(f"{folder}/name", name)
        self._tree.put(f"{folder}/max_energy_range_uj", (STEPS - 1) * step // 1000)
        self._tree.link(f"/sys/class/powercap/{zone}", folder)
        start = STEPS * step - 100 * 10**9
        self.counters[zone] = Counter(self.file(f"{folder}/energy_uj"), watts, step, start)

    def chip(self, name: str, files: dict[str, object], is_old: bool = False) -> str:
        """A device of hwmon. An old driver, such as ACPI's meter, has its files in the parent."""
        device, own = f"/sys/devices/platform/{name}.{self._chips}", f"hwmon{self._chips}"
        self._chips += 1
        self._tree.link(f"{device}/hwmon/{own}/device", device)
        self._tree.link(f"/sys/class/hwmon/{own}", f"{device}/hwmon/{own}")
        folder = device if is_old else f"{device}/hwmon/{own}"
        for file, text in {"name": name, **files}.items():
            self._tree.knob(f"{folder}/{file}", text)
        return folder

    def amd_energy(self, watts: dict[str, float]) -> None:
        """By label. The driver's counters have 64 bits."""
        labels = {f"energy{n}_label": label for n, label in enumerate(watts, 1)}
        folder = self.chip("amd_energy", labels)
        for number, label in enumerate(watts, 1):
            file = self.file(f"{folder}/energy{number}_input")
            self.counters[label] = Counter(file, watts[label], AMD_STEP, 10**15, wraps=False)

    def meter(self, watts: int, about: str = "", milliseconds: int = 1000) -> str:
        files = {"power1_average": watts * 10**6, "power1_average_interval": milliseconds}
        files |= {"power1_oem_info": about, "power1_is_battery": 0}
        return self.chip("power_meter", files, is_old=True)

    def run_for(self, seconds: float) -> None:
        self._seconds += seconds
        self.file("/fleet/clock").write_text(repr(self._seconds))
        for counter in self.counters.values():
            counter.nanojoules += round(counter.watts * seconds * 1e9)
            counter.show()
