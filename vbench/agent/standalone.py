"""The program of an exported script, which sets a host's values without a controller."""

import fcntl
import os
import sys
from typing import Callable, Iterator, List, Sequence

from vbench.agent.errors import AgentError, explain
from vbench.agent.knobs.table import kind_of, targets_of
from vbench.agent.message import Message
from vbench.agent.undo import values
from vbench.agent.undo.journal import Journal

SCOPE = "boot"


def main(arguments: Sequence[str], settings: Sequence[Message], path: str) -> int:
    """`path` is the journal's. Whatever fails is printed, and keeps nothing else back."""
    action = arguments[0] if arguments else ""  # tuned adds words of its own
    if action not in ("start", "stop", "verify"):
        print("Call it with start, stop or verify.", file=sys.stderr)
        return 2
    os.environ["PATH"] = os.environ.get("PATH", "/usr/bin:/bin") + ":/usr/sbin:/sbin"
    os.environ["LC_ALL"] = "C"
    if len(arguments) > 1 and arguments[1].isdigit():
        settings = [_for_process(setting, int(arguments[1])) for setting in settings]
    try:
        failures = _act(action, settings, path)
    except (AgentError, OSError) as error:
        failures = [explain(error)]
    for failure in failures:
        print(failure, file=sys.stderr)
    return 1 if failures else 0


def read(knob: Message) -> str:
    """For a program that imports the script: the value at a knob's first target."""
    return values.read(targets_of(knob, None)[0][1])


def write(knob: Message, value: str) -> None:
    """For such a program too, which must itself remember how to put the value back."""
    setting = {"name": knob["kind"], "knob": knob, "value": value}
    refusals = list(_set(Journal(), setting))
    if refusals:
        raise AgentError(refusals[0])


def _for_process(setting: Message, pid: int) -> Message:
    if setting.get("knob", {}).get("kind") != "thread":
        return setting
    return dict(setting, knob=dict(setting["knob"], pid=pid))


def _act(action: str, settings: Sequence[Message], path: str) -> List[str]:
    if action == "verify":
        return _for_each(settings, _differences)
    os.makedirs(os.path.dirname(path), exist_ok=True)
    # Two calls at once would each take the other's value for the original.
    fcntl.flock(os.open(os.path.dirname(path), os.O_RDONLY), fcntl.LOCK_EX)
    journal = Journal(path)
    if action == "stop":
        return journal.unwind()
    refusals = _for_each(settings, lambda setting: _set(journal, setting))
    return refusals or _for_each(settings, _differences)


def _for_each(settings: Sequence[Message], work: Callable[[Message], Iterator[str]]) -> List[str]:
    failures = []
    for setting in settings:
        try:
            for failure in work(setting):
                failures.append("{}: {}".format(setting["name"], failure))
        except (AgentError, OSError) as error:
            failures.append("{}: {}".format(setting["name"], explain(error)))
    return failures


def _set(journal: Journal, setting: Message) -> Iterator[str]:
    if "load" in setting:
        values.load(journal, setting["load"], SCOPE)
        return
    for label, target, wanted in targets_of(setting["knob"], setting["value"]):
        name = "{} ({})".format(setting["name"], label)
        try:
            values.write(journal, name, SCOPE, setting["knob"], target, wanted)
        except ProcessLookupError:
            continue  # a worker thread that has just ended
        except (AgentError, OSError) as error:
            yield f"{label} refuses {wanted}: {explain(error)}"


def _differences(setting: Message) -> Iterator[str]:
    if "load" in setting:
        return
    knob = setting["knob"]
    if knob["kind"] == "irq":
        # Older kernels show that they manage an IRQ only by refusing a write. This changes nothing.
        for _, target, wanted in targets_of(knob, setting["value"]):
            if wanted not in (None, values.read(target)):
                kind_of(target).write(target, values.read(target))
    for label, target, wanted in targets_of(knob, setting["value"]):
        try:
            found = values.read(target)
        except ProcessLookupError:
            continue
        if wanted not in (None, found):
            yield f"{label} is {found}, and not {wanted}"
