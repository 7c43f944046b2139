"""Brings what an earlier release stored into today's form, as it is loaded.

No other module knows an earlier form. The files themselves stay as they are.
"""

import copy
import itertools
import json
import shlex
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from vbench.analysis import recorded, tested
from vbench.analysis.claims.coverage import lacks_of
from vbench.model.results.experiment import Setup, UsedFile
from vbench.model.results.run import RunInfo, WindowRecord
from vbench.model.results.samples import MIGRATION_METRICS
from vbench.model.spec.leaves import leaves, plain
from vbench.model.spec.trial import TrialSpec
from vbench.results.digests import variant_digests
from vbench.scenario.edits import Document
from vbench.scenario.loader import FULL
from vbench.scenario.source import Source, Table
from vbench.scenario.variants import edits_of

# How earlier releases ended the name of a variant's digest, which was of its changes in words.
WORDED_DIGEST = " does here"


def of_info(document: Table) -> Table:
    """run.json."""
    request = dict(document["request"])
    if "search" in request:
        is_tune, is_capacity = request.pop("search"), request.pop("capacity", False)
        request["study"] = "tune" if is_tune else "capacity" if is_capacity else "run"
    if not request and document["command"]:
        request = _options_in(document["command"])
    scenario = document["scenario"]
    if any(name.endswith(WORDED_DIGEST) for name in document["inputs"]):
        scenario = _with_earlier_defaults(scenario)
    files = document["files"] if "files" in document else _uncopied(document)
    return {**document, "request": request, "scenario": scenario, "files": files}


def _uncopied(document: Table) -> list[UsedFile]:
    names = [
        key.removeprefix("the file ") for key in document["inputs"] if key.startswith("the file ")
    ]
    for _, image in _tables(document["scenario"], "images"):
        if isinstance(image.get("files"), dict):
            names += map(str, image["files"].values())
    return [UsedFile(name, omitted="its release kept no copies") for name in dict.fromkeys(names)]


def _options_in(command: str) -> Table:
    """Merged shards kept their `--set` and `--only` only in their command."""
    try:
        pairs = list(itertools.pairwise(shlex.split(command)))
    except ValueError:
        return {}
    options = {"sets": "--set", "only": "--only"}
    return {key: [value for one, value in pairs if one == word] for key, word in options.items()}


def setup_of(info: RunInfo, trials: Sequence[TrialSpec]) -> Setup:
    """For a run that didn't record what was tested. Only raw/ has its workloads' commands."""
    tables = recorded.tables(info)
    document = Document(Source(Path(), "", {}), dict(info.scenario))
    if info.baseline in tables.variants:
        document = document.edited(edits_of(info.baseline, tables.variants))
    owners = [("", document.data), *_tables(document.data, "hosts")]
    owners += _tables(document.data, "guests")
    lacking = next(lacks_of(one) for one in info.variants if one.name == info.baseline)
    tunings = {
        f"{name} on {machine}" if machine else name: {k: plain(v) for k, v in leaves(table)}
        for machine, owner in owners
        for name, table in _tables(owner, "tune")
        if table.get("enabled", True) and name not in lacking
    }
    guests = tested.guests_of(trials, info.baseline)
    return Setup(info.baseline, tunings, guests, (), tested.copy_differences(tables.origin))


def of_window(window: WindowRecord) -> WindowRecord:
    """A line of trials.jsonl."""
    if "migration_start" in window.timing and not window.actions:
        return replace(window, actions={"migration": [one.name for one in MIGRATION_METRICS]})
    return window


def of_trials(data: bytes) -> bytes:
    """resolved.json."""

    def upgraded(table: Table) -> Table:
        if "backing" in table and "iothread" in table:
            table["iothreads"] = table.get("iothreads", 1) if table.pop("iothread") else 0
        if "auto_converge" in table:
            table.setdefault("throttle_if_needed", table["auto_converge"])
        return table

    try:
        return json.dumps(json.loads(data, object_hook=upgraded)).encode()
    except (ValueError, RecursionError):
        return data  # for its reader to say what is wrong with it


def inputs_of(info: RunInfo, trials: Sequence[TrialSpec]) -> Mapping[str, str]:
    """The digests that a resumed run is held to. `trials` are those of resolved.json."""
    inputs = {name: one for name, one in info.inputs.items() if not name.endswith(WORDED_DIGEST)}
    # A search has stored only a few of its trials, so its variants have no digests.
    if len(inputs) < len(info.inputs) and not info.is_search:
        inputs |= variant_digests(info.variants, trials)
    return inputs


def scenario_tables(info: RunInfo) -> Table:
    """For a run without scenario.toml. Its scale has been applied, and has nothing to change."""
    return {**info.scenario, "scales": {} if info.scale == FULL else {info.scale: {}}}


def lasting_flags(info: RunInfo, windows: Sequence[WindowRecord]) -> list[str]:
    """For a run without scenario.toml: the flags that only the file as written could show."""
    if info.scale == FULL and not info.request.get("sets"):
        return []
    flags = windows[0].flags if windows else info.flags
    return [flag for flag in flags if flag in ("shortened", "partial")]


def _with_earlier_defaults(stored: Table) -> Table:
    """Spells out the defaults that have since changed."""
    scenario = copy.deepcopy(stored)
    for name, workload in _tables(scenario, "workloads"):
        plugin = workload.get("use", name)
        if plugin == "stress-ng":
            workload.setdefault("contents", "uniform")
        for _, metric in _tables(workload, "metrics") if plugin == "command" else ():
            if "pattern" in metric:
                metric.setdefault("pick", "last")
            metric.setdefault("decimal", ".")
    for owner in (scenario, *(variant for _, variant in _tables(scenario, "variants"))):
        for name, tuning in _tables(owner, "tune"):
            if tuning.get("use", name) == "auto-converge":
                tuning.setdefault("if_needed", True)
    return scenario


def _tables(owner: Table, section: str) -> Iterator[tuple[str, Table]]:
    entries = owner.get(section)
    if isinstance(entries, dict):
        yield from ((name, one) for name, one in entries.items() if isinstance(one, dict))
