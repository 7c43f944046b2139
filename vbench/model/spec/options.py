"""Declares an option of a disk or a NIC: something that a hypervisor must apply or refuse.

The scenario's key, its schema and reference, and its proofs all follow from the declaration.
"""

import dataclasses
import functools
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, get_type_hints


@dataclass(frozen=True)
class DeviceOption:
    name: str
    type: Any
    default: Any
    # Empty if the scenario has no key for it, since a tuning or a network sets it.
    description: str
    # Whether the hypervisor is asked for it, as in `disk.test.cache`, round each window.
    is_asked: bool
    # A shell's command that prints it, in the disk's directory in its guest's /sys.
    in_guest: str


def option(default: Any, description: str = "", is_asked: bool = True, in_guest: str = "") -> Any:
    """Makes a field of a device's spec one of its options."""
    about = {"description": description, "is_asked": is_asked, "in_guest": in_guest}
    return dataclasses.field(default=default, metadata=about)


@functools.cache
def options_of(kind: Any) -> Mapping[str, DeviceOption]:
    """Those of a kind of spec and of its parts, by name."""
    found: dict[str, DeviceOption] = {}
    types = get_type_hints(kind, include_extras=True)
    for one in dataclasses.fields(kind):
        if one.metadata:
            found[one.name] = DeviceOption(one.name, types[one.name], one.default, **one.metadata)
        elif dataclasses.is_dataclass(types[one.name]):
            found |= options_of(types[one.name])
    return found


def option_values(device: Any) -> Iterator[tuple[DeviceOption, Any]]:
    for one in dataclasses.fields(device):
        value = getattr(device, one.name)
        if one.metadata:
            yield options_of(device.__class__)[one.name], value
        elif dataclasses.is_dataclass(value):
            yield from option_values(value)


def changed_options(device: Any) -> dict[str, Any]:
    """Those that differ from their defaults."""
    return {one.name: value for one, value in option_values(device) if value != one.default}


def with_options(device: Any, table: object) -> Any:
    """A copy that has the values of its table in the scenario."""
    changes = {}
    for one in dataclasses.fields(device):
        value = getattr(device, one.name)
        if one.metadata.get("description"):
            changes[one.name] = getattr(table, one.name)
        elif dataclasses.is_dataclass(value):
            changes[one.name] = with_options(value, table)
    return dataclasses.replace(device, **changes)
