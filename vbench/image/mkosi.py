"""Finds a usable mkosi, or provides one, and runs it."""

import contextlib
import platform
import re
import shutil
import sys
from collections.abc import Sequence
from pathlib import Path

from vbench import locations, process
from vbench.image import debian, emulation
from vbench.model.errors import VbenchError

OLDEST = 25


def _installed() -> str | None:
    path = shutil.which("mkosi")
    with contextlib.suppress(VbenchError):
        version = re.search(r"\d+", process.run([path, "--version"])) if path else None
        if version and int(version[0]) >= OLDEST:
            return path
    return None


def _download_source() -> str:
    uri = debian.mirror_to_unpack_from()
    if not uri:
        raise VbenchError(
            f"building an image needs mkosi {OLDEST} or later",
            "Install it. Or install apt, debootstrap and Debian's archive keyring, as `make setup`"
            " does, and vbench fetches a copy for itself.",
        )
    return uri


def availability() -> str:
    """Where mkosi will come from. Raises if there is no way to get one."""
    if path := _installed():
        return path
    if not (locations.cache() / "mkosi").exists():
        _download_source()
    return "a private copy of Debian 13's, fetched when first needed"


def _command(scratch: Path) -> tuple[list[str], dict[str, str]]:
    if path := _installed():
        return [path], {}
    private = locations.cache() / "mkosi"
    if not private.exists():
        debian.unpack_package("mkosi", _download_source(), scratch / "download", scratch / "mkosi")
        (scratch / "mkosi").rename(private)
    # mkosi runs its own interpreter again inside a sandbox, which holds only /usr.
    python = shutil.which("python3", path="/usr/bin") or sys.executable
    return [python, "-m", "mkosi"], {"PYTHONPATH": str(private / "usr/lib/python3/dist-packages")}


def build(
    definition: Path,
    options: Sequence[str],
    scratch: Path,
    log: Path,
    archive: debian.Archive,
    architecture: str,
) -> Path:
    """Builds a definition, and returns the directory that holds `image` and `image.manifest`."""
    command, environment = _command(scratch)
    output = scratch / "output"
    uri = debian.mirror()
    if uri:
        debian.write_apt_configuration(scratch / "sandbox/etc/apt", uri, archive)
        options = [*options, f"--sandbox-tree={scratch / 'sandbox'}"]
    else:
        options = [*options, f"--repositories={','.join(archive.further_components)}"]
    if archive.release != debian.RELEASE:
        options = [*options, f"--release={archive.release}"]
    if architecture != platform.machine():
        command = [*emulation.prefix_for(architecture, scratch), *command]
        options = [*options, f"--architecture={emulation.ARCHITECTURES[architecture].in_mkosi}"]
    places = [
        f"--directory={definition}",
        f"--output-directory={output}",
        f"--workspace-directory={scratch / 'workspace'}",
        f"--package-cache-dir={locations.cache() / 'packages'}",
    ]
    argv = [*command, *places, *options, "--output=image", "build"]
    try:
        # Python imports from its working directory, and the user's may be a stranger's.
        process.run(argv, cwd=scratch, env=environment, log=log)
    except VbenchError as error:
        causes = re.findall(r"^E: (.*)", log.read_text(errors="replace"), re.MULTILINE)
        said = "; ".join(causes) or error.message.partition("failed:")[2]
        raise VbenchError(f"mkosi could not build the image: {said}", error.hint) from None
    return output
