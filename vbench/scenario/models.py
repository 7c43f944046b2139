"""The tables of a scenario. Their docstrings are the schema's descriptions."""

import json
import re
from collections.abc import Sequence
from ipaddress import IPv4Address, IPv4Network
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    ConfigDict,
    Field,
    WithJsonSchema,
    model_validator,
)

from vbench.model.params import Count, CpuRef, Duration, Fraction, Name, Params, Size, Strings
from vbench.model.printable import printable
from vbench.model.results.claims import Selector
from vbench.model.spec.guest import Aio, Bus, Cache, DiskFormat, NicModel
from vbench.model.units import format_size, parse_duration

MAX_GUESTS = 2000
MAX_ITERATIONS = 10_000
LEAST_MEMORY = 64 << 20
COMPLETION: Literal["completion"] = "completion"


def _measure(value: object) -> float | str:
    if value == COMPLETION:
        return COMPLETION
    seconds = parse_duration(value)
    if seconds < 0.1:
        raise ValueError(f"{value!r} is too short to measure; use 100ms or more")
    return seconds


def _memory(size: int) -> int:
    if size < LEAST_MEMORY:
        raise ValueError(f'{format_size(size)} is too little to boot; give a unit, as in "256MiB"')
    return size


def _disk_size(size: int) -> int:
    if size < 1 << 20 or size % 4096:
        raise ValueError(f'{size} bytes is no size for a disk; use whole MiB, as in "64MiB"')
    return size


Measure = Annotated[
    float | Literal["completion"],
    BeforeValidator(_measure),
    WithJsonSchema({"type": ["string", "number"]}),
]
Package = Annotated[str, Field(pattern=r"^[a-z0-9][A-Za-z0-9+.:=~_-]*$")]


class PluginTable(Params):
    """Keys that vbench doesn't reserve are the plugin's parameters."""

    model_config = ConfigDict(extra="allow")

    use: str | None = None
    """The plugin. By default, the table's own name."""
    enabled: bool = True
    """False switches it off."""


class TuningTable(PluginTable):
    on: Strings = ()
    """Guest groups, single guests or hosts. By default, all of them."""


class WorkloadTable(PluginTable):
    on: str | None = None
    """The guest group or host that runs it, and owns the samples. By default, the only group."""
    warmup: Duration | None = None
    """In place of `run.warmup`."""
    measure: Measure | None = None
    """In place of `run.measure`."""
    timeout: Duration | None = None
    """When to give up on the tool. By default, a margin after the window, or 1 h to completion."""
    cpus: CpuRef | None = None
    """Where the tool runs: vCPU numbers in a guest; a CPU set or CPU numbers on a host."""

    server: str | None = None
    """The group or host at the far end. Members are paired with those of `on` by index."""
    network: str | None = None
    """The server's network to reach it on. By default, the nearest."""
    shares: str | None = Field(None, alias="with")
    """Another workload, whose window this one shares."""
    background: bool = False
    """Only makes load, through every window or that of `with`, and isn't compared."""

    def machines(self) -> list[str]:
        return [name for name in (self.on, self.server) if name]


class Iterations(Params):
    min: Annotated[Count, Field(ge=1, le=MAX_ITERATIONS)] = 5
    """The fewest. Precision never stops a run before the fifth."""
    max: Annotated[Count, Field(ge=1, le=MAX_ITERATIONS)] = 30
    """The most."""
    precision: Annotated[Fraction, Field(gt=0, lt=1)] = 0.02
    """Stop once every headline interval reaches no further than this to either side. Variants
    that are known to differ by less than this are called the same."""

    @model_validator(mode="before")
    @classmethod
    def _from_count(cls, value: object) -> object:
        if isinstance(value, dict | cls):
            return value
        if (
            isinstance(value, bool)
            or not re.fullmatch(r"\s*\d{1,9}\s*", str(value))
            or not 1 <= int(str(value)) <= MAX_ITERATIONS
        ):
            raise ValueError(f"{value!r} is no number of iterations; give 1 to {MAX_ITERATIONS}")
        return {"min": value, "max": value}

    @model_validator(mode="after")
    def _in_order(self) -> Self:
        if self.min > self.max:
            raise ValueError(f"`min` is {self.min} and `max` is {self.max}; raise `max`")
        return self

    @property
    def adaptive(self) -> bool:
        return self.min < self.max


