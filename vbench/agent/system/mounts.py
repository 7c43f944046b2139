"""What is mounted where."""

import os
import re
from typing import Dict, List, Optional

IN_MEMORY = ("tmpfs", "ramfs", "devtmpfs", "hugetlbfs")


def _types() -> Dict[str, str]:
    """The type of filesystem at each mount point."""
    try:
        with open("/proc/self/mounts", errors="surrogateescape") as file:
            rows = [line.split(" ") for line in file]
    except FileNotFoundError:
        return {}
    return {re.sub(r"\\([0-7]{3})", lambda m: chr(int(m.group(1), 8)), r[1]): r[2] for r in rows}


def is_transient(folder: str) -> bool:
    """Whether it is in RAM or on an overlay, as on a live system."""
    types = _types()
    above = [point for point in types if (folder + "/").startswith(point.rstrip("/") + "/")]
    return bool(above) and types[max(above, key=len)] in (*IN_MEMORY, "overlay")


def is_mounted(path: str) -> bool:
    """Unlike `os.path.ismount`, it also sees a bind mount from the same filesystem."""
    folder, name = os.path.split(os.path.abspath(path))
    return os.path.ismount(path) or os.path.join(os.path.realpath(folder), name) in _types()


def below(folder: str) -> List[str]:
    """The mount points at or inside a folder."""
    top = os.path.realpath(folder) + "/"
    return [point for point in _types() if (point + "/").startswith(top)]


def disk_under(path: str) -> Optional[str]:
    """The mount point of the disk or share that a path is on, unless that is the root."""
    types, folder = _types(), os.path.realpath(os.path.dirname(path))
    while folder != "/":
        # An agent's own namespace may have bind mounts, which the next agent won't see.
        if folder in types and os.path.ismount(folder):
            return None if types[folder] in IN_MEMORY else folder
        folder = os.path.dirname(folder)
    return None
