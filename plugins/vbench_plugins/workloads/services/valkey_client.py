"""Runs on the client: valkey-benchmark again and again, until the window's time is up.

The tool takes a number of requests, and no duration. So each run is sized from the rate of the one
before it. The tool's own threads round its time up to 250 ms, so there are processes instead.
"""

import json
import os
import re
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Dict, Iterator, List, Tuple

PROGRESS = re.compile(r"rps=(\S+) \(overall: ([\d.]+)\)")
RATE = re.compile(r"throughput summary: ([\d.]+)")
# A run is to take half of the time that is left, and at most this long. The last takes the rest.
LONGEST_RUN, LAST_RUN = 10.0, 1.0
# The share of the time that may be left over.
CLOSE_ENOUGH = 0.02
# A short run says little of the rate.
MOST_GROWTH = 20


class Benchmark:
    """One series of runs."""

    def __init__(self, order: Dict[str, Any]) -> None:
        self._argv = [*order["argv"], "-a", os.environ["VBENCH_SECRET"]]
        self._clients: int = order["clients"]
        self._requests, self._rate = self._clients, 0.0
        self.reports: List[str] = []
        # Stretches of time, each as its start, its end and the requests that were answered in it.
        self.progress: List[Tuple[float, float, float]] = []

    def run_until(self, end: float) -> None:
        self.reports, self.progress = [], []
        leeway = (end - time.monotonic()) * CLOSE_ENOUGH
        while end - time.monotonic() > max(leeway, 0):
            left = end - time.monotonic()
            seconds = left if left < LAST_RUN else min(left / 2, LONGEST_RUN)
            wanted = min(self._rate * seconds, self._requests * MOST_GROWTH)
            self._requests = max(int(wanted), self._clients * 10)
            self._run_once()

    def _run_once(self) -> None:
        argv = [*self._argv, "-n", str(self._requests)]
        lines, began, before, done = [], 0.0, time.monotonic(), 0.0
        # Its lines of progress end with a carriage return, which then counts as a line's end.
        with subprocess.Popen(argv, stdout=subprocess.PIPE, universal_newlines=True) as child:
            for line in child.stdout or ():
                now, overall = time.monotonic(), PROGRESS.search(line)
                began = began or now
                if overall:
                    so_far = min(max(done, float(overall.group(2)) * (now - began)), self._requests)
                    # The estimate creeps on even in a stall.
                    if overall.group(1) == "0.0":
                        so_far = done
                    self.progress.append((before, now, so_far - done))
                    before, done = now, so_far
                elif line.strip() and "rps=" not in line:
                    lines.append(line)
        if child.returncode:
            sys.exit(child.returncode)
        self.progress.append((before, time.monotonic(), self._requests - done))
        self.reports.append("".join(lines))
        rate = RATE.search(self.reports[-1])
        # It says "inf" of a run that took under a millisecond.
        self._rate = float(rate.group(1)) if rate else self._requests * 1000.0


def in_steps(start: float, end: float, count: float, step: float) -> Iterator[Tuple[int, float]]:
    """A stretch's requests, spread evenly over the steps that it covers."""
    for number in range(int(start / step), int(end / step) + 1):
        covered = min(end, (number + 1) * step) - max(start, number * step)
        if covered > 0:
            yield number, count * covered / (end - start)


def main() -> None:
    with open("order.json", encoding="utf-8") as file:
        order = json.load(file)
    benchmarks = [Benchmark(order) for _ in range(order["processes"])]
    with ThreadPoolExecutor(len(benchmarks)) as pool:
        for seconds in (order["warmup"], order["measure"]):
            began = time.monotonic()
            list(pool.map(Benchmark.run_until, benchmarks, [began + seconds] * len(benchmarks)))
    step = order["step"]
    counts = [0.0] * int(order["measure"] * (1 - CLOSE_ENOUGH) / step)
    for number, benchmark in enumerate(benchmarks, 1):
        print(f"# process {number}", *benchmark.reports, sep="\n")
        for start, end, count in benchmark.progress:
            for place, share in in_steps(start - began, end - began, count, step):
                if place < len(counts):
                    counts[place] += share
    print(json.dumps({"step": step, "counts": [round(count) for count in counts]}))


if __name__ == "__main__":
    main()
