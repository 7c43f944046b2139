"""All the hosts of a run, from connecting to restoring."""

import getpass
import os
import secrets
import socket
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from datetime import datetime
from typing import Self

from vbench.agent.errors import HELD, AgentError
from vbench.agent.system.sleep import StayingAwake
from vbench.model.errors import AgentFailure, RestoreError
from vbench.model.facts import HostFacts, unknown
from vbench.model.plugins.hypervisor import Driver, GuestFiles, OwnDisk
from vbench.model.spec.devices import NicSpec
from vbench.model.spec.guest import GuestSpec
from vbench.scenario.site import Site
from vbench.testbed.disks import Disks
from vbench.testbed.host import Host
from vbench.testbed.own_reboot import Survey
from vbench.testbed.readiness import Readiness
from vbench.testbed.transport import underlay
from vbench.testbed.transport.login import GuestKey
from vbench.testbed.transport.route import route_to
from vbench.testbed.workspace import Workspace


def _user() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):
        return f"uid {os.getuid()}"


class Testbed:
    """Connecting changes nothing. After `reserve`, leaving the context restores every host."""

    __test__ = False

    def __init__(self, site: Site, roles: Sequence[str], say: Callable[[str], None]) -> None:
        self.site = site
        self.say = say
        self.hosts: dict[str, Host] = {}
        self.drivers: dict[str, Driver] = {}
        self.workspaces: dict[str, Workspace] = {}
        self.disks = Disks(site, self.hosts, self.workspaces, say)
        # The machine that runs these hosts, if they are a lab.
        self.owner: Testbed | None = None
        self.key = GuestKey()
        self._roles = roles
        self._awake: StayingAwake | None = None
        self._run = secrets.token_hex(4)

    def __enter__(self) -> Self:
        try:
            for index, role in enumerate(self._roles):
                route, token = route_to(role, self.site), f"{self._run}{index:x}"
                self.hosts[role] = Host(role, route, token, self.site.host(role))
            if any(host.route.isolated for host in self.hosts.values()):
                underlay.wire(list(self.hosts.values()))
        except BaseException:
            self.close()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def facts(self) -> dict[str, HostFacts]:
        return {role: host.facts for role, host in self.hosts.items()}

    def own_roles(self, roles: Iterable[str]) -> list[str]:
        """Those of the roles that are filled by the machine on which vbench runs."""
        return [role for role in roles if self.hosts[role].is_own_machine]

    def surveys(self) -> dict[str, Survey]:
        """For `take_over`, after this machine has rebooted."""
        return {
            role: Survey(
                replace(host.facts, probe=unknown),
                host.prober.answers,
                Readiness(host, list(host.facts.devices)).before,
            )
            for role, host in self.hosts.items()
        }

    def take_over(self, surveys: Mapping[str, Survey]) -> None:
        for role, survey in surveys.items():
            host = self.hosts[role]
            host.use_earlier_facts(survey.facts, survey.probes)
            Readiness(host, list(host.facts.devices), survey.present).await_and_tell(self.say)

    def reserve(self, purpose: str, force: bool = False) -> list[str]:
        """Returns what earlier runs had left behind, which is now undone."""
        holder = {
            "run": self._run,
            "user": f"{_user()}@{socket.gethostname()}",
            "pid": os.getpid(),
            "what": purpose,
            "since": datetime.now().astimezone().strftime("%Y-%m-%d %H:%M:%S %Z"),
        }
        undone = []
        # A disk's user before its server, as in restoring.
        for host in reversed(self.hosts.values()):
            try:
                names = host.reserve(holder, "evict" if force else "join")
            except AgentFailure as error:
                if error.kind == HELD:
                    error.hint = "Wait for that run, or end it with `vbench restore --force`."
                raise
            undone += [f"{name} on {host.name}" for name in names]
        if undone:
            for host in self.hosts.values():
                host.survey()
        self._stay_awake()
        return undone

    def _stay_awake(self) -> None:
        causes = {name: host.stay_awake() for name, host in self.hosts.items() if not host.scratch}
        if not any(host.route.is_local for host in self.hosts.values()):
            try:
                self._awake = StayingAwake()
            except AgentError as error:
                causes["This machine"] = str(error)
        for name, cause in causes.items():
            if cause:
                self.say(f"{name} may suspend during the run, since logind gave no lock: {cause}")

    def fall_silent(self) -> None:
        for driver in self.drivers.values():
            driver.fall_silent()

    def abandon(self) -> None:
        for host in self.hosts.values():
            host.abandon()
        if self.owner:
            self.owner.abandon()

    def guest_files(self, guest: GuestSpec) -> GuestFiles:
        disks = {name: self.disks.files[disk.backing] for name, disk in guest.disks.items()}
        functions = {
            name: self._function(guest.host, nic)
            for name, nic in guest.nics.items()
            if nic.attach == "vf"
        }
        workspace = self.workspaces[guest.host]
        if not guest.login:
            files = GuestFiles(*workspace.boot_files(guest.image), disks, functions)
            fast_boot = workspace.fast_boots.get(guest.image)
            return fast_boot.applied_to(files, guest) if fast_boot else files
        overlay, beneath, kind = workspace.overlay(guest.image, guest.name)
        port = self.hosts[guest.host].free_port()
        own = OwnDisk(beneath, kind, port, self.key.public())
        return GuestFiles("", "", overlay, disks, functions, own)

    def _function(self, host: str, nic: NicSpec) -> str:
        link = f"/sys/class/net/{nic.uplink}/device/virtfn{nic.function}"
        return self.hosts[host].run("readlink", link).stdout.strip().rpartition("/")[2]

    def environment(self, role: str) -> dict[str, str]:
        versions = self.drivers[role].versions if role in self.drivers else {}
        disks = {
            f"disk {name}": text
            for (on, name), text in self.disks.descriptions.items()
            if on == role
        }
        return {**self.hosts[role].facts.environment, **versions, **disks}

    def close(self) -> None:
        hosts = list(reversed(self.hosts.values()))
        self.hosts.clear()
        self.key.close()
        failures: list[RestoreError] = []
        # Recovering comes after all have let go, as the roles on one machine share its reservation.
        for step in (Host.release, Host.recover):
            for host in hosts:
                try:
                    step(host)
                except RestoreError as error:
                    failures.append(error)
        if self._awake:
            self._awake.close()
        if failures:
            raise RestoreError("\n".join(error.message for error in failures), failures[0].hint)
