"""What the user asked for, and its way to a scenario, a site and plugins."""

import contextlib
import dataclasses
import shlex
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from vbench.model.errors import InputError
from vbench.model.facts import HostFacts
from vbench.model.plugins.hypervisor import Hypervisor
from vbench.plan.lab import lab_hosts
from vbench.plan.planner import Plan, machines_for, make_plan, needs_namespaces
from vbench.registry import Registry
from vbench.results.directory import FILES, INFO, SCENARIO
from vbench.scenario.loader import Scenario, find_scenario
from vbench.scenario.site import Site
from vbench.scenario.source import Source
from vbench.testbed.facts.described import described
from vbench.testbed.lab.running import Lab, open_lab
from vbench.testbed.lab.site import LabHost, imagined
from vbench.testbed.testbed import Testbed
from vbench.textfile import read_text


@dataclass(frozen=True)
class Request:
    scenario: str
    scale: str | None = None
    sets: Sequence[str] = ()
    only: Sequence[str] = ()
    site: Path | None = None
    lab: bool = False
    tune_host: bool = False
    allow_paths: Sequence[Path] = ()
    plugins: Sequence[Path] = ()
    # The command whose study chooses the trials.
    study: str = "run"
    shard: Sequence[int] = ()
    profile: bool = False
    # What the site calls its hosts, for `--redact` to hide.
    machines: Sequence[str] = ()
    # Whether `scenario` names a run or an archive, whose experiment is to be repeated.
    reproduces: bool = False

    def __post_init__(self) -> None:
        if self.site and self.lab:
            raise InputError("--site and --lab both say where to run", "Choose one.")

    def stored(self) -> dict[str, Any]:
        """With absolute paths, so that it can be resumed from anywhere."""
        path = Path(self.scenario)
        return dataclasses.asdict(self) | {
            "scenario": str(path.resolve()) if path.is_file() else self.scenario,
            "site": self.site and str(self.site.resolve()),
            "allow_paths": [str(path.resolve()) for path in self.allow_paths],
            "plugins": [str(path.resolve()) for path in self.plugins],
        }

    @classmethod
    def from_stored(cls, stored: Mapping[str, Any]) -> "Request":
        paths: dict[str, Any] = {n: list(map(Path, stored[n])) for n in ("allow_paths", "plugins")}
        site = Path(stored["site"]) if stored["site"] else None
        return cls(**{**stored, **paths, "site": site})

    def load_scenario(self, registry: Registry) -> Scenario:
        path = find_scenario(self.scenario)
        text = read_text(path)
        try:
            source = Source.parse(path, text)
        except InputError:
            if any(plugin.is_definition(text) for plugin in registry.all(Hypervisor).values()):
                command = shlex.join(["vbench", "init", "--from", self.scenario])
                hint = f"`{command} > mine.toml` makes a scenario of it."
                raise InputError(f"{path}: it defines a VM, and is no scenario", hint) from None
            raise
        scenario = Scenario(source, registry, self.scale, self.sets)
        if path.name == SCENARIO and path.with_name(INFO).exists():
            # It is a run's own copy, so its files are that run's copies too.
            scenario.copies = scenario.folder / FILES
        return scenario

    def check_shard(self, scenario: Scenario, seed: int | None) -> None:
        run = scenario.header.run
        if self.shard and (run.iterations.adaptive or run.budget):
            hint = "Give `run.iterations` as a number, and no `run.budget`."
            raise InputError("--shard: shards can't agree among themselves on when to stop", hint)
        if self.shard and self.shard[1] > run.iterations.max:
            raise InputError(
                f"--shard: there are only {run.iterations.max} iterations", "Use fewer."
            )
        if self.shard and seed is None and run.seed is None:
            raise InputError("--shard: the shards need one seed", "Give each the same --seed.")

    @contextlib.contextmanager
    def open_site(
        self, registry: Registry, scenario: Scenario | None, say: Callable[[str], None]
    ) -> Iterator[tuple[Site, Lab | None]]:
        needs = lab_hosts(scenario) if scenario and self.lab else {"hv": LabHost()}
        with open_lab(needs, say) if self.lab else contextlib.nullcontext() as lab:
            site = lab.site if lab else self._read_site(registry)
            if scenario and not site.hosts and needs_namespaces(scenario):
                site = site.in_namespaces()
            yield self._grant(site), lab

    def dry_plan(
        self,
        scenario: Scenario,
        say: Callable[[str], None],
        topology: Path | None = None,
        planner: Callable[[Site, Mapping[str, HostFacts]], Plan] | None = None,
    ) -> Plan:
        """Only reads the hosts, and boots no lab. With a `topology`, every host is that machine."""
        registry = scenario.registry
        planner = planner or partial(make_plan, scenario, registry=registry, only=self.only)
        if topology:
            needs, machine = lab_hosts(scenario), described(topology, registry)
            nics = {"data", "storage", *(nic for host in needs.values() for nic in host.nics)}
            devices = [host.device for host in needs.values() if host.device]
            site = self._read_site(registry).with_every_grant(needs, nics, devices)
            return planner(self._grant(site), dict.fromkeys(site.hosts, machine))
        if self.lab:
            site, facts = imagined(lab_hosts(scenario))
            return planner(self._grant(site), facts)
        with (
            self.open_site(registry, scenario, say) as (site, _),
            Testbed(site, machines_for(scenario, site), say) as testbed,
        ):
            return planner(site, testbed.facts)

    def _read_site(self, registry: Registry) -> Site:
        return Site.read(self.site, registry) if self.site else Site()

    def _grant(self, site: Site) -> Site:
        site = replace(site, readable=tuple(self.allow_paths))
        return site.with_tuning() if self.tune_host else site

    def command(self, scale: str, seed: int) -> str:
        """The command line that repeats the run."""
        name = "reproduce" if self.reproduces else self.study
        words = ["vbench", name, self.scenario, "--scale", scale, "--seed", str(seed)]
        if self.shard:
            words += ["--shard", "/".join(map(str, self.shard))]
        words += [*_repeated("--set", self.sets), *_repeated("--only", self.only)]
        words += [word for own in self.permissions().values() for word in own]
        return shlex.join([*words, *(["--profile"] if self.profile else [])])

    def permissions(self) -> dict[str, list[str]]:
        """The options that let a run reach beyond its guests, each with its words."""
        options = {
            "--site": _repeated("--site", [self.site] if self.site else []),
            "--allow-path": _repeated("--allow-path", self.allow_paths),
            "--plugin": _repeated("--plugin", self.plugins),
            "--lab": ["--lab"] if self.lab else [],
            "--tune-host": ["--tune-host"] if self.tune_host else [],
        }
        return {option: words for option, words in options.items() if words}


def _repeated(option: str, values: Sequence[object]) -> list[str]:
    return [word for value in values for word in (option, str(value))]
