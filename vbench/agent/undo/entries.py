"""Undoes one entry of a journal. It returns only if the change is shown to be gone."""

import json
import time
from typing import List, Optional, Sequence, Set

from vbench.agent.errors import AgentError, explain
from vbench.agent.message import Message, Spec
from vbench.agent.system import mounts
from vbench.agent.system.files import boot_id
from vbench.agent.undo import operations, presence


def whereabouts(undo: Sequence[Spec], exists: Optional[Spec], durable: bool) -> Message:
    """The `disks` and the `namespace` without which a change would only seem to be gone."""
    found: Message = {}
    if durable:
        about = [exists or {}, *(step.get("target") for step in undo if _is_set(step))]
        paths = [one["path"] for one in about if one and "path" in one and "module" not in one]
        found["disks"] = sorted(set(filter(None, map(mounts.disk_under, paths))))
    if exists and (exists.get("argv") or "/net/" in str(exists.get("path"))):
        found["namespace"] = operations.own_namespace()
    return found


def undo(entry: Message) -> None:
    if entry["id"] is None:
        raise AgentError("it is damaged")
    if entry["boot"] != boot_id() and not entry["durable"]:
        return  # the reboot undid it, and its process and IRQ numbers now mean something else
    for disk in entry.get("disks", ()):
        if not mounts.is_mounted(disk):
            raise presence.CannotTell(disk + " is not mounted")
    if entry["boot"] == boot_id():
        operations.refuse_foreign(entry.get("namespace"))
    if entry["exists"] is None:
        _perform_all(entry["undo"])
    else:
        _remove(entry)


def must_follow(entry: Message, owed: Sequence[Message]) -> bool:
    """Whether it has to be undone once more, after the later entries that are still `owed`.

    Theirs may be to put back the value that this one wrote, or to stop using its module.
    """
    if owed and any(step.get("op") == "unload" for step in entry["undo"]):
        return True
    return any(_places(entry) & _places(later) for later in owed)


def _is_set(step: Spec) -> bool:
    return step.get("op") == "set" and "module" not in step


def _places(entry: Message) -> Set[str]:
    """What it sets, without the notes that a target has on the state in which it was found."""
    targets = [step.get("target", {}) for step in entry.get("undo", ()) if _is_set(step)]
    keys = ("path", "address", "nic", "field", "read", "pattern", "pid", "module")
    return {json.dumps([target.get(key) for key in keys]) for target in targets}


def _perform_all(steps: Sequence[Spec]) -> None:
    """A value that is refused doesn't keep the others back. Other steps may build on each other."""
    causes: List[str] = []
    for step in steps:
        try:
            operations.perform(step)
        except Exception as error:
            causes.append(explain(error))
            if not _is_set(step):
                break
    if causes:
        more = f" (and {len(causes) - 1} more)" if len(causes) > 1 else ""
        raise AgentError(causes[0] + more)


def _remove(entry: Message) -> None:
    """A resource may be half made, so every step is tried and the outcome decides."""
    exists, denial = entry["exists"], entry.get("denial")
    if "argv" in exists:
        from vbench.agent.undo import v1  # which guests never need

        exists = v1.sharpened(exists)
    # Or the undo would find nothing, and the resource would appear after it.
    while entry["boot"] == boot_id() and time.monotonic() < entry.get("expected_until", 0):
        if operations.holds(exists):
            break
        time.sleep(0.1)
    causes = []
    for step in entry["undo"]:
        if not presence.is_there(exists, denial):
            return
        try:
            operations.perform(step)
        except Exception as error:
            causes.append(explain(error))
    if presence.is_there(exists, denial, after_removal=not causes):
        raise AgentError("; ".join(causes) or "it is still there")
