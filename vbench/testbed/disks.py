"""A host's test disks: scratch files, real devices and storage plugins' volumes."""

import threading
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from vbench.model.errors import InputError
from vbench.model.grouping import grouped
from vbench.model.plugins.hypervisor import DiskFile
from vbench.model.plugins.storage import Server, Storage, StorageContext
from vbench.model.settings.kinds import directory
from vbench.model.settings.operations import Exists
from vbench.model.spec.devices import Backing
from vbench.model.spec.trial import TrialSpec
from vbench.model.units import format_size
from vbench.registry import Registry
from vbench.scenario.site import Site
from vbench.scenario.site_disk import SiteDisk
from vbench.testbed.devices import SiteDevices, own_node
from vbench.testbed.facts import filesystems
from vbench.testbed.facts.survey import Prober
from vbench.testbed.host import Host
from vbench.testbed.transport import calls
from vbench.testbed.workspace import SCRATCH, Workspace


def memory_refusal(backing: Backing, cause: str) -> InputError:
    return InputError(
        f"the test disk `{backing.source}` on {backing.host} would not measure storage: {cause}",
        f"In a site, give disks.{backing.source} a `dir` on other storage, a new volume in a pool,"
        " or a `path` that has `destroy_data` so that it can be filled. To measure it as it is,"
        " give it `allow_ram = true`.",
    )


