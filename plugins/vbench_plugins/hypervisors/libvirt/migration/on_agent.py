"""Runs virsh's migration on the source, and leads it to the destination's libvirt.

The hosts need not be able to log in to each other. The destination lets one connection through to
its daemon, if that brings the secret, and stops listening before the window begins.
"""

import contextlib
import hmac
import re
import socket
import struct
import threading
import time
from typing import Dict, List, Optional, Sequence

from vbench.agent.api import AgentError, read_text, run

# libvirt's own range, which a firewall must open for migrations anyway. It takes them from below.
PORTS = range(49215, 49151, -1)
TIMEOUT = 30.0
CLOCK = struct.Struct("!d")
CLOCK_EXCHANGES = 8
# QEMU decides to slow the vCPUs as a pass begins, and never before the third.
FIRST_THROTTLED_PASS = 3

_sockets: Dict[str, List[socket.socket]] = {}
_answers: Dict[str, float] = {}


def _kept(key: str, one: socket.socket) -> socket.socket:
    _sockets.setdefault(key, []).append(one)
    return one


def _receive(connection: socket.socket, size: int) -> bytes:
    data = b""
    while len(data) < size:
        more = connection.recv(size - len(data))
        if not more:
            raise ConnectionError("the other end has closed the connection")
        data += more
    return data


def _copy(source: socket.socket, sink: socket.socket) -> None:
    with contextlib.suppress(OSError):
        for data in iter(lambda: source.recv(1 << 16), b""):
            sink.sendall(data)
    with contextlib.suppress(OSError):
        sink.shutdown(socket.SHUT_RDWR)


def _join(one: socket.socket, other: socket.socket) -> None:
    for ends in ((one, other), (other, one)):
        ends[0].settimeout(None)
        threading.Thread(target=_copy, args=ends, daemon=True).start()


def offer(key: str, address: str, secret: str, daemon: str) -> None:
    """On the destination. `answer` then gives the port."""
    listener = _kept(key, socket.socket())
    for port in PORTS:
        with contextlib.suppress(OSError):
            listener.bind((address, port))
            break
    else:
        raise AgentError(f"no port of {address} from {PORTS[-1]} to {PORTS[0]} is free")
    listener.listen()
    _answers[key] = port
    threading.Thread(target=_admit, args=(key, listener, secret, daemon), daemon=True).start()


def _admit(key: str, listener: socket.socket, secret: str, daemon: str) -> None:
    with contextlib.suppress(OSError):
        with listener:
            caller = _caller_with(secret, listener)
        _kept(key, caller).setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        for _ in range(CLOCK_EXCHANGES):
            _receive(caller, 1)
            caller.sendall(CLOCK.pack(time.time()))
        own = _kept(key, socket.socket(socket.AF_UNIX))
        own.connect(daemon)
        _join(caller, own)


def _caller_with(secret: str, listener: socket.socket) -> socket.socket:
    while True:
        caller, _ = listener.accept()
        caller.settimeout(TIMEOUT / 3)
        with contextlib.suppress(OSError):
            if hmac.compare_digest(_receive(caller, len(secret)), secret.encode()):
                return caller
        caller.close()


def fetch(key: str, address: str, port: int, secret: str, path: str) -> None:
    """On the source, where the destination's daemon is then at `path`.

    `answer` gives how far the destination's clock is ahead.
    """
    readings = []
    try:
        far = _kept(key, socket.create_connection((address, port), TIMEOUT))
        far.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        far.sendall(secret.encode())
        for _ in range(CLOCK_EXCHANGES):
            before = time.time()
            far.sendall(b"?")
            (theirs,) = CLOCK.unpack(_receive(far, CLOCK.size))
            after = time.time()
            readings.append((after - before, theirs - (before + after) / 2))
    except OSError as error:
        raise AgentError(
            f"it can't reach {address} at port {port} ({error}). A firewall must let ports"
            f" {PORTS[-1]} to {PORTS[0]} through"
        ) from None
    _answers[key] = min(readings)[1]
    listener = _kept(key, socket.socket(socket.AF_UNIX))
    listener.bind(path)
    listener.listen()

    def serve() -> None:
        with contextlib.suppress(OSError):
            _join(_kept(key, listener.accept()[0]), far)

    threading.Thread(target=serve, daemon=True).start()


