"""The largest input that vbench accepts."""

import itertools
import random
import statistics
import tempfile
from collections.abc import Iterator
from pathlib import Path

from bench.common import REPEATS, VBENCH, Result, time_and_memory, write
from bench.release import RELEASE, Release
from vbench.model.units import format_size
from vbench_plugins.importers.csv.limits import MAX_SAMPLES, MAX_SERIES, MAX_SIZE

POINTS = 25
REMARKS = ("note", "notes", "comment", "comments", "remark", "remarks", "id", "seed")


def _scenario(folder: Path, variants: int) -> Path:
    """Each point boots a guest of its own, which costs the plan more than a workload's would."""
    sizes = [f"{256 + point}MiB" for point in range(POINTS)]
    text = "[guests.vm]\ndisks.test = {}\n[workloads.fio]\n"
    text += f'[sweep.memory]\nkey = "guests.vm.memory"\nvalues = {sizes}\n'
    for number in range(variants):
        text += f'[variants.v{number}]\ntune.sysctl.on = "vm"\n'
        text += f'tune.sysctl.values."vm.swappiness" = {number}\n'
    return write(folder / "s.toml", text)


def plan(folder: Path) -> Iterator[Result]:
    quarter, _ = time_and_memory(*VBENCH, "plan", _scenario(folder, 50))
    whole, peak = time_and_memory(*VBENCH, "plan", _scenario(folder, 200))
    found = f"{whole:.1f} s and {format_size(peak)}, against {quarter:.1f} s for 1,250"
    is_met = whole <= min(10, 4 * quarter) and peak <= 400e6
    yield Result("Plan of 5,000 combinations", found, "linear; 10 s; 400 MB", is_met)


def _fullest_csv(path: Path) -> Path:
    """Near every limit at once. Its series are a sweep's points, which cost the most.

    Columns of remarks, which are all different, fill its cells and its bytes.
    """
    dice, remarks = random.Random(0), len(REMARKS)
    series = list(itertools.product(range(10), range(MAX_SERIES // 10)))
    width = (MAX_SIZE // MAX_SAMPLES - 30) // remarks - 1
    with path.open("w") as file:
        print("variant,iteration,bs,metric,value", *REMARKS, sep=",", file=file)
        for iteration in range(1, MAX_SAMPLES // MAX_SERIES + 1):
            for variant, size in series:
                row = f"v{variant},{iteration},{size + 1},iops,{dice.gauss(100, 3):.2f}"
                notes = (f"{dice.getrandbits(4 * width):x}" for _ in range(remarks))
                print(row, *notes, sep=",", file=file)
    return path


def _many_workloads(path: Path) -> Path:
    dice, metrics = random.Random(0), ("iops", "latency_mean", "latency_p99")
    rows = itertools.product(range(1, 11), range(4), range(300), metrics)
    lines = (
        f"v{v},{i},w{w},{metric},{dice.gauss(100 + 3 * v, 3):.2f}\n" for i, v, w, metric in rows
    )
    return write(path, "variant,iteration,workload,metric,value\n" + "".join(lines))


def _beside(release: Release, what: str, path: Path, turns: int, gain: int) -> Iterator[Result]:
    def report(vbench: list[str]) -> tuple[float, int]:
        with tempfile.TemporaryDirectory(dir=path.parent) as out:
            return time_and_memory(*vbench, "report", path, "--out", out)

    ours, theirs = [], []
    for _ in range(turns):
        ours.append(report(VBENCH))
        theirs.append(report(release.running(VBENCH)))
    own, other = (statistics.median(seconds for seconds, _ in side) for side in (ours, theirs))
    found = f"{own:.1f} s against {other:.1f} s: {other / own:.1f} times faster"
    yield Result(f"{what}, against {RELEASE}", found, f"{gain} times", other >= gain * own)
    own, other = (max(peak for _, peak in side) for side in (ours, theirs))
    found = f"{format_size(own)} against {format_size(other)}"
    yield Result("  its memory", found, "no more", own <= other)


def csv(folder: Path) -> Iterator[Result]:
    release, many = Release(folder), _many_workloads(folder / "many.csv")
    yield from _beside(release, "Report of 300 workloads", many, REPEATS, 5)
    fullest = _fullest_csv(folder / "fullest.csv")
    what = f"Report of {format_size(fullest.stat().st_size)}, near all of a CSV's limits"
    yield from _beside(release, what, fullest, 1, 4)
