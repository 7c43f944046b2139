"""Built images, kept by key in the user's cache directory."""

import contextlib
import fcntl
import os
import platform
import shutil
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import IO

from pydantic import BaseModel, ValidationError

from vbench import locations
from vbench.image import builder, emulation, user_namespaces
from vbench.image.bundled import held_guests
from vbench.image.damage import damage_of, record_contents
from vbench.image.recipe import Recipe

RECORD = "image.json"
# Where a server's image has the guest images that it holds.
HELD = Path("/usr/lib/vbench/images")


class Record(BaseModel):
    name: str
    built: str
    packages: dict[str, str]
    # In a server's image: the packages of each guest image that it holds.
    guests: dict[str, dict[str, str]] = {}


@dataclass(frozen=True)
class Image:
    path: Path
    name: str
    built: str
    packages: Mapping[str, str]
    # For the user's own: the file, which is not in the cache.
    disk: Path | None = None
    # What is wrong with its files, if anything.
    damage: str = ""

    @classmethod
    def at(cls, path: Path) -> "Image":
        try:
            record = Record.model_validate_json((path / RECORD).read_bytes())
        except ValidationError:
            return cls(path, "?", "", {}, damage=f"{RECORD} can't be read")
        return cls(path, record.name, record.built, record.packages, damage=damage_of(path))

    @property
    def key(self) -> str:
        return self.path.name

    @property
    def last_used(self) -> datetime:
        return datetime.fromtimestamp((self.path / RECORD).stat().st_mtime, UTC)

    def size(self) -> int:
        files = (Path(top, name) for top, _, names in os.walk(self.path) for name in names)
        return sum(file.lstat().st_blocks * 512 for file in files)


def read_record(image: Path) -> Record:
    return Record.model_validate_json((image / RECORD).read_bytes())


def held_images() -> list[Image]:
    """The guest images that came with this machine's own, if vbench made that."""
    return [Image.at(record.parent) for record in sorted(HELD.glob(f"*/{RECORD}"))]


def held_for(recipe: Recipe) -> Image | None:
    """The one of those that has the recipe's definition and all its packages.

    Further packages change no measurement, since a guest runs nothing but its agent.
    """
    if not HELD.exists():
        return None
    for held in held_guests().values():
        if held.plain == recipe.plain and _is_whole(path := HELD / held.key()):
            image = Image.at(path)
            return image if image.packages.keys() >= set(recipe.packages) else None
    return None


class ImageCache(contextlib.ExitStack):
    """An image from `obtain` can't be pruned until the cache is closed."""

    def __init__(self) -> None:
        super().__init__()
        self.root = locations.cache() / "images"

    def images(self) -> list[Image]:
        return [Image.at(record.parent) for record in sorted(self.root.glob(f"*/{RECORD}"))]

    def has(self, recipe: Recipe) -> bool:
        return _is_whole(self.root / recipe.key())

    def obtain(self, name: str, recipe: Recipe, say: Callable[[str], None]) -> Image:
        path = self.root / recipe.key()
        if recipe.disk:
            changed = datetime.fromtimestamp(recipe.disk.stat().st_mtime, UTC)
            return Image(path, name, changed.isoformat(timespec="seconds"), {}, recipe.disk)
        if held := held_for(recipe):
            if not recipe.files:
                return held
            recipe = replace(recipe, packages=())  # so that the build needs no mirror
        if not _is_whole(path):
            if (path / RECORD).exists():
                say(f"The image {name} in {path} is damaged: {Image.at(path).damage}")
            user_namespaces.require()
            emulation.require(recipe.architecture)
            tools = self.obtain("tools", recipe.tools, say).path if recipe.tools else None
            base = recipe.beneath
            beneath = self.obtain(base.name, base, say) if base else None
            guests = {n: self.obtain(f"{n}-for-servers", one, say) for n, one in recipe.holds}
            with self._building(say):
                if not _is_whole(path):
                    is_foreign = recipe.architecture != platform.machine()
                    how = "mkosi under emulation, which is slow" if is_foreign else "mkosi"
                    say(f"Building the image {name} with {how}; it is kept for later runs")
                    self._build(name, recipe, tools, beneath, guests, path)
        return self.hold(path)

    def hold(self, path: Path) -> Image:
        """The image at `path`, which can't be pruned until the cache is closed."""
        fcntl.flock(self.enter_context((path / RECORD).open()), fcntl.LOCK_SH)
        (path / RECORD).touch()
        return Image.at(path)

    def remove(self, image: Image) -> bool:
        """Returns False, and removes nothing, if a run is using the image."""
        with (image.path / RECORD).open() as record:
            if not _try_lock(record):
                return False
            (image.path / RECORD).unlink()
            _remove_tree(image.path)
        return True

    def remove_downloads(self, say: Callable[[str], None]) -> None:
        with self._building(say):
            for name in ("packages", "mkosi", "emulators", "scratch", "libvirt"):
                _remove_tree(locations.cache() / name)

    @contextlib.contextmanager
    def _building(self, say: Callable[[str], None]) -> Iterator[None]:
        # Private, because an image's tree holds set-uid programs.
        self.root.mkdir(mode=0o700, parents=True, exist_ok=True)
        with (locations.cache() / "build.lock").open("w") as lock:
            if not _try_lock(lock):
                say("Waiting for another vbench to finish building an image")
                fcntl.flock(lock, fcntl.LOCK_EX)
            yield

    def _build(
        self,
        name: str,
        recipe: Recipe,
        tools: Path | None,
        beneath: Image | None,
        guests: Mapping[str, Image],
        path: Path,
    ) -> None:
        scratch, log = locations.cache() / "scratch", locations.cache() / "build.log"
        for leftover in (scratch, path):
            _remove_tree(leftover)
        log.write_text("")
        scratch.mkdir(mode=0o700)
        result = scratch / "result"
        result.mkdir()
        try:
            packages = dict(beneath.packages) if beneath else {}
            base = beneath.path if beneath else None
            files = (*recipe.files, *_files_to_hold(guests.values()))
            packages |= builder.build(
                replace(recipe, files=files), tools, base, scratch, result, log
            )
            built = datetime.now(UTC).isoformat(timespec="seconds")
            record_contents(result)
            record = Record(
                name=name,
                built=built,
                packages=packages,
                guests={label: dict(image.packages) for label, image in guests.items()},
            )
            (result / RECORD).write_text(record.model_dump_json(indent=1))
            result.rename(path)
        finally:
            _remove_tree(scratch)


def _files_to_hold(images: Iterable[Image]) -> Iterator[tuple[str, Path]]:
    for image in images:
        for name in (builder.KERNEL, builder.INITRD, builder.ROOT, RECORD):
            yield f"{HELD}/{image.key}/{name}", image.path / name


def _is_whole(path: Path) -> bool:
    return (path / RECORD).exists() and not Image.at(path).damage


def _try_lock(file: IO[str]) -> bool:
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def _remove_tree(path: Path) -> None:
    if not path.exists():
        return
    # An image has directories that even their owner may not write.
    for top, directories, _ in os.walk(path):
        for directory in (Path(top, name) for name in directories):
            if not directory.is_symlink():
                directory.chmod(0o700)
    shutil.rmtree(path)
