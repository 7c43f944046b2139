"""Spells out, in a scenario that an earlier release stored, the defaults that have since changed.

Those releases are the ones whose runs have no scenario.toml.
"""

import copy
from collections.abc import Iterator, Mapping
from typing import Any

from vbench.scenario.source import Table

# What spelling them out adds to a variant's changes, though the variant does the same as before.
ADDED_CHANGES = frozenset({"throttle_if_needed"})


def with_earlier_defaults(stored: Mapping[str, Any]) -> Table:
    scenario = copy.deepcopy(dict(stored))
    for name, workload in _tables(scenario, "workloads"):
        plugin = workload.get("use", name)
        if plugin == "stress-ng":
            workload.setdefault("contents", "uniform")
        for _, metric in _tables(workload, "metrics") if plugin == "command" else ():
            if "pattern" in metric:
                metric.setdefault("pick", "last")
            metric.setdefault("decimal", ".")
    for owner in (scenario, *(variant for _, variant in _tables(scenario, "variants"))):
        for name, tuning in _tables(owner, "tune"):
            if tuning.get("use", name) == "auto-converge":
                tuning.setdefault("if_needed", True)
    return scenario


def _tables(owner: Table, section: str) -> Iterator[tuple[str, Table]]:
    entries = owner.get(section)
    if isinstance(entries, dict):
        yield from ((name, one) for name, one in entries.items() if isinstance(one, dict))
