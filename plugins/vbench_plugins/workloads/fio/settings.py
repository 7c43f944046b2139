"""The settings that tell one of fio's runs from another, as far as each format shows them."""

import math
import re
from collections.abc import Iterable, Mapping
from typing import Any

from vbench_plugins.workloads.fio import numbers

# A job's name may count the repeats of a test, as in `randread-run2`.
REPEAT = re.compile(
    r"(?<![a-z])(run|rep|repeat|iter|iteration|trial|pass)[-_. ]?\d+", re.IGNORECASE
)
# Repeats of one test may differ in these.
INCIDENTAL = re.compile(r"name|description|.*seed.*|.*log.*")
SIZES = ("bs", "size", "io_size")


def of_jobs(jobs: Iterable[Iterable[tuple[str, object]]]) -> dict[str, str]:
    """Each option of any of the jobs, with all the values that it has, spelled in one way."""
    values: dict[str, dict[str, None]] = {}
    for options in jobs:
        for name, value in options:
            if not INCIDENTAL.fullmatch(name):
                values.setdefault(name, {})[_spelled(name, str(value))] = None
    return {name: "+".join(own) for name, own in values.items()}


def _spelled(name: str, value: str) -> str:
    if name == "job":
        return REPEAT.sub(r"\1", value)
    # The normal output means 1024 by KiB, and the options mean it by k.
    if name in SIZES and numbers.SIZE.fullmatch(value):
        return _size(numbers.size(value.lower().removesuffix("ib")))
    return value


def _size(size: int) -> str:
    for power, suffix in ((30, "g"), (20, "m"), (10, "k")):
        if size and not size % (1 << power):
            return f"{size >> power}{suffix}"
    return str(size)


def observed(job: Mapping[str, Any]) -> list[tuple[str, object]]:
    """The block size and the depth that a job's figures show, where its options are not given.

    Both are rounded to a power of two, so that repeats agree on them.
    """
    found: list[tuple[str, object]] = []
    for side in (job.get(direction, {}) for direction in ("read", "write", "trim", "mixed")):
        bandwidth = side.get("bw_bytes") or 1024 * side.get("bw", 0)
        if bandwidth and side.get("iops"):
            found.append(("bs", 1 << max(0, round(math.log2(bandwidth / side["iops"])))))
    if shares := job.get("iodepth_level"):
        found.append(("iodepth", max(shares, key=shares.get).removeprefix(">=")))
    return found
