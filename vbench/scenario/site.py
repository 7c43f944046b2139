"""A site: the machine behind each host role, and what vbench may do there."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from vbench.model.errors import InputError, under
from vbench.model.params import CpuList, Name, Params, Strings, validate
from vbench.model.plugins.hypervisor import Hypervisor
from vbench.model.plugins.storage import Storage
from vbench.registry import Registry
from vbench.scenario.edits import Document
from vbench.scenario.site_disk import HostPath, SiteDisk
from vbench.scenario.site_guests import SiteGuests
from vbench.scenario.source import Source

NAMESPACE_NIC = "data0"


def _pci_address(text: str) -> str:
    match = re.fullmatch(
        r"(?:([0-9a-f]{4,8}):)?([0-9a-f]{2}:[01][0-9a-f]\.[0-7])", text.strip().lower()
    )
    if not match:
        raise ValueError(f'{text!r} is not a PCI address; write it like "0000:3b:00.1"')
    return f"{match[1] or '0000'}:{match[2]}"


PciAddresses = Annotated[Strings, AfterValidator(lambda texts: tuple(map(_pci_address, texts)))]


class Stack(Params):
    qemu: HostPath | None = None
    """Another QEMU."""
    kernel: HostPath | None = None
    """Another kernel, which is booted by kexec."""
    initrd: HostPath | None = None
    """That kernel's initrd."""

    @model_validator(mode="after")
    def _whole(self) -> Self:
        if not (self.qemu or self.kernel) or bool(self.kernel) != bool(self.initrd):
            raise ValueError("the stack is unclear; give `qemu`, or `kernel` and `initrd`, or all")
        return self


class SiteHost(Params):
    ssh: Annotated[str, Field(pattern=r"^[^\s-]\S*$")] | None = None
    """A destination for ssh, such as "root@hv1" or "ssh://root@hv1:2222". Absent: this machine."""
    sudo: bool = False
    """Runs the agent through `sudo -n`, for an ssh user other than root."""
    hypervisor: str | None = None
    """The plugin that runs its guests, unless the scenario names one. By default, it is found."""
    tune: bool = False
    """Allows host-wide settings and commands on the host."""
    reboot: bool = False
    """Allows reboots, for the host's kernel arguments."""
    other_guests: bool = False
    """Allows both even while other people's guests are running there, and pins on their CPUs."""
    allow_busy: bool = False
    """Keeps windows in which other work competed for its CPUs. The results then say so."""
    reserve: CpuList = ()
    """CPUs that vbench leaves to the host."""
    nics: dict[Name, Strings] = {}
    """For each name that scenarios use, one or more interfaces. A bond means its ports."""
    disks: dict[Name, SiteDisk] = {}
    """For each name that scenarios use, the storage. Any other disk is a scratch file."""
    stacks: dict[Name, Stack] = {}
    """Other host software, which a variant chooses with hosts.ROLE.stack."""
    devices: dict[Name, PciAddresses] = {}
    """For each name that scenarios use, PCI devices that guests may be given."""


class ExistingGuest(SiteHost):
    """One member of a group in the site's `guests`, which vbench reaches as it does a host."""

    scratch: str


def _members(group: str, table: SiteGuests) -> dict[str, ExistingGuest]:
    folders = [disk.dir for disk in table.disks.values()]
    return {
        f"{group}-{index}": ExistingGuest(
            ssh=destination,
            sudo=table.sudo,
            tune=table.tune,
            other_guests=table.other_guests,
            allow_busy=table.allow_busy,
            nics={name: (nic,) for name, nic in table.nics.items()},
            disks={name: SiteDisk(**disk.model_dump()) for name, disk in table.disks.items()},
            scratch=(table.scratch or folders[0]).rstrip("/") or "/",
        )
        for index, destination in enumerate(table.ssh)
    }


class SiteFile(Params):
    """A vbench site: where to measure."""

    format: Literal[1] = 1
    """The version of this format."""
    ssh_config: str | None = None
    """A file for `ssh -F`, relative to the site. By default, the user's own configuration."""
    emulated: bool = False
    """The hosts are themselves emulated, as the lab's are. Results then say so."""
    hosts: dict[Name, SiteHost] = {}
    """The machine behind each role. With none, this machine fills them all."""
    guests: dict[Name, SiteGuests] = {}
    """For a scenario's group, machines that are running already. vbench then boots none for it."""
    tools: dict[Name, str] = {}
    """Programs that the image's distribution lacks: a file or folder here, relative to the site."""


