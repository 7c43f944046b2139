"""Gives whole guests their cores and memory, from the host's topology alone."""

import itertools
import math
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence

from vbench.model.errors import Unavailable
from vbench.model.facts import Core, HostFacts
from vbench.model.grouping import grouped
from vbench.model.plugins.tuning import Seat, Share
from vbench.model.spec.guest import GuestSpec
from vbench.model.units import format_size

ALIGNMENTS = (1 << 30, 2 << 20, 1 << 10)


def kept_back(cores: Sequence[Core], reserved: Collection[int], keep: int) -> set[Core]:
    """The site's own cores, and then each node's first, where the host's work mostly runs."""
    kept = {core for core in cores if any(cpu in reserved for cpu in core.cpus)}
    for node, own in _by(cores, "node").items():
        lacking = keep - sum(core.node == node for core in kept)
        others = [core for core in sorted(own, key=lambda c: c.cpus) if core not in kept]
        kept.update([core for core in others if not core.isolated][: max(0, lacking)])
    return kept


def cores_of_others(facts: HostFacts) -> set[Core]:
    """Those to which other people's guests are pinned."""
    return {core for core in facts.cores if facts.pinned_by_others.keys() & core.cpus}


def with_memory(cores: Iterable[Core], facts: HostFacts) -> list[Core]:
    """Those whose node is not known to have none."""
    empty = {number for number, node in facts.nodes.items() if node.memory == 0}
    return [core for core in cores if core.node not in empty]


def _by(cores: Iterable[Core], level: str) -> dict[int, list[Core]]:
    return grouped(cores, lambda core: getattr(core, level))


