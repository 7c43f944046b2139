"""How much of the demo's time is spent on measuring."""

import itertools
import re
import statistics
import tempfile
from collections.abc import Iterator
from datetime import datetime
from functools import partial
from pathlib import Path

from bench.common import VBENCH, Result, interleaved, timed
from bench.release import Release, no_worse
from vbench import campaign

SCENARIO = "proxmox-qd1"
# The line of debug.log that begins a trial's phase, or that ends the last trial.
PHASE = re.compile(r"^(\S+ \S+) (?:iteration \d+, \S+: (\w+)|restoring$)", re.MULTILINE)


def _phases(log: str) -> dict[str, float]:
    """A window's line begins with the name of its workload."""
    seconds = {"booting": 0.0, "restoring": 0.0, "windows": 0.0}
    moments = [(datetime.fromisoformat(time), word) for time, word in PHASE.findall(log)]
    for (began, word), (ended, _) in itertools.pairwise(moments):
        seconds[word if word in seconds else "windows"] += (ended - began).total_seconds()
    return seconds


def _run(folder: Path, vbench: list[str], outs: list[Path]) -> float:
    outs.append(Path(tempfile.mkdtemp(dir=folder)))
    return timed(*vbench, "run", SCENARIO, "--out", outs[-1])


def demo(folder: Path) -> Iterator[Result]:
    outs: list[Path] = []
    rivals = {
        "ours": partial(_run, folder, VBENCH, outs),
        "theirs": partial(_run, folder, Release(folder).running(VBENCH), []),
    }
    whole, theirs = interleaved(rivals, 2).values()
    yield no_worse("The demo's whole time", whole, theirs, "s")
    plan = campaign.plan(SCENARIO)
    useful = plan.iterations * sum(w.seconds for trial in plan.trials for w in trial.windows)
    turns = [_phases((out / "debug.log").read_text()) for out in outs[1:]]
    phases = {name: statistics.fmean(turn[name] for turn in turns) for name in turns[0]}
    rest = whole - sum(phases.values())
    yield Result("  of it, warming up and measuring", f"{useful:.0f} s")
    yield Result("  of it, booting guests", f"{phases['booting']:.1f} s")
    yield Result("  of it, starting and ending tools", f"{phases['windows'] - useful:.1f} s")
    yield Result("  of it, removing guests", f"{phases['restoring']:.1f} s")
    yield Result("  of it, setting up and reporting", f"{rest:.1f} s")
