"""Plans, runs and loads benchmarks from Python, as the command line does.

The arguments have the names of the commands' options. Expected failures raise
`vbench.api.VbenchError`. Nothing is printed: pass `say=print` to follow a run.
"""

import json
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path

from vbench.campaign.listeners import Lines
from vbench.campaign.planned_run import PlannedRun
from vbench.campaign.reproducing import reproducing_campaign
from vbench.campaign.request import Request
from vbench.campaign.running import Campaign, new_campaign, resumed_campaign
from vbench.campaign.stored_run import StoredRun
from vbench.registry import Registry
from vbench.results.reading import read_run

__all__ = ["PlannedRun", "StoredRun", "load", "plan", "reproduce", "resume", "run"]

PathName = str | os.PathLike[str]
Paths = PathName | Iterable[PathName]
Sets = str | Iterable[str] | Mapping[str, object]


def plan(
    scenario: PathName,
    *,
    scale: str | None = None,
    sets: Sets = (),
    only: str | Iterable[str] = (),
    site: PathName | None = None,
    lab: bool = False,
    tune_host: bool = False,
    allow_paths: Paths = (),
    plugins: Paths = (),
    host_topology: PathName | None = None,
    say: Callable[[str], None] | None = None,
) -> PlannedRun:
    """Works out what a run would do. It reads the hosts, and changes nothing.

    `scenario` is a path or the name of a bundled scenario. `sets` holds texts such as
    `"run.iterations=3"`, or maps dotted keys to values.
    """
    request = _request(scenario, scale, sets, only, site, lab, tune_host, allow_paths, plugins)
    lines = Lines(say)
    loaded = request.load_scenario(Registry.load(request.plugins, lines.say))
    made = request.dry_plan(loaded, lines.say, _path(host_topology))
    if any(obstacle.spoils_plan for obstacle in made.obstacles):
        made.refuse_obstacles()
    return PlannedRun(made)


def run(
    scenario: PathName,
    *,
    scale: str | None = None,
    sets: Sets = (),
    only: str | Iterable[str] = (),
    site: PathName | None = None,
    lab: bool = False,
    tune_host: bool = False,
    allow_paths: Paths = (),
    plugins: Paths = (),
    out: PathName | None = None,
    seed: int | None = None,
    profile: bool = False,
    say: Callable[[str], None] | None = None,
) -> StoredRun:
    """Runs a scenario, writes its directory and reports, and returns it as `load` would.

    The hosts are restored before it returns or raises. An invalid window or a failed gate raises
    nothing: look at `is_whole` and `summary.failed_gates`.
    """
    request = _request(scenario, scale, sets, only, site, lab, tune_host, allow_paths, plugins)
    lines = Lines(say)
    request = replace(request, profile=profile)
    return _carry_out(new_campaign(request, _path(out), seed, lines.say), lines)


def resume(
    directory: PathName,
    *,
    iterations: int | None = None,
    site: PathName | None = None,
    lab: bool = False,
    tune_host: bool = False,
    allow_paths: Paths = (),
    plugins: Paths = (),
    say: Callable[[str], None] | None = None,
) -> StoredRun:
    """Runs what a run still lacks, or goes on until it has that many `iterations` in all.

    A run that you began keeps its options. Another's must be given them again.
    """
    lines = Lines(say)
    given = _request("", None, (), (), site, lab, tune_host, allow_paths, plugins)
    campaign = resumed_campaign(Path(directory), iterations, given, lines.say)
    return _carry_out(campaign, lines) if campaign else load(directory)


def reproduce(
    original: PathName,
    *,
    scale: str | None = None,
    sets: Sets = (),
    only: str | Iterable[str] = (),
    site: PathName | None = None,
    lab: bool = False,
    tune_host: bool = False,
    allow_paths: Paths = (),
    plugins: Paths = (),
    out: PathName | None = None,
    seed: int | None = None,
    say: Callable[[str], None] | None = None,
) -> StoredRun:
    """Runs the experiment of a run directory or an archive. See `summary.reproduction`."""
    given = _request("", scale, sets, only, site, lab, tune_host, allow_paths, plugins)
    lines = Lines(say)
    with reproducing_campaign(Path(original), given, _path(out), seed, lines.say) as campaign:
        return _carry_out(campaign, lines)


def load(path: PathName, *, plugins: Paths = ()) -> StoredRun:
    """Reads a run directory, its archive, or a file that an importer knows, such as a CSV."""
    return StoredRun(Path(path), read_run(Path(path), Registry.load(_paths(plugins))))


def _carry_out(campaign: Campaign, listener: Lines) -> StoredRun:
    outcome = campaign.run(listener)
    if outcome.failure:
        outcome.failure.add_note(f"The finished windows are kept in {outcome.path}.")
        raise outcome.failure
    if outcome.was_interrupted:
        raise KeyboardInterrupt
    assert outcome.stored
    return outcome.stored


def _request(
    scenario: PathName,
    scale: str | None,
    sets: Sets,
    only: str | Iterable[str],
    site: PathName | None,
    lab: bool,
    tune_host: bool,
    allow_paths: Paths,
    plugins: Paths,
) -> Request:
    return Request(
        scenario=os.fspath(scenario),
        scale=scale,
        sets=list(_assignments(sets)) if isinstance(sets, Mapping) else _texts(sets),
        only=_texts(only),
        site=_path(site),
        lab=lab,
        tune_host=tune_host,
        allow_paths=_paths(allow_paths),
        plugins=_paths(plugins),
    )


def _assignments(values: Mapping[str, object], prefix: str = "") -> Iterator[str]:
    for key, value in values.items():
        if isinstance(value, Mapping):
            yield from _assignments(value, f"{prefix}{key}.")
        else:
            # JSON spells text, numbers, truth values and lists of them as TOML does.
            yield f"{prefix}{key}={json.dumps(value, ensure_ascii=False, default=str)}"


def _texts(given: str | Iterable[str]) -> list[str]:
    return [given] if isinstance(given, str) else list(given)


def _path(given: PathName | None) -> Path | None:
    return None if given is None else Path(given)


def _paths(given: Paths) -> list[Path]:
    return [Path(given)] if isinstance(given, str | os.PathLike) else list(map(Path, given))
