"""Networks: what joins guests on one host, and joins that host to others."""

import hashlib
from abc import abstractmethod
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import ClassVar

from vbench.model.facts import HostFacts, Nic
from vbench.model.plugins.base import P, Plugin
from vbench.model.settings.kinds import Resource, Setting
from vbench.model.settings.operations import Exists, Op, Operation
from vbench.model.spec.devices import NicSpec

# In a namespace, a macvtap's index must be unique on the whole machine: it names a node in /dev.
FIRST_INDEX = 0x7B0000


@dataclass(frozen=True)
class Uplink:
    """The interface by which a network leaves a host."""

    host: str
    name: str
    # None if the host's interfaces are unknown, as when planning for a described machine.
    nic: Nic | None = None
    carries_control: bool = False

    @property
    def address(self) -> str:
        """Its first IPv4 address, or a placeholder in a plan for a host that isn't known."""
        return self.nic.addresses[0] if self.nic and self.nic.addresses else "UNKNOWN"

    @property
    def other_use(self) -> str:
        """Why it can't be made a port of a switch, as in "belongs to vmbr0". Empty if it can."""
        if self.nic and self.nic.master:
            return f"belongs to {self.nic.master}"
        return "carries the control connection" if self.carries_control else ""


@dataclass(frozen=True)
class NetworkContext:
    """One network on one host."""

    # The network's name in the scenario, and its place among the scenario's networks.
    name: str
    index: int
    host: str
    # The interface that guests' taps join. Names that begin with it are the plugin's to use.
    bridge: str
    mtu: int
    # None if the network has a bridge and stays on this host.
    uplink: Uplink | None = None
    # The uplinks of the network's other hosts.
    peers: Sequence[Uplink] = ()
    # The host's own place on the network, if a workload on it needs one.
    own: NicSpec | None = None
    guest_nics: Sequence[NicSpec] = ()

    @property
    def mac(self) -> str:
        """For an interface of the host's own. udev would give cloned hosts the same address."""
        digest = hashlib.sha256(f"{self.host} {self.index}".encode()).digest()
        return f"02:{digest[:5].hex(':')}"

    def addressing(self, interface: str) -> list[Operation]:
        """The steps that put the host's own address and routes, if any, on an interface."""
        if self.own is None:
            return []
        routes = (
            Op.run("ip", "route", "add", to, "via", via, "dev", interface)
            for to, via in self.own.routes.items()
        )
        return [Op.run("ip", "address", "add", self.own.address, "dev", interface), *routes]

    def link(self, what: str, interface: str, steps: Sequence[Operation]) -> Resource:
        """An interface that the steps make, and that `ip link delete` removes."""
        exists = Exists.path(f"/sys/class/net/{interface}")
        remove = [Op.run("ip", "link", "delete", interface)]
        return Resource(f"the {what} of {self.name}", self.host, exists, list(steps), remove)


@dataclass(frozen=True)
class AttachContext:
    """The guests' NICs on one host that are to be attached to one uplink, or bridge, in one way."""

    # One of the network's `attachments`.
    kind: str
    host: str
    facts: HostFacts
    nics: Sequence[NicSpec]
    # The interfaces that the site has for the network. Empty for a bridge on one host.
    uplinks: Sequence[str]
    # The networks on which the host has an address of its own.
    host_networks: Collection[str]
    # Gives a number that is unique in the trial, for the names of new interfaces.
    next_number: Callable[[], int]


@dataclass(frozen=True)
class Attachment:
    """The NICs of an `AttachContext` as their hypervisor is to see them, and what that takes."""

    nics: Sequence[NicSpec]
    settings: Sequence[Setting] = ()


class Network(Plugin[P]):
    """A kind of network. A scenario chooses it with `networks.NAME.kind`.

    Like a tuning, it only returns settings. vbench gives out the addresses and the routes.
    """

    # True if guests join it by taps on `context.bridge`, and False if by the uplink itself.
    has_bridge: ClassVar[bool] = True
    # What libvirt calls a port of that bridge, in `<virtualport>`. Empty for a Linux bridge.
    port_type: ClassVar[str] = ""
    # The Debian packages that the lab's hosts need for it.
    lab_packages: ClassVar[Sequence[str]] = ()
    # The systemd units of those packages that must run. The lab starts none by itself.
    lab_services: ClassVar[Sequence[str]] = ()

    @property
    def attachments(self) -> Sequence[str]:
        """What a NIC's `attach` may be. The first is the default, and any other needs a grant."""
        return ["tap"] if self.has_bridge else ["macvtap"]

    def attach(self, params: P, context: AttachContext) -> Attachment:
        """Joins NICs to the network. Raises `Unavailable` if the host can't do it in that way.

        By default, each is a tap on the bridge, or a macvtap on the uplink if there is no bridge.
        """
        if self.has_bridge:
            return Attachment(context.nics)
        nics = [_as_macvtap(nic, context) for nic in context.nics]
        return Attachment([nic for nic, _ in nics], [resource for _, resource in nics])

    def overhead(self, params: P) -> int:
        """The bytes that it adds to each frame on the uplink."""
        return 0

    def check_host(self, params: P, host: str, facts: HostFacts) -> None:
        """Raises `Unavailable` if the host can't have this kind of network."""

    def check_uplink(self, params: P, uplink: Uplink) -> None:
        """Raises `Unavailable` if the network can't leave its host by this interface."""

    @abstractmethod
    def build(self, params: P, context: NetworkContext) -> Iterable[Setting]:
        """The resources that make the network on one host, in order, and any other settings."""


def _as_macvtap(nic: NicSpec, context: AttachContext) -> tuple[NicSpec, Resource]:
    number, uplink, is_premade = context.next_number(), context.uplinks[0], context.facts.isolated
    name = f"vbenchtap{number}"
    link = ["ip", "link", "add", name, "link", uplink, "index", str(FIRST_INDEX + number)]
    make = Op.run(*link, "address", nic.mac, "up", "type", "macvtap", "mode", "bridge")
    # Where the hypervisor makes it, this only sees to it that it goes.
    resource = Resource(
        f"the macvtap {name}",
        context.host,
        Exists.path(f"/sys/class/net/{name}"),
        [make] if is_premade else [],
        [Op.run("ip", "link", "delete", name)],
    )
    return replace(nic, attach="macvtap", uplink=uplink, macvtap=name, premade=is_premade), resource
