"""What invalid windows mean: a sample that is no longer fair, or a variant that keeps failing."""

from collections.abc import Iterator

from vbench.analysis.table import Attempts, Column, SampleTable
from vbench.model.results.samples import PERCENTILES
from vbench.model.results.summary import Failure

# Failures matter once two sides' differ by more than this share of their iterations.
TOLERATED = 0.1


def exceeds(count: int, among: int, other_count: int = 0, other_among: int = 0) -> bool:
    """Whether the first share is greater than the second, by more than is tolerated."""
    return count / max(1, among) - other_count / max(1, other_among) > TOLERATED + 1e-9


def lost_more(column: Column, other: Column | None = None, is_paired: bool = True) -> bool:
    """What survives of a variant that gives a figure less often is no fair sample of it."""
    if _lacks_its_worst(column):
        return True
    lost = column.lost()
    if not lost:
        return False
    tried = lost | column.values.keys()
    if other is None:
        return exceeds(len(lost), len(tried))
    other_lost = other.lost()
    other_tried = other_lost | other.values.keys()
    if is_paired:
        # What is lost after one of them has left the run costs no pair.
        tried = other_tried = tried & other_tried or tried
    return exceeds(len(lost & tried), len(tried), len(other_lost & other_tried), len(other_tried))


def _lacks_its_worst(column: Column) -> bool:
    """A valid window lacks a percentile that lay beyond its histogram, and so was the longest."""
    attempts = column.attempts
    is_percentile = any(column.quantity.metric == metric.name for metric in PERCENTILES)
    return is_percentile and attempts.are_windows and bool(attempts.valid - column.values.keys())


def is_unfair(one: Column, other: Column, is_paired: bool = True) -> bool:
    return lost_more(one, other, is_paired) or lost_more(other, one, is_paired)


def keeps_failing(own: Attempts, other: Attempts | None = None) -> bool:
    """Repeats that succeeded don't excuse it, except after a single failure that was no kill."""
    other = other or Attempts()
    if own.has_kill and not other.has_kill:
        return True
    failed, other_failed = own.failed.total(), other.failed.total()
    if failed - other_failed <= 1 and own.failed.keys() <= own.valid:
        return False
    return exceeds(failed, len(own.iterations()), other_failed, len(other.iterations()))


def failures(table: SampleTable) -> Iterator[Failure]:
    for (variant, workload, point), own in table.attempts.items():
        if keeps_failing(own) and workload not in table.info.background:
            failed = own.failed.total()
            params = dict(sorted(point))
            yield Failure(variant, workload, params, failed, failed + len(own.valid), own.reason)
