"""What `vbench compare` and `vbench history` do alike with `--fail-over`."""

from collections.abc import Collection, Sequence

from vbench.cli import options
from vbench.cli.views import terminal
from vbench.model.errors import InputError, choose_from
from vbench.model.results.gate import Gate, GateCheck

STATUS = {"passed": 0, "undecided": 1, "failed": options.GATE_FAILED}


def chosen_metrics(
    names: Sequence[str] | None, margin: float | None, known: Collection[str]
) -> list[str]:
    """The values of --metric."""
    if names and margin is None:
        raise InputError("--metric chooses what a gate looks at", "Give --fail-over too.")
    for name in names or ():
        if name not in known:
            raise InputError(
                f"--metric {name}: the runs have no such metric", choose_from(name, known)
            )
    return list(names or ())


def conclude(gate: Gate) -> int:
    """Says what the gate decided and why, and returns the exit status."""

    def say(heading: str, checks: Sequence[GateCheck]) -> None:
        if checks:
            terminal.say(heading + terminal.listed([f"{c.name}: {c.reason}." for c in checks]))

    undecided = [check for check in gate.checks if check.outcome == "undecided"]
    terminal.say(f"\n{gate.sentence}")
    say("Shown to be worse:", [check for check in gate.checks if check.outcome == "failed"])
    say("Not ruled out:", [check for check in undecided if check.required])
    say(
        "These look worse too, but are no headlines. `--metric` would have them ruled out:",
        [check for check in undecided if not check.required],
    )
    return STATUS[gate.outcome]
