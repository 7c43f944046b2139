"""Refuses a sweep or `--set` whose key names something that isn't there, and so changes nothing."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from vbench.model.errors import InputError, choose_from, under
from vbench.model.plugins.workload import Workload
from vbench.registry import Registry
from vbench.scenario.edits import Edit, Path, starts_with
from vbench.scenario.source import Table, contains, dotted, value_at
from vbench.scenario.sweeps import Axis

# A table of these sections needs no declaration, because it can be named after its plugin.
PLUGIN_SECTIONS = ("workloads", "tune", "monitors")
# An entry of these does nothing until something refers to it.
REFERRED_SECTIONS = ("networks", "cpus", "images")
MACHINE_SECTIONS = ("guests", "hosts")
CHECKED_SECTIONS = (*PLUGIN_SECTIONS, *REFERRED_SECTIONS, *MACHINE_SECTIONS)
MACHINE_PARTS = ("disks", "nics", "devices")


class Targets:
    """`tables` are the scenario as each variant has it, with the tables that its topology adds."""

    def __init__(
        self,
        tables: Mapping[str, Table],
        axes: Sequence[Axis],
        overrides: Sequence[Edit],
        registry: Registry,
    ) -> None:
        self._tables = tables
        self._axes = axes
        self._overrides = overrides
        self._registry = registry
        points = (edits for axis in axes for edits in axis.points.values())
        self._edits = [*overrides, *(edit for edits in points for edit in edits)]

    def check_sweeps(self) -> None:
        for axis in self._axes:
            with under(*axis.origin, "key"):
                for path in axis.paths:
                    self._check_swept(path, axis)

    def check_overrides(self) -> None:
        for edit in self._overrides:
            entry = edit.path[:2]
            if len(entry) < 2 or self._having(entry):
                continue
            if entry[0] in (*PLUGIN_SECTIONS, *REFERRED_SECTIONS) and not self._is_added(entry):
                error = self._absent(entry)
                raise InputError(f"{edit.origin}: {error.message}", error.hint)

    def _check_swept(self, path: Path, axis: Axis) -> None:
        entry = path[:2]
        if len(path) < 3 or path[0] not in CHECKED_SECTIONS:
            return
        having = self._having(entry)
        if having and axis.variants and not set(having) & set(axis.variants):
            message = f"none of this axis's variants has `{dotted(entry)}`, so it varies nothing"
            raise InputError(message, f"These have it: {', '.join(having)}.")
        # A sweep only repeats a workload, so something else must have made it.
        is_made = path[0] != "workloads" or self._is_set(entry)
        if (
            not having
            and path[0] not in MACHINE_SECTIONS
            and not (is_made and self._is_added(entry))
        ):
            raise self._absent(entry)
        part = path[:4]
        is_in_part = path[0] in MACHINE_SECTIONS and len(path) > 4 and path[2] in MACHINE_PARTS
        if having and is_in_part and not self._having(part) and not self._is_set(part):
            raise self._absent(part)

    def _having(self, path: Path) -> list[str]:
        return [variant for variant, data in self._tables.items() if contains(data, path)]

    def _is_set(self, path: Path) -> bool:
        """Whether `--set` makes it, or a sweep gives it as a whole table."""
        is_swept_whole = any(starts_with(path, own) for a in self._axes for own in a.paths)
        return is_swept_whole or any(starts_with(e.path, path) for e in self._overrides)

    def _is_added(self, entry: Path) -> bool:
        """Whether the edits make a new entry that takes effect."""
        section, name = entry
        if section in REFERRED_SECTIONS:
            values = [*self._tables.values(), *(edit.value for edit in self._edits)]
            words = (word for text in _texts(values) for word in text.split(","))
            return name == "guest" or any(word.strip().partition(".")[0] == name for word in words)
        own = [(edit.path[2:], edit.value) for edit in self._edits if edit.path[:2] == entry]
        if any(key == ("use",) for key, _ in own):
            return True
        is_only_switched_off = all(edit == (("enabled",), False) for edit in own)
        if section != "monitors" and is_only_switched_off:
            return False
        if section == "workloads" and self._users_of(entry):
            return False
        # Any other name is refused with the plugins' names, once its table is read.
        return section != "workloads" or name in self._registry.all(Workload)

    def _entries(self, path: Path) -> Iterator[tuple[str, Any]]:
        for data in self._tables.values():
            table = value_at(data, path)
            if isinstance(table, dict):
                yield from table.items()

    def _users_of(self, entry: Path) -> list[str]:
        """The entries that use the plugin of this name."""
        tables = self._entries(entry[:-1])
        return [n for n, own in tables if isinstance(own, dict) and own.get("use") == entry[-1]]

    def _absent(self, path: Path) -> InputError:
        if users := self._users_of(path):
            hint = f"Did you mean `{users[0]}`, which uses {path[-1]}? A new one needs `use`."
        else:
            hint = choose_from(path[-1], {name for name, _ in self._entries(path[:-1])})
        return InputError(f"the scenario has no `{dotted(path)}`", hint)


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for inner in value.values() if isinstance(value, dict) else value:
            yield from _texts(inner)
