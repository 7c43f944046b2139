"""Calls that change the machine: each journals its undo first."""

from typing import Any, List, Optional, Sequence

from vbench.agent import modules
from vbench.agent.errors import EXISTS, AgentError
from vbench.agent.knobs.table import targets_of
from vbench.agent.message import Message, Spec
from vbench.agent.session import Session
from vbench.agent.undo import operations, values


def read(session: Session, knob: Spec, value: Optional[str] = None) -> List[Message]:
    """For each of the knob's targets: what is wanted there, and what is there."""
    readings = []
    try:
        targets = targets_of(knob, value)
    except (AgentError, OSError):
        if not knob.get("later"):
            raise
        return []
    for label, target, wanted in targets:
        try:
            readings.append({"target": label, "wanted": wanted, "observed": values.read(target)})
        except ProcessLookupError:
            continue  # a worker thread that has just ended
        except (AgentError, OSError):
            if not knob.get("later"):
                raise
    return readings


def apply(session: Session, name: str, scope: str, knob: Spec, value: str) -> List[Message]:
    """Writes a value, and returns the readings from before."""
    before = []
    with session.changing():
        for label, target, wanted in targets_of(knob, value):
            title = f"{name} ({label})"
            try:
                original = values.write(session.journal, title, scope, knob, target, wanted)
            except ProcessLookupError:
                continue
            except OSError as error:
                raise AgentError(f"{label} refuses {wanted}: {error.strerror}") from None
            before.append({"target": label, "wanted": wanted, "observed": original})
    return before


def create(
    session: Session,
    name: str,
    scope: str,
    exists: Optional[Spec],
    steps: Sequence[Spec],
    undo: Sequence[Spec],
    durable: bool,
    expected_within: float = 0,
) -> int:
    """Returns the journal's entry. With `expected_within`, the controller makes the rest of it."""
    with session.changing():
        if exists and operations.holds(exists):
            message = name + " exists already, and vbench leaves alone what it did not make"
            raise AgentError(message, EXISTS)
        entry = session.journal.record(name, scope, undo, exists, durable, expected_within)
        with session.journal.under_way(entry):
            for step in steps:
                operations.perform(step)
    return entry


def made(session: Session, entry: int) -> None:
    session.journal.made(entry)


def holds(session: Session, test: Spec) -> bool:
    return operations.holds(test)


def ask(session: Session, question: Spec) -> Any:
    """What a function of a plugin's module returns."""
    return modules.call(question, "op")


def unwind(session: Session, scopes: Sequence[str]) -> List[str]:
    with session.changing():
        if "boot" in scopes:
            session.let_go()
        return session.journal.unwind(scopes)


def abandon(session: Session) -> None:
    """Leaves everything in place, and in the journal for `vbench restore`."""
    session.abandoned = True


def restore(session: Session) -> Message:
    return session.restore()
