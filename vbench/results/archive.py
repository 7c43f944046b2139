"""A packed run, which is a folder in a tar archive. It may come from a stranger."""

import contextlib
import gzip
import io
import lzma
import tarfile
import tempfile
import zlib
from collections.abc import Iterator, Mapping
from pathlib import Path, PurePosixPath
from typing import Any

from vbench.model.errors import InputError, InputErrors
from vbench.model.units import format_size
from vbench.results.directory import INFO
from vbench.results.folder import Folder

SUFFIXES = (".tar.gz", ".tgz", ".tar", ".tar.xz", ".tar.bz2")
MOST_BYTES, MOST_MEMBERS, LONGEST_HEADER = 1 << 30, 100_000, 1 << 16


def archived(top: str, files: Mapping[str, bytes]) -> bytes:
    """With no owner and no time, so that the same run always gives the same bytes."""
    output = io.BytesIO()
    with (
        gzip.GzipFile("", "wb", 6, output, mtime=0) as compressed,
        tarfile.open(fileobj=compressed, mode="w") as archive,
    ):
        for name, content in files.items():
            member = tarfile.TarInfo(f"{top}/{name}")
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    return output.getvalue()


@contextlib.contextmanager
def opened(source: Path) -> Iterator[Path]:
    """A run directory itself, or that of an archive, which is unpacked for the time being."""
    if source.is_dir():
        yield source
        return
    if not source.is_file():
        raise InputError(f"{source}: no such run or archive", "Name a run's directory or archive.")
    with tempfile.TemporaryDirectory(prefix="vbench-unpacked-") as folder:
        try:
            yield _unpack(source, Path(folder))
        except InputError as error:
            # Its user knows the archive, and not this folder.
            raise InputErrors(
                InputError(one.message.replace(folder, str(source)), one.hint, one.key)
                for one in error.problems()
            ) from None


class _Member(tarfile.TarInfo):
    def _proc_member(self, archive: tarfile.TarFile) -> Any:
        """tarfile reads an extended header into memory, however long it claims to be."""
        if not self.isreg() and self.size > LONGEST_HEADER:
            raise tarfile.ReadError("a header is too long")
        return super()._proc_member(archive)  # type: ignore[misc]


def _unpack(source: Path, into: Path) -> Path:
    """Only ordinary files come out, and `Folder` keeps their names inside."""
    folder, size, runs = Folder(into), 0, []
    try:
        with tarfile.open(source, tarinfo=_Member) as archive:
            for count, member in enumerate(archive, 1):
                size += member.size
                if size > MOST_BYTES or count > MOST_MEMBERS:
                    limits = f"{format_size(MOST_BYTES)} or {MOST_MEMBERS:,} files"
                    hint = "If you trust it, unpack it yourself and name the folder."
                    raise InputError(f"{source} unpacks to more than {limits}", hint)
                if member.isdir():
                    continue
                content = archive.extractfile(member) if member.isreg() else None
                if content is None:
                    message = f"{source}: {member.name} is a link or a device"
                    raise InputError(message, "`vbench pack` makes an archive without those.")
                folder.write(member.name, content.read(), sync=False)
                if PurePosixPath(member.name).name == INFO:
                    runs.append(PurePosixPath(member.name).parent)
    except (tarfile.TarError, EOFError, zlib.error, lzma.LZMAError, gzip.BadGzipFile) as error:
        cause = "it is no tar archive" if "could not be opened" in str(error) else str(error)
        hint = "Download it again. If it has another format, unpack it and name the folder."
        raise InputError(f"{source} can't be unpacked: {cause}", hint) from None
    except (NotADirectoryError, IsADirectoryError):
        raise InputError(f"{source} can't be unpacked: a file and a folder share a name") from None
    if not runs:
        raise InputError(f"{source} holds no {INFO}", "Name an archive that `vbench pack` made.")
    outermost = min(runs, key=lambda path: len(path.parts))
    if not all(path.is_relative_to(outermost) for path in runs):
        raise InputError(f"{source} holds several runs", "Unpack it, and name one of them.")
    return into / outermost
