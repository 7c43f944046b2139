"""Finds the code behind a knob: a built-in kind, or one of a plugin's agent module."""

import importlib
from typing import Dict, List, Optional

from vbench.agent import modules
from vbench.agent.errors import AgentError
from vbench.agent.knobs.kind import Kind, Target
from vbench.agent.message import Message, Spec

# Each is imported when it is first used, which in most guests is never.
BUILT_IN = {
    "file": ("basic", "FileKnob"),
    "command": ("basic", "CommandKnob"),
    "daemon": ("basic", "DaemonKnob"),
    "thread": ("threads", "ThreadKnob"),
    "coalesce": ("nics", "CoalesceKnob"),
    "irq": ("nics", "IrqKnob"),
    "nic-setup": ("nic_setup", "NicSetupKnob"),
    "pci": ("pci", "PciDriverKnob"),
}
_made: Dict[str, Kind] = {}


def kind_of(knob: Spec) -> Kind:
    """For a knob, or for one of its targets."""
    name = knob["kind"]
    if name in BUILT_IN:
        if name not in _made:
            module, attribute = BUILT_IN[name]
            made = getattr(importlib.import_module("vbench.agent.knobs." + module), attribute)()
            _made.setdefault(name, made)
        return _made[name]
    kinds: Dict[str, Kind] = modules.member(knob, "KINDS") if "module" in knob else {}
    if name not in kinds:
        raise AgentError(f"there is no kind of knob `{name}`")
    return kinds[name]


def targets_of(knob: Spec, value: Optional[str]) -> List[Target]:
    found = kind_of(knob).targets(dict(knob), value)
    return [(label, _complete(target, knob), wanted) for label, target, wanted in found]


def affected_by(target: Message) -> List[Message]:
    return [_complete(one, target) for one in kind_of(target).affected(target)]


def _complete(target: Message, origin: Spec) -> Message:
    """A plugin's target must name its module, which that module's own code doesn't know."""
    if target["kind"] in BUILT_IN or "module" in target:
        return target
    return dict(target, module=origin["module"])