class Disks:
    """Files last for the run. Devices and connections last for a boot, and are set up again."""

    def __init__(
        self,
        site: Site,
        hosts: Mapping[str, Host],
        workspaces: Mapping[str, Workspace],
        say: Callable[[str], None],
    ) -> None:
        self._site = site
        self._hosts = hosts
        self._workspaces = workspaces
        self._say = say
        self._stored: dict[Backing, DiskFile] = {}
        self.devices = SiteDevices(site, hosts, say)
        # Each device, by its host, the site's name for it, and the id of the host's boot.
        self._attached: dict[tuple[str, str, str], DiskFile] = {}
        # The disks on which a guest makes a filesystem, by host and the site's name.
        self._formatted: set[tuple[str, str]] = set()
        # For a plugin's volume: what that plugin was told, and what it answered.
        self._prepared: dict[Backing, tuple[StorageContext, Any]] = {}
        self._reopeners: dict[Backing, Callable[[], None]] = {}
        self._folders: set[tuple[str, str]] = set()
        self._making_folder = threading.Lock()
        self.files: dict[Backing, DiskFile] = {}
        # For the record: what each disk really is.
        self.descriptions: dict[tuple[str, str], str] = {}
        # By its user's host and its name: why a disk's figures would not be those of storage.
        self.in_memory: dict[tuple[str, str], str] = {}

    def attach(
        self, backings: Collection[Backing], trials: Sequence[TrialSpec], registry: Registry
    ) -> None:
        """`trials` are all that are known to use them."""
        written = {backing for trial in trials for backing in trial.written()}
        formatted = (backing for trial in trials for backing in trial.formatted())
        self._formatted |= {(b.host, b.source) for b in formatted if not b.backend}
        for (role, source), group in grouped(backings, lambda b: (b.host, b.source)).items():
            if not self._is_one_device(role, source, registry):
                for backing in group:
                    self.files[backing] = self._attach(backing, backing in written, registry)
                continue
            key = role, source, self._hosts[role].about["boot_id"]
            if key not in self._attached:
                # A back end's volumes are filled as they are made.
                largest = max(group, key=lambda backing: (not backing.backend, backing.size))
                self._attached[key] = self._attach(largest, not written.isdisjoint(group), registry)
            self.files |= {backing: self._attached[key] for backing in group if not backing.backend}

    def _attach(self, backing: Backing, writes: bool, registry: Registry) -> DiskFile:
        host = self._hosts[backing.host]
        disk = self._site.host(host.name).disks.get(backing.source)
        if disk and (storage := disk.storage(registry)):
            file = self._volume(backing, disk, writes, *storage)
        else:
            file = self._store(host, backing, disk, writes)
        if file.volume or not file.is_device:
            return file
        return replace(file, path=own_node(host, file.path, file.path.rpartition("/")[2], "boot"))

    def reopen(self, backing: Backing) -> None:
        """Makes its path usable, though a guest that has ended may have had it."""
        if reopen := self._reopeners.get(backing):
            reopen()

    def refill(self, backing: Backing) -> None:
        host = self._hosts[backing.host]
        self.reopen(backing)
        self._overwrite(host, self.files[backing].path, backing)

    def evict(self, backing: Backing) -> None:
        agent = self._hosts[backing.host].agent
        agent.wait(agent.submit(calls.files.evict, path=self.files[backing].path), None)

    def _overwrite(self, host: Host, path: str, backing: Backing) -> None:
        filling = host.agent.submit(
            calls.files.overwrite, path=path, size=backing.size, image_format=backing.format
        )
        host.agent.wait(filling, None)

    def _is_one_device(self, role: str, source: str, registry: Registry) -> bool:
        """A file or a volume is made for each backing, but a device is one for all."""
        _, origin = self._site.origin_of(role, source)
        if origin is None or origin.dir:
            return False
        storage = origin.storage(registry)
        return not (storage and storage[0].makes_volumes)

    def paths_on(self, role: str) -> list[str]:
        """The devices and files that must be back after a reboot, before `attach`."""
        disks = self._site.host(role).disks
        devices = (disks[source].path for host, source in self.devices.held if host == role)
        files = (
            file.path
            for backing, file in self._stored.items()
            if backing.host == role and backing not in self._prepared
        )
        return [path for path in (*devices, *files) if path]

    def _volume(
        self, backing: Backing, disk: SiteDisk, writes: bool, plugin: Storage[Any], params: Any
    ) -> DiskFile:
        host, is_new = self._hosts[backing.host], backing not in self._prepared
        if is_new:
            server = self._server(backing, writes) if disk.server else None
            context = StorageContext(
                host, backing.size, len(self._prepared), server, backing.format, disk.allow_ram
            )
            self._prepared[backing] = context, plugin.prepare(params, context)
        volume = plugin.attach(params, *self._prepared[backing])
        self._reopeners[backing] = partial(plugin.reopen, params, *self._prepared[backing])
        if not disk.server and not plugin.makes_volumes:
            file = self._claim(host, backing, disk, volume.path, writes)
            self.descriptions[host.name, backing.source] += f", {volume.description}"
            if is_new and file.read_only:
                blank = filesystems.unwritten_blocks(Prober(host.agent), file.path, backing.size)
                self._note_memory(backing, blank)
            return file
        self.descriptions[host.name, backing.source] = volume.description
        if disk.server:
            return DiskFile(volume.path, volume.is_device, self._stored[backing].read_only)
        if is_new:
            self._say(f"Filling a test disk of {format_size(backing.size)} on {host.name}")
            self._overwrite(host, volume.path, backing)
            self._note_memory(backing, volume.in_memory)
            if not volume.is_device and not volume.network:
                self._examine_filesystem(host, backing, volume.path.rpartition("/")[0])
        return DiskFile(volume.path, volume.is_device, volume=volume.name, network=volume.network)

    def _server(self, backing: Backing, writes: bool) -> Server:
        role, disk = self._site.origin_of(backing.host, backing.source)
        file = self._stored[backing] = self._store(self._hosts[role], backing, disk, writes)
        return Server(self._hosts[role], file.path, self._site.host(role).nics)

    def _store(self, host: Host, backing: Backing, disk: SiteDisk | None, writes: bool) -> DiskFile:
        if disk and disk.path:
            return self._claim(host, backing, disk, disk.path, writes)
        if backing not in self._stored:
            folder = self.folder(host, backing.source)
            path = f"{folder}/disk{len(self._stored)}.{backing.format}"
            self._say(f"Filling a test disk of {format_size(backing.size)} on {host.name}")
            filling = host.agent.submit(
                calls.files.fill, path=path, size=backing.size, image_format=backing.format
            )
            host.agent.wait(filling, None)
            self._stored[backing] = DiskFile(path)
            place = folder.rpartition("/")[0]
            self.descriptions[host.name, backing.source] = f"a file of random data in {place}"
            self._examine_filesystem(host, backing, place)
        return self._stored[backing]

    def folder(self, host: Host, source: str) -> str:
        """The run's directory for the files of the site's disk of this name."""
        disk = self._site.host(host.name).disks.get(source)
        with self._making_folder:
            return self._folder(host, disk.dir) if disk and disk.dir else self._scratch(host)

    def _scratch(self, host: Host) -> str:
        """The workspace, unless that is in RAM and nothing needs the files to be there."""
        workspace = self._workspaces[host.name].scratch
        if host.scratch or not workspace.startswith(f"{SCRATCH}/"):
            return workspace
        chosen = filesystems.scratch_folder(host.facts.probe, SCRATCH, host.facts.spare_folders)
        return workspace if chosen == SCRATCH else self._folder(host, chosen)

    def _examine_filesystem(self, host: Host, backing: Backing, folder: str) -> None:
        key = host.name, f"{backing.source} filesystem"
        if key not in self.descriptions:
            filesystem = filesystems.filesystem_of(host, folder)
            self.descriptions[key] = filesystem.name
            if filesystem.in_memory:
                self._note_memory(backing, f"it is in {folder}, and {filesystem.in_memory}")

    def _note_memory(self, backing: Backing, cause: str) -> None:
        if cause:
            self.in_memory[backing.host, backing.source] = cause

    def _folder(self, host: Host, parent: str) -> str:
        if not host.holds(Exists.path(parent)):
            raise InputError(f"{host.name} has no directory {parent}", "Check the site's `dir`.")
        path = f"{parent.rstrip('/')}/vbench-{host.token}-disks"
        if (host.name, path) not in self._folders:
            host.create(directory(host.name, path, "run", 0o711))
            self._workspaces[host.name].label_for_guests(path)
            self._folders.add((host.name, path))
        return path

    def _claim(
        self, host: Host, backing: Backing, disk: SiteDisk, path: str, writes: bool
    ) -> DiskFile:
        formats = (backing.host, backing.source) in self._formatted
        file, device = self.devices.claim(host, backing, disk, path, writes, formats)
        state = "read as found, not filled" if file.read_only else "filled with random data"
        described = f"{path} ({device.model} {device.serial}, {format_size(device.size)}), {state}"
        self.descriptions[host.name, backing.source] = described
        if device.wwid:
            self.descriptions[host.name, f"{backing.source} wwid"] = device.wwid
        return file
