"""One connection to a host's agent, which also carries its guests' channels and its sockets."""

import contextlib
import functools
import itertools
import os
import queue
import subprocess
import tempfile
import threading
from collections.abc import Iterator, Sequence

from vbench.agent.rpc import wire
from vbench.agent.system.files import write_all
from vbench.model.errors import ConnectionLost, VbenchError
from vbench.testbed.transport import calls
from vbench.testbed.transport.client import CALL_TIMEOUT, AgentClient
from vbench.testbed.transport.tunnel import SocketTunnel

# Reads the agent's source, as the loader in a guest image does.
LOADER = "import sys;r=sys.stdin.buffer.read;exec(r(int(r(10))),{'FDS':(0,1)})"
# An agent that hears nothing for this long, outside a window, restores its host.
LEASE = float(os.environ.get("VBENCH_LEASE", "60"))


class Link:
    def __init__(self, name: str, argv: Sequence[str]) -> None:
        self._errors = tempfile.TemporaryFile()  # noqa: SIM115
        # In a session of its own, so that Ctrl-C reaches only the controller.
        try:
            self._process = subprocess.Popen(
                argv,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=self._errors,
                start_new_session=True,
                cwd="/",
            )
        except FileNotFoundError:
            raise VbenchError(f"{argv[0]} is not installed", "Run `make setup`.") from None
        self._outbox: queue.SimpleQueue[bytes] = queue.SimpleQueue()
        self._guests: dict[int, AgentClient] = {}
        self._tunnels: dict[int, SocketTunnel] = {}
        # The guests whose channels may close without their having stopped.
        self._leaving: set[AgentClient] = set()
        self._channels = itertools.count(1)
        self._speaking = threading.Lock()
        self._closed = threading.Event()
        self.host = AgentClient(name, self._outbox.put)
        self.host.send_agent()
        for work in (self._write, self._read):
            threading.Thread(target=work, daemon=True).start()
        try:
            # Not before the greeting: the loader's buffer would swallow the first call.
            if not self.host.heard.wait(CALL_TIMEOUT):
                raise ConnectionLost(f"{name} does not answer")
            if self.host.lost:
                raise self.host.loss()
        except BaseException:
            self.close(timeout=0)
            raise
        threading.Thread(target=self._renew, daemon=True).start()

    def attach(
        self, name: str, path: str, speaks_first: bool = False, compiled: bytes = b""
    ) -> AgentClient:
        """Connects to the channel of a guest on this host, and sends it the agent."""
        number = next(self._channels)
        # Registered before the host connects, so that an early end of the guest isn't missed.
        agent = self._guests[number] = AgentClient(name, functools.partial(self._forward, number))
        self.host.call(calls.relay.attach, number=number, path=path, speaks_first=speaks_first)
        agent.send_agent(compiled)
        return agent

    def let_leave(self, agent: AgentClient) -> None:
        """For a guest that is to change host. Its calls stay open when its channel here closes."""
        self._leaving.add(agent)

    def take_in(self, agent: AgentClient, path: str) -> None:
        """Connects to the channel of a guest that has moved here, whose agent runs already."""
        number = next(self._channels)
        self._guests[number] = agent
        self.host.call(calls.relay.attach, number=number, path=path, speaks_first=False)
        agent.reroute(functools.partial(self._forward, number))

    def open_tunnel(self, path: str) -> SocketTunnel:
        number = next(self._channels)
        tunnel = self._tunnels[number] = SocketTunnel(functools.partial(self._forward, number))
        try:
            self.host.call(calls.relay.attach, number=number, path=path, speaks_first=False)
        except BaseException:
            self._tunnels.pop(number, tunnel).close()
            raise
        return tunnel

    def _forward(self, channel: int, data: bytes) -> None:
        self._outbox.put(wire.encode(channel, None, data))

    @contextlib.contextmanager
    def silence(self, seconds: float) -> Iterator[None]:
        """Takes a lease that covers a window, so that nothing need be sent during it."""
        with self._speaking:
            self.host.wait(self.host.lease(seconds + LEASE))
            yield
            self.host.lease(LEASE)

    def close(self, timeout: float = CALL_TIMEOUT) -> None:
        """Ends the agent's input, at which it restores whatever it still has to."""
        self._closed.set()
        self._outbox.put(b"")
        try:
            self._process.wait(timeout)
        except subprocess.TimeoutExpired:
            self._process.terminate()
        self._end(f"the connection to {self.host.name} is closed")

    def _renew(self) -> None:
        while not self._closed.is_set() and not self.host.lost:
            with self._speaking:
                renewal = self.host.lease(LEASE)
            try:
                self.host.wait(renewal, LEASE)
            except ConnectionLost as error:
                self._end(error.message)
            self._closed.wait(LEASE / 4)

    def _write(self) -> None:
        assert self._process.stdin
        with contextlib.suppress(OSError), self._process.stdin as pipe:
            for data in iter(self._outbox.get, b""):
                write_all(pipe.fileno(), data)

    def _read(self) -> None:
        assert self._process.stdout
        with self._process.stdout as pipe, self._errors:
            while data := os.read(pipe.fileno(), 1 << 20):
                for channel, blob in self.host.receive(data):
                    self._deliver(channel, blob)
            status = self._process.wait()
            self._errors.seek(0)
            said = self._errors.read().decode(errors="replace").strip()[-1000:]
        cause = said or (f"killed by signal {-status}" if status < 0 else f"status {status}")
        self._end(f"the agent on {self.host.name} has ended: {cause}", cause)

    def _deliver(self, channel: int, data: bytes) -> None:
        if tunnel := self._tunnels.get(channel):
            if data:
                tunnel.deliver(data)
            else:
                self._tunnels.pop(channel, tunnel).close()
            return
        guest = self._guests.get(channel)
        if guest is None:
            return
        try:
            if data:
                list(guest.receive(data))
                return
            if guest in self._leaving:
                self._leaving.remove(self._guests.pop(channel))
                return
            reason = "has stopped"
        except (ValueError, KeyError, TypeError):
            reason = "sent garbage on its control channel"
        self._guests.pop(channel).end(f"the guest {guest.name} {reason}")

    def _end(self, reason: str, last_words: str = "") -> None:
        for agent in (self.host, *list(self._guests.values())):
            agent.end(reason, last_words)
        for tunnel in list(self._tunnels.values()):
            tunnel.close()
