"""What the analysis reads from the scenario that a run recorded. Bare samples have none."""

from pydantic import ConfigDict

from vbench.model.params import Params, validate
from vbench.model.results.claims import Claim
from vbench.model.results.run import RunInfo
from vbench.scenario.tables.reporting import CompareTable, OriginTable, ReportTable, SourceTable
from vbench.scenario.tables.run import RunTable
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


def tables(info: RunInfo) -> Recorded:
    """Raises an InputError with the key, if the record is damaged."""
    return validate(Recorded, info.scenario)


def compared_axes(info: RunInfo) -> list[str]:
    """A search has one winner for all of a sweep's points, so it ranks none of them."""
    if info.is_search:
        return []
    return [name for name, table in tables(info).sweep.items() if table.compare]
