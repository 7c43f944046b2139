"""What to suggest for the comparisons that a run has left open."""

import shlex
from pathlib import Path

from vbench.model.results.run import Run
from vbench.model.results.summary import TOO_FEW, Summary
from vbench.model.units import (
    counted,
    format_duration,
)

# What to suggest to a run that has too few iterations to know its own noise.
FIRST_ITERATIONS = 5


def extension_advice(run: Run, summary: Summary, folder: Path) -> str:
    """How to settle the headline comparisons that are still open. Empty if there is no way."""
    if not run.windows or not run.info.can_be_extended or run.info.shard:
        return ""
    done = len({window.iteration for window in run.windows})
    # The variants that have left will hardly return.
    last = max(window.iteration for window in run.windows)
    first = last if any(window.settled for window in run.windows) else 1
    each = sum(w.seconds for w in run.windows if w.iteration >= first) / (done - first + 1)

    def offer(iterations: int) -> str:
        command = shlex.join(["vbench", "resume", str(folder), "--iterations", str(iterations)])
        return f"`{command}` takes about {format_duration((iterations - done) * each)}"

    headline = [c for c in summary.comparisons if c.family == "headline"]
    if done < FIRST_ITERATIONS and any(c.verdict == TOO_FEW for c in headline):
        return f"{offer(FIRST_ITERATIONS)}, and gives first verdicts and a measure of the noise."
    unsettled = sum(bool(c.needed_iterations or c.remedy) for c in headline)
    needed = sorted(c.needed_iterations for c in headline if c.needed_iterations and not c.remedy)
    return "\n".join(
        f"{offer(n)}, and should settle {sum(other <= n for other in needed)} of the"
        f" {counted(unsettled, 'open comparison')}."
        for n in dict.fromkeys([*needed[:1], *needed[-1:]])
    )