class RunTable(Params):
    iterations: Annotated[Iterations, WithJsonSchema({"type": ["integer", "object"]})] = Iterations(
        min=5, max=5
    )
    """How many times every variant is booted and measured: a number, or { min, max, precision }."""
    budget: Annotated[Duration, Field(gt=0)] | None = None
    """No iteration is begun that would end later than this."""
    warmup: Duration = 10.0
    """Load that runs before each measurement and isn't counted."""
    measure: Measure = 30.0
    """The length of each measurement, or "completion"."""
    cooldown: Duration = 0.0
    """A rest after each trial, with its guests gone."""
    boot_at_once: Annotated[Count, Field(ge=1, le=MAX_GUESTS)] | None = None
    """How many guests boot at the same time. By default, as many as their host has CPUs."""
    min_overlap: Annotated[Fraction, Field(ge=0, le=1)] = 0.8
    """A window is invalid unless all its tools ran together for this share of it."""
    series: Annotated[Duration, Field(ge=0.1)] | None = None
    """Also reads the monitors' counters this often, for time series."""
    seed: Annotated[Count, Field(ge=0)] | None = None
    """Fixes the shuffled order. By default, a new one that the results record."""
    baseline: str | None = None
    """The variant that the others are compared with. By default, the first."""
    unavailable: Literal["error", "skip"] = "error"
    """What to do about a tuning that the host lacks the hardware or the grant for."""
    allow_busy: bool = False
    """Keeps windows in which other work competed for a host's CPUs. The results then say so."""
    allow_ram: bool = False
    """Measures test disks even if they are read from the host's RAM. The results then say so."""


class HostDisk(Params):
    size: Annotated[Size, AfterValidator(_disk_size)] = 1 << 30
    """How much of the storage is tested."""
    source: Name | None = Field(None, alias="from")
    """The site's disk that holds it. By default, the one of the same name, or a scratch file."""


def _plugin_by_name(value: object) -> object:
    if value is False or value == "none":
        return None
    if isinstance(value, str):
        return {"use": value}
    if isinstance(value, dict):
        return {"use": "steady", **value}
    raise ValueError(f'{value!r} names no way to precondition; write "steady"')


class GuestDisk(HostDisk):
    bus: Bus = "scsi"
    """The controller: virtio-scsi, virtio-blk, or an emulated NVMe or SATA one."""
    cache: Cache = "none"
    """How the host caches it. Only "none" and "directsync" go round the host's page cache."""
    aio: Aio | None = None
    """How QEMU submits I/O to the host. By default, the hypervisor's own choice."""
    format: DiskFormat = "raw"
    """The format of its image on the host."""
    discard: bool = False
    """Passes the guest's discards on to the host's storage."""
    queues: Annotated[Count, Field(ge=1, le=256)] | None = None
    """Its controller's request queues. By default, QEMU gives one for each vCPU."""
    iothreads: Annotated[Count, Field(ge=0, le=64)] = 0
    """Threads of its own for its I/O. Several share the queues."""
    precondition: Annotated[
        TuningTable | None,
        BeforeValidator(_plugin_by_name),
        WithJsonSchema({"type": ["string", "object", "boolean"]}),
    ] = None
    """With "steady", it is written until its rate settles, before each trial's windows. A table
    gives that tuning's parameters, and false turns it off."""
    mount: Annotated[str, Field(pattern=r"^/[^\x00]*[^/\x00]/?$")] | None = None
    """Formats it and mounts it here. Workloads then don't get the device itself."""
    filesystem: Literal["ext4", "xfs"] = "ext4"
    """What to format it with."""
    keep: bool = False
    """Formats it only once, so that its files last from trial to trial, and for all variants."""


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


class NetworkTable(Params):
    """Keys that vbench doesn't reserve are the parameters of the plugin that `kind` names."""

    model_config = ConfigDict(extra="allow")

    kind: str = "bridge"
    """A network plugin, such as "bridge", "vxlan", "direct" or "ovs"."""
    hosts: Strings = ()
    """By default, those of its guests. Name a host to let a workload on it use the network."""
    uplink: Name = "data"
    """The site's NIC between the hosts."""
    mtu: Annotated[Count, Field(ge=576, le=65000)] | None = None
    """By default 1500, or the most that every uplink can carry if that is less."""
    subnet: IPv4Network | None = None
    """Where addresses come from. By default, a part of 198.19.0.0/16."""


