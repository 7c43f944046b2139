"""Starts QEMU's domains. Their undo is the host's own virsh, so it needs nothing but that host."""

import uuid
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property

from vbench.api import (
    Driver,
    Exists,
    GuestFiles,
    GuestSpec,
    HostAccess,
    Migration,
    MigrationSpec,
    Op,
    Resource,
    RunningGuest,
    VbenchError,
    leftover,
)
from vbench_plugins.hypervisors.libvirt import ceph, domain
from vbench_plugins.hypervisors.libvirt.budget import BudgetGroup
from vbench_plugins.hypervisors.libvirt.connection import LibvirtRefusal, version_text
from vbench_plugins.hypervisors.libvirt.daemon import INSTALL, find_or_start, virsh
from vbench_plugins.hypervisors.libvirt.lifecycle import Lifecycle
from vbench_plugins.hypervisors.libvirt.migration import Destination, DomainMigration
from vbench_plugins.hypervisors.libvirt.running import Domain

NVRAM = "/var/lib/libvirt/qemu/nvram"
SHOW_DENIALS = "ausearch -m avc -ts recent"
USE_THE_SYSTEM = (
    f"If QEMU is installed, SELinux may let only the system's libvirt run it: `{SHOW_DENIALS}`"
    " then shows execmem. Start that daemon, and run as root or with `sudo = true`. If the"
    " scenario has a network, give a site that names the host."
)


class LibvirtDriver(Driver):
    allows_fast_boot = True

    def __init__(self, host: HostAccess) -> None:
        self._host = host
        self._daemon = find_or_start(host)
        self.storage = self._daemon.storage
        self._lifecycle = Lifecycle(self._daemon.connection)
        self._is_enforcing = host.facts.environment.get("SELinux") == "enforcing"
        # The daemon reads all that it knows of QEMU to answer, while the test disks are filled.
        self._versions = ThreadPoolExecutor(1).submit(self._read_versions)
        # Where it may find none, that must be said before any disk is filled in vain.
        if self._is_enforcing or not host.which(f"qemu-system-{host.facts.architecture}"):
            self._versions.result()

    @cached_property
    def versions(self) -> dict[str, str]:  # type: ignore[override]
        return self._versions.result()

    def _read_versions(self) -> dict[str, str]:
        try:
            with self._daemon.connection.session("versions") as daemon:
                qemu, library = daemon.getVersion(), daemon.getLibVersion()
        except LibvirtRefusal as refusal:
            hint = USE_THE_SYSTEM if self._is_enforcing and self._daemon.is_private else INSTALL
            raise VbenchError(f"libvirt finds no QEMU on {refusal.message}", hint) from None
        kind = "a private daemon" if self._daemon.is_private else "the system's daemon"
        return {"QEMU": version_text(qemu), "libvirt": f"{version_text(library)}, {kind}"}

    def fall_silent(self) -> None:
        self._lifecycle.stop_watching()

    def killed_for_memory(self) -> int:
        return BudgetGroup.on(self._host.name, self._host.facts).kills(self._host)

    def _claim(self, guest: GuestSpec, name: str, unique: uuid.UUID) -> domain.Identity:
        """Journals the files that the domain will leave on this host."""
        host, daemon = self._host, self._daemon
        console = f"{daemon.logs}/{name}.console"
        channel = f"{daemon.logs}/{unique.hex[:12]}.sock" if daemon.is_private else None
        # The system's libvirt leaves these behind, even for a transient domain.
        profile = f"/etc/apparmor.d/libvirt/libvirt-{unique}"
        litter = [f"{daemon.qemu_logs}/{name}.log", profile, f"{profile}.files"]
        if guest.firmware == "uefi":
            # The ending follows the format of the firmware that libvirt chooses.
            litter += [f"{NVRAM}/{name}_VARS.{ending}" for ending in ("fd", "raw", "qcow2")]
        host.create(leftover(host.name, console))
        if not daemon.is_private:
            for path in litter:
                host.create(leftover(host.name, path))
        return domain.Identity(name, str(unique), console, channel)

    def prepare_migration(
        self,
        guest: RunningGuest,
        destination: Driver,
        files: GuestFiles,
        spec: MigrationSpec,
        limit: float,
    ) -> Migration:
        assert isinstance(guest, Domain)
        assert isinstance(destination, LibvirtDriver)
        identity = destination._claim(guest.spec, guest.name, uuid.UUID(guest.uuid))
        to = Destination(destination._daemon, destination._lifecycle, identity, files)
        return DomainMigration(guest, self._daemon, to, spec, limit)

    def start(self, guest: GuestSpec, files: GuestFiles) -> RunningGuest:
        host, daemon = self._host, self._daemon
        unique = uuid.uuid4()
        name = f"vbench-{guest.name}-{unique.hex[:6]}"
        identity = self._claim(guest, name, unique)
        for file in files.disks.values():
            if file.network and file.network.secret:
                ceph.define_secret(host, daemon.uri, file.network)

        # Transient, and known by a UUID of our own making: no other domain can be mistaken for it.
        marker = ["-uuid", str(unique)]
        xml = domain.render(guest, files, host.facts, identity)
        limit = guest.start_timeout
        destroy = Op.run(*virsh(daemon.uri, "destroy", str(unique)), timeout=limit)
        remove = [destroy, Op.kill(marker)]
        resource = Resource(f"the domain {name}", host.name, Exists.process(marker), [], remove)
        try:
            definition = self._lifecycle.start(resource, xml, limit)
        except LibvirtRefusal as refusal:
            # An error that libvirt forgot to describe has no code.
            if guest.emulator and not refusal.code:
                refusal.message += (
                    f". libvirt says that if {guest.emulator} dies while it is probed"
                )
            if self._is_enforcing and "Permission denied" in refusal.message:
                refusal.message += (
                    f". If SELinux denied it, `{SHOW_DENIALS}` says which label is wrong"
                )
            raise
        return Domain(self._lifecycle, guest, identity, definition, daemon)
