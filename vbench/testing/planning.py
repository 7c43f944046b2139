"""Plans a small scenario, with the plugin under test, for a recorded host."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any
from unittest import mock

from vbench.hookspecs import KINDS
from vbench.model.plugins.base import Plugin
from vbench.model.spec.trial import TrialSpec
from vbench.plan.planner import Plan, host_roles, make_plan
from vbench.registry import Entry, Registry
from vbench.scenario.edits import merged
from vbench.scenario.loader import Scenario
from vbench.scenario.site import Site, SiteHost
from vbench.scenario.source import Source, Table
from vbench.testing.host import RecordedHost

# One guest with a disk and a NIC, and something to measure.
BASE: Table = {
    "networks": {"lan": {}},
    "guests": {
        "vm": {"memory": "256MiB", "disks": {"test": {}}, "nics": {"data": {"network": "lan"}}}
    },
    "workloads": {"load": {"use": "fio", "on": "vm"}},
}


def registry_with(*plugins: Plugin[Any]) -> Registry:
    registry = Registry.load()
    for plugin in plugins:
        kind = next(kind for kind in KINDS.values() if isinstance(plugin, kind)).__name__.lower()
        registry.entries[kind, plugin.name] = Entry(kind, plugin, "the test", "the test", "")
    return registry


def plan_tables(
    tables: Mapping[str, Any], plugins: Sequence[Plugin[Any]], host: RecordedHost
) -> Plan:
    registry = registry_with(*plugins)
    scenario = Scenario(Source(Path("test.toml"), "", dict(tables)), registry)
    roles = host_roles(scenario)
    granted = SiteHost.model_validate({"tune": True, "reboot": True, "nics": host.site_nics})
    facts = dict.fromkeys(roles, replace(host.facts, memory=None))
    # So that planning asks for no emulator on the tester's machine.
    with mock.patch("platform.machine", return_value=host.facts.architecture):
        made = make_plan(scenario, Site(default=granted, tools=host.site_tools), facts, registry)
    made.refuse_obstacles()
    return made


def plan_trial(
    *plugins: Plugin[Any], host: RecordedHost | None = None, **tables: Mapping[str, Any]
) -> TrialSpec:
    """The trial of a guest `vm` on a host `hv`, with these tables of a scenario laid over it.

    For example: `plan_trial(Ring(), tune={"ring": {"nic": "data"}})`. Raises `InputError` for
    whatever a run would refuse.
    """
    return plan_tables(merged(BASE, tables), plugins, host or RecordedHost()).trials[0]
