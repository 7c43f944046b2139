"""The last release, from this repository's history, as a rival."""

import compileall
from pathlib import Path

from bench.common import Result, run
from vbench import locations

RELEASE = "3fab76e"
ROOT = Path(__file__).parents[1]
# A time or a load that is this much greater still counts as no worse.
TOLERANCE = 0.03


class Release:
    def __init__(self, folder: Path) -> None:
        self.top = top = folder / RELEASE
        top.mkdir()
        run("git", "-C", ROOT, "archive", "--output", folder / "tar", RELEASE)
        run("tar", "-xf", folder / "tar", "-C", top)
        compileall.compile_dir(top, quiet=2)
        # It shares the images. With libvirt's cache shared too, each would spoil it for the other.
        (top / "cache").mkdir()
        (top / "cache/images").symlink_to(locations.cache() / "images")

    def running(self, command: list[str]) -> list[str]:
        """The same command of Python's, with the release's code in the place of this checkout's."""
        top = self.top
        variables = [f"PYTHONPATH={top}:{top}/plugins", f"VBENCH_CACHE_DIR={top}/cache"]
        return ["env", "-C", str(top), *variables, *command]


def no_worse(what: str, ours: float, theirs: float, unit: str) -> Result:
    found = f"{ours:.3g} {unit} against {theirs:.3g} {unit}: {ours / theirs - 1:+.1%}"
    is_met = ours <= (1 + TOLERANCE) * theirs
    return Result(f"{what}, against {RELEASE}", found, f"at most {TOLERANCE:+.0%}", is_met)
