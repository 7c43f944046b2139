"""Merges the shards of one run, and refuses directories that aren't."""

import os
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from vbench.model.errors import InputError
from vbench.model.results.run import RunInfo
from vbench.results.directory import FILES, RESOLVED, SCENARIO, RunDirectory

# These name one machine among identical ones, or vary from boot to boot.
OWN = ("hostname", "memory")
IDENTIFIERS = re.compile(r"UUID=\S+|\S*by-(?:id|uuid)/\S+|, bus: [^,]*|\([^()]*\)")


def _likeness(info: RunInfo) -> dict[str, object]:
    """All that the shards of one run have in common."""
    hosts = {
        f"the {key} of {role}": IDENTIFIERS.sub("", text)
        if key.startswith(("kernel command", "disk ", "NIC "))
        else text
        for role, environment in info.hosts.items()
        for key, text in environment.items()
        if key not in OWN
    }
    return {
        "the number of shards": info.shard[1],
        "the seed": info.seed,
        "the scale": info.scale,
        "--set": info.request.get("sets"),
        "--only": info.request.get("only"),
        "--iterations": info.extended_to,
        **info.inputs,
        **{f"the plugin {one.name}": one for one in info.plugins if one.is_required},
        **{f"the parameter {key}": values for key, values in info.parameter_values().items()},
        **{
            f"a package in the image {name}": image["packages"]
            for name, image in info.images.items()
        },
        "vbench's version": info.versions.get("vbench"),
        **hosts,
    }


def merge(folders: Sequence[Path], out: Path | None) -> Path:
    """Writes a run directory whose raw files stay where they are."""
    runs = {folder: RunDirectory(folder).read() for folder in folders}
    seen: dict[int, Path] = {}
    for folder in folders:
        info, first = runs[folder].info, runs[folders[0]].info
        if not info.shard:
            hint = "Only runs made with --shard are merged. For others, use `vbench compare`."
            raise InputError(f"{folder} is not a shard", hint)
        ours, theirs = _likeness(info), _likeness(first)
        for what in (what for what in ours | theirs if ours.get(what) != theirs.get(what)):
            raise InputError(f"{folder} doesn't belong with {folders[0]}: {what} differs")
        if info.shard[0] in seen:
            raise InputError(f"{seen[info.shard[0]]} and {folder} are both shard {info.shard[0]}")
        seen[info.shard[0]] = folder
    infos = [runs[folder].info for _, folder in sorted(seen.items())]
    done = {info.shard[0] for info in infos if info.status == "done"}
    lacking = ", ".join(str(n) for n in range(1, first.shard[1] + 1) if n not in done)
    # Each shard calls itself partial. Whether the whole is, its windows say.
    flags = [flag for run in runs.values() for window in run.windows for flag in window.flags]
    if lacking:
        flags.append("partial")
    sources = (
        f"shard {i.shard[0]} on {'+'.join(h.get('hostname', '?') for h in i.hosts.values())}"
        for i in infos
    )
    notes = [*first.notes, f"Merged from {', '.join(sources)}."]
    merged = RunDirectory.create(out, f"{first.name}-merged")
    merged.write_info(
        replace(
            infos[0],
            status="incomplete" if lacking else "done",
            error="",
            flags=list(dict.fromkeys(flags)),
            started=min(info.started for info in infos),
            finished=max(info.finished for info in infos),
            command=re.sub(r" --shard \S+", "", first.command),
            notes=[*notes, f"Shards missing or unfinished: {lacking}."] if lacking else notes,
            request={key: first.request[key] for key in ("sets", "only")},
            looks=max((info.looks for info in infos), key=len),
            shard=(),
        )
    )
    windows = [
        replace(window, raw=os.path.relpath(folder / window.raw, merged.path))
        for folder, run in runs.items()
        for window in run.windows
    ]
    merged.append(*sorted(windows, key=lambda window: window.iteration))
    source = RunDirectory(folders[0])
    for name in (*filter(source.folder.has, (RESOLVED, SCENARIO)), *source.folder.names_in(FILES)):
        merged.folder.write(name, source.read_file(name))
    if original := runs[folders[0]].original:
        merged.write_original(original)
    return merged.path
