"""A spec as dotted paths and their values."""

import dataclasses
import re
from collections.abc import Iterator, Mapping
from typing import Any

from vbench.model.spec.limits import format_rate
from vbench.model.units import format_cpu_list, format_size


def leaves(value: Any, path: str = "", with_defaults: bool = True) -> Iterator[tuple[str, Any]]:
    if dataclasses.is_dataclass(value):
        defaults = {one.name: one.default for one in dataclasses.fields(value)}
        value = {k: v for k, v in vars(value).items() if with_defaults or v != defaults[k]}
    if isinstance(value, Mapping):
        for key, inner in value.items():
            yield from leaves(inner, f"{path}.{key}" if path else str(key), with_defaults)
    else:
        yield path, value


def shown(path: str, value: Any) -> str:
    """A guest's value at one of those paths, for a reader."""
    if path.startswith("pins."):
        return "CPU " + format_cpu_list(value)
    if path == "memory" or (path.endswith(("size", "ram.current", "ram.budget")) and value):
        return format_size(value)
    if limit := re.search(r"(cpu_)?limits\.(\w+)$", path):
        if value and limit[1]:
            return f"{value * 100:.5g}%"
        return format_rate(value) if value and "iops" not in limit[2] else str(value or "none")
    if path.endswith(".backend"):
        return str(value or "none")
    if path.endswith("backend_options"):
        return ", ".join(f"{key} {plain(own)}" for key, own in value) or "the defaults"
    if path.startswith("native."):
        return "patched"
    if path == "ram.nodes":
        return ", ".join(f"{n.vcpus} vCPUs and {format_size(n.memory)}" for n in value) or "one"
    if path in ("cpu.topology", "ram.bound_to"):
        return (" x " if path == "cpu.topology" else ", ").join(map(str, value or ())) or "none"
    if value is None and not path.startswith("kernel_args."):
        return "the default"
    return "true" if value is None else plain(value)


def plain(value: object) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value)
