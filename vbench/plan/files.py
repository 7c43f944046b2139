"""The files that a scenario names. It may come from a stranger, so it is kept to its folder."""

from collections.abc import Sequence
from pathlib import Path

from vbench.model.errors import InputError
from vbench.textfile import read_text


class ScenarioFiles:
    def __init__(self, folder: Path, readable: Sequence[Path]) -> None:
        self._folder = folder
        self._roots = [folder, *(path.resolve() for path in readable)]
        self.texts: dict[str, str] = {}

    def find(self, name: str) -> Path:
        if "\0" in name:
            raise InputError(f"{name!r} is not a file's name")
        path = (self._folder / name).resolve()
        for inner in (path, *(path.rglob("*") if path.is_dir() and self._allows(path) else ())):
            if not self._allows(inner.resolve()):
                raise InputError(
                    f"{inner.resolve()} is outside the scenario's folder",
                    f"Move it there, or allow it with --allow-path {inner.resolve()}.",
                )
        if not path.exists():
            raise InputError(f"there is no {path}", "Paths are relative to the scenario's folder.")
        return path

    def read(self, name: str) -> str:
        if name not in self.texts:
            self.texts[name] = read_text(self.find(name))
        return self.texts[name]

    def _allows(self, path: Path) -> bool:
        return any(path.is_relative_to(root) for root in self._roots)
