"""What differs between the circumstances of two runs."""

import sys
from collections.abc import Iterator, Mapping
from typing import Any

from vbench.model.results.run import RunInfo

ABSENT = "-"


def _leaves(value: Any, path: str) -> Iterator[tuple[str, str]]:
    if isinstance(value, Mapping):
        for key, inner in value.items():
            yield from _leaves(inner, f"{path} {key}")
    else:
        yield path.strip(), str(value)


def circumstances(info: RunInfo) -> dict[str, str]:
    """Bare samples record nothing but their flags."""
    flags = {"flags": " ".join(info.flags) or ABSENT}
    if not info.hosts:
        return flags
    images = {label: image["packages"] for label, image in info.images.items()}
    scenario = {key: value for key, value in info.scenario.items() if key != "claims"}
    parts = {"host": info.hosts, "version": info.versions, "image": images, "scenario": scenario}
    # A history keeps these of every run, and nearly all repeat.
    return flags | {sys.intern(key): sys.intern(text) for key, text in _leaves(parts, "")}


def differing(old: Mapping[str, str], new: Mapping[str, str]) -> list[list[str]]:
    """Rows of what, before and after."""
    keys = {**old, **new} if min(len(old), len(new)) > 1 else ["flags"]
    rows = ([key, old.get(key, ABSENT), new.get(key, ABSENT)] for key in keys)
    return [row for row in rows if row[1] != row[2]]


def differences(old: RunInfo, new: RunInfo) -> list[list[str]]:
    return differing(circumstances(old), circumstances(new))
