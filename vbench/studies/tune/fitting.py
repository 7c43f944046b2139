"""Fits a linear model to trials' scores, and leaves out the rare trial that is far from it."""

from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import dataclass

from vbench.analysis.statistics.intervals import critical
from vbench.analysis.statistics.outliers import FALSE_OUTLIER, FEWEST, LEAST_DISTANCE, is_rare


@dataclass(frozen=True)
class Fit:
    # The places of the trials that it rests on.
    kept: Sequence[int]
    # For each column of the design: its coefficient, and that one's standard error.
    effects: Sequence[float]
    errors: Sequence[float]
    # Of one trial.
    variance: float
    degrees: int
    # The trial that lies furthest off, if it fails the Bonferroni outlier test.
    suspect: int | None


def fit(
    design: Sequence[Sequence[float]], scores: Sequence[float], owners: Sequence[Hashable] = ()
) -> Fit:
    """`owners` has each trial's combination. Without them, no trial is left out."""
    whole = found = _least_squares(design, scores, range(len(scores)))
    far: list[int] = []
    while owners and found.suspect is not None:
        far.append(found.suspect)
        if not is_rare(len(far), len(scores)):
            return whole
        found = _least_squares(design, scores, [n for n in found.kept if n != far[-1]])
    # A combination that often stalls is a slow one.
    trials, stalls = Counter(owners), Counter(owners[n] for n in far)
    rare = {n for n in far if is_rare(stalls[owners[n]], trials[owners[n]])}
    if len(rare) == len(far):
        return found
    return _least_squares(design, scores, [n for n in whole.kept if n not in rare])


def _least_squares(
    design: Sequence[Sequence[float]], scores: Sequence[float], kept: Sequence[int]
) -> Fit:
    import numpy

    rows, values = numpy.array(design, float)[kept], numpy.array(scores)[kept]
    inverse = numpy.linalg.pinv(rows.T @ rows, 1e-10, hermitian=True)
    effects = inverse @ rows.T @ values
    rest = values - rows @ effects
    leverage = ((rows @ inverse) * rows).sum(1)
    squares, degrees = float(rest @ rest), len(kept) - round(leverage.sum())
    variance = squares / max(1, degrees)

    suspect = None
    if degrees >= FEWEST:
        # How far each lies from a fit to the others. Of two that are as far, the slower is taken.
        apart = rest / numpy.maximum(1 - leverage, 1e-6)
        worst = int(numpy.argmax(apart * rest * (1 - 1e-6 * numpy.sign(rest))))
        explained = float(apart[worst] * rest[worst])
        others = (squares - explained) / (degrees - 1)
        is_far = explained > critical(FALSE_OUTLIER / len(kept), degrees - 1) ** 2 * others
        if is_far and abs(apart[worst]) >= LEAST_DISTANCE:
            suspect = kept[worst]
    errors = numpy.sqrt(abs(variance * inverse.diagonal()))
    return Fit(kept, effects.tolist(), errors.tolist(), variance, degrees, suspect)
