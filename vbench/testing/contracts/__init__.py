"""What the engine relies on in each kind of plugin."""

import re
from collections.abc import Callable, Mapping
from typing import Any

from vbench import api
from vbench.hookspecs import KINDS
from vbench.model.params import Params
from vbench.model.plugins.base import Plugin
from vbench.testing.contracts import actions, files, hosts, planned
from vbench.testing.contracts.case import Case, need
from vbench.testing.host import RecordedHost


def check_plugin(
    plugin: Plugin[Any],
    params: Mapping[str, Any] | None = None,
    *,
    output: str | None = None,
    host: RecordedHost | None = None,
    scenario: Mapping[str, Any] | None = None,
) -> None:
    """Raises AssertionError unless the plugin keeps the contract of its kind.

    `params` is its table in a scenario. For a workload, `output` is what its tool printed, and
    for an importer it is a file's text. An action's step returns the host's entry in `answers`, or
    else `output`. On a `StandInHost`, a tuning is also applied and undone.
    `scenario` holds any other tables that it needs, as `plan_trial` takes them.
    """
    kinds = [kind for kind in KINDS.values() if isinstance(plugin, kind)]
    need(len(kinds) == 1, "it must be an object of one kind of plugin")
    need(
        re.fullmatch(r"[a-z0-9][a-z0-9-]*", getattr(plugin, "name", "")),
        "its `name` must be like `my-name`",
    )
    need(type(plugin).__doc__, "it needs a docstring, which `vbench plugin list` shows")
    need(issubclass(plugin.params, Params), "`params` must be a subclass of Params")
    for name, one in plugin.params.model_fields.items():
        need(one.description, f"the parameter `{name}` needs a docstring")
    CONTRACTS[kinds[0]](plugin, Case(params or {}, output, host or RecordedHost(), scenario or {}))


CONTRACTS: dict[type, Callable[[Any, Case], None]] = {
    api.Tuning: planned.tuning,
    api.Workload: planned.workload,
    api.Action: actions.action,
    api.Topology: planned.topology,
    api.Monitor: planned.monitor,
    api.Network: planned.network,
    api.Hypervisor: hosts.hypervisor,
    api.Check: hosts.check,
    api.Rule: hosts.rule,
    api.Storage: hosts.storage,
    api.Backend: hosts.backend,
    api.Report: files.report,
    api.Exporter: files.exporter,
    api.Importer: files.importer,
}
