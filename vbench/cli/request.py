"""What the user asked for, and its way to a scenario, a site and plugins."""

import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from vbench.cli import terminal
from vbench.registry import Registry
from vbench.scenario.loader import Scenario, find_scenario
from vbench.scenario.site import Site, SiteHost
from vbench.scenario.source import Source


def load_plugins(paths: Sequence[Path] | None) -> Registry:
    registry = Registry.load(paths or ())
    for problem in registry.problems:
        terminal.say(f"warning: {problem}")
    return registry


@dataclass(frozen=True)
class Request:
    scenario: str
    scale: str | None = None
    sets: Sequence[str] = ()
    only: Sequence[str] = ()
    tune_host: bool = False
    allow_paths: Sequence[Path] = ()
    plugins: Sequence[Path] = ()

    def load_scenario(self) -> Scenario:
        return Scenario(Source.read(find_scenario(self.scenario)), self.scale, self.sets)

    def load_site(self) -> Site:
        return Site(default=SiteHost(tune=self.tune_host), readable=tuple(self.allow_paths))

    def command(self, scale: str, seed: int) -> str:
        """The command line that repeats the run."""
        words = ["vbench", "run", self.scenario, "--scale", scale, "--seed", str(seed)]
        repeated = {
            "--set": self.sets,
            "--only": self.only,
            "--allow-path": self.allow_paths,
            "--plugin": self.plugins,
        }
        words += [
            word for flag, values in repeated.items() for v in values for word in (flag, str(v))
        ]
        return shlex.join(words + ["--tune-host"] * self.tune_host)
