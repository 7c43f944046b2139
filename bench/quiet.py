"""How little the harness disturbs a window."""

import math
from collections.abc import Iterator, Sequence
from pathlib import Path

from bench.common import VBENCH, Result, run, write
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


def _samples(folder: Path, scenario: str, *options: object) -> Sequence[Sample]:
    run(*VBENCH, "run", write(folder / "s.toml", scenario), "--out", folder / "out", *options)
    return RunDirectory(folder / "out").read().samples


def window(folder: Path) -> Iterator[Result]:
    samples = _samples(folder, IDLE, "--plugin", Path(__file__).with_name("probes.py"))
    found = {(sample.machine, sample.metric): sample.value for sample in samples}
    host, guests = found["hv", "harness_cpu"], found[AGGREGATE, "harness_cpu"]
    share, control = (host + guests) / SECONDS, found[AGGREGATE, "control_bytes"]
    text = f"{share:.3%}: {host * 1e3:.1f} ms on the host, {guests * 1e3:.1f} ms in the guests"
    yield Result("Controller and agents' CPU in a window", text, "under 0.05%", share < 0.0005)
    yield Result("Control bytes to or from guests in it", f"{control:.0f}", "0", control == 0)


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
