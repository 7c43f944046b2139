"""Where bundled data, the cache and the user's state are."""

import os
from pathlib import Path

import platformdirs

# On the live system: the user's data, and what its initrd has put into RAM.
LIVE_DATA = Path("/data")
LIVE_PAYLOAD = Path("/run/live/ram/payload")


def bundled(name: str) -> Path:
    """`scenarios` or `images`: inside an installed package, or beside it in a checkout."""
    package = Path(__file__).parent
    inside = package / "_bundled" / name
    return inside if inside.is_dir() else package.parent / name


def own_plugins() -> Path:
    """The built-in plugins' package: installed beside vbench, or under plugins/ in a checkout."""
    top = Path(__file__).parents[1]
    installed = top / "vbench_plugins"
    return installed if installed.is_dir() else top / "plugins/vbench_plugins"


def cache() -> Path:
    chosen = os.environ.get("VBENCH_CACHE_DIR")
    return Path(chosen).resolve() if chosen else platformdirs.user_cache_path("vbench")


def state() -> Path:
    """What vbench keeps for this user from one command to the next."""
    return platformdirs.user_state_path("vbench")


def is_live() -> bool:
    """Whether this machine has booted the live image."""
    return os.path.isdir(LIVE_PAYLOAD)


def has_live_volume() -> bool:
    """Whether the live system's data is on a volume, and not in RAM."""
    return os.path.ismount(LIVE_DATA)


def carried(name: str) -> Path:
    """A file of the live system that lasts through a kexec, but not through a power cut."""
    return LIVE_PAYLOAD / f"carried-{name}"
