"""More iterations for a run that has had its own: `vbench resume --iterations`."""

from collections.abc import Sequence
from dataclasses import replace

from vbench.analysis.limits import MIN_PAIRS
from vbench.model.errors import InputError
from vbench.model.results.run import RunInfo, WindowRecord
from vbench.scenario.loader import MAX_TRIALS
from vbench.scenario.tables.run import MAX_ITERATIONS


def extended(info: RunInfo, windows: Sequence[WindowRecord], iterations: int) -> RunInfo:
    """The record of the same run, with this many iterations in all as its goal."""
    option = f"--iterations {iterations}"
    if not info.can_be_extended:
        raise InputError(f"{option}: a search has no iterations to add", "Start a new one.")
    begun = max((window.iteration for window in windows), default=0)
    # An unfinished run may be told to finish the iteration that it is in, and to stop there.
    least = begun + 1 if info.status == "done" else max(begun, 1)
    if iterations < least:
        hint = f"It is the number in all, so give {least} or more."
        raise InputError(f"{option}: the run has {begun} iterations already", hint)
    trials = len({(w.variant, *w.params.items()) for w in windows})
    most = min(MAX_ITERATIONS, MAX_TRIALS // max(1, trials))
    if iterations > most:
        raise InputError(f"{option}: that is too many", f"This run can have up to {most:,}.")
    if iterations == info.extended_to:
        return info
    # Too few iterations give no verdict, so there was nothing to see.
    looks = [*info.looks, begun] if begun >= MIN_PAIRS else info.looks
    note = f"Extended from {begun} to {iterations} iterations."
    if begun >= MIN_PAIRS:
        note += " The intervals allow for the answer having been seen before."
    return replace(info, extended_to=iterations, looks=looks, notes=[*info.notes, note])
