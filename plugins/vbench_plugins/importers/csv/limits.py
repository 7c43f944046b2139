"""How much a CSV may hold. The report of any file within these limits fits in 4 GiB of memory."""

from pathlib import Path

from vbench.api import InputError

MAX_SIZE = 256 << 20
MAX_SAMPLES = 3_000_000
MAX_CELLS = 40_000_000
MAX_SERIES = 100_000
# Each has an answer and tables of its own.
MAX_WORKLOADS = 1_000
MAX_RUNS = 5_000
HINT = "Split it by workload or metric, and report on each part."


def check_table(path: Path, rows: int, columns: int) -> None:
    if rows > MAX_SAMPLES:
        raise InputError(f"{path}: {rows:,} samples are more than {MAX_SAMPLES:,}", HINT)
    if rows * columns > MAX_CELLS:
        raise InputError(f"{path}: {rows * columns:,} cells are more than {MAX_CELLS:,}", HINT)


def check_runs(path: Path, runs: int) -> None:
    if runs > MAX_RUNS:
        message = f"{path}: its {runs:,} runs are more than {MAX_RUNS:,}"
        raise InputError(message, "Leave out the oldest rows.")


def check_series(path: Path, series: int, workloads: int) -> None:
    """A series is the samples that differ only in their iteration."""
    if series > MAX_SERIES:
        raise InputError(f"{path}: it has more than {MAX_SERIES:,} series of samples", HINT)
    if workloads > MAX_WORKLOADS:
        raise InputError(f"{path}: it has more than {MAX_WORKLOADS:,} workloads", HINT)
