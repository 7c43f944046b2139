"""How little the harness disturbs a window."""

import math
import statistics
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from bench.common import REPEATS, VBENCH, Result, run, write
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


def _disturbance(folder: Path, vbench: Sequence[str], top: Path) -> tuple[float, float]:
    """The CPU seconds of the controller and the agents in a window, and their control bytes."""
    samples = _samples(folder, IDLE, "--plugin", top / "bench/probes.py", vbench=vbench)
    found = {(sample.machine, sample.metric): sample.value for sample in samples}
    seconds = found["hv", "harness_cpu"] + found[AGGREGATE, "harness_cpu"]
    return seconds, found[AGGREGATE, "control_bytes"]


def window(folder: Path) -> Iterator[Result]:
    release, ours, theirs = Release(folder), [], []
    for _ in range(REPEATS):
        ours.append(_disturbance(folder, VBENCH, ROOT))
        theirs.append(_disturbance(folder, release.running(VBENCH), release.top))
    own, other = (statistics.median(seconds for seconds, _ in side) for side in (ours, theirs))
    yield no_worse("Controller and agents' CPU in a window", 1e3 * own, 1e3 * other, "ms")
    yield Result("  as a share of a core", f"{own / SECONDS:.3%}", "0.05%", own < 0.0005 * SECONDS)
    own, other = (sum(count for _, count in side) for side in (ours, theirs))
    yield Result("  control bytes of its guests", f"{own:.0f} against {other:.0f}", "0", own == 0)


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
