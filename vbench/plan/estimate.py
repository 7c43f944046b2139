"""How long a scenario takes, from its text alone."""

import math
from dataclasses import dataclass

from vbench.model.errors import InputError
from vbench.plan import layout
from vbench.plan.windows import durations, groups
from vbench.scenario.loader import FULL, Scenario

# Rough seconds, which the progress display corrects as a run goes.
BOOT_SECONDS = {True: 4.0, False: 10.0}
REBOOT_SECONDS = 60.0
WINDOW_OVERHEAD = 1.5


def boot_seconds(guests: int, cpus: int, accelerated: bool) -> float:
    return BOOT_SECONDS[accelerated] * max(1.0, guests / cpus) if guests else 0.0


@dataclass(frozen=True)
class Extent:
    iterations: int
    seconds: float
    # The longest warm-up and measurement of each workload.
    windows: dict[str, tuple[float, float]]

    def is_shorter_than(self, full: "Extent") -> bool:
        pairs = (
            pair
            for name, own in self.windows.items()
            for pair in zip(own, full.windows.get(name, own), strict=True)
        )
        return self.iterations < full.iterations or any(own < theirs for own, theirs in pairs)


def extent(scenario: Scenario) -> Extent:
    seconds = 0.0
    windows: dict[str, tuple[float, float]] = {}
    for cell in scenario.all_cells():
        seconds += BOOT_SECONDS[True] * bool(layout.groups_of(cell.file))
        seconds += cell.file.run.cooldown
        for name, sharing in groups(cell).items():
            for repeat in scenario.repeats(cell, set(sharing)):
                table = repeat.file.workloads[name]
                if table.enabled:
                    warmup, measure = durations(table, repeat)
                    longest = windows.get(name, (0.0, 0.0))
                    windows[name] = max(longest[0], warmup), max(longest[1], measure or 0)
                    seconds += warmup + (measure or 0) + WINDOW_OVERHEAD
    iterations = scenario.header.run.iterations.max
    budget = scenario.header.run.budget or math.inf
    return Extent(iterations, min(seconds * iterations, budget), windows)


def full_extent(scenario: Scenario) -> Extent | None:
    """Of the file as written. None if that is incomplete without a scale or `--set`."""
    try:
        return extent(Scenario(scenario.source, scenario.registry, FULL))
    except InputError:
        return None
