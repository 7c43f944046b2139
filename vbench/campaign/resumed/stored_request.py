"""Finds what to go on with in a stored run: its scenario, and what its user has allowed."""

import contextlib
import shlex
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from vbench.campaign.request import Request
from vbench.campaign.resumed import inputs
from vbench.locations import bundled
from vbench.model.errors import InputError
from vbench.model.results.run import RunInfo
from vbench.registry import Registry
from vbench.results import upgrade
from vbench.results.directory import SCENARIO, RunDirectory
from vbench.scenario.loader import Scenario
from vbench.scenario.source import Source


def request_for(directory: RunDirectory, info: RunInfo, given: Request) -> Request:
    """The run's request. Its site, plugins, grants and paths count only in the user's own run.

    `given` has those that the user names now.
    """
    stored = Request.from_stored(info.request)
    if not directory.is_own(info):
        _refuse_unless_given(stored, given, directory.path)
        stored = replace(stored, site=None, lab=False, tune_host=False, allow_paths=(), plugins=())
    hosts = given if given.site or given.lab else stored
    return replace(
        stored,
        site=hosts.site,
        lab=hosts.lab,
        tune_host=given.tune_host or stored.tune_host,
        allow_paths=[*stored.allow_paths, *given.allow_paths],
        plugins=given.plugins or stored.plugins,
    )


def _refuse_unless_given(stored: Request, given: Request, path: Path) -> None:
    had, has = stored.permissions(), given.permissions()
    lacking = [option for option in had if option not in has]
    if lacking:
        words = [word for own in (had | has).values() for word in own]
        raise InputError(
            f"{path} was made with {', '.join(lacking)}, and vbench takes that from no run"
            " but one that you began here and that is unchanged",
            "A site or a plugin can run any program. If you trust what this names, give it"
            f" yourself: {shlex.join(['vbench', 'resume', str(path), *words])}",
        )


def scenario_of(
    directory: RunDirectory,
    info: RunInfo,
    request: Request,
    registry: Registry,
    say: Callable[[str], None],
) -> Scenario:
    """The scenario as the run stored it, whatever has become of its file."""
    text, is_own = directory.read_scenario(), directory.is_own(info)
    if text is None:
        source = Source(directory.path / SCENARIO, "", upgrade.scenario_tables(info))
    else:
        source = Source.parse(directory.path / SCENARIO, text)
    # The run has the text of its summary already.
    report = source.data.get("report")
    if isinstance(report, dict):
        report = {key: value for key, value in report.items() if key != "summary"}
        source = replace(source, data={**source.data, "report": report})
    scenario = Scenario(source, registry, info.scale, request.sets)
    file = Path(request.scenario)
    scenario.name = info.name
    scenario.folder = file.parent if file.is_absolute() else bundled("scenarios")
    scenario.reads_own_folder = is_own or not file.is_absolute()
    if is_own and file.is_absolute():
        with contextlib.suppress(InputError):
            if inputs.differ(request.load_scenario(registry), scenario):
                say(f"{file} has changed. The run goes on with the scenario as it was.")
    return scenario
