"""The images that vbench itself defines, by their names."""

import importlib.metadata
from dataclasses import replace
from pathlib import Path

import tomli

from vbench.image.recipe import GUESTS, Recipe
from vbench.locations import bundled, own_plugins

# Where Debian's Python finds its libraries.
SITE_PACKAGES = "/usr/lib/python3/dist-packages"
# The libraries of vbench that Debian does not package.
WHEELS = ("ruptures",)
TOOLS = Recipe("tools")
LAB = Recipe("host", ("lab",), room=8 << 30)
# It runs the lab's Arm hosts.
ARM_EMULATOR = replace(LAB, packages=("qemu-efi-aarch64", "qemu-system-arm"))
# The images for real servers, with the profile of `images/host` that boots each.
SERVERS = {"host": "appliance", "live": "live"}


def bundled_recipe(name: str) -> Recipe | None:
    if name in GUESTS:
        return Recipe("guest", GUESTS[name])
    if name in SERVERS:
        return server_recipe(name)
    return LAB if name == "lab" else None


def lab_recipe(architecture: str, has_selinux: bool) -> Recipe:
    profiles = (*LAB.profiles, "selinux") if has_selinux else LAB.profiles
    return replace(LAB, profiles=profiles, architecture=architecture)


def held_guests() -> dict[str, Recipe]:
    """The guest images that a server's image holds."""
    listing = bundled("images") / "host/mkosi.profiles/server/guests.toml"
    return {
        name: Recipe("guest", GUESTS[name]).with_packages(packages)
        for name, packages in tomli.loads(listing.read_text()).items()
    }


def server_recipe(name: str) -> Recipe:
    """It has this very vbench in it."""
    package = f"{SITE_PACKAGES}/vbench"
    files = {package: Path(__file__).parents[1], f"{package}_plugins": own_plugins()}
    files |= {f"{package}/_bundled/{part}": bundled(part) for part in ("images", "scenarios")}
    return Recipe(
        "host",
        ("server", SERVERS[name]),
        files=tuple(files.items()),
        tools=TOOLS,
        holds=tuple(held_guests().items()),
        wheels=tuple(f"{wheel}=={importlib.metadata.version(wheel)}" for wheel in WHEELS),
    )
