"""Calls that change the machine: each journals its undo first."""

import os
from typing import Any, List, Optional, Sequence

from vbench.agent import modules
from vbench.agent.errors import EXISTS, TIMEOUT, AgentError
from vbench.agent.knobs.table import affected_by, kind_of, targets_of
from vbench.agent.message import Message, Spec
from vbench.agent.session import Session
from vbench.agent.undo import operations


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
            readings.append({"target": label, "wanted": wanted, "observed": _value_of(target)})
        except ProcessLookupError:
            continue  # a worker thread that has just ended
        except (AgentError, OSError):
            if not knob.get("later"):
                raise
    return readings


def _value_of(target: Message) -> str:
    value = kind_of(target).read(target)
    if not isinstance(value, str):  # it could never equal what is wanted, or be put back
        raise AgentError(
            f"a knob of the kind `{target['kind']}` read as {value!r}, and not as text"
        )
    return value


def apply(session: Session, name: str, scope: str, knob: Spec, value: str) -> List[Message]:
    """Writes a value, and returns the readings from before."""
    before = []
    with session.changing():
        for label, target, wanted in targets_of(knob, value):
            kind = kind_of(target)
            try:
                original = _value_of(target)
                if wanted is not None and original != wanted:
                    for module in kind.modules(wanted):
                        _load(session, module, scope)
                    entry = 0
                    if kind.outlives_trial:
                        undo = _undo_steps(knob, target, original)
                        entry = session.journal.record(
                            f"{name} ({label})", scope, undo, durable=_is_on_disk(target)
                        )
                    with session.journal.under_way(entry):
                        kind.write(target, wanted)
            except ProcessLookupError:
                continue
            except OSError as error:
                raise AgentError(f"{label} refuses {wanted}: {error.strerror}") from None
            before.append({"target": label, "wanted": wanted, "observed": original})
    return before


def _is_on_disk(target: Message) -> bool:
    """Whether it is an ordinary file, whose new text a reboot would not undo."""
    if target["kind"] != "file":
        return False
    return not os.path.realpath(target["path"]).startswith(("/sys/", "/proc/", "/dev/", "/run/"))


def _undo_steps(knob: Spec, target: Message, original: str) -> List[Message]:
    """They put back the target, and whatever else the write may change."""
    affected = affected_by(target)
    for other in knob.get("also", ()):
        affected += [one for _, one, _ in targets_of(other, None)]
    steps = []
    for one in affected:
        try:
            value = original if one is target else _value_of(one)
        except (AgentError, OSError) as error:
            if one.get("path", "") == target.get("path") or getattr(error, "kind", "") == TIMEOUT:
                raise  # better no change than one without its undo
            continue  # this kernel or driver doesn't have it
        namespace = operations.network_namespace(one)
        steps.append({"op": "set", "target": one, "value": value, "namespace": namespace})
    return steps


def _load(session: Session, module: str, scope: str) -> None:
    if os.path.exists(f"/sys/module/{module}/initstate"):
        return
    session.journal.record("the module " + module, scope, [{"op": "unload", "name": module}])
    operations.perform({"op": "run", "argv": ["modprobe", module]})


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
