"""Asks a person at the console which bundled scenario to run, and what it may do."""

from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

import tomlkit

from vbench import locations
from vbench.campaign.request import Request
from vbench.live.machine import ServerDisk, describe_disks
from vbench.live.screen import RESULTS
from vbench.model.errors import choose_from
from vbench.model.text_layout import text_table
from vbench.plan.planner import host_roles, needs_namespaces
from vbench.registry import Registry
from vbench.results.outputs import numbered
from vbench.scenario.loader import Scenario, bundled_scenarios
from vbench.scenario.source import Source

OWN_SITE = "site.toml"


def ask_for_run(disks: Sequence[ServerDisk]) -> list[str] | None:
    """vbench's arguments, for a command that runs in the data folder. None if it is called off."""
    registry = Registry.load()
    known = {name: Source.read(path) for name, path in bundled_scenarios().items()}
    print(text_table([name, source.data.get("title", "")] for name, source in known.items()))
    name = _choose("Scenario (Enter for none)", known)
    if not name:
        return None
    usual = Scenario(known[name], registry)
    scale = _choose(f"Scale: {', '.join(usual.scales)} (Enter for {usual.scale})", usual.scales)
    scenario = Scenario(known[name], registry, scale or usual.scale)
    arguments = ["run", name, "--scale", scenario.scale]
    if Path(OWN_SITE).exists() and _agrees(f"Use {OWN_SITE}?"):
        return [*arguments, "--site", OWN_SITE]
    tunes = _agrees("May it change host-wide settings, and put them back?")
    if needs_namespaces(scenario):
        return [*arguments, "--tune-host"] if tunes else arguments
    host: dict[str, Any] = {"tune": tunes}
    if tunes and locations.has_live_volume():
        host["reboot"] = _agrees("May it reboot this machine, to try kernel arguments?")
    plan = Request(name, scenario.scale, tune_host=tunes).dry_plan(scenario, print)
    for source in dict.fromkeys(backing.source for backing in plan.backings()):
        if disk := _ask_for_disk(source, disks):
            host.setdefault("disks", {})[source] = disk
    return [*arguments, "--site", _write_site(host_roles(scenario)[0], host)]


def _ask_for_disk(source: str, disks: Sequence[ServerDisk]) -> dict[str, Any] | None:
    by_name = {disk.name: disk for disk in disks}
    print(describe_disks(list(disks)))
    name = _choose(f"Disk to measure as `{source}` (Enter to rehearse in RAM)", by_name)
    if not name:
        return None
    disk = by_name[name]
    table: dict[str, Any] = {"path": disk.path}
    if not disk.device.hazard:
        words = f"erase {name}"
        answer = input(f"Type `{words}` if all on it may be lost, or Enter to only read it: ")
        table["destroy_data"] = answer.strip() == words
    return table


def _write_site(role: str, host: dict[str, Any]) -> str:
    paths = (Path(RESULTS, f"{name}.toml") for name in numbered("site"))
    path = next(path for path in paths if not path.exists())
    path.parent.mkdir(exist_ok=True)
    path.write_text(tomlkit.dumps({"hosts": {role: host}}), encoding="utf-8")
    return str(path)


def _choose(question: str, choices: Collection[str]) -> str:
    while (answer := input(f"{question}: ").strip()) and answer not in choices:
        print(choose_from(answer, choices))
    return answer


def _agrees(question: str) -> bool:
    return input(f"{question} [y/N] ").strip().lower() in ("y", "yes")
