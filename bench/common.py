"""What the measurements share."""

import contextlib
import os
import shlex
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from vbench.campaign.request import Request
from vbench.engine.hosts.provision import Provisioner
from vbench.image.cache import ImageCache
from vbench.plan.planner import Plan, make_plan
from vbench.registry import Registry
from vbench.scenario.loader import Scenario
from vbench.scenario.site import Site
from vbench.scenario.source import Source
from vbench.testbed.testbed import Testbed

VBENCH = [sys.executable, "-m", "vbench"]
REPEATS = 3
# A scenario needs a workload, even where only its guests are wanted.
NO_WORK = '[workloads.x]\nuse = "command"\nrun = "true"\nmeasure = "completion"\n'


class Result(NamedTuple):
    what: str
    found: str
    target: str = ""
    is_met: bool | None = None


def run(*argv: object) -> str:
    done = subprocess.run(
        list(map(str, argv)), capture_output=True, text=True, stdin=subprocess.DEVNULL
    )
    if done.returncode:
        raise SystemExit(f"{argv} failed:\n{done.stdout[-2000:]}{done.stderr[-2000:]}")
    return done.stdout


def write(path: Path, text: str) -> Path:
    path.write_text(text)
    return path


def interleaved(
    rivals: Mapping[str, Callable[[], float]],
    repeats: int = REPEATS,
    average: Callable[[list[float]], float] = statistics.median,
) -> dict[str, float]:
    """Each one's average, after a turn that isn't counted, which fills the caches."""
    turns = [{name: rival() for name, rival in rivals.items()} for _ in range(repeats + 1)]
    return {name: average([turn[name] for turn in turns[1:]]) for name in rivals}


def timed(*argv: object) -> float:
    start = time.monotonic()
    run(*argv)
    return time.monotonic() - start


def time_and_memory(*argv: object) -> tuple[float, int]:
    """A program's seconds, and its peak of resident bytes."""
    start, words = time.monotonic(), list(map(str, argv))
    child = subprocess.Popen(words, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, child.returncode, usage = os.wait4(child.pid, 0)
    if child.returncode:
        raise SystemExit(f"{shlex.join(words)} failed")
    return time.monotonic() - start, usage.ru_maxrss << 10


def until_printed(word: str, *argv: object) -> float:
    """The seconds until a program prints a line that is this word. It must then end by itself."""
    start, said = time.monotonic(), []
    words = ["timeout", "300", *map(str, argv)]
    pipes: dict[str, Any] = {
        "stdin": subprocess.PIPE,
        "stdout": subprocess.PIPE,
        "stderr": subprocess.STDOUT,
    }
    with subprocess.Popen(words, text=True, errors="replace", **pipes) as child:
        for line in child.stdout or ():
            said.append(line)
            if line.strip() == word:
                took = time.monotonic() - start
                child.communicate()
                return took
    raise SystemExit(f"{shlex.join(words)} never printed {word}:\n{''.join(said[-20:])}")


def planned(scenario: Path) -> Plan:
    """For this machine."""
    loaded = Scenario(Source.read(scenario), Registry.load())
    return Request(str(scenario)).dry_plan(loaded, lambda text: None)


@contextlib.contextmanager
def provisioned(scenario: Path) -> Iterator[tuple[Testbed, Plan]]:
    """The hosts, ready to boot the scenario's guests."""
    registry = Registry.load()
    with ImageCache() as cache, Testbed(Site(), ["hv"], lambda text: None) as testbed:
        testbed.reserve("make bench")
        plan = make_plan(
            Scenario(Source.read(scenario), registry), testbed.site, testbed.facts, registry
        )
        images = {name: cache.obtain(name, recipe, print) for name, recipe in plan.images.items()}
        Provisioner(plan, testbed, registry).start(images)
        yield testbed, plan
