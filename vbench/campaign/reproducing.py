"""Sets up the experiment of another run again. All that the run names is a stranger's."""

import contextlib
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

from vbench.analysis.across_runs.reproduction import count_findings
from vbench.campaign.request import Request
from vbench.campaign.resumed.as_begun import RunAsBegun
from vbench.campaign.running import Campaign
from vbench.campaign.stored_scenario import stored_scenario
from vbench.model.errors import InputError, InputErrors
from vbench.model.results.experiment import OWN_PACKAGE, UsedPlugin
from vbench.model.results.run import RunInfo
from vbench.model.units import counted
from vbench.registry import Registry
from vbench.results import archive, upgrade
from vbench.results.directory import RunDirectory, check_destination
from vbench.results.reading import read_directory
from vbench.studies.catalogue import STUDIES

TRUST = "A plugin can run any program, so take it only from someone you trust."


@contextlib.contextmanager
def reproducing_campaign(
    source: Path, given: Request, out: Path | None, seed: int | None, say: Callable[[str], None]
) -> Iterator[Campaign]:
    """`given` has the user's own options. No site, plugin, grant or path comes from the run."""
    check_destination(out)
    with archive.opened(source) as path:
        registry, directory = Registry.load(given.plugins, say), RunDirectory(path)
        original = replace(read_directory(path), original=None, profiles={})
        info = original.info
        _check_plugins(info, given, registry, say)
        request = _request(source, info, given)
        is_as_written = directory.read_scenario() is not None
        if not is_as_written and request.scale != info.scale:
            message = f"--scale {request.scale}: the run holds its scenario only at {info.scale}"
            raise InputError(message, "Leave --scale out, and change what you need with --set.")
        scenario = stored_scenario(directory, info, request, registry, is_trusted=False)
        seed = info.seed or 0 if seed is None else seed
        request.check_shard(scenario, seed)
        flags = [] if is_as_written else upgrade.lasting_flags(info, original.windows)
        findings = counted(count_findings(original), "finding")
        say(f"Reproducing {info.name} of {info.started[:10]}, which has {findings} to test")
        as_begun = RunAsBegun(flags, (), info.is_search, {})
        yield Campaign(request, scenario, seed, out, as_begun=as_begun, original=original)


def _request(source: Path, info: RunInfo, given: Request) -> Request:
    if info.study not in STUDIES:
        message = f"{source} was made by `vbench {info.study}`, which this vbench lacks"
        raise InputError(message, "Upgrade vbench.")
    if info.is_search and given.shard:
        raise InputError("--shard: the original is a search, which can't be divided")
    if info.study == "tune" and (given.only or given.profile):
        raise InputError("the original is a search for tunings", "Give no --only or --profile.")
    scale, sets = given.scale or info.scale, list(info.request.get("sets", ()))
    if info.extended_to and scale == info.scale:
        sets.append(f"run.iterations={info.extended_to}")
    return replace(
        given,
        scenario=str(source),
        scale=scale,
        sets=[*sets, *given.sets],
        only=given.only or info.request.get("only", ()),
        study=info.study,
        reproduces=True,
    )


def _check_plugins(
    info: RunInfo, given: Request, registry: Registry, say: Callable[[str], None]
) -> None:
    if not info.plugins and info.request.get("plugins") and not given.plugins:
        names = ", ".join(Path(path).name for path in info.request["plugins"])
        hint = f"Get that from the run's author, and name it with --plugin. {TRUST}"
        raise InputError(f"the run was made with the plugins of {names}", hint)
    missing = []
    for used in (one for one in info.plugins if one.is_required):
        entry = registry.entries.get((used.kind, used.name))
        # A built-in plugin of the same name would be another experiment.
        if entry is None or (entry.package == OWN_PACKAGE and used.package != OWN_PACKAGE):
            message = f"the run needs the {used.kind} plugin `{used.name}`, from {used.release}"
            missing.append(InputError(message, _how_to_get(used)))
        elif entry.package == used.package and entry.version != used.version:
            say(f"The original had `{used.name}` from {used.release}. You have {entry.version}.")
    if missing:
        raise InputErrors(missing)


def _how_to_get(used: UsedPlugin) -> str:
    if used.package == OWN_PACKAGE:
        return f"Install {used.release}."
    if not used.version:
        return f"Get {used.package} from the run's author, and name it with --plugin. {TRUST}"
    return (
        f"Install the Python package {used.package}=={used.version} beside vbench, or name its"
        f" folder with --plugin. {TRUST}"
    )