class GuestPlacer:
    """`usable` are the cores for guests, and `sharing` those to share if they are too few."""

    def __init__(self, facts: HostFacts, usable: Sequence[Core], sharing: Sequence[Core]) -> None:
        self._facts = facts
        self._usable = sorted(usable, key=lambda core: (core.node, core.l3, core.cpus))
        self._sharing = sorted(sharing, key=lambda core: (core.node, core.l3, core.cpus))
        self._free = list(self._usable)
        self._used: set[Core] = set()
        self._load: Counter[int] = Counter()
        self._memory = {n: node.memory for n, node in facts.nodes.items() if node.memory}
        self._homes = {node: self._home(node) for node in _by(facts.cores, "node")}
        self._sizes = Counter(core.node for core in self._usable or self._sharing)

    def seat(self, guests: Sequence[GuestSpec]) -> dict[str, Seat]:
        # The largest first, since small guests fit into what they leave.
        order = sorted(guests, key=lambda guest: -guest.vcpus)
        taken = {guest.name: self._take(guest, guests) for guest in order}
        return {guest.name: self._finish(*taken[guest.name]) for guest in guests}

    def _home(self, node: int) -> int:
        with_cpus = {core.node for core in self._facts.cores}
        # Memory with no CPUs beside it is often a device's.
        return min(
            self._memory or [node],
            key=lambda n: (n != node, n not in with_cpus, self._facts.distance(node, n)),
        )

    def _take(
        self, guest: GuestSpec, everyone: Sequence[GuestSpec]
    ) -> tuple[list[Core], list[Share]]:
        found = self._find(guest, self._free, True)
        if not found and self._sharing:
            found = self._find(guest, self._free, False)
            if not found:
                self._free = list(self._usable or self._sharing)
                found = self._find(guest, self._free, False) or self._crowd(guest)
        if not found:
            raise self._refusal(guest, everyone)
        cores, shares = found
        self._used.update(cores)
        self._free = [core for core in self._free if core not in cores]
        for share in shares:
            self._load[share.node] += len(share.cores)
            if share.memory_node in self._memory:
                self._memory[share.memory_node] -= share.memory
        return found

    def _find(
        self, guest: GuestSpec, free: Sequence[Core], mind_memory: bool
    ) -> tuple[list[Core], list[Share]] | None:
        """A node without memory reaches all of it remotely, so its cores are taken last."""
        beside_memory = with_memory(free, self._facts)
        found = None
        if len(beside_memory) < len(free):
            found = self._find_among(guest, beside_memory, mind_memory)
        return found or self._find_among(guest, free, mind_memory)

    def _find_among(
        self, guest: GuestSpec, free: Sequence[Core], mind_memory: bool
    ) -> tuple[list[Core], list[Share]] | None:
        """On as few nodes as can be; then on isolated cores, the fastest, and with siblings."""
        pools = [
            (threads, _by(pool, "node"))
            for isolated in sorted({False, *(core.isolated for core in free)}, reverse=True)
            for kind in sorted({core.kind for core in free}, reverse=True)
            for width in sorted({len(core.cpus) for core in free}, reverse=True)
            for threads in [math.gcd(guest.vcpus, width)]
            if (
                pool := [
                    c
                    for c in free
                    if c.isolated >= isolated and c.kind >= kind and len(c.cpus) >= width
                ]
            )
        ]
        for spread in range(1, len(self._homes) + 1):
            for threads, nodes in pools:
                for counts in self._choices(nodes, guest.vcpus // threads, spread):
                    memory = _divide(guest.memory, list(counts.values()))
                    if mind_memory and not self._holds(dict(zip(counts, memory, strict=True))):
                        continue
                    chosen = {node: _from_caches(nodes[node], n) for node, n in counts.items()}
                    shares = [
                        Share(node, tuple(c.cpus[:threads] for c in own), size, self._homes[node])
                        for (node, own), size in zip(chosen.items(), memory, strict=True)
                    ]
                    return [core for own in chosen.values() for core in own], shares
        return None

    def _choices(
        self, nodes: Mapping[int, list[Core]], wanted: int, spread: int
    ) -> Iterator[dict[int, int]]:
        """Ways to take cores from this many nodes: even ones first, then near, then idle."""

        def load(node: int) -> float:
            return self._load[node] / max(1, self._sizes[node])

        def far(one: int, other: int) -> tuple[bool, int]:
            return nodes[one][0].socket != nodes[other][0].socket, self._facts.distance(one, other)

        def splits_a_cache(counts: Mapping[int, int]) -> bool:
            largest = max(len(own) for node in nodes for own in _by(nodes[node], "l3").values())
            own = (len(cores) for node in counts for cores in _by(nodes[node], "l3").values())
            return max(own) < wanted <= largest

        if spread > min(wanted, len(nodes)):
            return
        ways = []
        for first in nodes:
            roomy = sorted(nodes, key=lambda n: (n != first, -len(nodes[n])))
            near = sorted(
                (n for n in nodes if len(nodes[n]) * spread >= wanted),
                key=lambda n: (n != first, far(first, n), load(n)),
            )
            for group in (near[:spread], roomy[:spread]):
                if len(group) == spread and sum(len(nodes[n]) for n in group) >= wanted:
                    ways.append(_fill({n: len(nodes[n]) for n in sorted(group)}, wanted))
        yield from sorted(
            ways,
            key=lambda counts: (
                splits_a_cache(counts),
                len(set(counts.values())) > 1,
                max(far(a, b) for a in counts for b in counts),
                sum(map(load, counts)),
            ),
        )

    def _holds(self, memory: Mapping[int, int]) -> bool:
        wanted: Counter[int] = Counter()
        for node, size in memory.items():
            wanted[self._homes[node]] += size
        return all(size <= self._memory.get(home, size) for home, size in wanted.items())

    def _crowd(self, guest: GuestSpec) -> tuple[list[Core], list[Share]]:
        """For a guest that is larger than its host."""
        cpus = [(cpu, core.node) for core in self._sharing for cpu in core.cpus]
        own = sorted(itertools.islice(itertools.cycle(cpus), guest.vcpus), key=lambda c: c[1])
        nodes = {n: tuple((cpu,) for cpu, node in own if node == n) for _, n in own}
        memory = _divide(guest.memory, [len(cores) for cores in nodes.values()])
        return list(self._sharing), [
            Share(node, cores, size, self._homes[node])
            for (node, cores), size in zip(nodes.items(), memory, strict=True)
        ]

    def _finish(self, cores: Sequence[Core], shares: Sequence[Share]) -> Seat:
        """Its other threads get cores that no guest has; else its idle siblings; else its own."""
        own = {cpu for share in shares for cpu in share.cpus}
        siblings = {cpu for core in cores for cpu in core.cpus} - own
        nodes, caches = {core.node for core in cores}, {core.l3 for core in cores}
        spare = [c for c in self._usable if c not in self._used and c.node in nodes]
        # The scheduler never moves a thread among isolated CPUs.
        spare = [core for core in spare if not core.isolated] or spare
        anywhere = {cpu for core in spare for cpu in core.cpus}
        near = {cpu for core in spare if core.l3 in caches for cpu in core.cpus}
        emulator, iothread = anywhere or siblings or own, siblings or near or anywhere or own
        return Seat(tuple(shares), tuple(sorted(emulator)), tuple(sorted(iothread)))

    def _refusal(self, guest: GuestSpec, everyone: Sequence[GuestSpec]) -> Unavailable:
        hint = "Use fewer or smaller guests, or the host's `placement.keep` or `placement.share`."
        if self._find(guest, self._free, False):
            room = ", ".join(f"node {n}: {format_size(max(0, m))}" for n, m in self._memory.items())
            message = f"{guest.name} needs {format_size(guest.memory)} beside its cores"
            return Unavailable(f"{message}, and what is left is {room}", hint)

        def count(cores: Sequence[Core]) -> str:
            return f"{len(cores)} cores ({sum(len(core.cpus) for core in cores)} CPUs)"

        return Unavailable(
            f"{guest.name} needs whole cores for {guest.vcpus} vCPUs, and {count(self._free)} are"
            f" left: of the host's {count(self._facts.cores)}, {count(self._usable)} are for"
            f" guests, which have {sum(g.vcpus for g in everyone)} vCPUs in all",
            hint,
        )


def _fill(room: Mapping[int, int], wanted: int) -> dict[int, int]:
    """As evenly as the room allows."""
    counts = {}
    for left, node in zip(range(len(room), 0, -1), sorted(room, key=room.__getitem__), strict=True):
        counts[node] = min(room[node], wanted // left)
        wanted -= counts[node]
    return dict(sorted(counts.items()))


def _divide(memory: int, weights: Sequence[int]) -> list[int]:
    """In proportion, and in the largest pages that leave each part some."""
    for unit in ALIGNMENTS:
        parts = [memory // unit * weight // sum(weights) * unit for weight in weights]
        if memory % unit == 0 and all(parts):
            break
    return [parts[0] + memory - sum(parts), *parts[1:]]


def _from_caches(cores: Sequence[Core], wanted: int) -> list[Core]:
    """From the emptiest L3 if one is enough. Else whole ones, and the tightest for the rest."""
    caches = sorted(_by(cores, "l3").values(), key=len, reverse=True)
    chosen: list[Core] = []
    while wanted - len(chosen) > len(caches[0]):
        chosen += caches.pop(0)
    rest = wanted - len(chosen)
    fitting = [cache for cache in caches if len(cache) >= rest]
    return chosen + (min(fitting, key=len) if chosen else fitting[0])[:rest]