@dataclass(frozen=True)
class Site:
    hosts: Mapping[str, SiteHost] = field(default_factory=dict)
    # Fills every role when there is no site file.
    default: SiteHost = field(default_factory=SiteHost)
    # Where a scenario may read files, besides its own folder.
    readable: tuple[Path, ...] = ()
    ssh_config: Path | None = None
    source: Source | None = None
    emulated: bool = False
    # Each role is a network namespace on this machine.
    namespaces: bool = False
    tools: Mapping[str, Path] = field(default_factory=dict)
    # For each group that running guests fill, their names. Those are among `hosts`.
    guests: Mapping[str, Sequence[str]] = field(default_factory=dict)

    @classmethod
    def read(cls, path: Path, registry: Registry | None = None) -> "Site":
        return cls.parse(Source.read(path), registry)

    @classmethod
    def parse(cls, source: Source, registry: Registry | None = None) -> "Site":
        """Without a `registry` its disks go unchecked, so a restore needs none of their plugins."""
        path = source.path
        try:
            file = validate(SiteFile, source.data)
            config = (
                path.resolve().parent / Path(file.ssh_config).expanduser()
                if file.ssh_config
                else None
            )
            if config and not config.is_file():
                raise InputError(f"there is no {config}", "Check the path.", ("ssh_config",))
            if registry:
                _check_plugins(file, registry)
            tools = {n: path.resolve().parent / Path(p).expanduser() for n, p in file.tools.items()}
            for name in (name for name, tool in tools.items() if not tool.exists()):
                hint = "It must be on the machine that runs vbench."
                raise InputError(f"there is no {tools[name]}", hint, ("tools", name))
            hosts, guests = dict(file.hosts), {}
            for group, table in file.guests.items():
                members = _members(group, table)
                if file.hosts.keys() & {group, *members}:
                    raise InputError("a host has that name", "Rename it.", ("guests", group))
                hosts |= members
                guests[group] = list(members)
        except InputError as error:
            raise Document(source, source.data).locate(error) from None
        return cls(
            hosts,
            ssh_config=config,
            source=source,
            emulated=file.emulated,
            tools=tools,
            guests=guests,
        )

    @cached_property
    def tool_files(self) -> dict[str, list[str]]:
        return {
            name: sorted(str(file.relative_to(top)) for file in top.rglob("*") if file.is_file())
            for name, top in self.tools.items()
            if top.is_dir()
        }

    def host(self, role: str) -> SiteHost:
        return self.hosts.get(role, self.default)

    def with_tuning(self) -> "Site":
        """What --tune-host grants, which is nothing in a user's running guests."""
        hosts = {
            role: host
            if isinstance(host, ExistingGuest)
            else host.model_copy(update={"tune": True})
            for role, host in self.hosts.items()
        }
        return replace(self, hosts=hosts, default=self.default.model_copy(update={"tune": True}))

    def with_every_grant(
        self, roles: Iterable[str], nics: Iterable[str], devices: Iterable[str] = ()
    ) -> "Site":
        """For planning alone. Roles that the site lacks get a stand-in for each NIC and device."""
        disks = dict.fromkeys(devices, SiteDisk(path="/dev/DEVICE", destroy_data=True))
        stand_ins = {"nics": dict.fromkeys(nics, ("NIC",)), "disks": disks}
        default = self.default.model_copy(update=stand_ins)
        grants = {"tune": True, "reboot": True}
        hosts = {role: self.hosts.get(role, default).model_copy(update=grants) for role in roles}
        return replace(self, hosts={**self.hosts, **hosts})

    def in_namespaces(self) -> "Site":
        nics = {"data": (NAMESPACE_NIC,)}
        return replace(
            self, namespaces=True, default=self.default.model_copy(update={"nics": nics})
        )

    def users_first(self) -> list[str]:
        """Every role, in the order for restoring: a disk's user before its server."""
        return self.roles_for(list(self.hosts))[::-1]

    def roles_for(self, roles: list[str]) -> list[str]:
        """A scenario's roles, after those that serve their disks."""
        for role in roles:
            if self.source and self.hosts and role not in self.hosts:
                hint = f"Add [hosts.{role}], with `ssh` unless it is this machine."
                if self.guests:
                    hint += f" The scenario has no group {' or '.join(self.guests)} to fill."
                place = self.source.where(("hosts",))
                raise InputError(f"{place}: the scenario needs a host `{role}`", hint)
        servers = (disk.server for role in roles for disk in self.host(role).disks.values())
        return list(dict.fromkeys([*(one for one in servers if one and one in self.hosts), *roles]))

    def origin_of(self, role: str, name: str) -> tuple[str, SiteDisk | None]:
        """The host that holds a disk's data, and its disk there. None is a scratch file."""
        disk = self.host(role).disks.get(name)
        if disk and disk.server:
            return disk.server, self.host(disk.server).disks.get(name)
        return role, disk

    def where(self, *key: str) -> str:
        if key[0] == "hosts" and isinstance(self.host(key[1]), ExistingGuest):
            key = ("guests", key[1].rpartition("-")[0], *key[2:])
        return self.source.where(key) if self.source else ".".join(key)


def _check_plugins(file: SiteFile, registry: Registry) -> None:
    for role, host in file.hosts.items():
        if host.hypervisor:
            with under("hosts", role, "hypervisor"):
                registry.get(Hypervisor, host.hypervisor)
        for name, disk in host.disks.items():
            with under("hosts", role, "disks", name):
                disk.check(registry)
                storage = disk.storage(registry)
                if storage and disk.server:
                    with under(str(disk.storage_key)):
                        _check_server(file, disk.server, name, *storage)


def _check_server(file: SiteFile, role: str, name: str, plugin: Storage[Any], params: Any) -> None:
    server = file.hosts.get(role)
    if server is None:
        raise InputError(f"there is no host `{role}`", f"Add [hosts.{role}].", ("host",))
    plugin.check_server(params, server.nics)
    if name in server.disks and server.disks[name].storage_key:
        raise InputError(f"{role} can serve only a disk of its own", "Give it `path` or `dir`.")
