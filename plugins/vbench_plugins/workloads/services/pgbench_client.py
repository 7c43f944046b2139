"""Runs on the client: pgbench's warm-up and measurement, and a digest of its log.

The log has a line for each transaction, and would soon fill a guest's memory. So it goes into
pipes, and is counted as it comes.
"""

import collections
import json
import os
import select
import subprocess
import sys
import time
from typing import Any, Counter, Dict, List, Optional, Set

# The columns of the log. A latency is in microseconds.
LATENCY, END_SECONDS, END_MICROSECONDS = 2, 4, 5
# Latencies keep this many of their highest bits.
BITS = 7


class LogDigest:
    def __init__(self, step: float, tick: float = 0.0) -> None:
        self._step, self._tick = step, tick
        # The ticks in which a transaction ended.
        self._ticks: Set[int] = set()
        self._began: Optional[float] = None
        self._latencies: Counter[bytes] = collections.Counter()
        self._counts: Counter[int] = collections.Counter()

    def add(self, lines: bytes) -> None:
        """Whole lines of one thread, which are in the order of their ends."""
        words, count = lines.split(), lines.count(b"\n")
        width = len(words) // count
        latencies = words[LATENCY::width]
        self._latencies.update(latencies)

        def end(line: int) -> float:
            first = line * width
            return int(words[first + END_SECONDS]) + int(words[first + END_MICROSECONDS]) / 1e6

        if self._began is None:
            self._began = end(0) - (int(latencies[0]) / 1e6 if latencies[0].isdigit() else 0)
        began = self._began

        def step(line: int) -> int:
            return max(0, int((end(line) - began) / self._step))

        if step(0) == step(count - 1):
            self._counts[step(0)] += count
        else:
            self._counts.update(map(step, range(count)))
        if self._tick:
            is_brief = end(count - 1) - end(0) < self._tick
            telling = (0, count - 1) if is_brief else range(count)
            self._ticks.update(int((end(line) - began) / self._tick) for line in telling)

    def result(self, seconds: float) -> Dict[str, Any]:
        # A transaction that failed has a word in the place of its latency.
        exact = {int(word): n for word, n in self._latencies.items() if word.isdigit()}
        longest = max(exact, default=0)
        buckets: Counter[int] = collections.Counter()
        for latency, count in exact.items():
            dropped = max(0, latency.bit_length() - BITS)
            middle = (latency >> dropped << dropped) + (1 << dropped) // 2
            buckets[min(middle, longest)] += count
        # The last step is left out, since connecting has used up a part of it.
        steps = range(int(seconds / self._step) - 1)
        return {
            "latencies": sorted(buckets.items()),
            "total": sum(latency * count for latency, count in exact.items()),
            "longest": longest,
            "step": self._step,
            "counts": [self._counts[step] for step in steps],
            "tick": self._tick,
            "ticks": list(self._ticks),
        }


def measure(argv: List[str], threads: int, digest: LogDigest) -> int:
    pipes = [f"pipe{thread}" for thread in range(threads)]
    for pipe in pipes:
        os.mkfifo(pipe)
    # For each pipe, the start of a line whose end hasn't come yet.
    unfinished = {os.open(pipe, os.O_RDWR): b"" for pipe in pipes}

    def name_logs() -> None:
        for thread, pipe in enumerate(pipes):
            os.symlink(pipe, f"log.{os.getpid()}" + (f".{thread}" if thread else ""))

    # It closes as pgbench ends.
    ended, held_by_child = os.pipe()
    child = subprocess.Popen(
        [*argv, "--log", "--log-prefix=log"], pass_fds=[held_by_child], preexec_fn=name_logs
    )
    os.close(held_by_child)
    while True:
        ready = select.select([ended, *unfinished], [], [])[0]
        if ready == [ended]:
            return child.wait()
        for descriptor in unfinished.keys() & set(ready):
            text = unfinished[descriptor] + os.read(descriptor, 1 << 16)
            length = text.rfind(b"\n") + 1
            unfinished[descriptor] = text[length:]
            if length:
                digest.add(text[:length])


def main() -> int:
    with open("order.json", encoding="utf-8") as file:
        order = json.load(file)
    os.environ["PGPASSWORD"] = os.environ["VBENCH_SECRET"]
    argv, digest = order["argv"], LogDigest(order["step"], order["tick"])
    began = time.monotonic()
    if order["warmup"]:
        status = subprocess.call([*argv, f"--time={order['warmup']}"], stdout=subprocess.DEVNULL)
        if status:
            return status
        # At a low fixed rate, pgbench ends as soon as no more is due in its time.
        time.sleep(max(0, began + order["warmup"] - time.monotonic()))
    began = time.monotonic()
    status = measure([*argv, f"--time={order['measure']}"], order["threads"], digest)
    if not status:
        print(json.dumps(digest.result(order["measure"])))
        time.sleep(max(0, began + order["measure"] - time.monotonic()))
    return status


if __name__ == "__main__":
    sys.exit(main())
