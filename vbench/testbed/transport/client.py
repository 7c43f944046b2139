"""The one way to call an agent. A call names its handler, so mypy checks its arguments."""

import contextlib
import functools
import itertools
import math
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Future
from dataclasses import dataclass
from typing import Any, Concatenate, ParamSpec, TypeVar

from vbench.agent.errors import FAILED
from vbench.agent.rpc import wire
from vbench.agent.session import Session
from vbench.model.errors import AgentFailure, ConnectionLost
from vbench.model.settings.agent_module import ModuleDigest
from vbench.model.settings.kinds import Value
from vbench.model.settings.knob import Reading
from vbench.testbed.transport import calls
from vbench.testbed.transport.call_log import log_call
from vbench.testbed.transport.payload import agent_source

CALL_TIMEOUT = 180.0
# How long a call may take before `on_delay` looks into it.
DELAY = 3.0

P = ParamSpec("P")
R = TypeVar("R")


def modules_in(data: object) -> Iterator[ModuleDigest]:
    if isinstance(data, ModuleDigest):
        yield data
    elif isinstance(data, Mapping | list | tuple):
        for part in data.values() if isinstance(data, Mapping) else data:
            yield from modules_in(part)


@dataclass(frozen=True)
class ClockReading:
    # What to add to our monotonic clock to get the agent's, give or take `error`.
    offset: float
    error: float
    at: float


class AgentClient:
    """Calls to one agent, on a host or in a guest. Any thread may make them."""

    def __init__(self, name: str, send: Callable[[bytes], None]) -> None:
        self.name = name
        # Why the connection has ended, once it has.
        self.lost = ""
        # Set by the greeting, or by the end of the connection.
        self.heard = threading.Event()
        self.ended: Future[Any] = Future()
        # When its last bytes arrived.
        self.heard_at = 0.0
        # Called while a call is slow. It may `end` a client whose agent will never answer.
        self.on_delay: Callable[[], None] | None = None
        self._last_words = ""
        self._send = send
        self._decoder = wire.Decoder(greeted=False)
        self._numbers = itertools.count()
        self._pending: dict[int, Future[Any]] = {}
        self._modules_sent: set[str] = set()
        self._lock = threading.Lock()

    def send_agent(self, compiled: bytes = b"") -> None:
        self._send(compiled or agent_source())

    def reroute(self, send: Callable[[bytes], None]) -> None:
        """For a guest that has moved to another host."""
        with self._lock:
            self._send = send

    def submit(
        self,
        handler: Callable[Concatenate[Session, P], R],
        /,
        *positional: P.args,
        **named: P.kwargs,
    ) -> Future[R]:
        """Arguments are given by name. One called `data` holds bytes."""
        assert not positional, "a call's arguments cross the wire by name"
        call = f"{handler.__module__.rpartition('.')[2]}.{handler.__name__}"
        arguments: dict[str, Any] = dict(named)
        future = self._request(call, arguments, arguments.pop("data", b""))
        future.add_done_callback(
            functools.partial(log_call, self.name, call, arguments, time.monotonic())
        )
        return future

    def call(
        self,
        handler: Callable[Concatenate[Session, P], R],
        /,
        *positional: P.args,
        **named: P.kwargs,
    ) -> R:
        return self.wait(self.submit(handler, *positional, **named))

    def wait(self, future: Future[R], timeout: float | None = CALL_TIMEOUT) -> R:
        deadline = time.monotonic() + (math.inf if timeout is None else timeout)
        while self.on_delay and time.monotonic() + DELAY < deadline:
            with contextlib.suppress(TimeoutError):
                return future.result(DELAY)
            self.on_delay()
        try:
            return future.result(None if timeout is None else deadline - time.monotonic())
        except TimeoutError:
            raise ConnectionLost(f"{self.name} has not answered for {timeout:.0f} s") from None

    def read(self, knob: Mapping[str, Any], value: str | None = None) -> list[Reading]:
        """Each target of a knob, with what `value` would mean there."""
        return [Reading(**one) for one in self.call(calls.settings.read, knob=knob, value=value)]

    def apply(self, setting: Value) -> list[Reading]:
        """Writes a value for the trial, and returns the readings from before."""
        knob, value = setting.knob.spec, setting.value
        before = self.call(
            calls.settings.apply, name=setting.name, scope="trial", knob=knob, value=value
        )
        return [Reading(**one) for one in before]

    def lease(self, seconds: float) -> Future[None]:
        """The agent restores its machine unless it gets another lease within that time."""
        return self._request("lease", {"seconds": seconds})

    def ask_time(self) -> Future[float]:
        return self._request("clock", {})

    def read_clock(self, exchanges: int = 4) -> ClockReading:
        """From the quickest of some exchanges."""
        readings = []
        for _ in range(exchanges):
            before = time.monotonic()
            theirs = self.wait(self.ask_time())
            after = time.monotonic()
            middle = (before + after) / 2
            readings.append(ClockReading(theirs - middle, after - middle, middle))
        return min(readings, key=lambda reading: reading.error)

    def _request(self, call: str, arguments: Mapping[str, Any], blob: bytes = b"") -> Future[Any]:
        future: Future[Any] = Future()
        request: dict[str, Any] = {"call": call, "args": arguments}
        # All under the lock, so that a module reaches the agent before any call that needs it.
        with self._lock:
            if self.lost:
                future.set_exception(self.loss())
                return future
            request["id"] = next(self._numbers)
            if unsent := set(modules_in(arguments)) - self._modules_sent:
                request["modules"] = {digest: digest.source for digest in unsent}
            frame = wire.encode(0, request, blob)
            self._modules_sent |= unsent
            self._pending[request["id"]] = future
            self._send(frame)
        return future

    def receive(self, data: bytes) -> Iterator[tuple[int, bytes]]:
        """Settles the calls that `data` answers, and yields what it holds for other channels."""
        self.heard_at = time.monotonic()
        frames = self._decoder.feed(data)
        if self._decoder.greeted:
            self.heard.set()
        for channel, message, blob in frames:
            if message is None:
                yield channel, blob
                continue
            with self._lock:
                future = self._pending.pop(message["id"], None)
            if future and "error" in message:
                kind = message.get("kind", FAILED)
                future.set_exception(AgentFailure(self.name, message["error"], kind))
            elif future:
                future.set_result(message["result"])

    def loss(self) -> ConnectionLost:
        return ConnectionLost(self.lost, cause=self._last_words)

    def end(self, reason: str, last_words: str = "") -> None:
        with self._lock:
            if not self.lost:
                self.lost, self._last_words = reason, last_words
                self.ended.set_result(None)
            pending, self._pending = self._pending, {}
        self.heard.set()
        for future in pending.values():
            future.set_exception(self.loss())
