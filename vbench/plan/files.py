"""The files that a scenario names. It may come from a stranger, so it is kept to its folder."""

import errno
import os
import shlex
from collections.abc import Sequence
from pathlib import Path

from vbench.model.errors import InputError
from vbench.results.copies import copy_name
from vbench.results.directory import FILES
from vbench.textfile import read_text


class ScenarioFiles:
    def __init__(
        self,
        folder: Path,
        readable: Sequence[Path],
        reads_own_folder: bool = True,
        copies: Path | None = None,
    ) -> None:
        self._folder = folder
        self._reads_own_folder = reads_own_folder
        self._copies = copies
        self._roots = [path.resolve() for path in readable]
        if reads_own_folder:
            self._roots.append(folder)
        if copies:
            self._roots.append(copies)
        # Each of these is by the name that the scenario gives.
        self.texts: dict[str, str] = {}
        self.found: dict[str, Path] = {}
        self.private: dict[str, str] = {}

    def find(self, name: str) -> Path:
        """The run will keep a copy of it."""
        self.found[name] = self._find(name)
        return self.found[name]

    def find_private(self, name: str, what: str) -> Path:
        """No run keeps a copy of it."""
        self.private[name] = what
        return self._find(name)

    def _find(self, name: str) -> Path:
        if "\0" in name:
            raise InputError(f"{name!r} is not a file's name")
        given = self._folder / name
        if self._copies and os.path.lexists(copy := self._copies / copy_name(name)):
            given = copy
        elif self._copies and not os.path.lexists(given):
            raise InputError(
                f"the run has no copy of {name}",
                f"Put it into the run's folder as {FILES}/{copy_name(name)}."
                " An archive must be unpacked for that.",
            )
        path = self._check(given)
        if path.is_dir():
            for inner in path.rglob("*"):
                self._check(inner)
        if not path.exists():
            raise InputError(f"there is no {path}", "Paths are relative to the scenario's folder.")
        return path

    def read(self, name: str) -> str:
        if name not in self.texts:
            self.texts[name] = read_text(self.find(name))
        return self.texts[name]

    def _check(self, given: Path) -> Path:
        """Returns where it really is."""
        try:
            given.stat()
        except OSError as error:
            if error.errno == errno.ELOOP:
                raise InputError(f"{given} is a loop of links", "Remove it.") from None
        path = Path(os.path.realpath(given))
        if not self._allows(path) and not self._reads_own_folder:
            raise InputError(
                f"the run asks for {path}, which it has no copy of, and may not read",
                f"If it may read that, give --allow-path {shlex.quote(str(path))}.",
            )
        if not self._allows(path):
            raise InputError(
                f"{path} is outside the scenario's folder",
                f"Move it there, or allow it with --allow-path {shlex.quote(str(path))}.",
            )
        # Reading a pipe or a device could wait for ever.
        if path.exists() and not (path.is_file() or path.is_dir()):
            raise InputError(f"{path} is neither a file nor a folder", "Remove it.")
        return path

    def _allows(self, path: Path) -> bool:
        return any(path.is_relative_to(root) for root in self._roots)
