"""Turns CPUs by intent into CPU numbers: a host's sets first, and then its guests' seats."""

import itertools
from collections.abc import Mapping, Sequence

from vbench.model.errors import InputError, Unavailable, choose_from
from vbench.model.facts import Core, HostFacts
from vbench.model.grouping import grouped
from vbench.model.plugins.tuning import CpuSet, Seat
from vbench.model.spec.guest import GuestSpec
from vbench.model.units import format_cpu_list, parse_cpu_list
from vbench.plan.cpu.guest_placement import GuestPlacer, cores_of_others, kept_back, with_memory
from vbench.scenario.tables.machines import CpuTable, PlacementTable

DOMAIN_NAMES = {"l3": "one L3 cache", "node": "one NUMA node", "socket": "one socket"}


def place_set(table: CpuTable, free: Sequence[Core], facts: HostFacts) -> dict[str, list[Core]]:
    """Cores for each part, from the tightest domain that holds them all."""
    wanted, first_cpu = sum(table.cores.values()), facts.cpus[0]
    levels = ("l3", "node", "socket", "host")
    order = -1 if table.end == "last" else 1
    # The first core does most of the host's housekeeping, so it is taken last.
    domains = [
        sorted(cores[::order], key=lambda c: (first_cpu in c.cpus, not c.isolated, -c.kind))
        for pool in (with_memory(free, facts), free)
        for level in levels[: levels.index(table.within) + 1]
        for cores in _group(pool, level)[::order]
    ]
    largest = max(domains, key=len, default=[])
    chosen = next((cores for cores in domains if len(cores) >= wanted), largest)
    if not chosen or (len(chosen) < wanted and not table.share):
        where = f" within {DOMAIN_NAMES[table.within]}" if table.within in DOMAIN_NAMES else ""
        where += f" near {table.near}" if table.near else ""
        raise Unavailable(
            f"needs {wanted} cores{where}, and the host has {len(largest)} free",
            "Ask for fewer, or set `share = true`.",
        )
    if len(chosen) >= wanted and len({core.kind for core in chosen[:wanted]}) > 1:
        return _place_by_kind(table.cores, chosen, first_cpu)
    return _deal(table.cores, chosen)


def _deal(counts: Mapping[str, int], cores: Sequence[Core]) -> dict[str, list[Core]]:
    """In order, and round again if the cores are too few."""
    supply = itertools.cycle(cores)
    return {
        part: list(dict.fromkeys(itertools.islice(supply, min(count, len(cores)))))
        for part, count in counts.items()
    }


def _place_by_kind(
    counts: Mapping[str, int], cores: Sequence[Core], first_cpu: int
) -> dict[str, list[Core]]:
    """Where cores differ in speed, a part's are alike, and no slower than a smaller part's.

    The largest part does the work. Parts of one size are kept alike, as either might be that one.
    """
    wanted = sum(counts.values())
    # The sort has put isolated cores first and the host's first core last, and that still holds.
    left = [core for core in cores if core.isolated]
    if len(left) < wanted:
        left = [core for core in cores if first_cpu not in core.cpus]
    if len(left) < wanted:
        left = list(cores)
    parts: dict[str, list[Core]] = {}
    fastest = max(core.kind for core in left)
    for size in sorted(set(counts.values()), reverse=True):
        peers = {part: count for part, count in counts.items() if count == size}
        count = size * len(peers)
        taken = (
            _of_one_kind([core for core in left if core.kind <= fastest], count)
            or sorted(left, key=lambda core: (core.kind > fastest, -core.kind))[:count]
        )
        parts |= _deal(peers, taken)
        fastest = min(core.kind for core in taken)
        left = [core for core in left if core not in taken]
    return {part: parts[part] for part in counts}


def _of_one_kind(cores: Sequence[Core], count: int) -> list[Core]:
    """Of the fastest kind that has so many. Empty if none has."""
    for kind in sorted({core.kind for core in cores}, reverse=True):
        alike = [core for core in cores if core.kind == kind]
        if len(alike) >= count:
            return alike[:count]
    return []


