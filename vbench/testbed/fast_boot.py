"""Does on the controller what would take an emulated guest seconds of each boot.

The kernel and initrd are derived from the finished image, so they are no part of the image's key.
A guest on KVM boots the image as it was built.
"""

import threading
from dataclasses import replace
from pathlib import Path

from vbench.image.initrd import fast_initrd
from vbench.image.kernel import unpacked_kernel
from vbench.image.recipe import Recipe
from vbench.model.plugins.hypervisor import GuestFiles
from vbench.model.spec.guest import GuestSpec
from vbench.testbed.transport.payload import compiled_agent


class FastBoot:
    """One image's faster kernel, initrds and agent, for a host that boots it from the cache."""

    def __init__(self, image: Path, recipe: Recipe, scratch: str) -> None:
        self._image = image
        self._scratch = scratch
        self._kernel = unpacked_kernel(image)
        # A scenario's own files could have replaced the image's Python, or its list of modules.
        self._is_trusted = not recipe.files
        self.agent = compiled_agent(image) if self._is_trusted else b""
        self._initrds: set[str] = set()
        self._lock = threading.Lock()

    def applied_to(self, files: GuestFiles, guest: GuestSpec) -> GuestFiles:
        files = replace(files, unpacked_kernel=str(self._kernel or ""))
        # Only modprobe hands a module the parameters that the kernel's arguments have for it.
        if not self._is_trusted or any("." in name for name in guest.kernel_args):
            return files
        drivers = _drivers_of(guest)
        path = f"{self._scratch}/{'-'.join(['initrd', self._image.name, *drivers])}"
        with self._lock:
            if path not in self._initrds:
                Path(path).write_bytes(fast_initrd(self._image, drivers))
                self._initrds.add(path)
        return replace(files, initrd=path)


def _drivers_of(guest: GuestSpec) -> list[str]:
    drivers = []
    if guest.ram.balloon:
        drivers.append("virtio_balloon")
    if any(disk.bus == "scsi" for disk in guest.disks.values()):
        drivers += ["virtio_scsi", "sd_mod"]
    if any(nic.model == "virtio" for nic in guest.nics.values()):
        drivers.append("virtio_net")
    return drivers
