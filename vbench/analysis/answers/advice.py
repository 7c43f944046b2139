"""What it would take to settle a comparison that is too noisy to tell."""

import bisect
import math
import statistics
from dataclasses import dataclass

from vbench.analysis.statistics.changes import Change
from vbench.analysis.statistics.intervals import OWN_SHARE, Mean, critical, noise_of
from vbench.analysis.table import Column
from vbench.model.spec.window import describe_point
from vbench.model.units import format_change, format_value

# The noise is taken at this upper confidence limit, as for any pilot study (Browne, 1995).
ASSURANCE = 0.8
# A change is shown four times in five if it is this many times the interval's reach.
POWER = 1.3
# Beyond these, it is better to lessen the noise than to average it out.
MOST_ITERATIONS, MOST_SECONDS = 500, 12 * 3600

TOO_MANY = "It would take too many iterations to be sure of settling what is too noisy."
QUIETEN = (
    f"{TOO_MANY} To lessen the noise, lengthen `run.measure`, pin the guests, and stop other work"
    " on the host, which `vbench doctor` looks for. If a coarser answer will do, raise"
    " `run.iterations.precision`."
)
USE_KVM = f"{TOO_MANY} Emulation is noisy, so use KVM."
REFINE = "More iterations can't settle ties. Give the tool finer buckets, or compare a mean."
BOUND = "A maximum doesn't average out. Hold it to a limit with a claim, or compare a percentile."


@dataclass(frozen=True)
class Outlook:
    """What more iterations of a run would be judged by, and what they would cost."""

    alpha: float
    precision: float
    # The iterations so far, with those that gave no pair, and the time that they took.
    iterations: int
    seconds: float = 0.0
    is_emulated: bool = False

    def is_within_reach(self, iterations: int) -> bool:
        more = (iterations - self.iterations) * self.seconds / self.iterations
        return iterations <= MOST_ITERATIONS and more <= max(MOST_SECONDS, self.seconds)


@dataclass(frozen=True)
class HowToSettle:
    needed_iterations: int | None = None
    noise: str = ""
    remedy: str = ""


def advise(of: Column, vs: Column, change: Change, outlook: Outlook) -> HowToSettle:
    """An interval that reaches half of the precision settles it, whatever the true change is.

    Aiming at the change that was seen would ask for less, but that change may be all noise.
    """
    mean = change.usual
    if change.peak is not None:
        return HowToSettle(None, "Its greatest values rest on one window each.", BOUND)
    if change.scale == "absolute":
        return HowToSettle()
    reach = math.log1p(outlook.precision) / 2 - mean.rounding
    if reach <= 0:
        step = format_value(max(of.resolution, vs.resolution), of.unit)
        return HowToSettle(None, f"Its figures come in steps of {step}.", REFINE)
    needed = _iterations_for(mean, reach, outlook)
    if outlook.is_within_reach(needed):
        return HowToSettle(needed)
    noise = _what_is_noisy(of, vs, mean)
    if (seen := abs(mean.centre) / POWER - mean.rounding) > reach:
        to_show = _iterations_for(mean, seen, outlook)
        if outlook.is_within_reach(to_show):
            size = format_change(change.interval(outlook.alpha).centre)
            where = f" at {describe_point(of.params)}" if of.params else ""
            noise += f" If the change{where} is really {size}, {to_show} iterations should show it."
    return HowToSettle(needed, noise, USE_KVM if outlook.is_emulated else QUIETEN)


def _iterations_for(mean: Mean, reach: float, outlook: Outlook) -> int:
    from scipy.special import chdtri  # slow to import

    noise = mean.moderated()
    variance = noise.variance * noise.degrees / float(chdtri(noise.degrees, ASSURANCE))
    alpha = outlook.alpha * (1 - OWN_SHARE)

    def is_enough(pairs: int) -> bool:
        return critical(alpha, pairs - 1) * math.sqrt(variance / pairs) <= reach

    # The critical value falls towards that of the normal distribution.
    fewest, most = (
        min(10**9, int(critical(alpha, degrees) ** 2 * variance / reach**2))
        for degrees in (1e9, mean.n)
    )
    choices = range(max(fewest, mean.n + 1), most + 1)
    pairs = choices.start + bisect.bisect_left(choices, True, key=is_enough)
    return outlook.iterations + pairs - mean.n


def _what_is_noisy(of: Column, vs: Column, mean: Mean) -> str:
    def spread(column: Column) -> float:
        values = list(column.values.values())
        return math.sqrt(noise_of(values).variance) / abs(statistics.fmean(values) or 1)

    spreads = spread(of), spread(vs)
    if of.variant != vs.variant and max(spreads) > 2 * min(spreads):
        noisier = of if spreads[0] > spreads[1] else vs
        return f"The noise is mostly that of {noisier.variant}, which varies by {max(spreads):.0%}."
    each = math.sqrt(mean.moderated().variance / 2)
    return f"Both sides vary by about {each:.0%} from one iteration to the next."
