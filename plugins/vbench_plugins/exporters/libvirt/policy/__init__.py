"""A policy as a libvirt hook and a service, which tune a host's guests by how many are running."""

import dataclasses
import itertools
import json
import math
from collections.abc import Iterator, Mapping
from importlib import resources
from typing import Any

from vbench.api import (
    Export,
    ExportContext,
    GuestSpec,
    Value,
    describe_setting,
    format_cpu_list,
    grouped,
)

FILES = ("service.py", "hook", "vbench-policy.service", "install.sh", "uninstall.sh")
THREAD_ATTRIBUTES = ("nice", "io_priority")


def export(levels: Mapping[str, ExportContext]) -> Export:
    files: dict[str, str] = {}
    omitted: list[str] = []
    for host in next(iter(levels.values())).trial.hosts:
        own, left_out = _for_host(host, levels)
        files |= {f"{host}/{name}": text for name, text in own.items()}
        omitted += left_out
    return Export(files, list(dict.fromkeys(omitted)))


def _guests_on(host: str, context: ExportContext) -> list[GuestSpec]:
    return [guest for guest in context.trial.guests.values() if guest.host == host]


def _for_host(host: str, levels: Mapping[str, ExportContext]) -> tuple[dict[str, str], list[str]]:
    files: dict[str, str] = {}
    omitted: list[str] = []
    entries: list[dict[str, Any]] = []
    for name in sorted(levels, key=lambda name: len(_guests_on(host, levels[name]))):
        context, guests = levels[name], _guests_on(host, levels[name])
        groups = {}
        for group, members in grouped(guests, lambda guest: guest.group).items():
            settings = [_live_settings(guest, context) for guest in members]
            if any(settings):
                groups[group] = (
                    settings[:1] if all(s == settings[0] for s in settings) else settings
                )
        changes = (s for s in context.changes() if s not in context.baseline.settings)
        of_host = [setting for setting in changes if setting.on == host]
        scripted = [setting for setting in of_host if context.can_script(setting)]
        entries.append(
            {"name": name, "measured_with": len(guests), "groups": groups, "host": scripted}
        )
        lines = [describe_setting(s) for s in of_host if s not in scripted]
        lines += [line for guest in guests for line in _needing_a_restart(guest, context)]
        omitted += [f"{name}: {line}" for line in lines]
    if not any(entry["groups"] or entry["host"] for entry in entries):
        return {}, omitted

    entries[0]["from_guests"] = 0
    for lower, upper in itertools.pairwise(entries):
        counts = lower["measured_with"], upper["measured_with"]
        is_same = all(lower[key] == upper[key] for key in ("groups", "host"))
        if counts[0] == counts[1] and not is_same:
            both = f"{lower['name']} and {upper['name']}"
            return {}, [f"{host}: it has as many guests at {both}, so a hook can't tell them apart"]
        # Each count belongs to the level that it is nearest to, by their ratio.
        upper["from_guests"] = min(math.isqrt(counts[0] * counts[1]) + 1, counts[1])
    for number, entry in enumerate(entries, 1):
        scripted, entry["host"] = entry["host"], None
        if scripted:
            entry["host"] = f"level-{number}.py"
            journal = f"/run/vbench-policy/level-{number}.jsonl"
            files[entry["host"]] = ExportContext.host_script(scripted, journal)

    # The group that grows with the load stands for all the guests that have no other.
    by_group = grouped(_guests_on(host, levels[entries[-1]["name"]]), lambda guest: guest.group)
    *few, most = sorted(by_group, key=lambda group: len(by_group[group])) or [""]
    names = {**{group: f"*{group}*" for group in few}, most: "*"}
    files["policy.json"] = json.dumps({"names": names, "levels": entries}, indent=1) + "\n"
    files["knobs.py"] = ExportContext.host_script([], "/run/vbench-policy/knobs.jsonl")
    for name in FILES:
        files[name] = resources.files(__package__).joinpath(name).read_text(encoding="utf-8")
    return files, omitted


def _thread_value(setting: object) -> str | None:
    """The attribute, if the service can set it."""
    if not isinstance(setting, Value) or setting.knob.kind != "thread":
        return None
    spec = setting.knob.spec
    is_known = spec["role"] == "all" and spec["attribute"] in THREAD_ATTRIBUTES
    return spec["attribute"] if is_known else None


def _live_settings(guest: GuestSpec, context: ExportContext) -> dict[str, str]:
    """What the level changes from the baseline, of all that can be changed in a running guest."""
    before = context.before(guest)
    settings = {
        role: format_cpu_list(cpus)
        for role, cpus in guest.pins.items()
        if not before or before.pins != guest.pins
    }
    for setting in context.trial.settings:
        is_own = setting.on == guest.name and isinstance(setting, Value)
        if is_own and setting not in context.baseline.settings:
            assert isinstance(setting, Value)
            if attribute := _thread_value(setting):
                settings[attribute] = setting.value
    for name, nic in guest.nics.items():
        was = before.nics[name].rx_frames if before and name in before.nics else None
        if nic.rx_frames != was:
            settings["rx_frames"] = str(nic.rx_frames or 0)
    return settings


def _needing_a_restart(guest: GuestSpec, context: ExportContext) -> Iterator[str]:
    def lasting(spec: GuestSpec) -> dict[str, Any]:
        nics = {name: dataclasses.replace(nic, rx_frames=None) for name, nic in spec.nics.items()}
        return vars(dataclasses.replace(spec, pins={}, nics=nics))

    old = lasting(context.before(guest) or guest)
    for field, value in lasting(guest).items():
        if value != old[field]:
            yield f"{guest.group}: the change to its `{field}`, which takes a restart"
    for setting in context.trial.settings:
        if setting.on != guest.name or not isinstance(setting, Value) or _thread_value(setting):
            continue
        # libvirt moves vhost's threads along with the emulator's.
        if setting.knob.spec.get("role") != "vhost" and setting not in context.baseline.settings:
            yield f"{guest.group}: {setting.name} = {setting.value}"
