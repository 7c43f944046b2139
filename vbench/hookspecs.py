"""The hooks: one for each kind of plugin. They only register; the engine orders the work."""

from collections.abc import Iterable
from typing import Any

import pluggy

from vbench.model.plugins.action import Action
from vbench.model.plugins.check import Check
from vbench.model.plugins.exporter import Exporter
from vbench.model.plugins.hypervisor import Hypervisor
from vbench.model.plugins.importer import Importer
from vbench.model.plugins.monitor import Monitor
from vbench.model.plugins.network import Network
from vbench.model.plugins.report import Report
from vbench.model.plugins.rule import Rule
from vbench.model.plugins.storage import Storage
from vbench.model.plugins.topology import Topology
from vbench.model.plugins.tuning import Tuning
from vbench.model.plugins.workload import Workload

hookspec = pluggy.HookspecMarker("vbench")
hookimpl = pluggy.HookimplMarker("vbench")
"""The decorator that marks a plugin's function as one of the hooks."""


@hookspec
def vbench_tunings() -> Iterable[Tuning[Any]]:
    """Returns tunings, which a scenario names under `tune`."""
    return ()


@hookspec
def vbench_workloads() -> Iterable[Workload[Any]]:
    """Returns workloads, which a scenario names in a workload's `use`."""
    return ()


@hookspec
def vbench_actions() -> Iterable[Action[Any]]:
    """Returns actions, each of which a scenario asks for with a table of its name."""
    return ()


@hookspec
def vbench_hypervisors() -> Iterable[Hypervisor]:
    """Returns hypervisors, which a host names in `hypervisor`."""
    return ()


@hookspec
def vbench_reports() -> Iterable[Report]:
    """Returns reports, which turn a finished run into files."""
    return ()


@hookspec
def vbench_checks() -> Iterable[Check]:
    """Returns checks, which `vbench doctor` runs on each host."""
    return ()


@hookspec
def vbench_topologies() -> Iterable[Topology[Any]]:
    """Returns topologies, which a scenario names in `topology.use`."""
    return ()


@hookspec
def vbench_monitors() -> Iterable[Monitor[Any]]:
    """Returns monitors, whose counters are read at the edges of each window."""
    return ()


@hookspec
def vbench_exporters() -> Iterable[Exporter]:
    """Returns exporters, which `vbench export` asks for a variant in their formats."""
    return ()


@hookspec
def vbench_storage() -> Iterable[Storage[Any]]:
    """Returns kinds of storage, each of which a site's disk can name as a key."""
    return ()


@hookspec
def vbench_networks() -> Iterable[Network[Any]]:
    """Returns kinds of network, which a scenario names in a network's `kind`."""
    return ()


@hookspec
def vbench_importers() -> Iterable[Importer]:
    """Returns importers, which read the files that `vbench report` and `compare` are given."""
    return ()


@hookspec
def vbench_rules() -> Iterable[Rule]:
    """Returns rules, by which `vbench audit` judges a user's VM."""
    return ()
