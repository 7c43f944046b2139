"""Where a QEMU's memory lies, as its host's kernel tells it."""

import re
from collections import Counter
from collections.abc import Mapping
from typing import Any

from vbench.api import HostAccess, format_cpu_list, parse_cpu_list

MEMORY_QUESTIONS = ("nodes", "huge", "huge-by-node", "locked")


def describe_memory(host: HostAccess, pid: int, what: str) -> str:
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
        return (format_cpu_list(bound) or "unbound") + f", with {strays} pages elsewhere" * bool(
            strays
        )
    return describe_huge(huge if what == "huge-by-node" else {None: huge.total()})


def describe_huge(sizes: Mapping[Any, int]) -> str:
    """Bytes by node, or all under None."""
    return ", ".join(
        f"{size >> 20} MiB" + ("" if node is None else f" of node {node}")
        for node, size in sorted(sizes.items())
    )
