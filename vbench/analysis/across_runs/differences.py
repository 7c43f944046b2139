"""What differs between the circumstances of two runs."""

import json
import re
import sys
from collections.abc import Iterator, Mapping
from typing import Any

from vbench.model.results.experiment import OWN_PACKAGE, UsedPlugin
from vbench.model.results.reproduction import Difference, DifferenceKind
from vbench.model.results.run import RunInfo

ABSENT = "-"
PLUGIN, PARAMETER = "plugin ", "parameter "
HARDWARE = re.compile(
    r"host \S+ (architecture|CPU|microcode|topology|memory|guests|system (vendor|model)|firmware"
    r"|SMT|(NIC|disk) .*)"
)
# What any two machines, or any two copies of a scenario, differ in.
INCIDENTAL = re.compile(r"host \S+ (hostname|disk .* wwid)|scenario (origin|report summary).*")
# What a packed run has in place of a word.
MARK = re.compile(r"(?:redacted|hidden)-\d+")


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
    parts = {
        "host": info.hosts,
        "version": info.versions,
        "image": {label: image["packages"] for label, image in info.images.items()},
        "plugin": {f"{one.kind} {one.name}": _source_of(one) for one in info.plugins},
        "scenario": {key: value for key, value in info.scenario.items() if key != "claims"},
        "parameter": {key: _listed(own) for key, own in info.parameter_values().items()},
        "file": {one.name: f"digest {one.digest}" for one in info.files if one.digest},
    }
    # A history keeps these of every run, and nearly all repeat.
    return flags | {sys.intern(key): sys.intern(text) for key, text in _leaves(parts, "")}


def _source_of(plugin: UsedPlugin) -> str:
    if plugin.package == OWN_PACKAGE:
        return "built in"
    return f"{plugin.release}, code {plugin.code}"


def _listed(values: list[Any]) -> str:
    texts = (v if isinstance(v, str) else json.dumps(v, ensure_ascii=False) for v in values)
    return " or ".join(sorted(texts))


def differing(old: Mapping[str, str], new: Mapping[str, str]) -> list[list[str]]:
    """Rows of what, before and after."""
    keys = list({**old, **new}) if min(len(old), len(new)) > 1 else ["flags"]
    if not all(any(key.startswith(PLUGIN) for key in one) for one in (old, new)):
        # One of the runs is too old to have recorded these.
        keys = [key for key in keys if not key.startswith((PLUGIN, PARAMETER, "file "))]
    rows = [[key, old.get(key, ABSENT), new.get(key, ABSENT)] for key in keys]
    rows = [row for row in rows if row[1] != row[2]]
    # A parameter has a row of its own only where the scenario doesn't show that it changed.
    written = {key.replace(" ", ".").replace("scenario.", PARAMETER, 1) for key, _, _ in rows}
    return [
        [key, before, after]
        for key, before, after in rows
        if not key.startswith(PARAMETER) or (key in old and key in new and key not in written)
    ]


def differences(old: RunInfo, new: RunInfo) -> list[list[str]]:
    return differing(circumstances(old), circumstances(new))


def by_kind(original: RunInfo, here: RunInfo) -> list[Difference]:
    """For a reproduction. It has the guests too, whose size may depend on the hosts."""
    old, new = (circumstances(info) for info in (original, here))
    if original.setup and original.setup.guests and here.setup:
        old |= dict(_leaves(original.setup.guests, "guest"))
        new |= dict(_leaves(here.setup.guests, "guest"))
    found = [
        Difference(
            _kind(key),
            key.removeprefix(PLUGIN).removeprefix(PARAMETER),
            old.get(key, "absent"),
            new.get(key, "absent"),
        )
        for key, before, after in differing(old, new)
        if not INCIDENTAL.fullmatch(key) and not (key in new and could_be(before, after))
    ]
    order = ("hardware", "software", "plugins", "parameters")
    tools = ("linux-image", *(one.name for one in here.plugins if one.kind == "workload"))

    def is_minor(one: Difference) -> bool:
        """Of these there can be hundreds, and a reader sees only the first few rows."""
        is_package = one.what.startswith("image ") and not one.what.split()[-1].startswith(tools)
        return is_package or " vulnerability " in one.what

    return sorted(found, key=lambda one: (order.index(one.kind), is_minor(one)))


def _kind(key: str) -> DifferenceKind:
    if HARDWARE.fullmatch(key):
        return "hardware"
    if key.startswith(("host ", "version ", "image ")):
        return "software"
    return "plugins" if key.startswith(PLUGIN) else "parameters"


def could_be(published: str, text: str) -> bool:
    """Whether two texts are the same, but for the words that packing has hidden in the first."""
    words, others = published.split(), text.split()
    return len(words) == len(others) and all(
        word == other or MARK.search(word) for word, other in zip(words, others, strict=True)
    )
