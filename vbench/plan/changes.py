"""What differs between two trials: for conflicts between tunings, and for the reader."""

from collections import Counter
from typing import Any

from vbench.model.plugins.action import Action
from vbench.model.settings.kinds import Passive, Resource
from vbench.model.spec.leaves import leaves, shown
from vbench.model.spec.trial import TrialSpec
from vbench.registry import Registry

MAX_LISTED = 4


def guest_writes(before: TrialSpec, after: TrialSpec) -> dict[tuple[str, str], Any]:
    """The new value of each field that changed, by guest and path."""
    writes = {}
    for name, guest in after.guests.items():
        old = before.guests.get(name)
        if old is not None and old != guest:
            was, said = dict(leaves(old)), dict(leaves(guest, with_defaults=False))
            for path, value in leaves(guest):
                # Of a disk or a NIC that is new, the defaults go without saying.
                is_news = was[path] != value if path in was else path in said
                if is_news:
                    writes[name, path] = value
    return writes


def action_writes(
    before: TrialSpec, after: TrialSpec, registry: Registry
) -> dict[tuple[str, str], str]:
    """The new value of each of the actions' settings that changed, by action and key."""
    writes = {}
    for name in {**before.actions, **after.actions}:
        plugin: Action[Any] = registry.get(Action, name)
        was = plugin.describe(before)
        for key, text in plugin.describe(after).items():
            if was.get(key, text) != text:
                writes[name, key] = text
    return writes


def describe(before: TrialSpec, after: TrialSpec, registry: Registry) -> list[str]:
    """One line for each change. Members of a group that change alike share a line."""
    old, new = (Counter(guest.group for guest in one.guests.values()) for one in (before, after))
    lines = [f"no guests {group}" for group in sorted(old.keys() - new.keys())]
    lines += [f"adds guests {group}" for group in sorted(new.keys() - old.keys())]
    lines += [f"{group}: count = {n}" for group, n in new.items() if old[group] not in (0, n)]
    changed: dict[tuple[str, str], list[str]] = {}
    for (name, path), value in guest_writes(before, after).items():
        if path.startswith("pins.vcpu:") and after.guests[name].vcpus > MAX_LISTED:
            path, value = "pins.vcpus", after.guests[name].vcpu_pins()
        changed.setdefault((after.guests[name].group, path), []).append(shown(path, value))
    for place, text in action_writes(before, after, registry).items():
        changed[place] = [text]
    known = set(map(repr, before.settings))
    for setting in after.settings:
        if repr(setting) not in known and not isinstance(setting, Passive):
            owner = after.guests[setting.on].group if setting.on in after.guests else setting.on
            value = "present" if isinstance(setting, Resource) else setting.value
            changed.setdefault((owner, setting.name), []).append(value)
    for (owner, path), values in changed.items():
        distinct = list(dict.fromkeys(values))
        more = " …" if len(distinct) > 4 else ""
        lines.append(f"{owner}: {path} = {' | '.join(distinct[:4])}{more}")
    return lines