def _group(cores: Sequence[Core], level: str) -> list[list[Core]]:
    ordered = sorted(cores, key=lambda core: (core.socket, core.node, core.l3, core.cpus))
    groups = grouped(ordered, lambda core: 0 if level == "host" else getattr(core, level))
    return list(groups.values())


class Placement:
    """The CPU sets of one host. A set that doesn't fit matters only to those who use it.

    `claimed` gathers the cores that other roles on the same machine must leave alone.
    """

    def __init__(
        self,
        host: str,
        tables: Mapping[str, CpuTable],
        facts: HostFacts,
        reserved: Sequence[int],
        near: Mapping[str, Sequence[int]],
        claimed: set[Core],
        rules: PlacementTable,
    ) -> None:
        self._claimed = claimed
        self._rules = rules
        self._seats: dict[str, Seat] = {}
        # Cores that no seated guest gets. Known once one has been seated.
        self.kept: set[Core] = set()
        self._host = host
        self._facts = facts
        self._reserved = set(reserved)
        self.sets: dict[str, CpuSet] = {}
        self._misfits: dict[str, Unavailable] = {}
        self._allowed = [core for core in facts.cores if not self._reserved & set(core.cpus)]
        claimed.update(cores_of_others(facts))
        taken = set(claimed)
        # Sets that can share go last, so that they take nothing from those that can't.
        for name, table in sorted(tables.items(), key=lambda item: item[1].share):
            local = set(near.get(name) or facts.cpus)
            candidates = [core for core in self._allowed if local & set(core.cpus)]
            free = [core for core in candidates if core not in taken]
            try:
                parts = place_set(table, candidates if table.share and not free else free, facts)
            except Unavailable as error:
                misfit = Unavailable(f"the CPU set `{name}` {error.message}", error.hint)
                self._misfits |= dict.fromkeys(
                    (name, *(f"{name}.{p}" for p in table.cores)), misfit
                )
                continue
            whole = list(dict.fromkeys(core for cores in parts.values() for core in cores))
            taken.update(whole)
            if not table.share:
                claimed.update(whole)
            self.sets[name] = CpuSet([core.cpus for core in whole], table.share)
            for part, cores in parts.items():
                self.sets[f"{name}.{part}"] = CpuSet([core.cpus for core in cores], table.share)

    def seat(self, name: str, guests: Sequence[GuestSpec]) -> Seat:
        """All of the host's guests are seated at once, whichever of them a tuning asks about."""
        if name not in self._seats:
            cores = self._facts.cores
            kept = kept_back(cores, self._reserved, self._rules.keep)
            usable = [core for core in cores if core not in kept and core not in self._claimed]
            sharing = [core for core in self._allowed if core not in kept] or self._allowed
            seating = GuestPlacer(self._facts, usable, sharing if self._rules.share else [])
            self._seats = seating.seat(guests)
            given = {cpu for seat in self._seats.values() for cpu in seat.vcpus}
            self._claimed.update(core for core in cores if given & set(core.cpus))
            self.kept = kept
        return self._seats[name]

    def lookup(self, reference: str) -> CpuSet:
        if reference in self._misfits:
            raise self._misfits[reference]
        if reference in self.sets:
            return self.sets[reference]
        parts = [part.strip() for part in reference.split(",")]
        if len(parts) > 1 and any(part[:1].isalpha() for part in parts):
            sets = list(map(self.lookup, parts))
            cores = dict.fromkeys(core for cpus in sets for core in cpus.cores)
            return CpuSet(list(cores), any(cpus.shared for cpus in sets))
        try:
            cpus = parse_cpu_list(reference)
        except ValueError:
            cpus = ()
        if not cpus:
            hint = choose_from(reference, [*self.sets, *self._misfits])
            raise InputError(f"the host {self._host} has no CPU set `{reference}`", hint)
        usable = set(self._facts.cpus) - self._reserved
        if not usable.issuperset(cpus):
            raise Unavailable(
                f"CPU {format_cpu_list(set(cpus) - usable)} of {self._host} can't be used",
                f"Choose from {format_cpu_list(usable)}, or ask for a set under `cpus`.",
            )
        return CpuSet([(cpu,) for cpu in cpus])
