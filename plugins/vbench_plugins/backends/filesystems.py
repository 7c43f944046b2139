"""Filesystems, in which each test disk is a file."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import Annotated, Literal, Self, TypeVar

from pydantic import Field, model_validator

from vbench.api import (
    Backend,
    BackendCaveats,
    BackendContext,
    Exists,
    Knob,
    Observation,
    Op,
    Params,
    Resource,
    Size,
)

P = TypeVar("P", bound=Params)
TIMEOUT = 3600.0


class FileBackend(Backend[P]):
    """No mkfs here discards the device, or it would be fresher for some variants than others."""

    holds_files = True

    @abstractmethod
    def mkfs(self, params: P, uuid: str) -> Sequence[str]:
        """The command that makes it, without the device."""

    def mount_options(self, params: P) -> Sequence[str]:
        return ()

    def build(self, params: P, context: BackendContext) -> Sequence[str]:
        host, folder = context.host, context.folder
        options = ",".join(["nosuid", "nodev", *self.mount_options(params)])
        steps = [
            Op.run(*self.mkfs(params, context.uuid), context.device, timeout=TIMEOUT),
            Op.run("mount", "-t", self.name, "-o", options, context.device, folder),
        ]
        paths = []
        for number, volume in enumerate(context.volumes):
            paths.append(f"{folder}/disk{number}.{volume.format}")
            steps.append(Op.run("install", "--mode=600", "/dev/null", paths[-1]))
            if volume.format != "raw":
                create = ["qemu-img", "create", "-f", volume.format, paths[-1], str(volume.size)]
                steps.append(Op.run(*create))
        unmount = Op.run("umount", folder, timeout=TIMEOUT)
        name = f"the {self.name} filesystem at {folder}"
        host.create(Resource(name, host.name, Exists.mount(folder), steps, [unmount]))
        return paths

    def observations(self, params: P, context: BackendContext) -> Sequence[Observation]:
        asking = ["findmnt", "--noheadings", "--output", "FSTYPE", "--mountpoint", context.folder]
        return [Observation("the back end", context.host.name, Knob.command(asking), self.name)]


class Ext4Params(Params):
    journal: Literal["ordered", "writeback", "none"] = "ordered"
    """Its data mode, or no journal at all."""


class Ext4(FileBackend[Ext4Params]):
    """Files on ext4."""

    name = "ext4"
    params = Ext4Params
    programs = {"mkfs.ext4": "e2fsprogs"}
    modules = ("ext4",)

    def caveats(self, params: Ext4Params) -> BackendCaveats:
        risks = ["Without its journal, a crash of the host can damage ext4."]
        return BackendCaveats(risks=risks if params.journal == "none" else ())

    def mkfs(self, params: Ext4Params, uuid: str) -> Sequence[str]:
        # All at once, or the kernel would go on in the window. Few inodes make that quick.
        extended = "nodiscard,lazy_itable_init=0,lazy_journal_init=0"
        argv = ["mkfs.ext4", "-q", "-U", uuid, "-b", "4096", "-m", "0", "-N", "8192"]
        journal = "^has_journal" if params.journal == "none" else "has_journal"
        return [*argv, "-E", extended, "-O", journal]

    def mount_options(self, params: Ext4Params) -> Sequence[str]:
        return [] if params.journal == "none" else [f"data={params.journal}"]


class XfsParams(Params):
    extent_hint: Annotated[Size, Field(ge=4096, le=1 << 30, multiple_of=4096)] | None = None
    """The size in which a file's blocks are allocated."""


class Xfs(FileBackend[XfsParams]):
    """Files on XFS."""

    name = "xfs"
    params = XfsParams
    programs = {"mkfs.xfs": "xfsprogs"}
    modules = ("xfs",)

    def least_device(self, params: XfsParams, total: int) -> int:
        return max(super().least_device(params, total), 320 << 20)

    def mkfs(self, params: XfsParams, uuid: str) -> Sequence[str]:
        hint = ["-d", f"extszinherit={params.extent_hint // 4096}"] if params.extent_hint else []
        return ["mkfs.xfs", "-q", "-K", "-b", "size=4096", "-m", f"uuid={uuid}", *hint]


class BtrfsParams(Params):
    cow: bool = False
    """Copies each block that is written, and gives it a checksum. libvirt's pools turn this off for
    their images, and Proxmox leaves it on."""
    checksum: Literal["crc32c", "xxhash", "sha256", "blake2"] = "crc32c"
    """With `cow`: the kind of checksum."""

    @model_validator(mode="after")
    def _checksums_need_cow(self) -> Self:
        if self.checksum != "crc32c" and not self.cow:
            raise ValueError("data has no checksums without `cow`; set cow = true")
        return self


class Btrfs(FileBackend[BtrfsParams]):
    """Files on btrfs."""

    name = "btrfs"
    params = BtrfsParams
    programs = {"mkfs.btrfs": "btrfs-progs"}
    modules = ("btrfs",)

    def least_device(self, params: BtrfsParams, total: int) -> int:
        # An extent keeps its room until all of it has been written anew.
        return total * (9 if params.cow else 5) // 4 + (256 << 20)

    def mkfs(self, params: BtrfsParams, uuid: str) -> Sequence[str]:
        return ["mkfs.btrfs", "--quiet", "--nodiscard", "--uuid", uuid, "--csum", params.checksum]

    def mount_options(self, params: BtrfsParams) -> Sequence[str]:
        return ["nodiscard", "datacow" if params.cow else "nodatacow"]
