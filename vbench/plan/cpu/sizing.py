"""Guests' sizes where they follow from the host: the keys `fit` and `parts`."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from vbench.model.errors import InputError
from vbench.model.facts import Core, HostFacts
from vbench.model.plugins.workload import WorkSize
from vbench.model.units import format_size
from vbench.plan.context import Resolution
from vbench.plan.cpu.capacity import free_huge_pages
from vbench.plan.cpu.guest_placement import cores_of_others, kept_back
from vbench.plan.machines import layout
from vbench.scenario.site import Site
from vbench.scenario.tables.file import ScenarioFile
from vbench.scenario.tables.machines import LEAST_MEMORY, GuestTable

GIB, HUGE_PAGE = 1 << 30, 2 << 20
# Guests get the first of these shares of a host's memory that is free. Going by the free memory
# itself would give a resumed run, or a repeated one, guests of another size.
MEMORY_SHARES = (0.8, 0.6, 0.4, 0.2)


@dataclass(frozen=True)
class Room:
    """What a host can give to guests."""

    # The roles that share a running kernel have one machine.
    machine: str
    cores: int
    # The most vCPUs that whole cores of one width can hold, and that width.
    cpus: int
    threads: int
    nodes: int
    # The vCPUs behind one L3 cache.
    cache: int
    memory: float
    # Free huge pages, which are not part of `memory`.
    reserved: int


def size_guests(resolution: Resolution) -> Sequence[str]:
    """Rewrites the cell with its guests' final sizes, and returns the notes that say so."""
    file = resolution.cell.file
    groups = {name: t for name, t in layout.groups_of(file).items() if t.fit or t.parts > 1}
    if not groups:
        return ()
    rooms = {name: _room_of(name, file, resolution.site, resolution.facts) for name in groups}
    counts = _counts(groups, rooms)
    neighbours: Counter[str] = Counter()
    for name, table in groups.items():
        if {"vcpus", "memory"} & set(table.fit):
            neighbours[rooms[name].machine] += counts[name]
    tables, notes = dict(file.guests), []
    for name, table in groups.items():
        room = rooms[name]
        whole = _whole(table, room, neighbours[room.machine])
        resolution.wholes[name] = whole
        tables[name] = _member(name, table, whole, room, counts[name])
        if whole != WorkSize(table.vcpus, table.memory, table.parts) or counts[name] != table.count:
            notes.append(_note(name, tables[name]))
        if room.reserved and whole.memory != table.memory:
            notes.append(
                f"`fit` leaves out the {format_size(room.reserved)} that are reserved as huge"
                " pages, so that a guest has one size with and without `hugepages`."
            )
    resolution.cell = replace(resolution.cell, file=file.model_copy(update={"guests": tables}))
    return notes


def _room_of(group: str, file: ScenarioFile, site: Site, facts: Mapping[str, HostFacts]) -> Room:
    key = ("guests", group, "host")
    host = layout.host_named(next(iter(file.guests[group].host), None), file, key)
    known, keep = facts[host], layout.hosts_of(file)[host].placement.keep
    kept = kept_back(known.cores, site.host(host).reserve, keep) | cores_of_others(known)
    cores = [core for core in known.cores if core not in kept] or known.cores[:1]
    cpus, threads = max((_vcpus_on(cores, width), width) for width in {len(c.cpus) for c in cores})
    return Room(
        machine=known.machine or host,
        cores=len(cores),
        cpus=cpus,
        threads=threads,
        nodes=len({core.node for core in cores}),
        cache=threads * max(Counter(core.l3 for core in cores).values()),
        memory=_memory_for_guests(known),
        reserved=free_huge_pages(known).total(),
    )


def _vcpus_on(cores: Sequence[Core], width: int) -> int:
    """A guest's cores are all alike, so it can't use both kinds of a hybrid CPU to the full."""
    return width * sum(len(core.cpus) >= width for core in cores)


def _memory_for_guests(facts: HostFacts) -> float:
    if facts.memory is None:
        return math.inf
    total = sum(node.memory or 0 for node in facts.nodes.values()) or facts.memory
    shares = (share * total for share in MEMORY_SHARES)
    return next((size for size in shares if size <= 0.95 * facts.memory), 0.8 * facts.memory)


def _counts(groups: Mapping[str, GuestTable], rooms: Mapping[str, Room]) -> dict[str, int]:
    """A core for each vCPU. All groups shrink alike, so that clients keep their servers."""
    vcpus: Counter[str] = Counter()
    memory: Counter[str] = Counter()
    fitted = [name for name, table in groups.items() if "count" in table.fit]
    for name in fitted:
        table, machine = groups[name], rooms[name].machine
        vcpus[machine] += table.count * max(1, table.vcpus // table.parts)
        memory[machine] += table.count * (table.memory // table.parts + layout.GUEST_OVERHEAD)
    share = 1.0
    for room in (rooms[name] for name in fitted):
        share = min(share, room.cores / vcpus[room.machine], room.memory / memory[room.machine])
    return {
        name: max(1, math.floor(table.count * share + 1e-9)) if name in fitted else table.count
        for name, table in groups.items()
    }


def _whole(table: GuestTable, room: Room, neighbours: int) -> WorkSize:
    """`neighbours` is the number of guests that are to fit into the room together."""
    share = min(1.0, table.parts / max(1, neighbours))
    vcpus, memory = table.vcpus, table.memory
    if "vcpus" in table.fit and vcpus > room.cpus * share:
        vcpus = _round_down(room.cpus * share, room.threads, 1)
    if "memory" in table.fit and memory > room.memory * share:
        # Whole GiB for each node, which suits huge pages of either size.
        memory = _round_down(room.memory * share, room.nodes * GIB, GIB, HUGE_PAGE)
    return WorkSize(vcpus, memory, table.parts)


def _member(group: str, table: GuestTable, whole: WorkSize, room: Room, count: int) -> GuestTable:
    assert whole.memory is not None
    vcpus, memory = whole.cpus, whole.memory
    if table.parts > 1:
        # Parts that share a node get whole L3 caches, so that they don't share those too.
        cache = room.cache if table.parts > room.nodes else room.threads
        vcpus = _round_down(vcpus / table.parts, cache, room.threads, 1)
        memory = _round_down(memory / table.parts, GIB, HUGE_PAGE)
    if memory < LEAST_MEMORY:
        message = f"each member would get {format_size(memory)}, which is too little to boot"
        raise InputError(message, "Use fewer guests or parts.", ("guests", group, "memory"))
    return table.model_copy(update={"count": count, "vcpus": vcpus, "memory": memory})


def _round_down(amount: float, *units: int) -> int:
    """To the first of the units that there is a whole one of, and to at least the last."""
    unit = next((unit for unit in units if amount >= unit), units[-1])
    return max(1, int(amount / unit + 1e-9)) * unit


def _note(group: str, table: GuestTable) -> str:
    sizes = f"count = {table.count}, vcpus = {table.vcpus}, memory = {format_size(table.memory)}"
    return f"To fit the host, {group} has {sizes}."
