"""Huge pages: the host's pools, and the guests that they back."""

import re
from collections import Counter
from typing import Annotated

from pydantic import AfterValidator

from vbench.api import (
    Draft,
    GuestSpec,
    HostFacts,
    InputError,
    Knob,
    Observation,
    Params,
    Size,
    TrialSpec,
    Tuning,
    TuningContext,
    Unavailable,
    Value,
    format_size,
    parse_size,
)
from vbench_plugins.hypervisors.qemu.process import describe_huge
from vbench_plugins.tunings.topology import copies_nodes


def _page_size(size: int) -> int:
    if size < 64 << 10 or size.bit_count() != 1:
        raise ValueError(f'{format_size(size)} is no size of a huge page; use "2MiB" or "1GiB"')
    return size


PageSize = Annotated[Size, AfterValidator(_page_size)]


def _pool(size: int, node: int | None, name: str = "nr_hugepages") -> Knob:
    top = "/sys/kernel/mm" if node is None else f"/sys/devices/system/node/node{node}"
    return Knob.file(f"{top}/hugepages/hugepages-{size >> 10}kB/{name}")


def _pool_name(size: int, node: int | None) -> str:
    return f"the pool of {format_size(size)} pages" + ("" if node is None else f" on node {node}")


class PoolParams(Params):
    size: PageSize = 2 << 20
    """The size of a page."""
    each_node: Size
    """How much memory each NUMA node's pool holds."""


class HugePagePool(Tuning[PoolParams]):
    """Sizes the huge page pool of each of a host's nodes. One that is partly granted is refused."""

    name = "hugepage-pool"
    params = PoolParams

    def apply(self, trial: TrialSpec, params: PoolParams, context: TuningContext) -> TrialSpec:
        pages, rest = divmod(params.each_node, params.size)
        if rest:
            raise InputError("it isn't a whole number of pages", "Round it.", ("each_node",))
        for host in context.hosts:
            facts = context.facts[host]
            for node in sorted({core.node for core in facts.cores}):
                if node not in facts.nodes or facts.nodes[node].memory != 0:
                    knob, name = _pool(params.size, node), _pool_name(params.size, node)
                    trial = trial.with_settings(Value(name, host, knob, str(pages)))
        return trial


class HugePagesParams(Params):
    size: PageSize = 2 << 20
    """The size of a page, such as "2MiB" or "1GiB"."""


class HugePages(Tuning[HugePagesParams]):
    """Backs guests with huge pages. A host's pool that is too small grows for the trial.

    Free pages that the host reserved at boot count as memory for these guests. They don't count for
    a guest's `fit`, so that it has one size in every variant.
    """

    name = "hugepages"
    params = HugePagesParams
    order = 75

    def apply(self, trial: TrialSpec, params: HugePagesParams, context: TuningContext) -> TrialSpec:
        for guest in context.guest_specs(trial):
            parts = _parts(guest)
            if any(
                size % params.size
                for size in (*parts.values(), *(n.memory for n in guest.ram.nodes))
            ):
                raise InputError(
                    f"in the variant {trial.variant}, {guest.name} has {format_size(guest.memory)},"
                    f" which isn't whole pages of {format_size(params.size)} on each of its nodes",
                    "Use smaller pages, change its memory, or give the variant `enabled = false`.",
                    ("size",),
                )
            knob = Knob.hypervisor("memory.huge" if None in parts else "memory.huge-by-node")
            proof = Observation("memory in huge pages", guest.name, knob, describe_huge(parts))
            mounted = _needs_hugetlbfs(guest.host, context.facts[guest.host], params.size)
            backed = guest.with_ram(page_size=params.size, hugetlbfs=mounted)
            trial = trial.with_guests(backed).with_settings(proof)
        for host in dict.fromkeys(guest.host for guest in context.guest_specs(trial)):
            needs: Counter[int | None] = Counter()
            for guest in trial.guests.values():
                if guest.host == host and guest.ram.page_size == params.size:
                    needs.update(_parts(guest))
            for node, size in needs.items():
                growth = _grow(trial, host, context.facts[host], params.size, node, size)
                trial = trial.with_settings(*growth)
        return trial

    def add_to_draft(self, draft: Draft) -> None:
        page = draft.vm.page_size
        if not page:
            return
        sizes = [node.memory for node in draft.vm.nodes] if copies_nodes(draft) else [draft.memory]
        if page >= 1 << 20 and all(size % page == 0 for size in sizes):
            draft.tunings[self.name] = {"size": draft.size_text(page)}
        else:
            draft.left_out.append(f"its pages of {format_size(page)}")


def _needs_hugetlbfs(host: str, facts: HostFacts, size: int) -> bool:
    """A memfd needs nothing mounted, but AppArmor lets no QEMU make one of huge pages."""
    if facts.hypervisor == "proxmox":
        return False  # it mounts its own
    if facts.probe(Knob.file("/sys/module/apparmor/parameters/enabled"), None).value != "Y":
        return False
    mounts = facts.probe(Knob.file("/proc/mounts"), None).value or ""
    if size not in map(parse_size, re.findall(r" hugetlbfs \S*pagesize=(\w+)", mounts)):
        hint = f"mount -t hugetlbfs -o pagesize={size >> 20}M none DIR, and restart libvirt."
        raise Unavailable(f"{host} has no hugetlbfs for pages of {format_size(size)}", hint)
    return True


def _parts(guest: GuestSpec) -> Counter[int | None]:
    """Bytes by the host's node, or under None if they may come from more than one."""
    ram, parts = guest.ram, Counter[int | None]()
    if ram.nodes and ram.bound_to:
        for node, home in zip(ram.nodes, ram.bound_to, strict=True):
            parts[home] += node.memory
    else:
        parts[ram.bound_to[0] if len(set(ram.bound_to)) == 1 else None] = guest.memory
    return parts


def _sizes_on(facts: HostFacts) -> str:
    """They depend on the architecture, and on Arm on the kernel's page size too."""
    pools = facts.probe(Knob.file("/sys/kernel/mm/hugepages/*/nr_hugepages"), None).readings
    sizes = sorted(int(re.findall(r"(\d+)kB", pool.target)[0]) << 10 for pool in pools)
    return f"Set `size` to one of {', '.join(map(format_size, sizes))}." if sizes else ""


def _grow(
    trial: TrialSpec, host: str, facts: HostFacts, size: int, node: int | None, need: int
) -> list[Value]:
    total, free = (
        facts.probe(_pool(size, node, n), None) for n in ("nr_hugepages", "free_hugepages")
    )
    if total.error:
        raise Unavailable(f"{host} has no pages of {format_size(size)}", _sizes_on(facts))
    pages, spare, name = int(total.value or 0), int(free.value or 0), _pool_name(size, node)
    wanted = pages - spare + need // size
    values = (s for s in trial.settings if isinstance(s, Value) and s.on == host)
    sized = [int(s.value) for s in values if name in (s.name, s.name.partition(" on node")[0])]
    if sized and sum(sized) < wanted:
        hint = "Enlarge `hugepage-pool`, or leave the pool to one `hugepages` for all the guests."
        raise InputError(f"{name} is set to {sum(sized)}, and the guests need {wanted}", hint)
    return [] if sized or wanted <= pages else [Value(name, host, _pool(size, node), str(wanted))]
