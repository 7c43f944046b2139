"""Roughly how long things take. The progress display corrects these figures as a run goes."""

import contextlib
import math
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass

from vbench.model.errors import InputError
from vbench.model.facts import HostFacts
from vbench.model.plugins.workload import Workload
from vbench.model.spec.trial import TrialSpec
from vbench.plan.machines import layout
from vbench.plan.workloads.windows import durations, groups, window_cells
from vbench.scenario.loader import Cell, Scenario
from vbench.scenario.plugins import configure

KVM_BOOT_SECONDS, EMULATED_BOOT_SECONDS = 4.0, 10.0
# The part of starting and stopping a guest that more CPUs don't speed up.
SECONDS_PER_GUEST = 0.15
# Memory that is locked or in huge pages is all cleared before the guest starts.
CLEARED_PER_SECOND = 2 << 30
# A back end's volumes are filled for each trial.
FILLED_PER_SECOND = 250 << 20
REBOOT_SECONDS = 60.0
WINDOW_OVERHEAD = 1.5
MAX_WORKLOAD_RUNS = 50_000


def boot_seconds(trial: TrialSpec, facts: Mapping[str, HostFacts]) -> float:
    """For the machine that takes longest over its guests."""
    seconds: dict[str, float] = {}
    crowds = Counter(facts[guest.host].machine or guest.host for guest in trial.guests.values())
    for guest in trial.guests.values():
        known = facts[guest.host].for_guest(guest)
        machine = known.machine or guest.host
        alone = KVM_BOOT_SECONDS if known.accelerated else EMULATED_BOOT_SECONDS
        seconds.setdefault(machine, alone * max(1.0, crowds[machine] / len(known.cpus)))
        seconds[machine] += SECONDS_PER_GUEST
        seconds[machine] += sum(d.preconditioning for d in guest.disks.values()) / crowds[machine]
        if guest.ram.locked or guest.ram.page_size:
            seconds[machine] += guest.memory / CLEARED_PER_SECOND
    built = (backing for backing in set(trial.backings()) if backing.backend)
    return max(seconds.values(), default=0.0) + sum(b.size for b in built) / FILLED_PER_SECOND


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


def refuse_too_many_workloads(scenario: Scenario) -> None:
    """Each is planned once for every window that it runs in."""
    runs = 0
    for cell in scenario.all_cells():
        own = scenario.axes_for(cell.variant)
        for names in map(set, groups(cell).values()):
            runs += len(names) * math.prod(len(a.points) for a in own if a.workloads & names)
            if runs > MAX_WORKLOAD_RUNS:
                message = f"an iteration would run workloads over {MAX_WORKLOAD_RUNS:,} times"
                error = InputError(message, "Split the scenario.", ("workloads",))
                raise scenario.document.locate(error)


def extent(scenario: Scenario, cpus: int) -> Extent:
    """From the scenario's text alone, for a host of this many CPUs."""
    seconds = 0.0
    windows: dict[str, tuple[float, float]] = {}
    for cell in scenario.all_cells():
        if layout.groups_of(cell.file):
            seconds += KVM_BOOT_SECONDS
        seconds += cell.file.run.cooldown
        for (lead, *_), repeat in window_cells(scenario, cell):
            warmup, measure = durations(repeat.file.workloads[lead], repeat)
            longest = windows.get(lead, (0.0, 0.0))
            windows[lead] = max(longest[0], warmup), max(longest[1], measure or 0)
            length = measure or _to_completion(lead, repeat, scenario, cpus)
            seconds += warmup + length + WINDOW_OVERHEAD
    iterations = scenario.header.run.iterations.max
    budget = scenario.header.run.budget or math.inf
    return Extent(iterations, min(seconds * iterations, budget), windows)


def _to_completion(name: str, cell: Cell, scenario: Scenario, cpus: int) -> float:
    plugin, params = configure(scenario.registry, Workload, name, cell.file.workloads[name])
    return plugin.expected_seconds(params, cpus) or 0.0


def full_extent(scenario: Scenario, cpus: int) -> Extent | None:
    """Of the file as written. None if that is incomplete without a scale or `--set`."""
    with contextlib.suppress(InputError):
        if scenario.as_written:
            return extent(scenario.as_written, cpus)
    return None
