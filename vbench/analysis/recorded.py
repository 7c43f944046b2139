"""What the analysis reads from the scenario that a run recorded. Bare samples have none."""

from pydantic import ConfigDict

from vbench.model.params import Params, validate
from vbench.model.results.claims import Claim
from vbench.model.results.run import RunInfo
from vbench.scenario.tables.reporting import CompareTable, OriginTable, ReportTable, SourceTable
from vbench.scenario.tables.run import Iterations, RunTable
from vbench.scenario.tables.variations import SweepTable, VariantTable


class Recorded(Params):
    """The tables that the analysis and the reports read."""

    model_config = ConfigDict(extra="ignore")

    source: SourceTable = SourceTable.model_construct(title="")
    origin: OriginTable | None = None
    compare: CompareTable | None = None
    run: RunTable = RunTable.model_construct()
    workloads: dict[str, object] = {}
    sweep: dict[str, SweepTable] = {}
    variants: dict[str, VariantTable] = {}
    claims: list[Claim] = []
    report: ReportTable = ReportTable.model_construct()


def check(info: RunInfo) -> None:
    """Raises an InputError with the key, if the functions below would."""
    validate(Recorded, info.scenario)


def origin(info: RunInfo) -> OriginTable | None:
    return validate(Recorded, info.scenario).origin


def second_run(info: RunInfo) -> str | None:
    table = validate(Recorded, info.scenario).compare
    return table.second if table else None


def iteration_rule(info: RunInfo) -> Iterations:
    return validate(Iterations, info.scenario.get("run", {}).get("iterations", {}))


def measure(info: RunInfo) -> float | None:
    """`run.measure` in seconds, unless the tools run to completion."""
    table = validate(RunTable, info.scenario.get("run", {}))
    return None if isinstance(table.measure, str) else table.measure


def report_table(info: RunInfo) -> ReportTable:
    return validate(ReportTable, info.scenario.get("report", {}))


def claims(info: RunInfo) -> list[Claim]:
    return [validate(Claim, raw) for raw in info.scenario.get("claims", ())]


def sweeps(info: RunInfo) -> dict[str, SweepTable]:
    return {name: validate(SweepTable, raw) for name, raw in info.scenario.get("sweep", {}).items()}


def variants(info: RunInfo) -> dict[str, VariantTable]:
    tables = info.scenario.get("variants", {})
    return {name: validate(VariantTable, raw) for name, raw in tables.items()}


def compared_axes(info: RunInfo) -> list[str]:
    """A search has one winner for all of a sweep's points, so it ranks none of them."""
    if info.is_search:
        return []
    return [name for name, table in sweeps(info).items() if table.compare]
