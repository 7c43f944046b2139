"""What its host's kernel tells of a QEMU, whoever started it."""

import re
from collections import Counter
from collections.abc import Mapping
from typing import Any

from vbench.api import GuestSpec, HostAccess, VbenchError, format_cpu_list, parse_cpu_list
from vbench_plugins.hypervisors.qemu.throttling import cpu_limit

MEMORY_QUESTIONS = ("nodes", "huge", "huge-by-node", "locked")


def command_line(host: HostAccess, pid: int) -> list[str]:
    # A process that has ended has no such file, or an empty one until it is reaped.
    text = "".join(host.read_files(f"/proc/{pid}/cmdline").values())
    if not text:
        raise VbenchError("QEMU has ended")
    return text.split("\0")


def vhost_helpers(host: HostAccess, guest: GuestSpec, pid: int) -> list[int]:
    is_on_kvm = host.facts.for_guest(guest).accelerated
    return vhost_kernel_threads(host, pid) if guest.nics and is_on_kvm else []


def vhost_kernel_threads(host: HostAccess, pid: int) -> list[int]:
    """Before Linux 6.4, vhost's threads are the kernel's own."""
    names = host.read_files("/proc/[0-9]*/comm")
    return [int(path.split("/")[2]) for path, name in names.items() if name == f"vhost-{pid}\n"]


def answer_from_process(host: HostAccess, pid: int, question: str) -> str:
    match question.split("."):
        case ["cpu", "model"]:
            arguments = command_line(host, pid)
            model = arguments[arguments.index("-cpu") + 1].partition(",")[0]
            return "host-passthrough" if model == "host" else model
        case ["cpu", "limit", role]:
            return cpu_limit(host, pid, role)
        case ["memory", "mergeable"]:
            return "no" if any("mem-merge=off" in a for a in command_line(host, pid)) else "yes"
        case ["memory", what] if what in MEMORY_QUESTIONS:
            return _describe_memory(host, pid, what)
    raise VbenchError(f"this hypervisor can't be asked `{question}`")


def _describe_memory(host: HostAccess, pid: int, what: str) -> str:
    text = "".join(
        host.read_files(f"/proc/{pid}/{'status' if what == 'locked' else 'numa_maps'}").values()
    )
    if what == "locked":
        return "yes" if re.search(r"VmLck:\s*[1-9]", text) else "no"
    bound: set[int] = set()
    huge: Counter[int] = Counter()
    strays = 0
    for line in text.splitlines():
        pages = {int(node): int(count) for node, count in re.findall(r" N(\d+)=(\d+)", line)}
        size = re.search(r" huge .*kernelpagesize_kB=(\d+)", line)
        if size:
            huge.update({node: count * int(size[1]) << 10 for node, count in pages.items()})
        if policy := re.search(r" bind[^: ]*:([\d,-]+)", line):
            allowed = parse_cpu_list(policy[1])
            bound.update(allowed)
            # Libraries' pages are shared with the whole host, and lie wherever they were read.
            if size or " file=" not in line:
                strays += sum(count for node, count in pages.items() if node not in allowed)
    if what == "nodes":
        nodes = format_cpu_list(bound) or "unbound"
        return f"{nodes}, with {strays} pages elsewhere" if strays else nodes
    return describe_huge(huge if what == "huge-by-node" else {None: huge.total()})


def describe_huge(sizes: Mapping[Any, int]) -> str:
    """Bytes by node, or all under None."""
    return ", ".join(
        f"{size >> 20} MiB" + ("" if node is None else f" of node {node}")
        for node, size in sorted(sizes.items())
    )