def answer(key: str) -> float:
    return _answers.pop(key)


def close(key: str) -> None:
    """libvirt abandons a migration whose client has gone."""
    for one in _sockets.pop(key, []):
        with contextlib.suppress(OSError):
            one.shutdown(socket.SHUT_RDWR)
        one.close()


def _watch_throttle(
    ask: Sequence[str], events: str, ended: threading.Event, throttled: threading.Event
) -> None:
    """A finished job's statistics no longer show it. So ask after each new pass, until they do."""
    seen = FIRST_THROTTLED_PASS - 1
    while not ended.wait(0.2):
        latest = max(map(int, re.findall(r"iteration: '(\d+)'", read_text(events))), default=0)
        if latest > seen:
            seen = latest
            with contextlib.suppress(AgentError):  # the guest has just left
                if re.search(r"^auto_converge_throttle: *[1-9]", run(*ask), re.MULTILINE):
                    throttled.set()
                    return


def migrate(
    virsh: Sequence[str], uuid: str, options: Sequence[str], limit: float, events: Optional[str]
) -> bool:
    """Given the file of the domain's `events`, it returns whether the vCPUs were slowed."""
    overdue, ended, throttled = threading.Event(), threading.Event(), threading.Event()
    ask = [*virsh, "domjobinfo", "--rawstats", uuid]
    progress: List[str] = []

    def abort() -> None:
        overdue.set()
        with contextlib.suppress(AgentError):
            progress.append(run(*ask, timeout=TIMEOUT))
            # Once post-copy has begun there is no way back, and libvirt refuses.
            run(*virsh, "domjobabort", uuid, timeout=TIMEOUT)

    timer = threading.Timer(limit, abort)
    timer.daemon = True
    timer.start()
    if events:
        watched = (ask, events, ended, throttled)
        threading.Thread(target=_watch_throttle, args=watched, daemon=True).start()
    try:
        run(*virsh, "migrate", uuid, *options, timeout=limit + 2 * TIMEOUT)
    except AgentError as error:
        if not overdue.is_set():
            raise AgentError(_complaint(str(error))) from None
    finally:
        timer.cancel()
        ended.set()
    if overdue.is_set():
        raise AgentError(unfinished("".join(progress), limit))
    return throttled.is_set()


def _complaint(message: str) -> str:
    """virsh's own words, without the long command."""
    said = message.partition("` failed: ")[2] or message
    return " ".join(said.replace("error: ", "").split())


def unfinished(statistics: str, limit: float) -> str:
    """Why a migration was still under way, from what `domjobinfo --rawstats` printed."""

    def figure(name: str) -> Optional[int]:
        match = re.search(rf"^{name}: *(\d+)$", statistics, re.MULTILINE)
        return int(match.group(1)) if match else None

    passes, left = figure("memory_iteration") or 0, figure("data_remaining")
    if left is None or passes < 3:
        still = "" if left is None else f", with {left / 1e6:.0f} MB still to send"
        return (
            f"it had not ended when the window did, after {limit:g} s{still}. Measure for longer,"
            " or give it more bandwidth"
        )
    changed = (figure("memory_dirty_rate") or 0) * (figure("memory_page_size") or 0)
    return (
        f"it did not converge in {limit:g} s. After {passes} passes over the memory,"
        f" {left / 1e6:.0f} MB were still to send, and the guest was changing"
        f" {changed / 1e6:.0f} MB/s where {(figure('memory_bps') or 0) / 1e6:.0f} MB/s were sent."
        " Try `auto-converge`, `post-copy` or a longer `max_downtime`"
    )
