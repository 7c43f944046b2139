"""Starts domains, and finds out what has become of them. QEMU and Xen share this.

One connection listens for events while guests boot. It is closed before a window, because the
daemon would send keepalives on it. If the controller dies while libvirt is creating a domain, the
undo first waits for the domain to appear.
"""

import contextlib
import threading
from typing import TYPE_CHECKING

from vbench.api import Resource, VbenchError
from vbench_plugins.hypervisors.libvirt.connection import (
    CALL_TIMEOUT,
    Connection,
    LibvirtRefusal,
    close_quietly,
    log,
)

if TYPE_CHECKING:
    from libvirt import virConnect, virDomain

# The longest that libvirt may take, once asked, before a domain's test can see it.
APPEARS_WITHIN = 60.0
# An event may arrive a little after the guest's channel has closed.
EVENT_DELAY = 2.0
QUESTION_TIMEOUT = 10.0
SHUT_DOWN = "libvirt says that it shut down or reset itself"
DESTROYED = "libvirt says that something destroyed the domain"
CRASHED = "libvirt says that it crashed"
EMULATOR_ENDED = "libvirt says that its emulator failed or was killed"


class Lifecycle:
    """A transient domain vanishes as it stops, so only an event can say why it did."""

    def __init__(self, connection: Connection) -> None:
        self.connection = connection
        self._watching = contextlib.ExitStack()
        self._is_watching = False
        self._lock = threading.Lock()
        # For each stopped domain's UUID, its `VIR_DOMAIN_EVENT_STOPPED_` number.
        self._stops: dict[str, int] = {}
        self._stopped = threading.Condition()

    def start(self, resource: Resource, xml: str, timeout: float) -> str:
        """Journals the resource, starts the domain, and returns its live definition."""
        self._watch()
        with (
            self.connection.host.making(resource, APPEARS_WITHIN),
            self.connection.session(f"creating {resource.name}", timeout) as daemon,
        ):
            return daemon.createXML(xml).XMLDesc()

    def stop_watching(self) -> None:
        """The daemon sends keepalives on any connection that can receive events."""
        with self._lock:
            self._is_watching = False
            self._watching.close()

    def trouble(self, uuid: str) -> str:
        import libvirt

        try:
            with self.connection.session(f"the state of {uuid}", QUESTION_TIMEOUT) as daemon:
                state, reason = daemon.lookupByUUIDString(uuid).state()
        except LibvirtRefusal as refusal:
            return self._why_stopped(uuid) if refusal.code == libvirt.VIR_ERR_NO_DOMAIN else ""
        except VbenchError:
            return ""
        if state == libvirt.VIR_DOMAIN_PAUSED:
            if reason == libvirt.VIR_DOMAIN_PAUSED_IOERROR:
                return (
                    "libvirt has paused it after an I/O error, as when its disk's storage is full"
                )
            return "libvirt says that it is paused"
        is_ending = state in (libvirt.VIR_DOMAIN_SHUTDOWN, libvirt.VIR_DOMAIN_SHUTOFF)
        return self._why_stopped(uuid) if is_ending else ""

    def _why_stopped(self, uuid: str) -> str:
        import libvirt

        with self._stopped:
            if self._is_watching:
                self._stopped.wait_for(lambda: uuid in self._stops, EVENT_DELAY)
        reasons = {
            libvirt.VIR_DOMAIN_EVENT_STOPPED_SHUTDOWN: SHUT_DOWN,
            libvirt.VIR_DOMAIN_EVENT_STOPPED_DESTROYED: DESTROYED,
            libvirt.VIR_DOMAIN_EVENT_STOPPED_CRASHED: CRASHED,
            libvirt.VIR_DOMAIN_EVENT_STOPPED_FAILED: EMULATOR_ENDED,
        }
        return reasons.get(self._stops.get(uuid, -1), "")

    def _watch(self) -> None:
        import libvirt

        connection = self.connection
        with self._lock, contextlib.ExitStack() as opened:
            if self._is_watching:
                return
            tunnel = opened.enter_context(contextlib.closing(connection.open_tunnel()))
            with connection.guarded(tunnel, "watching for events", CALL_TIMEOUT):
                daemon = connection.connect(tunnel)
                kind = libvirt.VIR_DOMAIN_EVENT_ID_LIFECYCLE
                number = daemon.domainEventRegisterAny(None, kind, self._on_event, None)

            def leave() -> None:
                with (
                    contextlib.suppress(VbenchError),
                    connection.guarded(tunnel, "ending the watch", QUESTION_TIMEOUT),
                ):
                    daemon.domainEventDeregisterAny(number)
                tunnel.close()
                close_quietly(daemon)

            opened.callback(leave)
            self._watching, self._is_watching = opened.pop_all(), True

    def _on_event(
        self, daemon: "virConnect", domain: "virDomain", event: int, detail: int, _: object
    ) -> None:
        import libvirt

        host = self.connection.host.name
        log.debug("%s: libvirt: %s had event %d, detail %d", host, domain.name(), event, detail)
        if event == libvirt.VIR_DOMAIN_EVENT_STOPPED:
            with self._stopped:
                self._stops[domain.UUIDString()] = detail
                self._stopped.notify_all()
