"""A folder of results. It may come from a stranger, so no name or link leads out of it."""

import contextlib
import errno
import os
import secrets
import stat
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import BinaryIO

from vbench.model.errors import InputError

LINK_HINT = "vbench follows no link among results. Remove it, or put a copy in its place."


@dataclass(frozen=True)
class Folder:
    """Only its owner can read what is written here, unless it `is_public`.

    The user chose `path`, so that alone may be a link. Names are relative to it.
    """

    path: Path
    is_public: bool = False

    @property
    def _mode(self) -> int:
        return 0o777 if self.is_public else 0o700

    def make(self) -> None:
        if not self.path.exists():
            self.path.mkdir(self._mode, parents=True, exist_ok=True)
            _give_to_user(self.path)

    def has(self, name: str) -> bool:
        try:
            with self._parent_of(name) as (parent, last):
                os.stat(last, dir_fd=parent, follow_symlinks=False)
        except (FileNotFoundError, NotADirectoryError):
            return False
        return True

    def names_in(self, name: str) -> list[str]:
        """Of all that is below a folder, but for folders. A link is listed, and not entered."""
        if os.path.islink(self.path / name):
            return [name]
        paths = []
        for top, folders, files in os.walk(self.path / name):
            links = [one for one in folders if os.path.islink(Path(top, one))]
            paths += [Path(top, one) for one in (*files, *links)]
        return sorted(str(path.relative_to(self.path)) for path in paths)

    def read(self, name: str) -> bytes:
        with self.open(name) as file:
            return file.read()

    def open(self, name: str) -> BinaryIO:
        return os.fdopen(self._open(name, os.O_RDONLY), "rb")

    def open_to_add(self, name: str) -> BinaryIO:
        """Each write goes to the file's end. The file is made if it is missing."""
        if not self.has(name):
            self.write(name, b"", sync=False)
        descriptor = self._open(name, os.O_RDWR | os.O_APPEND)
        if os.fstat(descriptor).st_nlink > 1:
            # Its other name, as in a backup, must not grow with it.
            os.close(descriptor)
            self.write(name, self.read(name))
            descriptor = self._open(name, os.O_RDWR | os.O_APPEND)
        return os.fdopen(descriptor, "ab+")

    def write(self, name: str, content: bytes, sync: bool = True, executable: bool = False) -> None:
        """Replaces the file as a whole, so that a crash leaves either the old one or the new."""
        self.make()
        mode = self._mode if executable else self._mode & 0o666
        with self._parent_of(name, make=True) as (parent, last):
            arriving = f".{secrets.token_hex(6)}.new"
            flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL
            try:
                with os.fdopen(os.open(arriving, flags, mode, dir_fd=parent), "wb") as file:
                    _give_to_user(file.fileno())
                    file.write(content)
                    file.flush()
                    if sync:
                        os.fsync(file.fileno())
                os.replace(arriving, last, src_dir_fd=parent, dst_dir_fd=parent)
            except OSError as error:
                with contextlib.suppress(OSError):
                    os.unlink(arriving, dir_fd=parent)
                raise OSError(error.errno, error.strerror, str(self.path / name)) from None

    def remove(self, name: str) -> None:
        """Removes a file, and the folder that held it if that is then empty."""
        with self._parent_of(name) as (parent, last):
            os.unlink(last, dir_fd=parent)
        if "/" in name:
            above = name.rpartition("/")[0]
            with self._parent_of(above) as (parent, last), contextlib.suppress(OSError):
                os.rmdir(last, dir_fd=parent)

    def _open(self, name: str, flags: int) -> int:
        with self._parent_of(name) as (parent, last):
            # A pipe would never answer, and a device is no part of the results.
            kind = os.stat(last, dir_fd=parent, follow_symlinks=False).st_mode
            if stat.S_ISLNK(kind):
                raise InputError(f"{self.path / name} is a link", LINK_HINT)
            if not stat.S_ISREG(kind):
                raise InputError(f"{self.path / name} is no ordinary file", "Remove it.")
            return os.open(last, flags | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=parent)

    @contextlib.contextmanager
    def _parent_of(self, name: str, make: bool = False) -> Iterator[tuple[int, str]]:
        """The open folder that holds `name`, which nobody can then swap, and the name there."""
        parts = PurePosixPath(name).parts
        if not parts or name.startswith("/") or ".." in parts or "\0" in name:
            raise InputError(f"{name!r} is no name for a file in {self.path}", "Is the run intact?")
        with contextlib.ExitStack() as opened:
            parent = os.open(self.path, os.O_PATH | os.O_DIRECTORY)
            opened.callback(os.close, parent)
            for depth, part in enumerate(parts[:-1], 1):
                parent = self._enter(parent, part, make, self.path.joinpath(*parts[:depth]))
                opened.callback(os.close, parent)
            yield parent, parts[-1]

    def _enter(self, parent: int, name: str, make: bool, shown: Path) -> int:
        try:
            if make:
                with contextlib.suppress(FileExistsError):
                    os.mkdir(name, self._mode, dir_fd=parent)
                    _give_to_user(name, parent)
            return os.open(name, os.O_PATH | os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=parent)
        except OSError as error:
            if error.errno == errno.ENOTDIR and shown.is_symlink():
                raise InputError(f"{shown} is a link", LINK_HINT) from None
            raise OSError(error.errno, error.strerror, str(shown)) from None


def _give_to_user(file: Path | str | int, parent: int | None = None) -> None:
    """Under sudo, results belong to the person who typed it, whose browser must open them."""
    user, group = os.environ.get("SUDO_UID", ""), os.environ.get("SUDO_GID", "")
    if os.geteuid() == 0 and user.isdecimal() and group.isdecimal():
        # Some filesystems, such as FAT, have no owners to change.
        with contextlib.suppress(OSError):
            is_open = isinstance(file, int)
            os.chown(file, int(user), int(group), dir_fd=parent, follow_symlinks=is_open)
