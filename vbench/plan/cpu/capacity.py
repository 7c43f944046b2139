"""Whether the hosts have the memory and the cores for a trial's guests."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence

from vbench.model.facts import HostFacts
from vbench.model.grouping import grouped
from vbench.model.settings.kinds import Value
from vbench.model.settings.knob import Knob
from vbench.model.spec.trial import TrialSpec
from vbench.model.units import format_size
from vbench.plan.machines import layout
from vbench.scenario.tables.file import ScenarioFile

FREE_HUGE_PAGES = Knob.file("/sys/kernel/mm/hugepages/hugepages-*kB/free_hugepages")


def memory_needed(trial: TrialSpec, host: str) -> int:
    """Guests that share a budget need no more than that."""
    own = (guest for guest in trial.placed_guests() if guest.host == host)
    needed = 0
    for budget, guests in grouped(own, lambda guest: guest.ram.budget).items():
        total = sum(guest.memory + layout.GUEST_OVERHEAD for guest in guests)
        needed += min(total, budget or total)
    return needed


def _page_size(path: str) -> int:
    return int(re.findall(r"hugepages-(\d+)kB", path)[0]) << 10


def free_huge_pages(facts: HostFacts) -> Counter[int]:
    """Bytes by page size. The kernel counts none of them among the memory that is available."""
    free: Counter[int] = Counter()
    for reading in facts.probe(FREE_HUGE_PAGES, None).readings:
        size = _page_size(reading.target)
        free[size] += int(reading.observed) * size
    return free


def _pool_growth(trial: TrialSpec, roles: Sequence[str], facts: HostFacts) -> Counter[int]:
    """The bytes by which the trial's settings enlarge or shrink the pools, by page size."""
    by_path = {}
    for setting in trial.settings:
        if not isinstance(setting, Value) or setting.on not in roles:
            continue
        paths = setting.knob.spec.get("paths", ())
        if setting.value.isdecimal() and any(path.endswith("kB/nr_hugepages") for path in paths):
            for reading in facts.probe(setting.knob, None).readings:
                by_path[reading.target] = int(setting.value) - int(reading.observed)
    growth: Counter[int] = Counter()
    for path, pages in by_path.items():
        growth[_page_size(path)] += pages * _page_size(path)
    return growth


def _memory_shortfall(trial: TrialSpec, roles: Sequence[str], facts: HostFacts) -> str:
    if facts.memory is None:
        return ""
    in_pages: Counter[int] = Counter()
    for guest in trial.placed_guests():
        if guest.host in roles and guest.ram.page_size:
            in_pages[guest.ram.page_size] += guest.memory
    growth = _pool_growth(trial, roles, facts)
    needed = sum(memory_needed(trial, role) for role in roles) - in_pages.total()
    if not in_pages and not growth and needed <= facts.memory:
        return ""
    free = free_huge_pages(facts)
    # A pool takes ordinary memory only as far as it grows.
    needed += sum(max(growth[size], in_pages[size] - free[size]) for size in {*growth, *in_pages})
    if needed <= facts.memory:
        return ""
    text = f"need {format_size(needed)} of memory, and {format_size(facts.memory)} is available"
    used = sum(min(free[size], amount) for size, amount in in_pages.items())
    if used:
        text += f", besides the {format_size(used)} of huge pages that they take from the pool"
    if unused := free.total() - used:
        text += f"; another {format_size(unused)} is reserved as huge pages that they don't use"
    if spare := (growth - (in_pages - free)).total():
        text += f"; a smaller huge page pool would save {format_size(spare)} of what they need"
    return text


def _machines(trial: TrialSpec, facts: Mapping[str, HostFacts]) -> Iterable[list[str]]:
    return grouped(trial.hosts, lambda role: facts[role].machine or role).values()


def memory_shortfalls(trials: Iterable[TrialSpec], facts: Mapping[str, HostFacts]) -> Iterator[str]:
    for trial in trials:
        for roles in _machines(trial, facts):
            if shortfall := _memory_shortfall(trial, roles, facts[roles[0]]):
                yield f"the guests on {' and '.join(roles)} {shortfall}"


def shortfalls(
    trial: TrialSpec, file: ScenarioFile, facts: Mapping[str, HostFacts]
) -> Iterator[str]:
    yield from memory_shortfalls([trial], facts)
    for roles in _machines(trial, facts):
        known, guests = facts[roles[0]], f"the guests on {' and '.join(roles)}"
        vcpus = sum(guest.vcpus for guest in trial.guests.values() if guest.host in roles)
        limits = (layout.hosts_of(file)[role].placement.overcommit for role in roles)
        limit = min(filter(None, limits), default=None)
        if limit and vcpus > limit * len(known.cores):
            yield (
                f"{guests} have {vcpus} vCPUs, which is over {limit:g} for each of"
                f" {len(known.cores)} cores"
            )
