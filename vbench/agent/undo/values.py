"""Writes a value, or loads a module, once its undo is in the journal."""

import os
from typing import List, Optional

from vbench.agent.errors import TIMEOUT, AgentError
from vbench.agent.knobs.table import affected_by, kind_of, targets_of
from vbench.agent.message import Message, Spec
from vbench.agent.undo import operations
from vbench.agent.undo.journal import Journal


def read(target: Message) -> str:
    value = kind_of(target).read(target)
    if not isinstance(value, str):  # it could never equal what is wanted, or be put back
        raise AgentError(
            f"a knob of the kind `{target['kind']}` read as {value!r}, and not as text"
        )
    return value


def write(
    journal: Journal, name: str, scope: str, knob: Spec, target: Message, wanted: Optional[str]
) -> str:
    """Sets one of a knob's targets, and returns the value that it had."""
    kind, original = kind_of(target), read(target)
    if wanted is None or original == wanted:
        return original
    for module in kind.modules(wanted):
        load(journal, module, scope)
    entry = 0
    if kind.outlives_trial:
        undo = _undo_steps(knob, target, original)
        entry = journal.record(name, scope, undo, durable=_is_on_disk(target))
    with journal.under_way(entry):
        kind.write(target, wanted)
    return original


def load(journal: Journal, module: str, scope: str) -> None:
    if os.path.exists("/sys/module/{}/initstate".format(module.replace("-", "_"))):
        return
    journal.record("the module " + module, scope, [{"op": "unload", "name": module}])
    operations.perform({"op": "run", "argv": ["modprobe", module]})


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
            value = original if one is target else read(one)
        except (AgentError, OSError) as error:
            if one.get("path", "") == target.get("path") or getattr(error, "kind", "") == TIMEOUT:
                raise  # better no change than one without its undo
            continue  # this kernel or driver doesn't have it
        namespace = operations.network_namespace(one)
        steps.append({"op": "set", "target": one, "value": value, "namespace": namespace})
    return steps
