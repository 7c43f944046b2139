"""The scenario at each value of the key, and how far these hosts have room for it."""

import bisect
import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from vbench.model.errors import InputError, under
from vbench.model.results.capacity import HOST, MEMORY
from vbench.model.results.samples import SAMPLE_COLUMNS
from vbench.plan.cpu.capacity import memory_shortfalls
from vbench.plan.planner import Plan
from vbench.scenario.edits import Edit, split_key
from vbench.scenario.loader import Scenario, located
from vbench.scenario.source import dotted
from vbench.scenario.sweeps import Axis
from vbench.scenario.tables.capacity import CapacityTable, Number
from vbench.scenario.variants import belongs_to_file

KEY = ("capacity", "key")


@dataclass(frozen=True)
class Refusal:
    """Why a value can't even be tried."""

    limit: str
    reason: str


class Loads:
    def __init__(
        self,
        scenario: Scenario,
        table: CapacityTable,
        planner: Callable[..., Plan],
        only: Sequence[str],
    ) -> None:
        self._scenario, self._planner = scenario, planner
        self._paths = [split_key(key) for key in table.key]
        self.values = table.range.values()
        # A sweep of the same key gives way, and lends its name.
        replaced = [axis for axis in scenario.axes if set(axis.paths) & set(self._paths)]
        self._others = [axis for axis in scenario.axes if axis not in replaced]
        taken = {*SAMPLE_COLUMNS, *(axis.name for axis in self._others)}
        names = (*(axis.name for axis in replaced), self._paths[0][-1], "capacity", "capacity-key")
        self.axis = next(name for name in names if name not in taken)
        self._check_keys()
        # All the variants at the least value. They need all that any value needs, except disks.
        self.least = planner(self._at(self.values[0]), only=only)
        self._plans = functools.lru_cache(4)(self._plan)

    def _at(self, value: Number, variant: str | None = None) -> Scenario:
        edits = [Edit(path, value, KEY) for path in self._paths]
        axis = Axis(self.axis, self._paths, {str(value): edits}, (), False, KEY[:1])
        return self._scenario.with_axes([axis, *self._others], variant)

    def _check_keys(self) -> None:
        scenario = self._scenario
        with located(scenario.document), under(*KEY):
            for path in self._paths:
                if belongs_to_file(path):
                    raise InputError(f"`{dotted(path)}` has one value for a whole run")
                if scenario.is_set(path):
                    message = f"--set has fixed `{dotted(path)}`, so it can't be raised"
                    raise InputError(message, "Set `capacity.range` instead.")
        self._at(self.values[0]).check_targets()
        # A value that the key can't have is a fault of the range, and no limit of the host.
        for value in (self.values[1], self.values[-1]):
            for cell in self._at(value).all_cells():
                for group, table in cell.file.guests.items():
                    if fitted := [k for k in table.fit if self._decides(group, k)]:
                        message = f"`fit` would lower the {fitted[0]} of {group} to suit the host"
                        error = InputError(message, "Remove it, to find the capacity.", KEY)
                        raise scenario.document.locate(error)

    def _decides(self, group: str, key: str) -> bool:
        is_by_topology = key == "count" and any(path[0] == "topology" for path in self._paths)
        return is_by_topology or ("guests", group, key) in self._paths

    def reaches(self, variant: str) -> bool:
        """A variant may lack the guests or the workload that the key is of."""
        return any(self._scenario.reaches(Edit(path, 0, KEY), variant) for path in self._paths)

    def _plan(self, variant: str, place: int) -> Plan:
        return self._planner(self._at(self.values[place], variant), keeps_oversized=True)

    def plan(self, variant: str, place: int) -> Plan:
        """Of that variant alone, since another may have no room at this value."""
        return self._plans(variant, place)

    def room(self, variant: str) -> tuple[int, Refusal | None]:
        """How many of the values the hosts have room for, and what is wrong with the next."""
        count = len(self.values)
        if not self._refusal(variant, count - 1):
            return count, None
        first = bisect.bisect(range(count), False, 1, key=lambda n: bool(self._refusal(variant, n)))
        return first, self._refusal(variant, first)

    def _refusal(self, variant: str, place: int) -> Refusal | None:
        """A tuning that is left out counts too, since the variant would then be another."""
        try:
            plan = self.plan(variant, place)
        except InputError as error:
            reasons = [error.problems()[0].message]
        else:
            if shortfall := next(memory_shortfalls(plan.trials, plan.facts), None):
                return Refusal(MEMORY, shortfall)
            (at_least,) = (one for one in self.least.variants if one.name == variant)
            (here,) = plan.variants
            reasons = [obstacle.error.message for obstacle in plan.obstacles]
            lacked = {lack.partition(":")[0] for lack in at_least.lacks}
            reasons += [lack for lack in here.lacks if lack.partition(":")[0] not in lacked]
            if len(here.omitted) > len(at_least.omitted):
                reasons += here.omitted.values()
        if not reasons:
            return None
        return Refusal(HOST, reasons[0])
