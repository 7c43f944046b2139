"""What the gate of `vbench compare` or `vbench history` decided."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

Outcome = Literal["passed", "failed", "undecided"]


@dataclass(frozen=True)
class GateCheck:
    """One metric of one variant at one point, or something that a run lacks."""

    name: str
    # "passed" if a regression is ruled out, "failed" if one is shown, and otherwise "undecided".
    outcome: Outcome
    reason: str = ""
    # Whether the gate can pass only if this does. Any check can fail it.
    required: bool = True
    # If the noise left it undecided: the smallest change that would have failed it, as a fraction.
    smallest_change: float | None = None


@dataclass(frozen=True)
class Gate:
    """Whether a regression beyond `margin` is ruled out, is shown, or can't be told."""

    margin: float
    outcome: Outcome
    checks: Sequence[GateCheck]

    @property
    def sentence(self) -> str:
        """Its outcome in words."""
        regression = f"regression beyond {self.margin * 100:g}%"
        if self.outcome == "passed":
            return f"The gate passes: it finds no {regression}."
        if self.outcome == "failed":
            return f"The gate fails: there is a {regression}."
        return f"The gate can't tell whether there is a {regression}."


def decide(margin: float, checks: Sequence[GateCheck]) -> Gate:
    if not any(check.required for check in checks):
        checks = [*checks, GateCheck("the runs", "undecided", "they have no figure to judge")]
    outcome: Outcome = "undecided"
    if any(check.outcome == "failed" for check in checks):
        outcome = "failed"
    elif {check.outcome for check in checks if check.required} == {"passed"}:
        outcome = "passed"
    return Gate(margin, outcome, checks)
