"""files/ in a run directory, which has copies of the files that the scenario names."""

import hashlib
from collections.abc import Mapping
from pathlib import Path, PurePosixPath

from vbench.image.recipe import walk
from vbench.model.results.experiment import UsedFile
from vbench.model.units import format_size
from vbench.results.digests import digest
from vbench.results.directory import FILES, slug
from vbench.results.folder import Folder

MOST_BYTES, MOST_FILES = 100 << 20, 10_000


def copy_name(name: str) -> str:
    """Where in files/ the copy of a scenario's file is."""
    path = PurePosixPath(name)
    return f".outside/{slug(name)}" if path.is_absolute() or ".." in path.parts else str(path)


class Copies:
    """Reads the files at once, as they were planned with. The run's directory comes later."""

    def __init__(self, found: Mapping[str, Path], private: Mapping[str, str]) -> None:
        """`private` says of each file that is never copied what it is."""
        self.records = [UsedFile(name, omitted=f"it is {what}") for name, what in private.items()]
        self._contents: dict[str, bytes] = {}
        too_large: list[Path] = []
        # Folders come first. A copy of one of its files would pass for a folder that was left out.
        for name, root in sorted(found.items(), key=lambda pair: len(pair[1].parts)):
            paths = list(walk(root))
            if any(map(root.is_relative_to, too_large)) or not self._has_room_for(paths):
                too_large.append(root)
                most = f"{format_size(MOST_BYTES)} and {MOST_FILES:,} files"
                self.records.append(UsedFile(name, omitted=f"a run keeps no more than {most}"))
            else:
                self._add(name, {path.relative_to(root): path.read_bytes() for path in paths})

    def _has_room_for(self, paths: list[Path]) -> bool:
        size = sum(map(len, self._contents.values())) + sum(path.stat().st_size for path in paths)
        return size <= MOST_BYTES and len(self._contents) + len(paths) <= MOST_FILES

    def _add(self, name: str, contents: Mapping[Path, bytes]) -> None:
        # An empty folder would leave no trace, so it gets a file that no image takes in.
        contents = contents or {Path("__pycache__/empty"): b""}
        hashes = {str(path): hashlib.sha256(one).hexdigest() for path, one in contents.items()}
        self.records.append(UsedFile(name, digest(hashes)))
        for path, content in contents.items():
            self._contents[str(PurePosixPath(FILES, copy_name(name), path))] = content

    def write(self, folder: Folder) -> None:
        for name, content in self._contents.items():
            folder.write(name, content, sync=False)
