"""What the actions that use libvirt's jobs share: a connection to the domain, and a folder."""

import secrets
from pathlib import Path
from typing import Any

from lxml import etree

from vbench.api import (
    ActionContext,
    ActionPlanContext,
    AgentModule,
    GuestSpec,
    Op,
    Operation,
    Resource,
    TrialSpec,
    Unavailable,
    directory,
    owned_by,
)
from vbench_plugins.hypervisors.libvirt.xml import Element, parse

ON_AGENT = AgentModule.from_file(Path(__file__).with_name("on_agent.py"))


def libvirt_guests(trial: TrialSpec, context: ActionPlanContext, what: str) -> list[GuestSpec]:
    """The guests to act on. `what` is a phrase such as "take a snapshot"."""
    guests = [trial.guests[name] for name in context.guests]
    for guest in guests:
        hypervisor = context.hypervisor(guest.host).name
        if hypervisor != "libvirt":
            raise Unavailable(
                f"{guest.host} has {hypervisor}, and vbench can {what} only under libvirt",
                "Use another host, or leave this action out.",
            )
    return guests


def image_room(size: int) -> int:
    """The most that a qcow2 image of a disk of this size takes, with its tables."""
    return size + size // 1000 + (1 << 20)


class DomainJob:
    """One action's hold on one domain. All that it makes is journalled, and lasts for the trial.

    A job that is still under way then ends with its domain, which is destroyed next.
    """

    def __init__(self, context: ActionContext) -> None:
        self._context, self._host = context, context.host
        self.key = secrets.token_hex(4)
        self._home = self.folder("")
        self._connect()

    def _connect(self) -> None:
        *virsh, _, uuid = self._context.running.command("domstate")
        marker = owned_by(f"job-{self._host.token}-{self.key}")
        name, _, owner = marker[0].partition("=")
        # virsh keeps a history of its commands in the cache, and translates its errors.
        env = {name: owner, "XDG_CACHE_HOME": self._home, "LC_ALL": "C", "TERM": "dumb"}
        connect = self.step("connect", virsh=virsh, uuid=uuid, env=env)
        undo = [Op.kill(marker), self.step("forget")]
        title = f"virsh for {self._context.guest.name}"
        self._host.create(Resource(title, self._host.name, None, [connect], undo))

    def folder(self, source: str) -> str:
        """A new directory where the site's disk of that name has its files. QEMU can enter it."""
        path = f"{self._context.folder(source)}/{self.key}-{secrets.token_hex(2)}"
        self._host.create(directory(self._host.name, path, "trial", 0o711))
        return path

    def step(self, function: str, **arguments: Any) -> Operation:
        return ON_AGENT.call(function, key=self.key, **arguments)

    def write(self, root: Element) -> str:
        """Returns the path of a file that holds the XML."""
        path, text = f"{self._home}/{root.tag}.xml", etree.tostring(root, encoding="unicode")
        steps, undo = [Op.write(path, text)], [Op.remove(path)]
        self._host.create(Resource(path, self._host.name, None, steps, undo))
        return path

    def targets(self) -> dict[str, str | None]:
        """For each of the domain's disks, such as `sda`: which test disk it is, if any."""
        guest = self._context.guest
        names = {guest.serial(name): name for name in guest.disks}
        disks = parse(self._context.running.definition).findall("devices/disk")
        return {
            disk.findall("target")[0].get("dev", ""): names.get(disk.findtext("serial") or "")
            for disk in disks
        }
