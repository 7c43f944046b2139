"""The hooks: one for each kind of plugin. They only register; the engine orders the work."""

from collections.abc import Iterable
from typing import Any

import pluggy

from vbench.model.checks import Check
from vbench.model.exports import Exporter
from vbench.model.hypervisor import Hypervisor
from vbench.model.monitors import Monitor
from vbench.model.plugins import Report, Topology, Tuning, Workload

hookspec = pluggy.HookspecMarker("vbench")
hookimpl = pluggy.HookimplMarker("vbench")


@hookspec
def vbench_tunings() -> Iterable[Tuning[Any]]:
    """Returns tunings, which a scenario names under `tune`."""
    return ()


@hookspec
def vbench_workloads() -> Iterable[Workload[Any]]:
    """Returns workloads, which a scenario names in a workload's `use`."""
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
