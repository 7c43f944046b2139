"""The top level of a scenario, which gathers its tables."""

from typing import Any, Literal

from vbench.model.params import Name, Params
from vbench.model.results.claims import Claim
from vbench.scenario.migration import MigrationTable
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
    migration: MigrationTable | None = None
    tune: dict[str, TuningTable] = {}
    sweep: dict[Name, SweepTable] = {}
    variants: dict[str, VariantTable] = {}
    claims: list[Claim] = []
    compare: CompareTable | None = None
    search: SearchTable = SearchTable.model_construct()
    capacity: CapacityTable | None = None
    report: ReportTable = ReportTable.model_construct()
    scales: dict[str, dict[str, Any]] = {}
