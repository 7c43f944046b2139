"""A host's copies of images, and its test disks."""

from collections.abc import Callable, Mapping

from vbench.image.builder import INITRD, KERNEL, ROOT, TREE
from vbench.image.cache import Image
from vbench.model.hypervisor import DiskFile, GuestFiles
from vbench.model.settings import Exists, directory
from vbench.model.spec import Backing, GuestSpec
from vbench.model.units import format_size
from vbench.testbed.host import Host

# Not /tmp, which is often in memory and then has no direct I/O.
SCRATCH = "/var/tmp"


class Storage:
    """`shared` is where the hypervisor needs files to be, if it can't read them anywhere."""

    def __init__(self, host: Host, shared: str | None, say: Callable[[str], None]) -> None:
        self._host = host
        self._shared = shared
        self._say = say
        self._images: dict[str, Image] = {}
        self._places: dict[str, str] = {}
        self.disks: dict[Backing, DiskFile] = {}
        self.scratch = f"{shared or SCRATCH}/vbench-{host.token}"
        host.create(directory(host.name, self.scratch, "run", 0o711 if shared else 0o700))

    def add_image(self, label: str, image: Image) -> None:
        self._images[label] = image
        self._places[label] = self._stage(image) if self._shared else str(image.path)

    def tree(self, label: str) -> str:
        """The image's files, for its tools to run on the host."""
        return str(self._images[label].path / TREE)

    def add_disk(self, backing: Backing) -> None:
        self._say(f"Filling a test disk of {format_size(backing.size)} on {self._host.name}")
        path = f"{self.scratch}/disk{len(self.disks)}.raw"
        agent = self._host.agent
        agent.wait(agent.submit("files.fill", path=path, size=backing.size), None)
        self.disks[backing] = DiskFile(path)

    def files(self, guest: GuestSpec) -> GuestFiles:
        place = self._places[guest.image]
        disks: Mapping[str, DiskFile] = {n: self.disks[d.backing] for n, d in guest.disks.items()}
        return GuestFiles(f"{place}/{KERNEL}", f"{place}/{INITRD}", f"{place}/{ROOT}", disks)

    def _stage(self, image: Image) -> str:
        """Gives the hypervisor a copy, since it may change the owner of what it is handed."""
        place = f"{self._shared}/vbench-image-{image.key}"
        if not self._host.holds(Exists.path(place)):
            self._say(f"Copying the image {image.name} to {self._host.name}:{place}")
            arriving = f"{place}.{self._host.token}"
            self._host.create(directory(self._host.name, arriving, "run", 0o755))
            for name in (KERNEL, INITRD, ROOT):
                source, path = str(image.path / name), f"{arriving}/{name}"
                self._host.agent.call("files.copy", source=source, path=path)
            self._host.agent.call("files.publish", source=arriving, path=place)
        return place
