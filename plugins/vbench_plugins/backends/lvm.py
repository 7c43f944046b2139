"""LVM, in which each test disk is a logical volume."""

from collections.abc import Sequence
from typing import Annotated

from pydantic import Field

from vbench.api import (
    Backend,
    BackendContext,
    Exists,
    Knob,
    Observation,
    Op,
    Operation,
    Params,
    Resource,
    Size,
)

TIMEOUT = 600.0
IS_ACTIVE = 'cat /sys/block/dm-*/dm/name 2>/dev/null | grep -q "^$0-"'
# By the kernel's own tables, which works whatever state the group's metadata was left in.
# A volume goes once nothing has it open, so those on top go first.
DEACTIVATE = f"""for attempt in $(seq 150); do
    {IS_ACTIVE} || exit 0
    dmsetup info --columns --noheadings --separator ' ' --options name,open |
        while read -r name users; do
            case "$name $users" in "$0"-*" 0") dmsetup remove "$name" ;; esac
        done
    sleep 0.2
done
echo "a volume of $0 is still open" >&2
exit 1
"""


def _lvm(context: BackendContext, *argv: str) -> Operation:
    """It sees this one device, writes nothing into /etc/lvm, and starts no daemon."""
    only = f'["a|^{context.device}$|", "r|.*|"]'
    configuration = (
        f"devices {{ filter={only} global_filter={only} use_devicesfile=0"
        ' obtain_device_list_from_udev=0 hints="none" }'
        " backup { backup=0 archive=0 } activation { monitoring=0 }"
    )
    return Op.run("lvm", *argv, "--yes", "--config", configuration, timeout=TIMEOUT)


def _build(context: BackendContext, steps: Sequence[Operation]) -> list[str]:
    """The volume group, with the volumes that the steps make."""
    host, group, uuid = context.host, context.name, context.uuid.replace("-", "")
    first = [
        _lvm(context, "pvcreate", "--uuid", uuid, "--norestorefile", context.device),
        _lvm(context, "vgcreate", group, context.device),
    ]
    exists = Exists.succeeds("sh", "-c", IS_ACTIVE, group)
    remove = [Op.run("sh", "-c", DEACTIVATE, group, timeout=TIMEOUT)]
    # The group itself goes as vbench erases the device. A boot would activate it again.
    name = f"the volume group {group}"
    host.create(Resource(name, host.name, exists, [*first, *steps], remove, durable=True))
    return [f"/dev/mapper/{group}-disk{number}" for number in range(len(context.volumes))]


def _table(context: BackendContext, volume: str, pattern: str) -> Knob:
    return Knob.command(["dmsetup", "table", f"{context.name}-{volume}"], pattern)


def _kind(context: BackendContext, wanted: str) -> Observation:
    knob = _table(context, "disk0", r"^0 \d+ (\S+)")
    return Observation("the kind of logical volume", context.host.name, knob, wanted)


class Lvm(Backend[Params]):
    """Plain logical volumes."""

    name = "lvm"
    programs = {"lvm": "lvm2", "dmsetup": "lvm2"}
    modules = ("dm_mod",)

    def build(self, params: Params, context: BackendContext) -> Sequence[str]:
        steps = [
            _lvm(context, "lvcreate", f"--size={one.size}b", f"--name=disk{number}", context.name)
            for number, one in enumerate(context.volumes)
        ]
        return _build(context, steps)

    def observations(self, params: Params, context: BackendContext) -> Sequence[Observation]:
        return [_kind(context, "linear")]


class ThinParams(Params):
    chunk_size: Annotated[Size, Field(ge=64 << 10, le=1 << 30, multiple_of=64 << 10)] = 64 << 10
    """The size in which the pool hands out its room."""
    zero: bool = True
    """Whether a chunk is cleared as it is handed out, which happens again after a discard."""


class LvmThin(Backend[ThinParams]):
    """Thin volumes in a pool of LVM, as in Proxmox's local-lvm."""

    name = "lvm-thin"
    params = ThinParams
    programs = {**Lvm.programs, "thin_check": "thin-provisioning-tools"}
    modules = ("dm_mod", "dm_thin_pool")

    def least_device(self, params: ThinParams, total: int) -> int:
        return total * 5 // 4 + 2 * params.chunk_size + (128 << 20)

    def build(self, params: ThinParams, context: BackendContext) -> Sequence[str]:
        pool = ["--type=thin-pool", "--extents=90%FREE", "--poolmetadataspare=n", "--name=pool"]
        pool += [f"--chunksize={params.chunk_size}b", f"--zero={'y' if params.zero else 'n'}"]
        steps = [_lvm(context, "lvcreate", *pool, context.name)]
        for number, one in enumerate(context.volumes):
            thin = ["--type=thin", "--thinpool=pool", f"--virtualsize={one.size}b"]
            steps.append(_lvm(context, "lvcreate", *thin, f"--name=disk{number}", context.name))
        return _build(context, steps)

    def observations(self, params: ThinParams, context: BackendContext) -> Sequence[Observation]:
        chunk = _table(context, "pool-tpool", r"thin-pool \S+ \S+ (\d+)")
        sectors = str(params.chunk_size // 512)
        return [
            _kind(context, "thin"),
            Observation("the sectors of a thin chunk", context.host.name, chunk, sectors),
        ]