class GuestNic(Params):
    network: Strings = Field(min_length=1)
    """A network, or a list with one for each member."""
    attach: Literal["tap", "macvtap", "vf", "pci"] | None = None
    """A tap on a bridge. On a direct network: macvtap, a virtual function or the whole NIC."""
    model: NicModel = "virtio"
    """The device that the guest sees behind a tap or macvtap."""
    queues: Annotated[Count, Field(ge=1, le=256)] = 1
    """Queue pairs of a tap or macvtap."""
    vhost: bool | None = None
    """Whether vhost-net serves a tap or macvtap, or QEMU. By default, vhost-net if it can."""
    address: IPv4Address | None = None
    """The first member's address. By default, the next that is free."""
    routes: dict[IPv4Network, IPv4Address] = {}
    """Gateways by subnet, beside the routes that vbench derives."""


class GuestDevice(Params):
    enabled: bool = True
    """False leaves it out."""
    source: Name | None = Field(None, alias="from")
    """The site's devices to take it from, one for each guest. By default, those of this name."""
    uid: Annotated[Count, Field(ge=1, le=0xFFFF)] | None = None
    """Its zPCI UID in an s390x guest. By default, the PCI domain that it has on the host."""
    fid: Annotated[Count, Field(ge=0, le=0xFFFFFFFF)] | None = None
    """Its zPCI function id there. By default, the UID."""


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
    """Divides `vcpus` and `memory` by this, once they have been fitted to the host."""
    boot_timeout: Duration = 120.0
    """How long a member may take to answer. Its hypervisor gets as long to start it."""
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
        if self.disk and self.model_fields_set & {"extends", "packages", "files"}:
            raise ValueError("your own disk is never changed; put packages and files in it first")
        if not self.disk and self.model_fields_set & {"user", "identity"}:
            raise ValueError("vbench logs in only to your own images; give `disk`")
        return self


class SweepTable(Params):
    key: Strings = Field(min_length=1)
    """The dotted key to vary, or a list of keys that vary together."""
    values: list[Any] = Field(min_length=1)
    """Its values. With several keys, one row for each point."""
    labels: list[str | int | float] | None = None
    """What the results call each value."""
    variants: Strings = ()
    """Confines the axis to these variants."""
    compare: bool = False
    """Ranks its values against one another, like variants. The first is the baseline."""

    def rows(self) -> list[Any]:
        """For each point, a value for each key."""
        return [[value] for value in self.values] if len(self.key) == 1 else self.values

    def names(self) -> list[str]:
        """Each point's label."""
        if self.labels:
            return [printable(str(label)) for label in self.labels]
        return [label_of(row) for row in self.rows()]


def label_of(row: Sequence[Any]) -> str:
    parts = (v if isinstance(v, str) else json.dumps(v, default=str) for v in row)
    return printable("/".join(parts))


class VariantTable(Params):
    description: str = ""
    """One line for the report."""
    enabled: bool = True
    """False leaves it out, though others can still extend it."""
    extends: Strings = ()
    """The variant, or variants, to start from."""
    unset: Strings = ()
    """Dotted keys to remove."""
    set: dict[str, Any] = {}
    """Dotted keys to change."""
    tune: dict[str, dict[str, Any]] = {}
    """Tunings to add or change."""


class SourceTable(Params):
    title: str
    """The paper that the scenario reproduces."""
    hardware: str = ""
    """What the paper measured on."""
    assumed: Strings = ()
    """What the paper leaves unsaid, and what the scenario does about it."""
    caveat: str = ""
    """For a scale that is another experiment than the paper's: how. Each verdict then says so."""


class OriginTable(Params):
    source: str
    """The file or the VM that `vbench init --from` copied. Only `vbench export` reads it."""
    sha256: str = ""
    """The hash of its definition then, by which an export notices that it has changed."""
    guest: str = "vm"
    """The group that stands for it."""


class CompareTable(Params):
    second: str
    """The variant that the later of two runs on running guests stands for, when `vbench compare`
    judges the claims. It is for a change that vbench can't make, and you make between the runs."""


class ReportTable(Params):
    relative_to: Selector | None = None
    """A variant and point, such as { variant = "a", at.conns = 1 }, to normalise results to."""
    also_relative_to: list[Selector] = []
    """Further variants and points to normalise results to, each in charts of its own."""
    headline: dict[str, str] = {}
    """For a workload, the metric that the answer and adaptive stopping go by. By default, the
    first that its tool gives."""
    summary: str | None = None
    """A Markdown file with your own words, for the top of the report."""
    recommend: bool = False
    """Ends the answer with one choice for each workload."""

    @model_validator(mode="after")
    def _single_points(self) -> Self:
        for anchor in filter(None, (self.relative_to, *self.also_relative_to)):
            if any(isinstance(label, list) for label in anchor.at.values()):
                raise ValueError("results are normalised to one point; give each axis one label")
        return self
