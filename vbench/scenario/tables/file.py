"""The top level of a scenario, which gathers its tables."""

import functools
from typing import Any, Literal

from pydantic import Field, create_model

from vbench.model.errors import InputError
from vbench.model.params import Name, Params
from vbench.model.plugins.action import Action, ActionParams
from vbench.model.results.claims import Claim
from vbench.registry import Registry
from vbench.scenario.tables.capacity import CapacityTable
from vbench.scenario.tables.machines import CpuTable, GuestTable, HostTable, ImageTable
from vbench.scenario.tables.plugins import NetworkTable, PluginTable, TuningTable, WorkloadTable
from vbench.scenario.tables.reporting import CompareTable, OriginTable, ReportTable, SourceTable
from vbench.scenario.tables.run import RunTable
from vbench.scenario.tables.search import SearchTable
from vbench.scenario.tables.variations import SweepTable, VariantTable


class ScenarioFile(Params):
    """A vbench scenario: what to measure."""

    format: Literal[1] = 1
    """The version of this format."""
    title: str = ""
    """The report's heading."""
    default_scale: str = "full"
    """The scale that runs without `--scale`."""
    source: SourceTable | None = None
    origin: OriginTable | None = None
    run: RunTable = RunTable.model_construct()
    hosts: dict[Name, HostTable] = {}
    topology: PluginTable | None = None
    networks: dict[Name, NetworkTable] = {}
    monitors: dict[str, PluginTable] = {}
    cpus: dict[Name, CpuTable] = {}
    images: dict[Name, ImageTable] = {}
    guests: dict[Name, GuestTable] = {}
    workloads: dict[Name, WorkloadTable] = {}
    tune: dict[str, TuningTable] = {}
    sweep: dict[Name, SweepTable] = {}
    variants: dict[str, VariantTable] = {}
    claims: list[Claim] = []
    compare: CompareTable | None = None
    search: SearchTable = SearchTable.model_construct()
    capacity: CapacityTable | None = None
    report: ReportTable = ReportTable.model_construct()
    scales: dict[str, dict[str, Any]] = {}

    def actions(self) -> dict[str, ActionParams]:
        """The actions' tables that it has, by their plugins' names. Some may be switched off."""
        tables = {field.alias: getattr(self, key) for key, field in type(self).model_fields.items()}
        return {name: one for name, one in tables.items() if name and isinstance(one, ActionParams)}


def file_model(registry: Registry) -> type[ScenarioFile]:
    """`ScenarioFile`, with a table for each action that is loaded."""
    actions: dict[str, Action[Any]] = registry.all(Action)
    for name in actions.keys() & ScenarioFile.model_fields.keys():
        raise InputError(f"an action can't be called `{name}`, as a scenario's own table is")
    tables: tuple[tuple[str, Any], ...] = tuple((n, one.params) for n, one in actions.items())
    return _with_tables(tables)


@functools.cache
def _with_tables(tables: tuple[tuple[str, Any], ...]) -> type[ScenarioFile]:
    # By an alias, since a plugin's name need not be fit for an attribute.
    fields: dict[str, Any] = {
        f"action_{number}": (params | None, Field(None, alias=name))
        for number, (name, params) in enumerate(tables)
    }
    return create_model(
        "ScenarioFile", __base__=ScenarioFile, __doc__=ScenarioFile.__doc__, **fields
    )
