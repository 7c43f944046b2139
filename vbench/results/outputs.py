"""Writes a command's files without replacing or stranding those of an earlier command.

A hidden list beside the files says what they were made from, and has the digest of each.
"""

import hashlib
import itertools
import json
from collections.abc import Callable, Iterable, Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path

from vbench.model.errors import InputError
from vbench.results.folder import Folder
from vbench.results.stored import parse

# For each format, its files' contents by their names.
Files = Mapping[str, Mapping[str, bytes]]


@dataclass(frozen=True)
class Listing:
    """What a command last wrote into a folder."""

    # A digest of what the files were made from.
    subject: str = ""
    # For each format, its files' digests by their names.
    files: dict[str, dict[str, str]] = field(default_factory=dict)
    # The text of `report --summary`, so that the report can be brought up to date with it.
    words: str = ""


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


@dataclass(frozen=True)
class Outputs:
    """The files of one command in one place, which is `within` a folder."""

    folder: Folder
    command: str
    # Whatever tells these files from those of another use of the command.
    subject: object
    within: str = ""
    # True if whatever is there is known to be an earlier form of these files, as in a run's own.
    is_reserved: bool = False

    @property
    def path(self) -> Path:
        return self.folder.path / self.within

    def listing(self) -> Listing:
        name = self._listing_name
        if not self.folder.has(name):
            return Listing()
        return parse(Listing, self.folder.read(name), self.folder.path / name)

    def earlier_words(self) -> str:
        earlier = self.listing()
        return earlier.words if earlier.subject == self._subject_digest else ""

    def has(self, name: str) -> bool:
        return self.folder.has(self._placed(name))

    def holds(self, name: str, content: bytes) -> bool:
        return self._read(name) == content

    def is_free_for(self, files: Files) -> bool:
        """Whether writing them would touch nothing but earlier forms of the same files."""
        if self.is_reserved:
            return True
        earlier = self.listing()
        listed = {name for own in earlier.files.values() for name in own}
        if earlier.subject != self._subject_digest and any(map(self.has, listed)):
            return False
        return not any(
            name not in listed and self._read(name) not in (None, content)
            for own in files.values()
            for name, content in own.items()
        )

    def write(self, files: Files, say: Callable[[str], None], words: str = "") -> list[Path]:
        """Each format's files replace its earlier ones. Those of other formats stay."""
        earlier = self.listing()
        new = {name: content for own in files.values() for name, content in own.items()}
        for name in new:
            self.has(name)  # refuses a name that leads elsewhere, before any is written
        old = {name: digest for one in files for name, digest in earlier.files.get(one, {}).items()}
        for name, digest in old.items():
            found = self._read(name)
            if found is not None and _digest(found) != digest and found != new.get(name):
                say(f"{self.path / name} had been edited. That is now {self._keep(name, found)}.")
            if found is not None and name not in new:
                self.folder.remove(self._placed(name))
        for name, content in new.items():
            self.folder.write(self._placed(name), content, executable=content.startswith(b"#!"))
        digests = {one: {name: _digest(new[name]) for name in own} for one, own in files.items()}
        listing = Listing(self._subject_digest, earlier.files | digests, words)
        if new or earlier.files:
            self.folder.write(self._listing_name, json.dumps(asdict(listing)).encode())
        return [self.path / name for name in new]

    @property
    def _subject_digest(self) -> str:
        return _digest(json.dumps(self.subject, sort_keys=True).encode())

    @property
    def _listing_name(self) -> str:
        return self._placed(f".vbench-{self.command}.json")

    def _placed(self, name: str) -> str:
        is_absolute = name.startswith("/")  # and so for the folder to refuse
        return f"{self.within}/{name}" if self.within and not is_absolute else name

    def _read(self, name: str) -> bytes | None:
        return self.folder.read(self._placed(name)) if self.has(name) else None

    def _keep(self, name: str, content: bytes) -> Path:
        path = Path(name)
        copies = (str(path.with_stem(f"{path.stem}.edited-{n}")) for n in itertools.count(1))
        copy = next(copy for copy in copies if not self.has(copy))
        self.folder.write(self._placed(copy), content)
        return self.path / copy


def first_free(places: Iterable[Outputs], files: Files) -> Outputs:
    """The first place that holds no other output. With --out there is only one to try."""
    for place in places:
        if place.is_free_for(files):
            return place
    message = f"{place.path} holds other output, which this {place.command} would replace"
    raise InputError(message, "Name another folder with --out, or remove those files.")


def numbered(name: str) -> Iterable[str]:
    """The name itself, and then NAME-2, NAME-3 and so on."""
    return (f"{name}-{n}" if n > 1 else name for n in itertools.count(1))
