"""From a table of a scenario to its plugin and that plugin's parameters."""

from collections.abc import Callable, Mapping
from typing import Any

from vbench.model.errors import InputError, InputErrors, under
from vbench.model.params import MISSING, validate
from vbench.model.plugins.network import Network
from vbench.model.plugins.workload import Workload
from vbench.registry import Registry
from vbench.scenario.tables.file import file_model
from vbench.scenario.tables.plugins import NetworkTable, PluginTable


def configure(
    registry: Registry, kind: Callable[..., Any], name: str, table: PluginTable
) -> tuple[Any, Any]:
    with under(*(("use",) if table.use else ())):
        plugin = registry.get(kind, table.use or name)
    reserved = tuple(field.alias or key for key, field in type(table).model_fields.items())
    return plugin, validate(plugin.params, table.model_extra or {}, reserved)


def check_as_written(data: Mapping[str, Any], registry: Registry) -> None:
    """Refuses a bad value even where a scale or a sweep hides it. They may supply missing ones."""
    faults: list[InputError] = []
    try:
        file = validate(file_model(registry), data)
    except InputError as error:
        faults.append(error)
    else:
        for name, table in file.workloads.items():
            try:
                if table.use or name in registry.all(Workload):
                    configure(registry, Workload, name, table)
            except InputError as error:
                faults.append(error.under("workloads", name))
        for name, network in file.networks.items():
            try:
                if "kind" in network.model_fields_set:
                    configure_network(registry, network)
            except InputError as error:
                faults.append(error.under("networks", name))
    problems = [p for fault in faults for p in fault.problems() if p.message != MISSING]
    if problems:
        raise InputErrors(problems)


def configure_network(registry: Registry, table: NetworkTable) -> tuple[Network[Any], Any]:
    with under("kind"):
        plugin: Network[Any] = registry.get(Network, table.kind)
    reserved = tuple(NetworkTable.model_fields)
    return plugin, validate(plugin.params, table.model_extra or {}, reserved)
