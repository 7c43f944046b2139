"""The tables of hosts, their CPU sets, guests and images."""

from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from vbench.model.params import Count, Duration, Name, Params, Size, Strings
from vbench.model.units import format_size
from vbench.scenario.tables.devices import GuestDevice, GuestDisk, GuestNic, HostDisk
from vbench.scenario.tables.plugins import TuningTable
from vbench.scenario.tables.run import MAX_GUESTS

LEAST_MEMORY = 64 << 20


def _memory(size: int) -> int:
    if size < LEAST_MEMORY:
        raise ValueError(f'{format_size(size)} is too little to boot; give a unit, as in "256MiB"')
    return size


Package = Annotated[str, Field(pattern=r"^[a-z0-9][A-Za-z0-9+.:=~_-]*$")]


class PlacementTable(Params):
    keep: Annotated[Count, Field(ge=0)] = 1
    """Cores of each NUMA node that no placed guest gets. The site's `reserve` counts towards it."""
    share: bool = False
    """Lets guests share cores when they don't all fit."""
    overcommit: Annotated[float, Field(gt=0)] | None = None
    """The most vCPUs that a trial may have for each of the host's cores."""


class HostTable(Params):
    hypervisor: str | None = None
    """The plugin that runs this host's guests. By default, the site's choice or what is found."""
    image: str = "guest"
    """The image whose tools run when a workload is on the host itself."""
    stack: Name | None = None
    """One of the site's `stacks`: another QEMU or kernel. By default, the host's usual ones."""
    disks: dict[Name, HostDisk] = {}
    """Test disks for workloads on the host, which also sees those of its guests."""
    placement: PlacementTable = PlacementTable.model_construct()
    """How guests are placed, for the tunings that derive their CPUs and memory."""
    lab_targets: dict[Name, Name] = {}
    """With `--lab`: for each disk source, a role whose VM serves it over NVMe/TCP."""
    lab_packages: tuple[Package, ...] = ()
    """With `--lab`: Debian packages to add to the hosts, such as tuned."""
    lab_arch: Literal["x86_64", "aarch64"] = "x86_64"
    """With `--lab`: the host's architecture."""
    lab_selinux: bool = False
    """With `--lab`: the host enforces SELinux, in the place of AppArmor."""
    tune: dict[str, TuningTable] = {}
    """Tunings of this host in every variant."""


class CpuTable(Params):
    host: str | None = None
    """By default, each host has a set of this name."""
    end: Literal["first", "last"] = "first"
    """The end of the host's cores to take them from."""
    within: Literal["l3", "node", "socket", "host"] = "host"
    """The domain that must hold all of the set."""
    near: Annotated[str, Field(pattern=r"^nics\.[\w-]+$")] | None = None
    """A NIC of the site, such as "nics.storage", whose NUMA node the set must be on."""
    cores: dict[Name, Annotated[Count, Field(ge=1)]] = Field(min_length=1)
    """How many whole cores each part gets. Refer to a part as "SET.PART"."""
    share: bool = False
    """Lets the parts overlap when the host has too few cores."""


class GuestTable(Params):
    enabled: bool = True
    """False leaves the group out."""
    host: Strings = ()
    """A host, or a list with one for each member. By default, the only host."""
    image: str = "guest"
    """A bundled image, or one of `images`."""
    count: Annotated[Count, Field(ge=1, le=MAX_GUESTS)] = 1
    """Members of the group, named GROUP-0, GROUP-1 and so on."""
    vcpus: Annotated[Count, Field(ge=1, le=4096)] = 1
    """Virtual CPUs of each member."""
    memory: Annotated[Size, AfterValidator(_memory)] = 512 << 20
    """Memory of each member."""
    fit: Annotated[
        tuple[Literal["count", "vcpus", "memory"], ...],
        BeforeValidator(lambda value: [value] if isinstance(value, str) else value),
    ] = ()
    """Which of those three are lowered, on a host that has no room for them."""
    parts: Annotated[Count, Field(ge=1, le=MAX_GUESTS)] = 1
    """Divides `vcpus` and `memory` by this, once they have been fitted to the host. Parts that
    share a NUMA node get whole L3 caches, if they are large enough."""
    boot_timeout: Duration = 120.0
    """How long a member may take to answer. Its hypervisor gets as long to start it."""
    arch: Literal["x86_64", "aarch64", "s390x"] | None = None
    """Its architecture. By default, its host's. Any other is emulated."""
    firmware: Literal["bios", "uefi"] = "bios"
    """What starts it on x86."""
    machine: Annotated[str, Field(pattern=r"^\w[\w.-]*$")] | None = None
    """The machine type, such as "q35". By default, the architecture's usual one."""
    disks: dict[Name, GuestDisk] = {}
    """Test disks."""
    nics: dict[Annotated[Name, Field(max_length=15)], GuestNic] = {}
    """Network interfaces, by their names in the guest."""
    devices: dict[Name, GuestDevice] = {}
    """PCI devices of the host to pass through."""
    forward: bool = False
    """Routes between its networks. Other machines get routes through it."""
    tune: dict[str, TuningTable] = {}
    """Tunings of this group in every variant."""

    @model_validator(mode="after")
    def _fitted_to_one_host(self) -> Self:
        if self.fit and self.host[1:]:
            raise ValueError("`fit` goes by one host; give each host a group of its own")
        return self


class ImageTable(Params):
    extends: str = "guest"
    """A bundled image, or another of `images`."""
    release: Literal["bookworm", "trixie"] | None = None
    """Debian's release: 12 or 13. By default, that of what it extends, which is trixie."""
    packages: tuple[Package, ...] = ()
    """Debian packages to add."""
    files: dict[str, str] = {}
    """For each absolute path in the image, a file or directory relative to the scenario."""
    disk: str | None = None
    """In place of all those: your own qcow2 or raw disk, relative to the scenario."""
    user: Annotated[str, Field(pattern=r"^\w[\w.-]*$")] = "root"
    """Whom to log in to that as. Another than root needs sudo without a password."""
    identity: str | None = None
    """A private key that it admits. Without one, systemd 252 or later is told to admit root."""

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        if self.disk and self.model_fields_set & {"extends", "release", "packages", "files"}:
            raise ValueError("your own disk is never changed; put packages and files in it first")
        if not self.disk and self.model_fields_set & {"user", "identity"}:
            raise ValueError("vbench logs in only to your own images; give `disk`")
        return self
