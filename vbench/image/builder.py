"""Turns a recipe into the files that guests boot from."""

import json
import os
import shutil
from pathlib import Path

from vbench import process
from vbench.image import mkosi
from vbench.image.recipe import Recipe, is_executable, walk

KERNEL, INITRD, ROOT, TREE = "kernel", "initrd", "root.img", "tree"


def build(recipe: Recipe, scratch: Path, result: Path, log: Path) -> dict[str, str]:
    """Fills the directory `result`, and returns the version of each package in the image."""
    definition = scratch / "definition"
    _copy(recipe.definition, definition)
    for target, source in recipe.files:
        _copy(source, definition / "mkosi.extra" / target.lstrip("/"))
    options = [f"--profile={profile}" for profile in recipe.profiles]
    options += [f"--package={package}" for package in recipe.packages]
    output = mkosi.build(definition, options, scratch, log)

    tree = (output / "image").rename(result / TREE)
    for name in (KERNEL, INITRD):
        shutil.move(tree / "usr/lib/vbench" / name, result / name)
    _make_filesystem(tree, result / ROOT)
    manifest = json.loads((output / "image.manifest").read_text())
    return {package["name"]: package["version"] for package in manifest["packages"]}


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


def _make_filesystem(tree: Path, disk: Path) -> None:
    # An ordinary user's files must belong to root in the image.
    as_root = [] if os.geteuid() == 0 else ["unshare", "--map-root-user"]
    usage = process.run([*as_root, "du", "--summarize", "--block-size=1M", tree])
    mebibytes = int(usage.split()[0]) * 5 // 4 + 32
    options = ["-q", "-t", "ext4", "-b", "4096", "-i", "8192", "-O", "^has_journal", "-m", "0"]
    process.run([*as_root, "mke2fs", *options, "-d", tree, disk, f"{mebibytes}M"])
