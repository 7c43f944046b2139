"""The one way to libvirt's binding: a host's daemon, reached through that host's agent.

Each use opens a connection of its own, which can be cut if the daemon hangs. The binding is
imported late, so `plan` and `report` work without it. Under Xen, the host's own `virsh` gives the
capabilities, which planning needs, and the vCPUs' affinity, which the binding can't read there.
"""

import contextlib
import functools
import logging
import threading
import time
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from vbench.api import ConnectionLost, HostAccess, Tunnel, VbenchError

if TYPE_CHECKING:
    from libvirt import virConnect, virDomain

CALL_TIMEOUT = 170.0
INSTALL_BINDING = (
    "Run `make setup`, or install libvirt-dev, pkg-config and a C compiler and then"
    " `pip install libvirt-python`."
)
log = logging.getLogger("vbench.libvirt")
_loading = threading.Lock()


class LibvirtRefusal(VbenchError):
    """libvirt answered with an error. `code` is its `VIR_ERR_` number."""

    def __init__(self, message: str, code: int | None) -> None:
        super().__init__(message)
        self.code = code


def load_binding() -> None:
    """Only now, so that `plan` and `report` work without it."""
    with _loading:
        _load_once()


@functools.cache
def _load_once() -> None:
    try:
        import libvirt
    except ImportError as error:
        raise VbenchError(f"libvirt-python can't be loaded: {error}", INSTALL_BINDING) from None
    # Errors are raised, and need not be printed as well.
    libvirt.registerErrorHandler(lambda *_: None, None)
    libvirt.virEventRegisterDefaultImpl()

    def deliver_events() -> None:
        while True:
            libvirt.virEventRunDefaultImpl()

    threading.Thread(target=deliver_events, daemon=True).start()


def version_text(number: int) -> str:
    return f"{number // 1_000_000}.{number // 1000 % 1000}.{number % 1000}"


class Connection:
    """Each use has a tunnel of its own, so none is open in a window and a hung call can be cut."""

    def __init__(self, host: HostAccess, uri: str, socket: str) -> None:
        """`uri` is as on the host, such as `qemu:///system`, and `socket` is its daemon's."""
        load_binding()
        self.host = host
        self._uri = uri
        self.socket = socket

    def connect(self, tunnel: Tunnel) -> "virConnect":
        import libvirt

        return libvirt.open(self.uri_by_way_of(tunnel.path))

    def uri_by_way_of(self, socket: str) -> str:
        """For a client that reaches the daemon through another socket than the daemon's own."""
        return f"{self._uri.replace(':', '+unix:', 1)}?socket={socket}"

    def open_tunnel(self) -> Tunnel:
        return self.host.open_tunnel(self.socket)

    @contextlib.contextmanager
    def session(self, purpose: str, timeout: float = CALL_TIMEOUT) -> Iterator["virConnect"]:
        with (
            contextlib.closing(self.open_tunnel()) as tunnel,
            self.guarded(tunnel, purpose, timeout),
        ):
            daemon = self.connect(tunnel)
            try:
                yield daemon
            finally:
                close_quietly(daemon)

    @contextlib.contextmanager
    def domain(self, uuid: str, purpose: str) -> Iterator["virDomain"]:
        with self.session(f"{purpose} of {uuid}") as daemon:
            yield daemon.lookupByUUIDString(uuid)

    @contextlib.contextmanager
    def guarded(self, tunnel: Tunnel, purpose: str, timeout: float) -> Iterator[None]:
        """Logs the calls within, limits their time, and turns their errors into vbench's."""
        import libvirt

        name, began, outcome = self.host.name, time.monotonic(), "ok"
        timer = threading.Timer(timeout, tunnel.close)
        timer.daemon = True
        timer.start()
        try:
            yield
        except libvirt.libvirtError as error:
            said = " ".join(str(error).split())
            outcome = f"error {error.get_error_code()}: {said}"
            if time.monotonic() - began >= timeout:
                message = f"libvirt on {name} has not answered for {timeout:.0f} s ({purpose})"
                raise ConnectionLost(message) from None
            if error.get_error_domain() == libvirt.VIR_FROM_RPC:
                raise ConnectionLost(f"libvirt on {name} can't be reached: {said}") from None
            raise LibvirtRefusal(f"{name}: {said}", error.get_error_code()) from None
        finally:
            timer.cancel()
            seconds = time.monotonic() - began
            log.debug("%s: libvirt: %s took %.3f s, %s", name, purpose, seconds, outcome)


def close_quietly(daemon: "virConnect") -> None:
    import libvirt

    with contextlib.suppress(libvirt.libvirtError):  # the tunnel is closed next in any case
        daemon.close()


def first_that_answers(host: HostAccess, uri: str, sockets: Sequence[str]) -> Connection | None:
    """A socket may be left over from a daemon that no longer runs."""
    for socket in sockets:
        connection = Connection(host, uri, socket)
        try:
            with connection.session(f"trying {socket}"):
                return connection
        except VbenchError:
            continue
    return None
