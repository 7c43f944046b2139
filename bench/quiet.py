"""How little the harness disturbs a window."""

import math
import statistics
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from bench.common import VBENCH, Result, run, write
from bench.release import ROOT, Release, no_worse
from vbench.analysis.statistics import intervals
from vbench.model.results.samples import AGGREGATE, Sample
from vbench.model.units import format_change, format_interval
from vbench.results.directory import RunDirectory

SECONDS, PAIRS = 60, 12
IDLE = f"""\
[run]
iterations = 1
warmup = "10s"
measure = {SECONDS}
[guests.vm]
count = 10
memory = "192MiB"
[workloads.guest-agent]
"""
# Reading the counters at a window's edge is nearly all that vbench spends, whatever the window's
# length. That varies by a third from one window to the next, so it takes many short ones.
SHORT_WINDOWS, TURNS = 25, 3
SHORT = """\
run = { iterations = 1, warmup = "0.5s", measure = "1s" }
guests.vm.memory = "192MiB"
guests.others = { count = 9, memory = "192MiB" }
""" + "".join(
    f"""\
[workloads.idle-{n}]
use = "command"
on = "vm"
run = "sleep 1.5; echo 1"
metrics.slept = {{ pattern = '(1)', unit = "count", better = "higher" }}
"""
    for n in range(SHORT_WINDOWS)
)
# By hand, the agent is stopped, and fio is given the job that vbench would give it.
# That is done in the set-up, because a stopped agent would spoil a window as a pause.
PAIRED = f"""\
[run]
iterations = {PAIRS}
warmup = "1s"
measure = "3s"
[guests.vm]
memory = "256MiB"
disks.test = {{ size = "64MiB" }}
[workloads.vbench]
use = "fio"
[workloads.hand]
use = "command"
warmup = 0
measure = "completion"
run = "cat /tmp/hand.json"
setup = '''
kill -STOP $PPID
fio --name=hand --filename=$VBENCH_DISK_TEST --rw=read --bs=4096 --ioengine=libaio --direct=1 \\
    --readonly --time_based --runtime=3 --ramp_time=1 --eta=never --output-format=json+ \\
    --lat_percentiles=1 --clat_percentiles=0 >/tmp/hand.json || true
kill -CONT $PPID
'''
metrics.iops = {{ json = "jobs.0.read.iops", unit = "1/s", better = "higher" }}
"""


def _samples(
    folder: Path, scenario: str, *options: object, vbench: Sequence[str] = VBENCH
) -> Sequence[Sample]:
    out = Path(tempfile.mkdtemp(dir=folder))
    run(*vbench, "run", write(folder / "s.toml", scenario), "--out", out, *options)
    return RunDirectory(out).read().samples


def _probed(folder: Path, scenario: str, vbench: Sequence[str], top: Path) -> Sequence[Sample]:
    return _samples(folder, scenario, "--plugin", top / "bench/probes.py", vbench=vbench)


def _values(samples: Sequence[Sample], machine: str, metric: str) -> list[float]:
    return [one.value for one in samples if (one.machine, one.metric) == (machine, metric)]


def _short_windows(folder: Path, sides: Sequence[tuple[Sequence[str], Path]]) -> Iterator[Result]:
    spent: list[list[float]] = [[], []]
    for _ in range(TURNS):
        for own, side in zip(spent, sides, strict=True):
            own += _values(_probed(folder, SHORT, *side), "hv", "harness_cpu")
    ours, theirs = (1e3 * statistics.median(own) for own in spent)
    yield no_worse("Controller and host agent's CPU in a short window", ours, theirs, "ms")
    ranges = (statistics.quantiles(own) for own in spent)
    found = " against ".join(f"{1e3 * low:.2f} to {1e3 * high:.2f} ms" for low, _, high in ranges)
    yield Result(f"  the middle half of {len(spent[0])} windows", found)


def window(folder: Path) -> Iterator[Result]:
    release = Release(folder)
    sides = (VBENCH, ROOT), (release.running(VBENCH), release.top)
    yield from _short_windows(folder, sides)
    runs = [_probed(folder, IDLE, *side) for side in sides]
    (own,), (other,) = (_values(samples, "hv", "harness_cpu") for samples in runs)
    found = f"{1e3 * own:.1f} ms against {1e3 * other:.1f} ms"
    yield Result(f"  in one of {SECONDS} s", found, "0.05% of a core", own < 0.0005 * SECONDS)
    for what, metric in (("CPU seconds", "harness_cpu"), ("control bytes", "control_bytes")):
        (own,), (other,) = (_values(samples, AGGREGATE, metric) for samples in runs)
        yield Result(f"  its guest agents' {what}", f"{own:g} against {other:g}", "0", own == 0)


def fio(folder: Path) -> Iterator[Result]:
    own = (s for s in _samples(folder, PAIRED) if (s.metric, s.machine) == ("iops", AGGREGATE))
    iops = {(sample.workload, sample.iteration): sample.value for sample in own}
    ratios = [math.log(iops["vbench", n] / iops["hand", n]) for n in range(1, PAIRS + 1)]
    change = intervals.exponential(intervals.Mean.of(ratios).interval(intervals.ALPHA)).shifted(-1)
    assert change.high is not None
    text = f"{format_change(change.centre)} ({format_interval(change.low, change.high)})"
    yield Result(
        "fio's IOPS through vbench, against by hand", text, "no detectable loss", change.high >= 0
    )
