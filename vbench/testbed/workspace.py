"""A host's scratch directory, and its copies of images."""

import os
import secrets
from collections.abc import Callable

from vbench.image.builder import DISK, INITRD, KERNEL, ROOT, TREE
from vbench.image.cache import Image
from vbench.image.own import disk_format
from vbench.image.recipe import Recipe
from vbench.model.errors import InputError, VbenchError
from vbench.model.settings.kinds import Resource, directory
from vbench.model.settings.operations import Exists, Op
from vbench.model.units import format_size
from vbench.testbed.fast_boot import FastBoot
from vbench.testbed.host import Host
from vbench.testbed.transport import calls

# Not /tmp, which is often in memory and then has no direct I/O.
SCRATCH = "/var/tmp"
# What stays free in a user's own guest, once it has the tools.
SPARE = 64 << 20


class Workspace:
    """A run's files on one host. `shared` is where its hypervisor needs them, if it cares."""

    def __init__(self, host: Host, shared: str | None, say: Callable[[str], None]) -> None:
        self._host = host
        self._shared = shared
        self._say = say
        self._images: dict[str, Image] = {}
        self._places: dict[str, str] = {}
        self.fast_boots: dict[str, FastBoot] = {}
        self.scratch = f"{host.scratch or shared or SCRATCH}/vbench-{host.token}"
        host.create(directory(host.name, self.scratch, "run", 0o711 if shared else 0o700))

    def label_for_guests(self, *paths: str) -> None:
        """For files and folders of the run that are outside the hypervisor's own directory."""
        if self._shared and self._host.facts.has_selinux:
            self._host.agent.call(calls.files.label_for_guests, paths=paths)

    def add_image(self, label: str, image: Image, recipe: Recipe) -> None:
        self._images[label] = image
        in_place = self._host.route.is_local and not self._shared
        # The user's own disk or files may hold secrets.
        mode = 0o600 if recipe.disk or recipe.files else 0o644
        if self._host.scratch:
            self._places[label] = self._send_tools(image)
        elif image.disk:
            place = str(image.disk) if in_place else f"{self._stage(image, mode)}/{DISK}"
            self._places[label] = place
        else:
            self._places[label] = str(image.path) if in_place else self._stage(image, mode)

    def prepare_fast_boot(self, label: str, recipe: Recipe) -> None:
        image = self._images[label]
        # With sudo, the scratch directory is root's, and the controller can't write there.
        is_in_reach = self._places[label] == str(image.path) and os.access(self.scratch, os.W_OK)
        if is_in_reach:
            self.fast_boots[label] = FastBoot(image.path, recipe, self.scratch)

    def overlay(self, label: str, guest: str) -> tuple[str, str, str]:
        """A fresh layer over the user's own disk, for one boot. Then that disk, and its format."""
        host, original = self._host, self._images[label].disk
        assert original
        if not host.which("qemu-img"):
            raise VbenchError(
                f"{host.name} has no qemu-img", "apt-get install --no-remove qemu-utils"
            )
        path = f"{self.scratch}/{guest}-{secrets.token_hex(3)}.qcow2"
        beneath, kind = self._places[label], disk_format(original)
        make = Op.run("qemu-img", "create", "-f", "qcow2", "-F", kind, "-b", beneath, path)
        steps = [make, Op.run("chmod", "600", path)]
        host.create(
            Resource(path, host.name, Exists.path(path), steps, [Op.remove(path)], durable=True)
        )
        return path, beneath, kind

    def boot_files(self, label: str) -> tuple[str, str, str]:
        place = self._places[label]
        return f"{place}/{KERNEL}", f"{place}/{INITRD}", f"{place}/{ROOT}"

    def tree(self, label: str) -> str:
        """The image's files, for its tools to run on the host."""
        image = self._images[label]
        return (
            str(image.path / TREE) if self._host.route.is_local else f"{self.scratch}/{image.key}"
        )

    def mount(self, label: str) -> None:
        """Makes `tree` exist, until the next boot."""
        host, tree = self._host, self.tree(label)
        if host.route.is_local or host.holds(Exists.mount(tree)):
            return
        if not host.facts.privileged:
            raise VbenchError(
                f"workloads on {host.name} need root", "Set `sudo = true` in the site."
            )
        mount = Op.run("mount", "-o", "ro,loop,nosuid,nodev", self.boot_files(label)[2], tree)
        steps = [Op.mkdir(tree, exist_ok=True), mount]
        undo = [Op.run("umount", tree), Op.run("umount", "--lazy", tree)]
        host.create(
            Resource(f"the mount {tree}", host.name, Exists.mount(tree), steps, undo, "boot")
        )

    def _send_tools(self, image: Image) -> str:
        """For a user's own guest, which keeps nothing of a run and boots nothing."""
        host, place = self._host, f"{self.scratch}/image-{image.key}"
        if not host.holds(Exists.path(place)):
            self._check_room((image.path / ROOT).stat().st_size)
            self._say(f"Sending the tools to {host.name}:{self.scratch}")
            host.create(directory(host.name, place, "run"))
            host.upload(image.path / ROOT, f"{place}/{ROOT}")
        return place

    def _check_room(self, size: int) -> None:
        """A full filesystem could stop whatever the guest is there for."""
        host = self._host
        blocks, block_size = host.run("stat", "-f", "-c", "%a %S", self.scratch).stdout.split()
        free = int(blocks) * int(block_size)
        if free < size + SPARE:
            message = (
                f"{host.scratch} on {host.name} has {format_size(free)} free, and the tools need"
                f" {format_size(size + SPARE)}"
            )
            raise InputError(message, "Name another `scratch` in the site.")

    def _stage(self, image: Image, mode: int) -> str:
        """Sent once and kept. A hypervisor may change the owner, so it never gets the original."""
        host = self._host
        place = f"{self._shared or host.cache}/vbench-image-{image.key}"
        if not host.holds(Exists.path(place)):
            self._say(f"Sending the image {image.name} to {host.name}:{place}")
            arriving = f"{place}.{host.token}"
            host.create(directory(host.name, arriving, "run", 0o755))
            built = {name: image.path / name for name in (KERNEL, INITRD, ROOT)}
            for name, source in ({DISK: image.disk} if image.disk else built).items():
                host.upload(source, f"{arriving}/{name}")
            host.agent.call(calls.files.publish, source=arriving, path=place, mode=mode)
        return place
