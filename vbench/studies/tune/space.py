"""The combinations that a search may try, and their trials on these hosts."""

import itertools
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from vbench.model.errors import InputError, Key, Unavailable
from vbench.model.results.run import WINNER
from vbench.plan.changes import plain
from vbench.plan.planner import Plan
from vbench.scenario.edits import Edit, flatten
from vbench.scenario.loader import Scenario, located
from vbench.studies.tune.race import Config

MAX_TUNINGS, MAX_VALUES = 32, 32


@dataclass(frozen=True)
class Factor:
    name: str
    origin: Key
    table: Mapping[str, Any]
    # The parameters that vary, at each of its values.
    values: Sequence[Mapping[str, Any]]

    def label(self, index: int) -> str:
        varied = ", ".join(f"{name}={plain(value)}" for name, value in self.values[index].items())
        return self.name + (f"({varied})" if varied else "")

    def edits(self, index: int) -> list[Edit]:
        path = ("tune", self.name)
        leaves = flatten({**self.table, **self.values[index]}, self.origin, path)
        return [Edit(path, {}, self.origin), *leaves]


def factors_of(scenario: Scenario) -> list[Factor]:
    found = {}
    for name, candidate in scenario.header.search.tunings.items():
        origin = ("search", "tunings", name)
        ranges = {k: v if isinstance(v, list) else v.values() for k, v in candidate.ranges.items()}
        if math.prod(map(len, ranges.values())) > MAX_VALUES:
            message = f"its ranges multiply into more than {MAX_VALUES} values"
            raise InputError(message, "Use fewer steps.", (*origin, "ranges"))
        values = [
            dict(zip(ranges, row, strict=True)) for row in itertools.product(*ranges.values())
        ]
        table = candidate.model_dump(mode="json", exclude_unset=True, exclude={"ranges"})
        if candidate.enabled:
            found[name] = Factor(name, origin, table, values)
    if not scenario.header.search.tunings:
        baseline = scenario.cells(scenario.baseline)[0].file.tune
        for variant in scenario.enabled_variants:
            cell = scenario.cells(variant)[0]
            for name in scenario.variants[variant].tune:
                if cell.file.tune.get(name) not in (None, baseline.get(name)):
                    own = cell.document.data["tune"][name]
                    found.setdefault(
                        name, Factor(name, ("variants", variant, "tune", name), own, [{}])
                    )
    if not 0 < len(found) <= MAX_TUNINGS:
        hint = f"Give 1 to {MAX_TUNINGS}, such as [search.tunings.iothread]."
        raise InputError(f"there are {len(found)} tunings to search among", hint, ("search",))
    return list(found.values())


class Space:
    """`planner` makes the plan of a scenario for the hosts at hand."""

    def __init__(self, scenario: Scenario, planner: Callable[[Scenario], Plan]) -> None:
        self._scenario = scenario
        self._planner = planner
        with located(scenario.document):
            candidates = factors_of(scenario)
        # Those that these hosts can't try, with the reason.
        self.unusable: dict[str, str] = {}
        self.factors: list[Factor] = []
        needs = {}
        for factor in candidates:
            needed, why = self._try(factor, candidates)
            if why:
                self.unusable[factor.name] = why
            else:
                self.factors.append(factor)
                needs[factor.name] = needed
        if not self.factors:
            reasons = "; ".join(f"{name}: {why}" for name, why in self.unusable.items())
            raise Unavailable(f"no tuning can be tried here ({reasons})", "Try --lab, or grants.")
        places = {factor.name: index for index, factor in enumerate(self.factors)}
        self.needs = {
            places[name]: places[other] for name, other in needs.items() if other in places
        }
        # All of them together, at every value, so that a clash shows before anything starts.
        most = max(len(factor.values) for factor in self.factors)
        fullest = [tuple(n % len(factor.values) for factor in self.factors) for n in range(most)]
        self.plan = self.plan_of({self.name(config): config for config in fullest})

    def _try(self, factor: Factor, candidates: Sequence[Factor]) -> tuple[str, str]:
        """Returns the tuning that it can't be planned without, and why it is of no use here."""
        faults = []
        for partner in (None, *(other for other in candidates if other is not factor)):
            edits = [*(partner.edits(0) if partner else ()), *factor.edits(0)]
            try:
                plan = self._planner(self._scenario.on_top_of_baseline({WINNER: edits}))
            except InputError as error:
                faults.append(error)
                continue
            lacks = dict(lack.split(": ", 1) for lack in plan.variants[-1].lacks)
            return partner.name if partner else "", lacks.get(factor.name, "")
        raise faults[0]

    def name(self, config: Config) -> str:
        labels = [f.label(n) for f, n in zip(self.factors, config, strict=True) if n is not None]
        return " + ".join(labels) or self._scenario.baseline

    def plan_of(self, variants: Mapping[str, Config], level: str = "") -> Plan:
        """With a `level`, only at that label of the axis `search.per`."""
        added = {
            name: [
                e
                for f, n in zip(self.factors, config, strict=True)
                if n is not None
                for e in f.edits(n)
            ]
            for name, config in variants.items()
            if name != self._scenario.baseline
        }
        scenario = self._scenario.on_top_of_baseline(added)
        if level:
            axes = [
                replace(axis, points={level: axis.points[level]})
                if axis.name == scenario.header.search.per
                else axis
                for axis in scenario.axes
            ]
            scenario = scenario.with_axes(axes)
        return self._planner(scenario)
