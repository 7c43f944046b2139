"""Which variants measure the host's RAM or give up durability, and at which points."""

from collections.abc import Mapping, Sequence

from vbench.analysis.table import agree
from vbench.model.grouping import grouped
from vbench.model.results.run import RunInfo, Shortcut
from vbench.model.results.summary import Combination
from vbench.model.spec.window import Point


class Shortcuts:
    def __init__(self, info: RunInfo, combinations: Mapping[str, Combination]) -> None:
        self._by_owner = grouped(info.shortcuts, lambda one: (one.variant, one.workload))
        self._combinations = combinations

    def taken(self, name: str, workload: str, points: Sequence[Point]) -> list[Shortcut]:
        """Those that a variant or a combination takes at any of these points."""
        own = self._combinations.get(name) or Combination(name, {})
        return [
            one
            for one in self._by_owner.get((own.variant, workload), ())
            if any(agree(one.point, {**point, **own.params}) for point in points)
        ]
