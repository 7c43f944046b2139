"""Turns a recipe into the files that guests boot from."""

import json
import os
import shutil
from pathlib import Path

from vbench import process
from vbench.image import mkosi
from vbench.image.recipe import LAYER, Recipe, is_executable, walk

KERNEL, INITRD, ROOT, TREE, DISK = "kernel", "initrd", "root.img", "tree", "disk.raw"


def build(
    recipe: Recipe, tools: Path | None, beneath: Path | None, scratch: Path, result: Path, log: Path
) -> dict[str, str]:
    """Fills the directory `result`, and returns the version of each package in the image."""
    for name, source in recipe.definitions().items():
        _copy(source, scratch / "images" / name)
    definition = scratch / "images" / (LAYER if beneath else recipe.base)
    for target, source in recipe.files:
        _copy(source, definition / "mkosi.extra" / target.lstrip("/"))
    options = [f"--profile={profile}" for profile in recipe.profiles]
    options = [f"--base-tree={beneath / TREE}"] if beneath else options
    options += [f"--package={package}" for package in recipe.packages]
    options += [f"--tools-tree={tools / TREE}"] if tools else []
    output = mkosi.build(definition, options, scratch, log)
    if (output / "image.raw").exists():
        (output / "image.raw").rename(result / DISK)
    else:
        tree = (output / "image").rename(result / TREE)
        if beneath or (tree / "usr/lib/vbench" / KERNEL).exists():
            for name in (KERNEL, INITRD):
                if beneath:
                    (result / name).hardlink_to(beneath / name)
                else:
                    shutil.move(tree / "usr/lib/vbench" / name, result / name)
            _make_filesystem(tree, result / ROOT, recipe.room)
    manifest = output / "image.manifest"
    # mkosi writes none for a layer that adds only files.
    if beneath and not manifest.exists():
        return {}
    return {one["name"]: one["version"] for one in json.loads(manifest.read_text())["packages"]}


def _copy(source: Path, target: Path) -> None:
    """Copies with modes that depend on neither the checkout nor the umask."""
    previous = os.umask(0o022)
    try:
        for path in walk(source):
            copy = target / path.relative_to(source)
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(path, copy)
            copy.chmod(0o755 if is_executable(path) else 0o644)
    finally:
        os.umask(previous)


def _make_filesystem(tree: Path, disk: Path, room: int) -> None:
    # An ordinary user's files must belong to root in the image.
    as_root = [] if os.geteuid() == 0 else ["unshare", "--map-root-user"]
    usage = process.run([*as_root, "du", "--summarize", "--block-size=1M", tree])
    mebibytes = int(usage.split()[0]) * 5 // 4 + (room >> 20)
    options = ["-q", "-t", "ext4", "-b", "4096", "-i", "8192", "-O", "^has_journal", "-m", "0"]
    process.run([*as_root, "mke2fs", *options, "-d", tree, disk, f"{mebibytes}M"])
