"""All the hosts of a run, from connecting to restoring."""

import getpass
import os
import secrets
import socket
import sys
from collections.abc import Callable, Sequence
from datetime import datetime
from typing import Self

from vbench.model.errors import ConnectionLost, RestoreError
from vbench.model.facts import HostFacts
from vbench.model.hypervisor import Driver
from vbench.scenario.site import Site
from vbench.testbed.host import Host
from vbench.testbed.link import LOADER
from vbench.testbed.storage import Storage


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
        self.storage: dict[str, Storage] = {}
        self._roles = roles
        self._run = secrets.token_hex(4)

    def __enter__(self) -> Self:
        try:
            for index, role in enumerate(self._roles):
                argv = [sys.executable, "-IS", "-c", LOADER]
                self.hosts[role] = Host(role, argv, f"{self._run}{index:x}")
        except BaseException:
            self.close()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def facts(self) -> dict[str, HostFacts]:
        return {role: host.facts for role, host in self.hosts.items()}

    def reserve(self, purpose: str) -> list[str]:
        """Returns what earlier runs had left behind, which is now undone."""
        holder = {
            "run": self._run,
            "user": f"{_user()}@{socket.gethostname()}",
            "pid": os.getpid(),
            "what": purpose,
            "since": datetime.now().astimezone().strftime("%Y-%m-%d %H:%M:%S %Z"),
        }
        hosts = self.hosts.values()
        return [f"{host.name}: {name}" for host in hosts for name in host.reserve(holder)]

    def close(self) -> None:
        hosts, self.hosts = list(reversed(self.hosts.values())), {}
        failures: list[RestoreError] = []
        lost = []
        for host in hosts:
            try:
                was_lost = bool(host.agent.lost)
                host.release()
            except ConnectionLost:
                was_lost = True
            except RestoreError as error:
                failures.append(error)
            if was_lost:
                lost.append(host)
        # Only now, because the roles on one machine share its reservation.
        for host in lost:
            try:
                host.recover()
            except RestoreError as error:
                failures.append(error)
        if failures:
            raise RestoreError("\n".join(error.message for error in failures), failures[0].hint)
