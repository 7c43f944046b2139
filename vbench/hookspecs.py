"""The kinds of plugin, and their hooks. A hook only registers; the engine orders the work."""

from typing import Any

import pluggy

from vbench.model.plugins.action import Action
from vbench.model.plugins.backend import Backend
from vbench.model.plugins.base import Plugin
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

hookimpl = pluggy.HookimplMarker("vbench")
"""The decorator that marks a plugin's function as one of the hooks."""

# Each hook takes no arguments, and returns objects of its class.
KINDS: dict[str, type[Plugin[Any]]] = {
    "vbench_tunings": Tuning,
    "vbench_workloads": Workload,
    "vbench_actions": Action,
    "vbench_hypervisors": Hypervisor,
    "vbench_topologies": Topology,
    "vbench_monitors": Monitor,
    "vbench_checks": Check,
    "vbench_reports": Report,
    "vbench_exporters": Exporter,
    "vbench_storage": Storage,
    "vbench_backends": Backend,
    "vbench_networks": Network,
    "vbench_importers": Importer,
    "vbench_rules": Rule,
}
