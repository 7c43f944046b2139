"""ZFS, in which each test disk is a volume."""

from collections.abc import Sequence
from typing import Annotated, Literal

from pydantic import Field, field_validator

from vbench.api import (
    ANY,
    Backend,
    BackendCaveats,
    BackendContext,
    Count,
    Exists,
    Knob,
    Observation,
    Op,
    Params,
    Resource,
    Size,
)

TIMEOUT = 600.0
GATHERED_WRITES = "ZFS gathers writes in RAM until they are flushed, unless sync = always"
# Of a volume that another program makes, with ZFS's defaults and primarycache=metadata.
USUAL_CAVEATS = BackendCaveats(cached_writes=GATHERED_WRITES, cached_block=16 << 10)
# udev makes the link.
AWAIT = """for attempt in $(seq 300); do [ ! -b "$0" ] || exit 0; sleep 0.2; done
echo "udev did not make $0" >&2
exit 1
"""
# udev may still have a volume open, to look at it.
DESTROY = """for attempt in $(seq 30); do zpool destroy -f "$0" 2>/dev/null && exit; sleep 1; done
zpool destroy -f "$0"
"""


class ZfsParams(Params):
    block_size: Annotated[Size, Field(ge=4096, le=128 << 10)] = 16 << 10
    """The volumes' volblocksize."""
    compression: Literal["off", "lz4", "zstd", "zstd-fast", "gzip", "zle"] = "lz4"
    """How blocks are compressed. The random data of a disk's filling can't be."""
    sync: Literal["standard", "always", "disabled"] = "standard"
    """Which writes wait for the disk: those that are flushed, all, or none."""
    logbias: Literal["latency", "throughput"] = "latency"
    """Whether a flushed write goes into the log, or straight to its place."""
    ashift: Annotated[Count, Field(ge=9, le=16)] = 12
    """The pool's sectors have 2 to this power bytes."""
    primarycache: Literal["metadata", "all"] = "metadata"
    """What ZFS keeps in the host's RAM. With "all", the results say that RAM was measured."""

    @field_validator("block_size")
    @classmethod
    def _power_of_two(cls, size: int) -> int:
        if size.bit_count() != 1:
            raise ValueError(f'{size} bytes is no power of two; use one such as "16KiB"')
        return size

    def properties(self) -> dict[str, str]:
        named = self.model_dump(exclude={"block_size", "ashift"})
        return {"volblocksize": str(self.block_size), **named}


class Zfs(Backend[ZfsParams]):
    """Volumes in a pool of ZFS, as in Proxmox's local-zfs."""

    name = "zfs"
    params = ZfsParams
    programs = {"zpool": "zfsutils-linux", "zfs": "zfsutils-linux"}
    modules = ("zfs",)
    lab_packages = ("zfs-dkms", "linux-headers-generic")

    def least_device(self, params: ZfsParams, total: int) -> int:
        # Each block takes whole sectors, and a pool slows down as it fills.
        sectors = max(1, (1 << params.ashift) // params.block_size)
        return total * sectors * 3 // 2 + (256 << 20)

    def caveats(self, params: ZfsParams) -> BackendCaveats:
        reads = "ZFS answers reads from its cache, with primarycache = all"
        risk = "With sync = disabled, ZFS ignores flushes, so a crash of the host loses writes."
        return BackendCaveats(
            cached_reads=reads if params.primarycache == "all" else "",
            cached_writes="" if params.sync == "always" else GATHERED_WRITES,
            cached_block=params.block_size,
            risks=[risk] if params.sync == "disabled" else (),
        )

    def build(self, params: ZfsParams, context: BackendContext) -> Sequence[str]:
        host, pool = context.host, context.name
        # Without a cache file, no boot imports it.
        options = ["-o", f"ashift={params.ashift}", "-o", "cachefile=none", "-m", "none"]
        # So that the host doesn't look for the guest's partitions. Set on a volume itself, this
        # would make ZFS remove its device and make another.
        options += ["-O", "volmode=dev"]
        steps = [Op.run("zpool", "create", *options, pool, context.device, timeout=TIMEOUT)]
        properties = params.properties()
        words = [word for key, value in properties.items() for word in ("-o", f"{key}={value}")]
        paths = []
        for number, volume in enumerate(context.volumes):
            name, size = f"{pool}/disk{number}", volume.size + -volume.size % (1 << 20)
            paths.append(f"/dev/zvol/{name}")
            steps.append(Op.run("zfs", "create", "-s", "-V", str(size), *words, name))
        steps += [Op.run("sh", "-c", AWAIT, path) for path in paths]
        exists = Exists.path(f"/proc/spl/kstat/zfs/{pool}")
        remove = [Op.run("sh", "-c", DESTROY, pool, timeout=TIMEOUT)]
        host.create(Resource(f"the pool {pool}", host.name, exists, steps, remove, durable=True))
        return paths

    def observations(self, params: ZfsParams, context: BackendContext) -> Sequence[Observation]:
        role, volume = context.host.name, f"{context.name}/disk0"
        found = [Observation("ZFS", role, Knob.file("/sys/module/zfs/version"), ANY)]
        for name, value in params.properties().items():
            knob = Knob.command(["zfs", "get", "-H", "-p", "-o", "value", name, volume])
            found.append(Observation(f"ZFS's {name}", role, knob, value))
        return found

    def settle(self, params: ZfsParams, context: BackendContext) -> None:
        context.host.run("zpool", "sync", context.name)
