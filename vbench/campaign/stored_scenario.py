"""The scenario as a run stored it, whatever has become of its file."""

from dataclasses import replace
from pathlib import Path

from vbench.campaign.request import Request
from vbench.locations import bundled
from vbench.model.results.run import RunInfo
from vbench.registry import Registry
from vbench.results import upgrade
from vbench.results.directory import FILES, INFO, SCENARIO, RunDirectory
from vbench.scenario.loader import Scenario
from vbench.scenario.source import Source


def stored_scenario(
    directory: RunDirectory, info: RunInfo, request: Request, registry: Registry, is_trusted: bool
) -> Scenario:
    """Unless it `is_trusted`, the user must allow any file that the run has no copy of."""
    text = directory.read_scenario()
    if text is None:
        source = Source(directory.path / INFO, "", upgrade.scenario_tables(info))
    else:
        source = Source.parse(directory.path / SCENARIO, text)
    # A resumed run has the author's summary already, and in a reproduction it would be false.
    report = source.data.get("report")
    if isinstance(report, dict):
        report = {key: value for key, value in report.items() if key != "summary"}
        source = replace(source, data={**source.data, "report": report})
    sets = [text for text in request.sets if not _names_summary(text, info)]
    scenario = Scenario(source, registry, request.scale or info.scale, sets)
    scenario.name = info.name
    scenario.copies = scenario.folder = directory.path.resolve() / FILES
    if "scenario" in info.request and not info.request.get("reproduces"):
        file = Path(info.request["scenario"])
        scenario.folder = file.parent if file.is_absolute() else bundled("scenarios")
        scenario.reads_own_folder = is_trusted or not file.is_absolute()
    return scenario


def _names_summary(assignment: str, info: RunInfo) -> bool:
    is_stored = assignment in info.request.get("sets", ())
    return is_stored and assignment.partition("=")[0].strip() == "report.summary"
