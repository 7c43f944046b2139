"""Finds what to go on with in a stored run: its scenario, and what its user has allowed."""

import contextlib
import shlex
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from vbench.campaign.request import Request
from vbench.campaign.resumed import inputs
from vbench.campaign.stored_scenario import stored_scenario
from vbench.model.errors import InputError
from vbench.model.results.run import RunInfo
from vbench.registry import Registry
from vbench.results.directory import RunDirectory
from vbench.scenario.loader import Scenario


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
    """The run's own. Its user is told if the file that it came from has since changed."""
    is_own, file = directory.is_own(info), Path(request.scenario)
    scenario = stored_scenario(directory, info, replace(request, scale=None), registry, is_own)
    if is_own and file.is_absolute() and not request.reproduces:
        with contextlib.suppress(InputError):
            if inputs.differ(request.load_scenario(registry), scenario):
                say(f"{file} has changed. The run goes on with the scenario as it was.")
    return scenario
