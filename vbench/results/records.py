"""Builds a run's record from its stored form, and refuses one that doesn't hold together."""

import json
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from vbench.analysis import recorded
from vbench.model.errors import InputError, Key
from vbench.model.results.run import CpuMap, RunInfo, VariantInfo, WindowRecord
from vbench.model.units import MAX_VALUE
from vbench.results import schema, upgrade
from vbench.results.stored import FORMAT, damaged, parse, with_printable_text

NUMBER = r"\d+(\.\d+)?(e[+-]?\d+)?"


def info_from(data: bytes, path: Path) -> RunInfo:
    if parse(schema.StoredVersion, data, path)["format"] > FORMAT:
        raise InputError(f"{path} is from a newer vbench", "Upgrade vbench to read it.")
    stored = upgrade.of_info(parse(schema.StoredInfo, data, path))
    variants = [VariantInfo(**variant) for variant in stored["variants"]]
    info = RunInfo(**{**stored, "variants": variants})
    kind: Any = schema.StoredRequest
    if info.request.keys() <= schema.StoredExperiment.__annotations__.keys():
        kind = schema.StoredExperiment
    info = replace(info, request=parse(kind, json.dumps(info.request).encode(), path, ("request",)))
    if info.search:
        _check_search(info, path)
    try:
        recorded.tables(info)
    except InputError as error:
        first = error.problems()[0]
        raise damaged(path, ("scenario", *first.key), first.message) from None
    if fault := _contradiction(info):
        raise damaged(path, *fault)
    return info


def _check_search(info: RunInfo, path: Path) -> None:
    found = parse(schema.StoredSearch, json.dumps(info.search).encode(), path, ("search",))
    figures = [found["change"], *(choice["share"] for choice in found["kept"])]
    if ("per" in found) != ("policy" in found):
        raise damaged(path, ("search",), "it needs both `per` and `policy`")
    if found["confirmed"] and None in figures and "policy" not in found:
        raise damaged(path, ("search",), "it is confirmed, and lacks its figures")


def _contradiction(info: RunInfo) -> tuple[Key, str] | None:
    parents = {variant.name: variant.parent for variant in info.variants}
    if info.baseline not in parents:
        return ("baseline",), f"there is no variant `{info.baseline}`"
    for index, variant in enumerate(info.variants):
        ancestor = variant.parent
        for _ in parents:
            ancestor = parents.get(ancestor) if ancestor is not None else None
        if ancestor is not None:
            return ("variants", index, "parent"), "the variants' parents go in a circle"
    if info.shard and not (len(info.shard) == 2 and 1 <= info.shard[0] <= info.shard[1] < 10**6):
        return ("shard",), "it names no part of a whole"
    if info.command and "vbench" not in info.versions:
        return ("versions", "vbench"), "this key is missing"
    for index, cpu_map in enumerate(info.cpu_maps):
        if not _is_whole(cpu_map):
            return ("cpu_maps", index), "a node lacks its number or its CPUs"
    return None


def _is_whole(cpu_map: CpuMap) -> bool:
    has_cpus = all(any(core for cache in node for core in cache) for node in cpu_map.nodes)
    return has_cpus and 0 < len(cpu_map.nodes) == len(cpu_map.node_numbers)


def window_from(line: bytes, place: str) -> WindowRecord:
    window = WindowRecord(**parse(schema.StoredWindow, with_printable_text(line), place))
    window = upgrade.of_window(window)
    if window.timing and not {"skew", "overlap"} <= window.timing.keys():
        raise damaged(place, ("timing",), "it needs both `skew` and `overlap`")
    for index, histogram in enumerate(window.histograms):
        if histogram["bins"] and not any(count for _, count in histogram["bins"]):
            raise damaged(place, ("histograms", index, "bins"), "every count is zero")
    if not window.valid:
        return window
    # A tool can print such a figure, and then it costs its window and not the whole run.
    for sample in window.samples:
        if abs(sample["value"]) > MAX_VALUE:
            reason = f"{sample['metric']} is {sample['value']:g}, which is too large to analyse"
            return replace(window, valid=False, reason=reason)
    return window


def check_belongs(window: WindowRecord, info: RunInfo, place: str) -> None:
    """A search names its variants, and the loads that it tried, only when it ends."""
    is_known = any(variant.name == window.variant for variant in info.variants)
    if not is_known and not info.is_search:
        raise damaged(place, ("variant",), f"run.json has no variant `{window.variant}`")
    for axis, label in window.params.items():
        is_load = info.seeks_capacity and axis in info.axes and re.fullmatch(NUMBER, label)
        if label not in info.axes.get(axis, ()) and not is_load:
            raise damaged(place, ("params", axis), f"run.json has no point {axis}={label}")


def with_loads(info: RunInfo, windows: Sequence[WindowRecord]) -> RunInfo:
    """The record of a search for capacity, with every value that its windows had."""
    axes = dict(info.axes)
    for axis, labels in info.axes.items():
        tried = {*labels, *(window.params[axis] for window in windows if axis in window.params)}
        if len(tried) > len(labels) and all(re.fullmatch(NUMBER, label) for label in tried):
            axes[axis] = sorted(tried, key=float)
    return replace(info, axes=axes)
