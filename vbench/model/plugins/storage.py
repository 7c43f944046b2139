"""Storage: what lies behind a site's test disk, other than a local device or a scratch file."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar

from vbench.model.errors import Unavailable
from vbench.model.facts import HostFacts
from vbench.model.plugins.base import P, Plugin
from vbench.model.plugins.host import HostAccess
from vbench.model.plugins.hypervisor import NetworkDisk
from vbench.model.spec.devices import BackendCaveats


@dataclass(frozen=True)
class Server:
    """The other host that serves a disk, when the site's table has a `host`."""

    host: HostAccess
    # The file or device there that holds the data. vbench has checked and filled it.
    path: str
    # The server's interfaces, by the names that the site gives them.
    nics: Mapping[str, Sequence[str]] = field(default_factory=dict)


@dataclass(frozen=True)
class StorageContext:
    """One volume that a run needs."""

    # The host whose guests or workloads use it.
    host: HostAccess
    size: int
    # Counts the run's volumes from 0. With the host's `token`, it makes a unique name.
    index: int
    server: Server | None = None
    # The format of the image that a new volume is to hold.
    format: str = "raw"
    # The site wants it measured as it is, even if the host's RAM answers for it.
    allow_ram: bool = False


@dataclass(frozen=True)
class VolumeNeed:
    """One volume that a plan will ask for."""

    size: int
    format: str = "raw"


@dataclass(frozen=True)
class Volume:
    """A file or a block device that the host can now open."""

    path: str
    # For the run's record, as in "NVMe/TCP from 192.0.2.1". It must be the same in a resumed run.
    description: str
    is_device: bool = True
    # Its id in the hypervisor's own storage, if the hypervisor is to be given that.
    name: str = ""
    # Why its data is read from the host's memory despite direct I/O, as a clause, if it is.
    # The run is then refused, unless the site has `allow_ram`.
    in_memory: str = ""
    # If the plugin has a `protocol`. `path` is then the URL by which qemu-io fills it.
    network: NetworkDisk | None = None


class Storage(Plugin[P]):
    """A kind of test disk. A site chooses it by name: `disks.test.NAME = { ... }`.

    A volume is one of three things. If the table has a `host`, that role serves a file or device
    of its own. If the plugin `makes_volumes`, it is new, and vbench fills it with random data.
    Otherwise it is a device that exists already, and it is written only with `destroy_data`.
    """

    # True if `prepare` makes a new, empty volume each time.
    makes_volumes: ClassVar[bool] = False
    # True if its I/O crosses a network, which some claims need.
    is_remote: ClassVar[bool] = False
    # True if it changes more than its volumes, as loading a module does. That takes `tune`.
    is_host_wide: ClassVar[bool] = False
    # If its volumes are network disks: how a hypervisor reaches them. Only guests can use those.
    protocol: ClassVar[str] = ""

    def check_server(self, params: P, nics: Mapping[str, Sequence[str]]) -> None:
        """Raises `InputError` if a role to which the site gives these NICs can't serve the disk."""

    def check(self, params: P, needs: Sequence[VolumeNeed], facts: HostFacts) -> None:
        """Raises `InputError` if a host can't provide one trial's volumes, or `Unavailable`
        if it could provide others. By default, only raw volumes are accepted."""
        for need in needs:
            if need.format != "raw":
                raise Unavailable(f"{self.name} has no {need.format} volumes", "Use raw.")

    def caveats(self, params: P, facts: HostFacts) -> BackendCaveats:
        """The ways in which its volumes would seem faster than their storage is."""
        return BackendCaveats()

    def reopen(self, params: P, context: StorageContext, prepared: Any) -> None:
        """Makes the volume's path usable again, where a hypervisor closes it as a guest ends."""

    def prepare(self, params: P, context: StorageContext) -> Any:
        """Makes or exports the volume, once in a run. What it returns is passed to `attach`."""

    @abstractmethod
    def attach(self, params: P, context: StorageContext, prepared: Any) -> Volume:
        """Makes the volume appear on its host. It is called again after each reboot."""
