"""Dotted keys that change a document: scales, variants, sweeps and `--set` all become these."""

import copy
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import tomli

from vbench.model.errors import InputError, InputErrors, Key, choose_from
from vbench.scenario.source import MAX_DEPTH, Source, Table, contains, dotted

Path = tuple[str, ...]
UNSET = object()
MAX_LOCATED = 50
# Their value is a plugin's name, or a table with that as its `use`.
NAMED_OR_TABLE = ("backend",)
# A quoted part, a file's path (which runs to the end), or a bare part.
_PART = re.compile(r"""\s*(?:"([^"]*)"|'([^']*)'|(/.*)|([^."']+?))\s*(?:\.|$)""")


@dataclass(frozen=True)
class Edit:
    path: Path
    value: Any
    # Where the user wrote it: a key of the file, or words of the command line.
    origin: Key | str

    def overlaps(self, other: "Edit") -> bool:
        return starts_with(self.path, other.path) or starts_with(other.path, self.path)


def starts_with(key: Key, prefix: Key) -> bool:
    return key[: len(prefix)] == prefix


def split_key(text: str) -> Path:
    parts = [match[match.lastindex or 0] for match in _PART.finditer(text)]
    if len(parts) > MAX_DEPTH:
        raise InputError(f"the key {text:.60}… has more than {MAX_DEPTH} parts", "Shorten it.")
    return tuple(parts) or (text,)


def flatten(table: Mapping[str, Any], origin: Key, prefix: Path = ()) -> Iterator[Edit]:
    """One edit for each leaf, which is how tables merge while lists replace."""
    for key, value in table.items():
        path = (*prefix, *split_key(key))
        if isinstance(value, dict) and value:
            yield from flatten(value, (*origin, key), path)
        else:
            yield Edit(path, value, (*origin, key))


def assign(path: Path, value: Any, origin: Key | str) -> list[Edit]:
    if isinstance(value, dict) and value:
        return [replace(leaf, origin=origin) for leaf in flatten(value, (), path)]
    return [Edit(path, value, origin)]


def merged(under: Mapping[str, Any], over: Mapping[str, Any]) -> Table:
    table = dict(under)
    for key, value in over.items():
        both = isinstance(value, dict) and isinstance(table.get(key), dict)
        table[key] = merged(table[key], value) if both else value
    return table


def parse_assignment(text: str) -> list[Edit]:
    """Reads `KEY=VALUE`. A value that isn't TOML is text, so `bs=4k` needs no quotes."""
    key, equals, raw = (part.strip() for part in text.partition("="))
    if not equals or not key:
        raise InputError(f"--set {text}: not KEY=VALUE", "Write it like --set run.iterations=3.")
    try:
        value = tomli.loads(f"value = {raw}")["value"]
    except (ValueError, RecursionError):
        if raw.startswith(("[", "{")):
            hint = """Quote the text inside it, as in --set 'KEY=["4k", "8k"]'."""
            raise InputError(f"--set {text}: not a TOML list or table", hint) from None
        value = raw
    return assign(split_key(key), value, f"--set {text}")


@dataclass(frozen=True)
class Document:
    """A file's data after some edits, which it remembers in order to say where a key came from."""

    source: Source
    data: Table
    history: tuple[Edit, ...] = ()

    def edited(self, edits: Iterable[Edit]) -> "Document":
        """The two share every table that no edit enters, since a plan may hold thousands."""
        data, history = dict(self.data), list(self.history)
        copies: dict[int, object] = {}
        for edit in edits:
            try:
                history.append(replace(edit, path=_apply(data, edit, copies)))
            except InputError as error:
                place = replace(self, history=tuple(history))._origin(edit.origin)
                raise InputError(f"{place}: {error.message}", error.hint) from None
        return Document(self.source, data, tuple(history))

    def locate(self, error: InputError) -> InputError:
        """Puts the file, line and key, or the `--set`, in front of each message."""
        # Finding a line means parsing the file several times over.
        located = max(1, min(MAX_LOCATED, 100_000 // (len(self.source.text) + 1)))
        return InputErrors(
            InputError(
                f"{self._origin(p.key) if n < located else dotted(p.key)}: {p.message}", p.hint
            )
            for n, p in enumerate(error.problems())
        )

    def _origin(self, key: Key | str) -> str:
        if isinstance(key, str):
            return key
        for length in range(len(key), 0, -1):
            part = key[:length]
            in_file = contains(self.source.data, part)
            edits = [(n, e) for n, e in enumerate(self.history) if e.value is not UNSET]
            # The edit that wrote this key; or else, for a new table, one that wrote into it.
            writers = [
                (n, e)
                for n, e in edits
                if e.path == part or (e.value != {} and starts_with(part, e.path))
            ] or [(n, e) for n, e in edits if not in_file and starts_with(e.path, part)]
            if writers:
                index, edit = writers[-1]
                place = replace(self, history=self.history[:index])._origin(edit.origin)
                return place if length == len(key) else f"{place}: {dotted(key)}"
            if in_file:
                break
        return self.source.where(key)


def _own_copy(table: Table, key: str, copies: dict[int, object]) -> Any:
    """What is under the key, as a copy that may be changed. `copies` has those made so far."""
    if id(table[key]) not in copies:
        is_list = isinstance(table[key], list)
        table[key] = list(map(dict, table[key])) if is_list else dict(table[key])
        copies[id(table[key])] = table[key]
    return table[key]


def _apply(data: Table, edit: Edit, copies: dict[int, object]) -> Path:
    """Makes one edit, and returns its path as the document spells it."""
    table, rest = data, edit.path
    done: Path = ()
    while True:
        # A key of the document may itself hold dots, as a variant named "qemu-9.2" does.
        joins = range(len(rest), 1, -1)
        length = next((n for n in joins if ".".join(rest[:n]) in table), 1)
        key, rest = ".".join(rest[:length]), rest[length:]
        done = (*done, key)
        if edit.value is UNSET and key not in table:
            raise InputError(f"there is no `{dotted(done)}` to unset", choose_from(key, table))
        if not rest:
            break
        entries = table.get(key)
        if isinstance(entries, list) and rest[1:] and all(isinstance(e, dict) for e in entries):
            # A list of tables, such as the claims, is entered by an entry's id.
            by_id = {entry.get("id"): entry for entry in _own_copy(table, key, copies)}
            if rest[0] not in by_id:
                raise InputError(
                    f"`{key}` has no `{rest[0]}`", choose_from(rest[0], map(str, by_id))
                )
            table, done, rest = by_id[rest[0]], (*done, rest[0]), rest[1:]
            continue
        if not isinstance(entries, dict):
            is_plugins_name = key in NAMED_OR_TABLE and isinstance(entries, str)
            table[key] = {"use": entries} if is_plugins_name else {}
        table = _own_copy(table, key, copies)
    if edit.value is UNSET:
        del table[key]
    elif edit.value != {} or not isinstance(table.get(key), dict):
        table[key] = copy.deepcopy(edit.value)
    return done
