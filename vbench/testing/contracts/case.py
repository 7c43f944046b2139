"""What all the contracts share."""

import ast
import re
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from vbench.agent.undo.operations import OPERATIONS
from vbench.model.plugins.base import Plugin
from vbench.model.settings.kinds import Caveat, Resource, Setting
from vbench.model.settings.knob_spec import fault_in, fault_in_pattern
from vbench.model.spec.trial import TrialSpec
from vbench.scenario.edits import merged
from vbench.testing.host import RecordedHost
from vbench.testing.planning import plan_trial


@dataclass(frozen=True)
class Case:
    params: Mapping[str, Any]
    output: str | None
    host: RecordedHost
    scenario: Mapping[str, Any]


def need(condition: object, complaint: str) -> None:
    if not condition:
        raise AssertionError(complaint)


def planned(plugin: Plugin[Any], case: Case, **tables: Mapping[str, Any]) -> TrialSpec:
    whole = merged(dict(case.scenario), tables)
    try:
        first, second = (plan_trial(plugin, host=case.host, **whole) for _ in range(2))
    except re.error as error:
        raise AssertionError(f"the pattern `{error.pattern!s}` is not valid: {error}") from None
    need(first == second, "it must give the same trial each time, or a run can't be resumed")
    for setting in first.settings:
        need_usable(setting, is_on_guest=setting.on in first.guests)
    return first


def need_usable(setting: Setting, is_on_guest: bool = False) -> None:
    """What would otherwise show only on a host, once the trial has begun."""
    faults = []
    if isinstance(setting, Resource):
        # A step in a guest that makes nothing, such as writing to a test disk, has no undoing.
        is_only_a_step = is_on_guest and setting.exists is None
        need(setting.remove or is_only_a_step, f"`{setting.name}` has no way to be removed")
        for step in (*setting.create, *setting.remove):
            need_usable_step(step, f"`{setting.name}`")
        if setting.exists and "module" in setting.exists:
            need_usable_module(setting.exists, setting.exists["test"])
    else:
        spec = setting.knob.spec
        faults.append(fault_in(spec))
        if "module" in spec:
            need_usable_module(spec, "KINDS")
        elif spec.get("kind") == "command" and not any(faults):
            has_group = re.compile(spec["pattern"]).groups
            faults.append("" if has_group else f"the pattern `{spec['pattern']}` needs a group")
    if isinstance(setting, Caveat):
        faults.append(fault_in_pattern(setting.fine))
    for fault in faults:
        need(not fault, f"`{setting.name}`: {fault}")


def need_usable_step(step: Mapping[str, Any], owner: str) -> None:
    if "module" in step:
        need_usable_module(step, step["op"])
    else:
        need(step.get("op") in OPERATIONS, f"{owner}: there is no operation `{step.get('op')}`")


def need_usable_module(spec: Mapping[str, Any], name: str) -> None:
    """The agent module that `spec` names must load on a bare host, and must define `name`."""
    try:
        tree = ast.parse(spec["module"].source, feature_version=(3, 6))
    except SyntaxError as error:
        raise AssertionError(f"its agent module is not valid Python 3.6: {error}") from None
    imported, defined = [], set()
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            imported += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            imported.append("." * node.level + (node.module or ""))
        elif isinstance(node, ast.FunctionDef):
            defined.add(node.name)
        elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            defined.add(node.id)
    for module in imported:
        is_there = module == "vbench.agent.api" or module.split(".")[0] in sys.stdlib_module_names
        need(is_there, f"its agent module imports `{module}`, which hosts and guests don't have")
    need(name in defined, f"its agent module has no `{name}`")
