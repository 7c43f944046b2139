"""Live migration between two libvirt daemons, with figures from the job's statistics."""

import glob
import secrets
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from lxml import etree

from vbench.api import (
    AGENT_CHANNEL,
    AgentModule,
    Arrival,
    Exists,
    GuestFiles,
    HostAccess,
    Migration,
    MigrationSpec,
    Op,
    Resource,
    VbenchError,
    directory,
    owned_by,
)
from vbench_plugins.hypervisors.libvirt.daemon import Daemon, virsh
from vbench_plugins.hypervisors.libvirt.domain import Identity
from vbench_plugins.hypervisors.libvirt.lifecycle import Lifecycle
from vbench_plugins.hypervisors.libvirt.migration import job
from vbench_plugins.hypervisors.libvirt.migration.options import longest_pause, virsh_options
from vbench_plugins.hypervisors.libvirt.running import Domain
from vbench_plugins.hypervisors.libvirt.xml import Element, add, parse

ON_AGENT = AgentModule.from_file(Path(__file__).with_name("on_agent.py"))
EVENT_DELAY = 10.0


@dataclass(frozen=True)
class Destination:
    daemon: Daemon
    lifecycle: Lifecycle
    # What the domain is called there, and where its files are.
    identity: Identity
    files: GuestFiles


class DomainMigration(Migration):
    def __init__(
        self, domain: Domain, source: Daemon, to: Destination, spec: MigrationSpec, limit: float
    ) -> None:
        self._domain, self._to, self._spec = domain, to, spec
        self._host = host = source.connection.host
        key = secrets.token_hex(4)
        self._folder = folder = f"/tmp/vbench-{host.token}-{key}"
        host.create(directory(host.name, folder, "trial"))

        self._expect_domain()
        self._clock_ahead = self._connect(key, spec.address)
        with source.connection.domain(domain.uuid, "preparing the migration") as live:
            import libvirt

            definition = parse(live.XMLDesc(libvirt.VIR_DOMAIN_XML_MIGRATABLE))
            if pause := longest_pause(spec):
                live.migrateSetMaxDowntime(pause)
        copied = self._relocate(definition)

        # A transient domain is gone once it has left, and only its events tell how that went.
        owner = f"migration-{host.token}-{key}"
        watch = virsh(source.uri, "event", "--domain", domain.uuid, "--all", "--loop")
        steps = [
            Op.write(f"{folder}/domain.xml", etree.tostring(definition, encoding="unicode")),
            Op.spawn(watch, owner, f"{folder}/events"),
        ]
        marker = owned_by(owner)
        name = f"the migration of {domain.spec.name}"
        host.create(Resource(name, host.name, Exists.process(marker), steps, [Op.kill(marker)]))

        far = to.daemon.connection.uri_by_way_of(f"{folder}/destination")
        options = [*virsh_options(spec), "--desturi", far, "--xml", f"{folder}/domain.xml"]
        options += ["--migrateuri", f"tcp://{spec.address}", "--listen-address", spec.address]
        if copied:
            options += ["--copy-storage-all", "--migrate-disks", ",".join(copied)]
        command = ["env", *marker, *virsh(source.uri)]
        events = f"{folder}/events" if spec.auto_converge else None
        self.step = ON_AGENT.call(
            "migrate", virsh=command, uuid=domain.uuid, options=options, limit=limit, events=events
        )

    def _expect_domain(self) -> None:
        """With no test, since the source's QEMU would pass it where two roles share a machine."""
        host, uuid = self._to.daemon.connection.host, self._domain.uuid
        limit = self._domain.spec.start_timeout
        destroy = Op.run(*virsh(self._to.daemon.uri, "destroy", uuid), accept=(0, 1), timeout=limit)
        name = f"the arriving domain {self._to.identity.name}"
        host.create(Resource(name, host.name, None, [], [destroy, Op.kill(["-uuid", uuid])]))

    def _connect(self, key: str, address: str) -> float:
        """Returns how far the destination's clock is ahead of the source's."""

        def open_end(host: HostAccess, function: str, **arguments: Any) -> Any:
            create = ON_AGENT.call(function, key=key, address=address, secret=secret, **arguments)
            close = ON_AGENT.call("close", key=key)
            host.create(Resource("a migration's connection", host.name, None, [create], [close]))
            return host.ask(ON_AGENT.call("answer", key=key))

        secret, far = secrets.token_hex(16), self._to.daemon.connection
        port = open_end(far.host, "offer", daemon=far.socket)
        return float(open_end(self._host, "fetch", port=port, path=f"{self._folder}/destination"))

    def _relocate(self, root: Element) -> list[str]:
        """Gives the domain its destination's paths. Returns the disks that must be copied."""
        files, identity, guest = self._to.files, self._to.identity, self._domain.spec
        for tag, path in (("kernel", files.kernel), ("initrd", files.initrd)):
            root.findall(f"os/{tag}")[0].text = path
        root.findall("devices/disk/source")[0].set("file", files.root)
        copied = []
        for name, file in files.disks.items():
            (disk,) = root.findall(f"devices/disk[serial='{guest.serial(name)}']")
            disk.remove(disk.findall("source")[0])
            disk.set("type", "block" if file.is_device else "file")
            add(disk, "source", **{"dev" if file.is_device else "file": file.path})
            copied.append(disk.findall("target")[0].get("dev", ""))
        for kind in ("serial", "console"):
            for console in root.findall(f"devices/{kind}[@type='file']/source"):
                console.set("path", str(identity.console))
        (channel,) = root.findall(f"devices/channel/target[@name='{AGENT_CHANNEL}']/..")
        for old in channel.findall("source"):
            channel.remove(old)
        add(channel, "source", mode="bind", path=identity.channel)
        return copied

    def arrival(self, outcome: Any) -> Arrival:
        to, events = self._to, self._events()
        with to.daemon.connection.domain(self._domain.uuid, "the definition") as live:
            definition = live.XMLDesc()
        guest = Domain(to.lifecycle, self._domain.spec, to.identity, definition, to.daemon)
        return job.arrival(guest, self._spec, events, bool(outcome), self._clock_ahead)

    def _events(self) -> str:
        """What `virsh event` has printed, once that includes the job's statistics."""
        deadline, path = time.monotonic() + EVENT_DELAY, f"{self._folder}/events"
        while True:
            text = "".join(self._host.read_files(glob.escape(path)).values())
            if job.is_complete(text, self._spec):
                return text
            if time.monotonic() > deadline:
                raise VbenchError(f"libvirt gave no statistics of the job: {text.strip()[-200:]}")
            time.sleep(0.2)
