"""The commands that boot nothing."""

import random
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from bench.common import VBENCH, Result, interleaved, time_and_memory, timed, write
from vbench.engine.window.collecting import sample_row
from vbench.model.results.run import RunInfo, VariantInfo, WindowRecord
from vbench.model.results.samples import (
    AGGREGATE,
    IOPS,
    JITTER,
    LATENCY_MEAN,
    THROUGHPUT,
    TRANSACTIONS,
    Measurement,
)
from vbench.model.units import format_size
from vbench.results.directory import RunDirectory

SMALL = """\
[guests.vm]
disks.test = {}
[workloads.fio]
[variants.a]
[variants.b]
tune.iothread = {}
"""
VARIANTS, GUESTS, METRICS = 8, 124, (THROUGHPUT, LATENCY_MEAN, JITTER, TRANSACTIONS, IOPS)


def commands(folder: Path) -> Iterator[Result]:
    scenario = write(folder / "s.toml", SMALL)
    rivals = {"--help": ["--help"], "plan": ["plan", str(scenario)]}
    took = interleaved({name: partial(timed, *VBENCH, *words) for name, words in rivals.items()}, 9)
    for name, limit in (("--help", 0.3), ("plan", 1.0)):
        yield Result(f"vbench {name}", f"{took[name]:.2f} s", f"{limit:g} s", took[name] <= limit)


def _made_up_run(path: Path, samples: int) -> Path:
    """Shaped like a campaign with many guests, and longer for more samples."""
    variants, dice = [f"v{n}" for n in range(VARIANTS)], random.Random(0)
    directory = RunDirectory.create(path, "")
    directory.write_info(RunInfo("Made up", variants[0], list(map(VariantInfo, variants)), "done"))
    machines = [AGGREGATE, *(f"vm-{n}" for n in range(GUESTS))]
    for iteration in range(samples // (VARIANTS * len(machines) * len(METRICS))):
        for variant in variants:
            rows = [
                sample_row("load", m, Measurement(k, dice.gauss(100, 3)))
                for m in machines
                for k in METRICS
            ]
            directory.append(WindowRecord(variant, iteration + 1, "load", {}, True, samples=rows))
    return path


def report(folder: Path) -> Iterator[Result]:
    runs = [_made_up_run(folder / str(count), count) for count in (10**5, 10**6)]
    for kind, name in (("a run", ""), ("a bare CSV", "samples.csv")):
        (small, _), (large, peak) = (time_and_memory(*VBENCH, "report", run / name) for run in runs)
        found = f"{large:.1f} s and {format_size(peak)}, against {small:.1f} s for 100,000"
        is_met = large < 30 and peak < 1 << 30 and large <= 10 * small
        yield Result(
            f"Report of 1 million samples, from {kind}", found, "linear; 30 s; 1 GiB", is_met
        )
