"""Boots guests, and explains those that don't come up."""

import contextlib
import re
import time
from collections.abc import Sequence
from concurrent.futures import wait
from dataclasses import asdict, dataclass
from functools import partial

from vbench.model.errors import ConnectionLost, VbenchError
from vbench.model.plugins.hypervisor import RunningGuest
from vbench.model.settings.operations import Exists
from vbench.model.spec.guest import GuestSpec
from vbench.testbed.host import Host
from vbench.testbed.testbed import Testbed
from vbench.testbed.transport import calls
from vbench.testbed.transport.client import AgentClient
from vbench.testbed.transport.link import Link
from vbench.testbed.transport.login import log_in, route_to_guest

TROUBLE = re.compile(r"Kernel panic|Oops|Out of memory|Error\b|vbench:|can't|not found")
# How long a guest's agent may be silent when it is asked for the time. In a lab, three times that.
SILENCE = 60.0
# The same for a guest whose process is seen to be stopped.
SILENCE_IF_STOPPED = 3.0


class BootError(VbenchError):
    """A guest did not come up. `crashed` tells one that died from one that hung or was refused."""

    def __init__(self, message: str, crashed: bool = False) -> None:
        super().__init__(message)
        self.crashed = crashed


@dataclass
class Guest:
    spec: GuestSpec
    host: Host
    running: RunningGuest
    agent: AgentClient | None = None
    # For a guest that is reached over SSH: the command, and then the connection.
    route: Sequence[str] = ()
    link: Link | None = None
    # The agent as bytecode for this guest's Python, if there is such.
    compiled_agent: bytes = b""
    # Why vbench has given up on a guest that still exists.
    given_up: str = ""
    # False if the fault wasn't the guest's, so that its console explains nothing.
    quote_console: bool = True

    def give_up(self, reason: str, quote_console: bool = True) -> None:
        assert self.agent
        self.given_up, self.quote_console = reason, quote_console
        self.agent.end(f"the guest {self.spec.name} {reason}")

    def expect_answer(self, timeout: float) -> None:
        """Gives the guest up if it is silent for that long, so that no call waits for it again."""
        assert self.agent
        asked, answer = time.monotonic(), self.agent.ask_time()
        while not wait([answer], 0.5).done:
            silence = time.monotonic() - max(asked, self.agent.heard_at)
            if silence > SILENCE_IF_STOPPED and self._is_stopped():
                self.give_up("has stopped answering, because a signal has stopped its process")
            elif silence > timeout:
                self.give_up(f"has stopped answering, for {silence:.0f} s")

    def _is_stopped(self) -> bool:
        with contextlib.suppress(VbenchError):
            status = "".join(self.host.read_files(f"/proc/{self.running.pid}/stat").values())
            return status.rpartition(")")[2].split()[:1] == ["T"]
        return False

    def let_go(self) -> None:
        """Unmounts the filesystems that are to last, and disconnects."""
        if self.agent and not self.agent.lost and any(d.keep for d in self.spec.disks.values()):
            # If this fails, the next mount replays the journal.
            with contextlib.suppress(VbenchError):
                self.agent.call(calls.settings.unwind, scopes=["window", "trial"])
        if self.link:
            self.link.close(timeout=0)

    def console(self) -> str:
        with contextlib.suppress(VbenchError):
            return self.host.read_log(self.running.console)
        return ""

    def cause_of_death(self) -> str:
        cause = f"the guest {self.spec.name} {self.given_up or 'has stopped'}"
        return f"{cause}; {self.last_words()}" if self.quote_console else cause

    def last_words(self) -> str:
        lines = [line.strip() for line in self.console().splitlines() if line.strip()]
        telling = [line for line in lines if TROUBLE.search(line)][:1] or lines[-1:]
        said = f'its console says "{telling[0]:.200}"' if telling else "its console is empty"
        trouble = self.running.trouble()
        return f"{trouble}; {said}" if trouble else said


def start(spec: GuestSpec, testbed: Testbed) -> Guest:
    host = testbed.hosts[spec.host]
    try:
        files = testbed.guest_files(spec)
        running = testbed.drivers[spec.host].start(spec, files)
    except ConnectionLost:
        raise
    except VbenchError as error:
        raise BootError(f"the guest {spec.name} could not be started: {error.message}") from None
    guest = Guest(spec, host, running)
    if fast_boot := testbed.workspaces[spec.host].fast_boots.get(spec.image):
        guest.compiled_agent = fast_boot.agent
    if spec.login and files.own:
        guest.route = route_to_guest(host, spec.login, files.own.ssh_port, testbed.key)
    return guest


def _connect(guest: Guest) -> AgentClient:
    if not guest.route:
        return guest.host.link.attach(
            guest.spec.name, guest.running.channel, guest.running.speaks_first, guest.compiled_agent
        )
    is_running = partial(guest.host.holds, Exists.path(f"/proc/{guest.running.pid}/fd/0"))
    guest.link = log_in(guest.spec.name, guest.route, guest.spec.boot_timeout, is_running)
    return guest.link.host


def await_agent(guest: Guest) -> None:
    spec = guest.spec
    try:
        agent = _connect(guest)
        if not agent.heard.wait(spec.boot_timeout):
            late = f"did not answer within {spec.boot_timeout:g} s (`boot_timeout`)"
            raise BootError(f"the guest {spec.name} {late}; {guest.last_words()}")
        disks = {disk: spec.serial(disk) for disk in spec.disks}
        nics = {name: asdict(nic) for name, nic in spec.nics.items()}
        agent.call(
            calls.guest.set_up,
            name=spec.name,
            disks=disks,
            nics=nics,
            pci=spec.has_host_devices,
            modules=spec.driver_modules(),
        )
    except BootError:
        raise
    except VbenchError as error:
        if guest.host.agent.lost:
            raise
        died = isinstance(error, ConnectionLost)
        what = "stopped while booting" if died else f"did not come up ({error.message})"
        raise BootError(f"the guest {spec.name} {what}; {guest.last_words()}", died) from None
    guest.agent = agent
    timeout = 3 * SILENCE if guest.host.facts.emulated else SILENCE
    agent.on_delay = partial(guest.expect_answer, timeout)
