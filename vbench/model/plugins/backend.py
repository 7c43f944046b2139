"""Back ends: what vbench builds on a site's device for one trial, such as LVM or ZFS."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar

from vbench.model.plugins.base import P, Plugin
from vbench.model.plugins.host import HostAccess
from vbench.model.plugins.storage import VolumeNeed
from vbench.model.settings.kinds import Observation
from vbench.model.spec.devices import BackendCaveats


@dataclass(frozen=True)
class BackendContext:
    """One device, and the volumes that one trial needs on it."""

    host: HostAccess
    # A node of vbench's own for the device, which is blank. udev doesn't watch it.
    device: str
    # Both are new. Each signature that the back end writes on the device must have one of them as
    # its label or its UUID. vbench erases the device afterwards only if that is so.
    name: str
    uuid: str
    # An empty directory to mount on, which guests can reach.
    folder: str
    volumes: Sequence[VolumeNeed]


class Backend(Plugin[P]):
    """A way to hold test disks on a device. A scenario chooses it with a disk's `backend`."""

    # True if its volumes are files, which can have any format. Others are raw block devices.
    holds_files: ClassVar[bool] = False
    # The programs that it runs on the host, each with the Debian package that has it.
    programs: ClassVar[Mapping[str, str]] = {}
    # The kernel's modules that it needs. One that vbench has loaded is unloaded afterwards.
    modules: ClassVar[Sequence[str]] = ()
    # What a lab's host needs beside the packages of `programs`.
    lab_packages: ClassVar[Sequence[str]] = ()

    def least_device(self, params: P, total: int) -> int:
        """The bytes that a device must have for volumes of so many bytes in all."""
        return total * 9 // 8 + (128 << 20)

    def caveats(self, params: P) -> BackendCaveats:
        """The ways in which it would seem faster than the device is."""
        return BackendCaveats()

    @abstractmethod
    def build(self, params: P, context: BackendContext) -> Sequence[str]:
        """Makes it, as resources that last for the trial. Returns each volume's path.

        The volumes must be empty images of their formats. vbench then fills them.
        """

    def observations(self, params: P, context: BackendContext) -> Sequence[Observation]:
        """What must hold on the host before and after each window."""
        return ()

    def settle(self, params: P, context: BackendContext) -> None:
        """Writes out what it still holds in memory. It is called before each window."""
