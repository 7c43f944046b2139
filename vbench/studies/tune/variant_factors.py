"""The factors of a search that names none: whatever the scenario's other variants change."""

from collections.abc import Iterator, Mapping
from typing import Any

from vbench.scenario.edits import UNSET, Edit, Path
from vbench.scenario.loader import Scenario
from vbench.scenario.source import contains, dotted
from vbench.studies.tune.factors import FIXED_SECTIONS, Choice, Factor, tuning_label

# A variant's new values by their keys. A tuning is one value, and UNSET is one that it removes.
Changes = dict[Path, Any]


def factors_of_variants(scenario: Scenario) -> list[Factor]:
    """Each tuning is a factor. So are a variant's other keys, which may only work together."""
    baseline = scenario.tables_of(scenario.baseline)
    tunings: dict[Path, dict[str, Any]] = {}
    of_keys: dict[str, Changes] = {}
    for variant in scenario.enabled_variants:
        changes = dict(_differences(baseline, scenario.tables_of(variant), ()))
        # Bare metal, say, is something to compare with, and no way to set the guests up.
        is_alike = _layout(scenario, variant) == _layout(scenario, scenario.baseline)
        for path, value in changes.items():
            if _is_tuning(path) and (is_alike or value is not UNSET):
                if value not in tunings.setdefault(path, {}).values():
                    tunings[path][variant] = value
            elif is_alike and path[0] not in FIXED_SECTIONS:
                of_keys.setdefault(variant, {})[path] = value
    found = [_of_tuning(path, own, contains(baseline, path)) for path, own in tunings.items()]
    return [*found, *map(_of_keys, _alternatives(_own_parts(of_keys)))]


def _is_tuning(path: Path) -> bool:
    return path[-2:-1] == ("tune",) and len(path) in (2, 4)


def _differences(
    old: Mapping[str, Any], new: Mapping[str, Any], prefix: Path
) -> Iterator[tuple[Path, Any]]:
    for key in {**old, **new}:
        path, was, now = (*prefix, key), old.get(key, UNSET), new.get(key, UNSET)
        if key == "tune" and len(path) in (1, 3):
            yield from _differences(old.get(key, {}), new.get(key, {}), path)
        elif isinstance(was, dict) and isinstance(now, dict) and not _is_tuning(path):
            yield from _differences(was, now, path)
        elif was != now:
            yield path, now


def _layout(scenario: Scenario, variant: str) -> object:
    """Which machines there are, and which tools run where."""
    file = scenario.cells(variant)[0].file
    guests = {name: (one.count, one.host) for name, one in file.guests.items() if one.enabled}
    tools = {name: (one.use, one.machines()) for name, one in file.workloads.items() if one.enabled}
    return list(file.hosts), guests, tools


def _of_tuning(path: Path, tables: Mapping[str, Any], is_in_baseline: bool) -> Factor:
    """`tables` has each of its values under the first variant that has it."""
    name = path[1] if len(path) == 2 else dotted(path)
    present = [table for table in tables.values() if table is not UNSET]
    choices = []
    for variant, table in tables.items():
        origin = ("variants", variant)
        edits = [Edit(path, UNSET, origin)] if is_in_baseline else []
        if table is UNSET:
            choices.append(Choice(f"no {name}", edits, {"enabled": False}))
            continue
        varied = {k: v for k, v in table.items() if any(one.get(k) != v for one in present)}
        edits.append(Edit(path, table, origin))
        choices.append(Choice(tuning_label(name, varied), edits, table))
    return Factor(name, choices)


def _own_parts(variants: Mapping[str, Changes]) -> dict[str, Changes]:
    """Without the changes of each smaller variant that one has whole, as its parent's."""
    parts: dict[str, Changes] = {}
    for name in sorted(variants, key=lambda name: len(variants[name])):
        whole = variants[name]
        within = [
            one for one in parts.values() if all(item in whole.items() for item in one.items())
        ]
        if own := {p: value for p, value in whole.items() if not any(p in one for one in within)}:
            parts[name] = own
    return {name: parts[name] for name in variants if name in parts}


def _alternatives(variants: Mapping[str, Changes]) -> list[dict[str, Changes]]:
    """Variants that set the same key exclude one another, so they are values of one factor."""
    groups: list[dict[str, Changes]] = []
    for name, changes in variants.items():
        rivals = [g for g in groups if any(changes.keys() & other.keys() for other in g.values())]
        groups = [group for group in groups if group not in rivals]
        groups.append({n: own for group in rivals for n, own in group.items()} | {name: changes})
    return groups


def _of_keys(variants: Mapping[str, Changes]) -> Factor:
    choices = []
    for name, changes in variants.items():
        edits = [Edit(path, value, ("variants", name)) for path, value in changes.items()]
        params = {dotted(p): None if value is UNSET else value for p, value in changes.items()}
        choices.append(Choice(name, edits, params))
    return Factor(" or ".join(variants), choices)
