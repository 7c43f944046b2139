"""What an image is made of. The key is a digest of all of it, so an edit makes a new image."""

import hashlib
import platform
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from vbench.locations import bundled

# Raised when the same definition would come out differently, to retire cached images.
LAYOUT = 1


def bundled_images() -> list[str]:
    return sorted(path.parent.name for path in bundled("images").glob("*/mkosi.conf"))


def walk(root: Path) -> Iterator[Path]:
    """The files at or below `root`, in a fixed order."""
    paths = sorted(root.rglob("*")) if root.is_dir() else [root]
    return (path for path in paths if path.is_file() and "__pycache__" not in path.parts)


def is_executable(path: Path) -> bool:
    """Decided by content, because wheels and other systems' checkouts lose the mode."""
    with path.open("rb") as file:
        return file.read(4).startswith((b"#!", b"\x7fELF"))


@dataclass(frozen=True)
class Recipe:
    base: str
    profiles: tuple[str, ...] = ()
    packages: tuple[str, ...] = ()
    # A path in the image, and the file or directory to put there.
    files: tuple[tuple[str, Path], ...] = ()

    @property
    def definition(self) -> Path:
        return bundled("images") / self.base

    def with_packages(self, packages: Iterable[str]) -> "Recipe":
        """Packages that the base has anyway are left out, so that scenarios share its build."""
        config = (self.definition / "mkosi.conf").read_text()
        listed = re.search(r"^Packages=(.*(?:\n[ \t]+.*)*)", config, re.MULTILINE)
        present = set(listed[1].split()) if listed else set()
        return replace(self, packages=tuple(sorted({*self.packages, *packages} - present)))

    def key(self) -> str:
        settings = (LAYOUT, platform.machine(), self.profiles, self.packages)
        digest = hashlib.sha256(repr(settings).encode())
        for prefix, root in (("", self.definition), *self.files):
            for path in walk(root):
                with path.open("rb") as file:
                    content = hashlib.file_digest(file, "sha256").hexdigest()
                digest.update(repr((prefix, str(path.relative_to(root)), content)).encode())
        return digest.hexdigest()[:16]
