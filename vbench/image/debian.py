"""Reaches Debian's archive the way this machine's apt does."""

import contextlib
import os
import platform
import re
import shutil
from dataclasses import dataclass
from pathlib import Path

from vbench import process
from vbench.textfile import read_text

RELEASE, PYTHON = "trixie", "3.13"
# ZFS is in contrib, and Debian 12 has netperf in non-free.
CONTRIB, FIRMWARE, NON_FREE = "contrib", "non-free-firmware", "non-free"
KEYRING = Path("/usr/share/keyrings/debian-archive-keyring.gpg")
_SUITES = "bullseye|bookworm|trixie|forky|sid|oldstable|stable|testing|unstable"


def mirror() -> str | None:
    """The Debian mirror that the user chose, or that the machine knows. None leaves it to mkosi."""
    return os.environ.get("VBENCH_DEBIAN_MIRROR") or _mirror_of_apt() or _mirror_of_debootstrap()


def mirror_to_unpack_from() -> str | None:
    """The mirror, if this machine has all that `unpack_package` needs."""
    return mirror() if shutil.which("apt-get") and KEYRING.exists() else None


def _mirror_of_debootstrap() -> str | None:
    """Ubuntu, Fedora and EPEL package it, with Debian's main mirror as its default."""
    script = shutil.which("debootstrap", path=process.search_path())
    found = re.search(r'^DEF_MIRROR="(\S+)"', read_text(Path(script)), re.M) if script else None
    return found[1] if found else None


def _mirror_of_apt() -> str | None:
    if not shutil.which("apt-get"):
        return None
    listing = process.run(["apt-get", "update", "--print-uris"])
    pattern = rf"^'(\S+)/dists/(?:{_SUITES})/main/binary-"
    found: list[str] = re.findall(pattern, listing, re.MULTILINE)
    # Other vendors' repositories name their suites after Debian's too.
    origins = _origins()
    if known := [uri for uri in found if origins.get(_place(uri)) == "Debian"]:
        return known[0]
    # Before the first `apt-get update`, no origin is known.
    unknown = [uri for uri in found if _place(uri) not in origins]
    unknown.sort(key=lambda uri: not re.search(r"/debian(\.list)?$", uri))
    return unknown[0] if unknown and _is_debian() else None


def _origins() -> dict[str, str]:
    """Who publishes each repository whose lists apt has."""
    listing = process.run(["apt-get", "indextargets", "--format", "$(REPO_URI) $(ORIGIN)"])
    rows = (line.partition(" ") for line in listing.splitlines())
    return {_place(uri): origin for uri, _, origin in rows}


def _place(uri: str) -> str:
    """apt prints one repository with its login in one place, and without in another."""
    return re.sub(r"//[^/]*@", "//", uri).rstrip("/")


def _is_debian() -> bool:
    with contextlib.suppress(OSError):
        return platform.freedesktop_os_release().get("ID") == "debian"
    return False


@dataclass(frozen=True)
class Archive:
    """The parts of Debian's archive that an image may use."""

    release: str = RELEASE
    has_firmware: bool = False

    @property
    def suites(self) -> list[str]:
        """apt takes nothing from backports unless a definition says so."""
        return [RELEASE] if self.release == RELEASE else [self.release, f"{self.release}-backports"]

    @property
    def further_components(self) -> list[str]:
        """Those beside main."""
        needed = {CONTRIB: True, FIRMWARE: self.has_firmware, NON_FREE: self.release != RELEASE}
        return [component for component, is_needed in needed.items() if is_needed]


def write_apt_configuration(etc_apt: Path, uri: str, archive: Archive) -> None:
    """Lists the one archive. mkosi's own list has debug archives, which few mirrors serve."""
    components = " ".join(["main", *archive.further_components])
    (etc_apt / "sources.list.d").mkdir(parents=True)
    (etc_apt / "sources.list.d/mkosi.sources").write_text(
        f"Types: deb\nURIs: {uri}\nSuites: {' '.join(archive.suites)}\nComponents: {components}\n"
        f"Signed-By: {KEYRING}\n"
    )
    # Proxies and the like.
    settings = process.run(["apt-config", "dump", "Acquire"]) if shutil.which("apt-config") else ""
    kept = re.findall(r"^Acquire::(?:https?::|Check-).*\n", settings, re.MULTILINE)
    (etc_apt / "apt.conf.d").mkdir()
    (etc_apt / "apt.conf.d/50vbench").write_text("".join(kept) + 'Acquire::Languages "none";\n')


def unpack_package(name: str, uri: str, scratch: Path, destination: Path) -> None:
    """Downloads a package, its signature checked, without touching the machine's apt state."""
    write_apt_configuration(scratch / "etc", uri, Archive())
    (scratch / "lists/partial").mkdir(parents=True)
    (scratch / "status").touch()
    # Through APT_CONFIG, so that it is read before the machine's hooks would be.
    (scratch / "apt.conf").write_text(
        f'Dir::Etc "{scratch}/etc";\nDir::State::Lists "{scratch}/lists";\n'
        f'Dir::State::Status "{scratch}/status";\nDir::Cache "{scratch}";\n'
        'Dir::Etc::netrc "/etc/apt/auth.conf";\nDir::Etc::netrcparts "/etc/apt/auth.conf.d";\n'
    )
    environment = {"APT_CONFIG": str(scratch / "apt.conf")}
    process.run(["apt-get", "update", "--error-on=any"], env=environment)
    process.run(["apt-get", "download", name], cwd=scratch, env=environment)
    process.run(["dpkg-deb", "--extract", next(scratch.glob(f"{name}_*.deb")), destination])
