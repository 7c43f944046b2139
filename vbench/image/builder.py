"""Turns a recipe into the files that guests boot from."""

import json
import os
import shutil
import sys
from pathlib import Path

from vbench import process
from vbench.image import debian, mkosi
from vbench.image.bundled import SITE_PACKAGES
from vbench.image.files import add_files
from vbench.image.recipe import LAYER, Recipe
from vbench.model.errors import VbenchError

KERNEL, INITRD, ROOT, TREE, DISK = "kernel", "initrd", "root.img", "tree", "disk.raw"
# Where the definition `direct-boot` leaves them.
BOOT_FILES = "usr/lib/vbench"
# Commands for debugfs that give each file its SELinux label. Only root could set those in a tree.
LABELS = "usr/lib/vbench/labels"
# What the profile `live` makes: the files of the ISO, and its EFI partition.
MEDIUM, EFI_PARTITION = "medium", "efi.img"
# The names that mkosi gives to a server's image, each with its name in the cache.
SERVER_OUTPUTS = {"image.raw": DISK, MEDIUM: MEDIUM, EFI_PARTITION: EFI_PARTITION}


def build(
    recipe: Recipe, tools: Path | None, beneath: Path | None, scratch: Path, result: Path, log: Path
) -> dict[str, str]:
    """Fills the directory `result`, and returns the version of each package that it installed."""
    packages: dict[str, str] = {}
    tree = result / TREE
    if beneath and not recipe.packages:
        process.run([*_as_root(), "cp", "--archive", "--reflink=auto", beneath / TREE, tree])
    else:
        output = _run_mkosi(recipe, tools, beneath, scratch, log)
        manifest = json.loads((output / "image.manifest").read_text())
        packages = {one["name"]: one["version"] for one in manifest["packages"]}
        if recipe.is_server:
            for made, name in SERVER_OUTPUTS.items():
                if (output / made).exists():
                    (output / made).rename(result / name)
            return packages | dict(wheel.split("==") for wheel in recipe.wheels)
        (output / "image").rename(tree)
    if beneath:
        for name in (KERNEL, INITRD):
            (result / name).hardlink_to(beneath / name)
    elif (tree / BOOT_FILES / INITRD).exists():
        shutil.move(_kernel_in(tree), result / KERNEL)
        shutil.move(tree / BOOT_FILES / INITRD, result / INITRD)
    else:
        return packages  # It only holds tools for building another.
    # Only now, because mkosi runs programs from the tree as root. These files may be a stranger's.
    for target, source in recipe.files:
        add_files(tree, target, source)
    _make_filesystem(tree, result / ROOT, recipe)
    return packages


def _kernel_in(tree: Path) -> Path:
    """On ppc64el the kernel is an uncompressed `vmlinux`, which mkosi puts beside its modules."""
    for path in (tree / BOOT_FILES / KERNEL, *tree.glob("usr/lib/modules/*/vmlinux")):
        if path.exists():
            return path
    raise VbenchError("the image was built without a kernel", "See build.log in vbench's cache.")


def _run_mkosi(
    recipe: Recipe, tools: Path | None, beneath: Path | None, scratch: Path, log: Path
) -> Path:
    for name, source in recipe.definitions().items():
        add_files(scratch / "images", name, source)
    definition = scratch / "images" / (LAYER if beneath else recipe.base)
    # mkosi makes a server's filesystem itself. Its files are vbench's own, and no scenario's.
    if recipe.is_server:
        _unpack_wheels(recipe, scratch / "wheels")
        for target, source in (*recipe.files, (SITE_PACKAGES, scratch / "wheels")):
            add_files(definition, f"mkosi.extra/{target}", source)
    if beneath:
        options = [f"--base-tree={beneath / TREE}"]
    else:
        options = [f"--profile={profile}" for profile in recipe.profiles]
    options += [f"--package={package}" for package in recipe.packages]
    if tools:
        options.append(f"--tools-tree={tools / TREE}")
    has_firmware = any(package.startswith("firmware-") for package in recipe.packages)
    archive = debian.Archive(recipe.release, has_firmware or recipe.is_server)
    return mkosi.build(definition, options, scratch, log, archive, recipe.architecture)


def _unpack_wheels(recipe: Recipe, folder: Path) -> None:
    """With this machine's pip, which knows the user's index. It builds nothing."""
    for_debian = [f"--python-version={debian.PYTHON}", "--only-binary=:all:", "--no-compile"]
    pip = [sys.executable, "-P", "-m", "pip", "install", "--no-deps", f"--target={folder}"]
    process.run([*pip, *for_debian, *recipe.wheels])


def program_of(image: Path, name: str) -> list[str]:
    """The start of a command that runs a program from an x86-64 image's tree."""
    usr = image / TREE / "usr"
    libraries = usr / "lib/x86_64-linux-gnu"
    loader = [f"{libraries}/ld-linux-x86-64.so.2", "--library-path", str(libraries)]
    return [*loader, f"{usr}/bin/{name}"]


def _as_root() -> list[str]:
    """An ordinary user's files must belong to root in the image."""
    return [] if os.geteuid() == 0 else ["unshare", "--map-root-user"]


def _make_filesystem(tree: Path, disk: Path, recipe: Recipe) -> None:
    usage = process.run([*_as_root(), "du", "--summarize", "--block-size=1M", tree])
    mebibytes = int(usage.split()[0]) * 5 // 4 + (recipe.room >> 20)
    options = ["-q", "-t", "ext4", "-b", "4096", "-i", "8192", "-O", "^has_journal", "-m", "0"]
    process.run([*_as_root(), "mke2fs", *options, "-d", tree, disk, f"{mebibytes}M"])
    if recipe.is_labelled:
        process.run(["debugfs", "-w", "-f", tree / LABELS, disk])
