"""What an image is made of. The key is a digest of all of it, so an edit makes a new image."""

import hashlib
import platform
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path

from vbench.image.debian import RELEASE
from vbench.locations import bundled

# Raised when the same definition would come out differently, to retire cached images.
LAYOUT = 1


# Definitions that others include.
SHARED = ("direct-boot",)
LAYER = "layer"
# The guest images that a scenario can name, with their profiles of `images/guest`.
GUESTS = {"guest": (), "smc-lo": ("smc-lo",), "fedora": ("fedora",)}


def walk(root: Path) -> Iterator[Path]:
    """The files at or below `root`, in a fixed order."""
    paths = sorted(root.rglob("*")) if root.is_dir() else [root]
    return (path for path in paths if path.is_file() and "__pycache__" not in path.parts)


def digest_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


@cache
def _digest_of_disk(path: Path, changed: int) -> str:
    """A disk takes long to read, and is asked about several times."""
    return digest_of(path)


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
    # Free bytes in the root filesystem.
    room: int = 32 << 20
    # The image whose programs mkosi uses in place of this machine's.
    tools: "Recipe | None" = None
    # The user's own disk, in place of all that.
    disk: Path | None = None
    # In a server's image: the guest images that it holds, and the libraries that come from pip.
    holds: tuple[tuple[str, "Recipe"], ...] = ()
    wheels: tuple[str, ...] = ()
    # By the kernel's name for it.
    architecture: str = field(default_factory=lambda: platform.machine())
    release: str = RELEASE

    @property
    def definition(self) -> Path:
        return bundled("images") / self.base

    @property
    def beneath(self) -> "Recipe | None":
        """The image that this one only adds to, which is far quicker than building it anew."""
        can_add = not self.tools and "fedora" not in self.profiles and not self.is_labelled
        return self.plain if can_add and self.adds else None

    @property
    def plain(self) -> "Recipe":
        """The same without what it adds."""
        return replace(self, packages=(), files=())

    @property
    def name(self) -> str:
        """For one that no scenario has named."""
        return self.named("-".join(self.profiles) or self.base)

    def named(self, name: str) -> str:
        """The name, with the architecture if that is not this machine's."""
        return name if self.architecture == platform.machine() else f"{name}-{self.architecture}"

    @property
    def is_server(self) -> bool:
        return "server" in self.profiles

    @property
    def is_labelled(self) -> bool:
        """Whether its files get SELinux labels, which takes a list of them all."""
        return "selinux" in self.profiles

    @property
    def adds(self) -> bool:
        return bool(self.packages or self.files)

    def definitions(self) -> dict[str, Path]:
        names = [self.base, *SHARED]
        if self.beneath:
            names.append(LAYER)
        return {name: bundled("images") / name for name in names}

    def _is_other_profile(self, path: Path) -> bool:
        profiles = self.definition / "mkosi.profiles"
        return (
            path.is_relative_to(profiles)
            and path.relative_to(profiles).parts[0] not in self.profiles
        )

    def with_packages(self, packages: Iterable[str]) -> "Recipe":
        """Packages that the base has anyway are left out, so that scenarios share its build."""
        if self.disk:
            return self
        config = (self.definition / "mkosi.conf").read_text()
        listed = re.search(r"^Packages=(.*(?:\n[ \t]+.*)*)", config, re.MULTILINE)
        present = set(listed[1].split()) if listed else set()
        return replace(self, packages=tuple(sorted({*self.packages, *packages} - present)))

    def key(self) -> str:
        if self.disk:
            return _digest_of_disk(self.disk, self.disk.stat().st_ctime_ns)[:16]
        settings = (LAYOUT, self.architecture, self.base, self.profiles, self.packages, self.room)
        digest = hashlib.sha256(repr(settings).encode())
        for part in (self.release, *self.wheels, *(held.key() for _, held in self.holds)):
            digest.update(part.encode())
        for prefix, root in (*self.definitions().items(), *self.files):
            for path in walk(root):
                if self._is_other_profile(path):
                    continue
                content = digest_of(path)
                digest.update(repr((prefix, str(path.relative_to(root)), content)).encode())
        return digest.hexdigest()[:16]
