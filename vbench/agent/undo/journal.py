"""Undo operations, synced to disk before the change that they undo is made."""

import contextlib
import glob
import json
import os
import re
import threading
import time
from typing import Iterator, List, Optional, Sequence, Set

from vbench.agent import modules
from vbench.agent.errors import AgentError, explain
from vbench.agent.message import Message, Spec
from vbench.agent.system.files import boot_id, sync_directory, sync_write
from vbench.agent.undo import entries, presence

FORMAT = 2
KEYS = {"format", "id", "boot", "name", "scope", "undo", "exists", "durable"}
# How an entry ends. A line that a crash or a full disk has torn lacks this.
LAST_WORDS = re.compile(r'"durable": (true|false)(, "expected_until": [\d.]+)?}$')


class Journal:
    """One JSON object a line: an entry, `{"made": id}` or `{"undone": id}`.

    The file exists while any undo is owed. Beside it lies the source of each plugin's module that
    an entry needs, so that restoring takes no installed plugin.
    """

    def __init__(self, path: Optional[str] = None) -> None:
        self._path = path
        self._entries: List[Message] = []
        self._last = 0
        self._under_way: Set[int] = set()
        self._lock = threading.RLock()
        if path and os.path.exists(path):
            self._load(path)

    def names(self) -> List[str]:
        return [entry["name"] for entry in self._entries]

    def record(
        self,
        name: str,
        scope: str,
        undo: Sequence[Spec],
        exists: Optional[Spec] = None,
        durable: bool = False,
        expected_within: float = 0,
    ) -> int:
        """Notes how to undo a change. Only a `durable` one is still owed after a reboot.

        A resource that another program makes is `expected_within` some seconds. Until then, or
        until `made` is called, its undo waits for it to appear. Returns the entry's id.
        """
        needed = modules.named_in([undo, exists])
        denial = presence.denial(exists) if exists else None
        whereabouts = entries.whereabouts(undo, exists, durable)
        with self._lock:
            self._last += 1
            entry: Message = {
                "format": FORMAT,
                "id": self._last,
                "boot": boot_id(),
                "name": name,
                "scope": scope,
                "undo": list(undo),
                "exists": exists,
                "denial": denial,
                **whereabouts,
                "durable": durable,
            }
            if expected_within:
                entry["expected_until"] = time.monotonic() + expected_within
            for digest in needed:
                self._store(digest)
            self._append(entry)
            self._entries.append(entry)
            return self._last

    @contextlib.contextmanager
    def under_way(self, number: int) -> Iterator[None]:
        """Brackets an entry's change. An undo that overtakes it proves nothing."""
        self._under_way.add(number)
        try:
            yield
        finally:
            self._under_way.discard(number)

    def made(self, number: int) -> None:
        """The other program has finished with the entry's resource, whether or not it succeeded."""
        self._stop_expecting(number)  # without the lock, which a waiting undo holds
        with self._lock:
            if any(entry["id"] == number for entry in self._entries):
                self._append({"format": FORMAT, "made": number})

    def _stop_expecting(self, number: int) -> None:
        for entry in list(self._entries):
            if entry["id"] == number:
                entry.pop("expected_until", None)

    def _store(self, digest: str) -> None:
        if self._path and not os.path.exists(f"{self._path}.{digest}.py"):
            sync_write(f"{self._path}.{digest}.py", modules.source_of(digest))

    def _stored(self) -> List[str]:
        return glob.glob(glob.escape(self._path) + ".*.py*") if self._path else []

    def unwind(self, scopes: Optional[Sequence[str]] = None) -> List[str]:
        """Undoes entries in reverse. One that fails stays in the journal, and is returned."""
        failures = []
        owed: List[Message] = []
        with self._lock:
            for entry in reversed(list(self._entries)):
                if scopes is not None and entry["scope"] not in scopes:
                    continue
                is_overtaken = entry["id"] in self._under_way
                try:
                    entries.undo(entry)
                    if is_overtaken:
                        raise AgentError("it was still being changed")
                except Exception as error:  # whatever a plugin's step raises, the others are owed
                    failures.append("could not undo {}: {}".format(entry["name"], explain(error)))
                    owed.append(entry)
                    continue
                if entries.must_follow(entry, owed):
                    owed.append(entry)
                    continue
                self._entries.remove(entry)
                self._note_undone(entry)
            if not self._entries and self._path and os.path.exists(self._path):
                for path in (self._path, *self._stored()):
                    os.unlink(path)
        return failures

    def _note_undone(self, entry: Message) -> None:
        try:
            self._append({"undone": entry["id"]})
        except OSError:
            return  # a full disk must not stop the restore, and undoing twice is harmless

    def _append(self, record: Message) -> None:
        if not self._path:
            return
        is_new = not os.path.exists(self._path)
        with open(self._path, "a") as file:
            # The leading newline ends a line that a crash or a full disk left torn.
            file.write("\n" + json.dumps(record))
            file.flush()
            os.fsync(file.fileno())
        if is_new:
            sync_directory(self._path)

    def _load(self, path: str) -> None:
        for stored in self._stored():
            with open(stored, encoding="utf-8", errors="replace", newline="") as file:
                source = file.read()
            # By its real hash, so that a damaged one is missing and is never run.
            modules.add(modules.digest_of(source), source)
        with open(path, errors="replace") as file:
            for number, line in enumerate(file, 1):
                try:
                    record = json.loads(line)
                except ValueError:
                    if _is_torn(line):
                        continue  # so its change was never made
                    record = {}
                if not isinstance(record, dict):
                    record = {}
                if "undone" in record:
                    self._entries = [e for e in self._entries if e["id"] != record["undone"]]
                elif isinstance(record.get("format"), int) and record["format"] > FORMAT:
                    raise AgentError(path + " is from a newer vbench, which must restore it")
                elif "made" in record:
                    self._stop_expecting(record["made"])
                elif KEYS.issubset(record):
                    self._entries.append(record)
                    self._last = record["id"]
                else:
                    damaged = {"id": None, "name": f"line {number}", "scope": "run"}
                    self._entries.append(damaged)


def _is_torn(line: str) -> bool:
    """Whether it is only the start of a record. After a power cut, the rest may read as zeros."""
    text = line.strip()
    if "\0" in text:
        return True
    return '{"'.startswith(text[:2]) and not LAST_WORDS.search(text)
