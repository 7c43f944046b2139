"""Runs in the guest. It fills the memory, and a child holds that until SIGUSR1 sets it to work.

Filling may take minutes when the host is swapping, so it can't be a part of the window.
"""

import array
import collections
import json
import mmap
import os
import random
import re
import signal
import sys
import time
from typing import Any, Counter, Dict, Set

PAGE = mmap.PAGESIZE
WORDS = PAGE // 8
CHUNK = 256
# Latencies keep this many of their highest bits.
BITS = 7


def anonymous(size: int) -> mmap.mmap:
    return mmap.mmap(-1, size, flags=mmap.MAP_PRIVATE)


class HeldMemory:
    """Its first pages are the same in every guest, and are only read. The others are its own."""

    def __init__(self, order: Dict[str, Any]) -> None:
        self._order = order
        self._pages = order["size"] // PAGE
        self._identical = int(self._pages * order["identical"])
        self._memory = anonymous(self._pages * PAGE)
        self._words = memoryview(self._memory).cast("Q")
        self._fill()

    def _fill(self) -> None:
        dense = max(16, int(PAGE * (1 - self._order["compressible"])))
        page = random.Random(0).getrandbits(8 * dense).to_bytes(dense, "little").ljust(PAGE, b"\0")
        chunk, own = page * CHUNK, int.from_bytes(os.urandom(8), "little")
        for first in range(0, self._pages, CHUNK):
            numbers = range(first, min(first + CHUNK, self._pages))
            self._memory.write(chunk[: len(numbers) * PAGE])
            owners = (0 if number < self._identical else own for number in numbers)
            start, end = first * WORDS, numbers.stop * WORDS
            self._words[start:end:WORDS] = array.array("Q", numbers)
            self._words[start + 1 : end : WORDS] = array.array("Q", owners)

    def _request(self) -> None:
        """The hot pages are the first of each kind."""
        order, words, identical = self._order, self._words, self._identical
        for _ in range(order["touches"]):
            reach = 1.0 if random.random() < order["strays"] else order["hot"]
            place = random.random() * self._pages
            if place < identical:
                words[int(place * reach) * WORDS]
            else:
                words[(identical + int((place - identical) * reach)) * WORDS + 2] ^= 1

    def work(self, seconds: float) -> Dict[str, Any]:
        """At a fixed rate, a latency counts from when its request was due."""
        rate, step, tick = (self._order[key] for key in ("rate", "step", "tick"))
        latencies: Counter[int] = collections.Counter()
        counts: Counter[int] = collections.Counter()
        ticks: Set[int] = set()
        began, now, done, longest = time.monotonic(), 0.0, 0, 0
        while now < seconds:
            due = done / rate if rate else now
            if due > now:
                time.sleep(min(due, seconds) - now)
                # A sleep that ends a little late is the timer's doing, and no wait for memory.
                due = max(due, min(due + 0.001, time.monotonic() - began))
            if due >= seconds:
                now = time.monotonic() - began
                break
            self._request()
            now, done = time.monotonic() - began, done + 1
            nanoseconds = max(1, int((now - due) * 1e9))
            longest, dropped = max(longest, nanoseconds), max(0, nanoseconds.bit_length() - BITS)
            latencies[(nanoseconds >> dropped << dropped) + (1 << dropped) // 2] += 1
            counts[int(now / step)] += 1
            if tick:
                ticks.add(int(now / tick))
        return {
            "seconds": now,
            "latencies": sorted((min(one, longest), n) for one, n in latencies.items()),
            "step": step,
            "counts": [counts[number] for number in range(int(seconds / step))],
            "tick": tick,
            "ticks": list(ticks),
        }


def churn(share: float) -> None:
    """Uses free memory once. The guest then has it free again, and its host doesn't know that."""
    with open("/proc/meminfo") as file:
        available = int(re.findall(r"MemAvailable: *(\d+)", file.read())[0]) << 10
    chunks = int(available * share) // (CHUNK * PAGE)
    if not chunks:
        return
    data = bytearray(os.urandom(CHUNK * PAGE))
    words, first = memoryview(data).cast("Q"), random.getrandbits(62)
    with anonymous(chunks * len(data)) as memory:
        for number in range(first, first + chunks):
            words[::WORDS] = array.array("Q", [number] * CHUNK)
            memory.write(data)


def main() -> None:
    """Returns once a child has the memory."""
    with open("order.json", encoding="utf-8") as file:
        order = json.load(file)
    os.mkfifo("figures")
    told, tell = os.pipe()
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1])
    if os.fork():
        os.close(tell)
        if not os.read(told, 1):
            sys.exit("The working set was killed. Does the guest have that much memory?")
        return
    with open("holder", "w") as file:
        print(os.getpid(), file=file)
    # Open from now on, so that its reader gets an end and not a wait if this process is killed.
    with open(os.open("figures", os.O_RDWR), "w") as figures:
        working_set = HeldMemory(order)
        churn(order["churn"])
        os.write(tell, b"!")
        signal.sigwait([signal.SIGUSR1])
        working_set.work(order["warmup"])
        print(json.dumps(working_set.work(order["measure"])), file=figures)
    # Giving the memory back now would spoil the counters at the window's end.
    signal.pause()


if __name__ == "__main__":
    main()
