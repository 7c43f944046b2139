"""Lets a build run the programs of an image that is for another architecture.

The kernel hands such a program to the emulator that is registered for it in `binfmt_misc`. vbench
registers one only in a user namespace of the build's own, so nothing changes for the machine.
"""

import os
import platform
import shutil
from dataclasses import dataclass
from pathlib import Path

from vbench import locations, process
from vbench.image import debian
from vbench.model.errors import VbenchError

BINFMT = Path("/proc/sys/fs/binfmt_misc")
NOBODY = 65534
NAMESPACE = ("unshare", "--map-root-user", "--mount")
MOUNT = ("mount", "-t", "binfmt_misc", "binfmt_misc", str(BINFMT))
REGISTER = f'{" ".join(MOUNT)} && printf %s "$0" >{BINFMT}/register && exec "$@"'


@dataclass(frozen=True)
class Architecture:
    in_mkosi: str
    # The number that an ELF file has for it.
    machine: int
    is_big_endian: bool = False

    def signature(self) -> tuple[bytes, bytes]:
        """The first bytes of its programs, and the mask of the bits that count."""
        start = b"\x7fELF\x02" + (b"\x02" if self.is_big_endian else b"\x01") + b"\x01" + bytes(9)
        # A program's type is 2, or 3 if it can be loaded at any address.
        magic = start + self._pair(2) + self._pair(self.machine)
        return magic, b"\xff" * 7 + bytes(9) + self._pair(0xFFFE) + self._pair(0xFFFF)

    def _pair(self, number: int) -> bytes:
        return number.to_bytes(2, "big" if self.is_big_endian else "little")


# By the kernel's names.
ARCHITECTURES = {
    "x86_64": Architecture("x86-64", 62),
    "aarch64": Architecture("arm64", 183),
    "s390x": Architecture("s390x", 22, is_big_endian=True),
    "ppc64le": Architecture("ppc64-le", 21),
}


def require(architecture: str) -> None:
    """Raises unless this machine can build an image for it. It changes nothing."""
    if _runs_already(architecture):
        return
    what = f"building an image for {architecture} on this {platform.machine()} machine"
    if architecture not in ARCHITECTURES:
        raise VbenchError(f"vbench has no way of {what}", f"Run vbench on {architecture}.")
    try:
        process.run([*NAMESPACE, *MOUNT])
    except VbenchError:
        raise VbenchError(
            f"{what} needs a binfmt_misc in a user namespace, which its kernel doesn't give",
            "Use Linux 6.7 or later, with user namespaces allowed. Or install qemu-user-static,"
            " which registers its emulators for the whole machine.",
        ) from None
    if not _present_emulator(architecture) and not debian.mirror_to_unpack_from():
        raise VbenchError(
            f"{what} needs the emulator qemu-{architecture}-static",
            "Install qemu-user-static. Or install apt, debootstrap and Debian's archive keyring,"
            " as `make setup` does, and vbench fetches a copy for itself.",
        )


def prefix_for(architecture: str, scratch: Path) -> list[str]:
    """Words for the front of a command that is to run that architecture's programs."""
    if _runs_already(architecture):
        return []
    emulator = _present_emulator(architecture) or _fetch_emulator(architecture, scratch)
    magic, mask = (_escaped(part) for part in ARCHITECTURES[architecture].signature())
    # With F, the kernel opens the emulator now, so it need not be inside the image.
    # The separator is one that no path is likely to hold.
    rule = "\t".join(["", architecture, "M", "", magic, mask, str(emulator), "F"])
    # As root, the build would give files to users that the namespace doesn't have.
    user, group = os.geteuid() or NOBODY, os.getegid() or NOBODY
    ordinary = ["unshare", f"--map-user={user}", f"--map-group={group}"]
    return [*NAMESPACE, "sh", "-c", REGISTER, rule, *ordinary]


def _runs_already(architecture: str) -> bool:
    """Whether it is this machine's own, or the machine's owner has registered an emulator."""
    if architecture == platform.machine():
        return True
    entry = BINFMT / f"qemu-{architecture}"
    lines = entry.read_text().splitlines() if entry.exists() else []
    return "enabled" in lines and any(line.startswith("flags:") and "F" in line for line in lines)


def _private_copy(architecture: str) -> Path:
    return locations.cache() / "emulators" / f"qemu-{architecture}"


def _present_emulator(architecture: str) -> Path | None:
    if installed := shutil.which(f"qemu-{architecture}-static"):
        return Path(installed)
    return _private_copy(architecture) if _private_copy(architecture).exists() else None


def _fetch_emulator(architecture: str, scratch: Path) -> Path:
    """Debian 13's are static. Installing their package would register them for the machine."""
    uri, copy = debian.mirror_to_unpack_from(), _private_copy(architecture)
    assert uri
    debian.unpack_package("qemu-user", uri, scratch / "emulator-download", scratch / "emulators")
    copy.parent.mkdir(exist_ok=True)
    return (scratch / "emulators/usr/bin" / copy.name).rename(copy)


def _escaped(data: bytes) -> str:
    return "".join(f"\\x{byte:02x}" for byte in data)
