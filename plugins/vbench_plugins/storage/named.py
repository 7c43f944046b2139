"""What the kinds of storage share that a site names with one word, as in `pool = "vg0"`."""

from collections.abc import Sequence
from typing import Annotated

from pydantic import Field, model_validator

from vbench.api import InputError, Params, StorageContext, VolumeNeed, format_size


class NamedParams(Params):
    """The name alone can stand for this table."""

    name: Annotated[str, Field(pattern=r"^[^-/\x00-\x1f][^/\x00-\x1f]*$")]
    """What the host calls it."""

    @model_validator(mode="before")
    @classmethod
    def _from_name(cls, value: object) -> object:
        return {"name": value} if isinstance(value, str) else value


def check_room(what: str, free: int, needs: Sequence[VolumeNeed]) -> None:
    """Every block is written, so thin provisioning saves nothing."""
    total = sum(need.size for need in needs)
    if total > free:
        message = f"{what} has {format_size(free)} free, and the disks need {format_size(total)}"
        raise InputError(message, "Make the disks smaller, or use other storage.")


def uncache_zvol(path: str, context: StorageContext) -> None:
    """ZFS would answer from RAM, whatever the disk's cache mode. The volume is the run's own."""
    if not context.allow_ram:
        properties = ["primarycache=metadata", "secondarycache=none"]
        context.host.run("zfs", "set", *properties, path.removeprefix("/dev/zvol/"))
