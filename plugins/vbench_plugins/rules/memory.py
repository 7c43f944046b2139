"""Mistakes in a VM's memory."""

from collections.abc import Iterator
from dataclasses import replace

from vbench.api import Advice, Definition, Knob, Rule, RuleContext, format_size

LARGE_MEMORY = 4 << 30
KSM = Knob.file("/sys/kernel/mm/ksm/run")
# A balloon that leaves more than this is only rounding, or on its way.
MOST_LEFT = 0.95
# Of the host's memory, which its own kernel and QEMU need too.
MOST_GIVEN = 0.9
NO_BALLOON = "Only your own application could show what the memory is worth to it."


class Balloon(Rule):
    """A balloon that takes memory from the guest, or may.

    Its finding is `balloon`.
    """

    name = "balloon"

    def examine(self, context: RuleContext) -> Iterator[Advice]:
        vm = context.vm
        now = (context.activity and context.activity.current_memory) or vm.current_memory
        whole = format_size(vm.memory)
        remedy = "Raise <currentMemory> to its <memory>. `virsh setmem` does that while it runs."
        if vm.manager == "proxmox":
            remedy = "Raise `balloon`, its minimum memory, to what it needs, or remove that option."
        if now and now < MOST_LEFT * vm.memory:
            text = f"Its balloon leaves it {format_size(now)} of its {whole}."
            evidence = f"its current memory is {now >> 20} MiB"
            is_grave = now <= vm.memory / 2
        elif vm.least_memory:
            least = format_size(vm.least_memory)
            text = f"When the host is short of memory, its balloon may take it down to {least}"
            text += f" of its {whole}."
            evidence = f"balloon: {vm.least_memory >> 20}"
            # While it was watched, it had it all.
            is_grave = vm.least_memory <= vm.memory / 4 and not now
        else:
            return
        yield Advice(
            "balloon",
            text,
            evidence,
            remedy,
            severity="high" if is_grave else "medium",
            likelihood=0.85 if now else 0.7,
            corrected=replace(vm, current_memory=None, least_memory=None),
            unmeasurable=NO_BALLOON,
        )


class MemorySize(Rule):
    """More memory than the host has, for the VM alone or with its neighbours.

    It finds `overcommitted-memory` if they have over 90% of the host's.
    """

    name = "memory-size"

    def examine(self, context: RuleContext) -> Iterator[Advice]:
        vm = context.vm
        host = sum(node.memory or 0 for node in context.facts.nodes.values())
        own, others = _held(vm), sum(map(_held, context.neighbours))
        if not host or vm.page_size or vm.locked or own + others <= MOST_GIVEN * host:
            return
        evidence = f"it has {format_size(own)}"
        if others:
            evidence += f", the other running guests have {format_size(others)}"
        yield Advice(
            "overcommitted-memory",
            "The host has too little memory left for itself, and will swap once the guests use"
            " theirs.",
            f"{evidence}, and the host has {format_size(host)}",
            "Give the guests less, or the host more. `--watch` shows whether it is swapped now.",
            severity="high" if own > MOST_GIVEN * host else "medium",
            likelihood=0.6,
        )


def _held(vm: Definition) -> int:
    return vm.current_memory or vm.memory


class Pages(Rule):
    """Much memory in small pages, and pages that the host merges.

    - `no-huge-pages`: it has 4 GiB or more, and asks for no huge pages.
    - `ksm`: KSM is on, and may merge its pages.
    """

    name = "pages"

    def examine(self, context: RuleContext) -> Iterator[Advice]:
        vm, facts = context.vm, context.facts
        if vm.page_size or "pages" in vm.overridden:
            return
        # Huge pages would make nonsense of a balloon that is in use.
        if vm.memory >= LARGE_MEMORY and not vm.current_memory and not vm.least_memory:
            evidence = f"it has {format_size(vm.memory)}, and asks for no huge pages"
            if mode := facts.environment.get("transparent huge pages", ""):
                evidence += f"; the host's transparent huge pages are: {mode}"
            yield Advice(
                "no-huge-pages",
                "Its memory has huge pages only as far as the host finds some for it.",
                evidence,
                "Back it with huge pages. They are reserved, so the balloon can't give them back.",
                {"tune.hugepages": {"size": "2MiB"}},
                severity="medium" if "[never]" in mode else "low",
            )
        if vm.mergeable and facts.probe(KSM, None).value == "1":
            yield Advice(
                "ksm",
                "The host merges its pages with others, and a write to such a page stalls.",
                "/sys/kernel/mm/ksm/run is 1",
                "Keep its pages from being merged, if the host can spare the memory.",
                {"tune.memory.shared": False},
                severity="low",
            )
