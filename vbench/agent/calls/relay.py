"""Carries Unix sockets, such as guests' channels and libvirt's, over the host's one connection."""

import os
import queue
import socket
import threading

from vbench.agent.session import Session
from vbench.agent.system import selinux


class Channel:
    """Sends from a queue, because a guest that isn't reading must not block the host's agent.

    Empty data closes it, in either direction.
    """

    def __init__(
        self, session: Session, number: int, guest: socket.socket, speaks_first: bool
    ) -> None:
        self._session = session
        self._number = number
        self._guest = guest
        self._outbox: "queue.Queue[bytes]" = queue.Queue()
        self._may_send = threading.Event()
        if not speaks_first:
            self._may_send.set()
        for work in (self._send, self._receive):
            threading.Thread(target=work, daemon=True).start()

    def put(self, data: bytes) -> None:
        self._outbox.put(data)

    def _send(self) -> None:
        self._may_send.wait()
        try:
            for data in iter(self._outbox.get, b""):
                self._guest.sendall(data)
            self._guest.shutdown(socket.SHUT_RDWR)
        except OSError:
            return  # _receive reports the end

    def _receive(self) -> None:
        try:
            for data in iter(lambda: self._guest.recv(1 << 16), b""):
                self._may_send.set()
                self._session.send(self._number, None, data)
        except OSError:
            pass  # a reset ends the channel like an orderly close
        self._session.channels.pop(self._number, None)
        self._outbox.put(b"")
        self._may_send.set()
        self._guest.close()
        self._session.send(self._number, None, b"")


def attach(session: Session, number: int, path: str, speaks_first: bool) -> None:
    with selinux.sockets_at_the_level_of(path):
        guest = socket.socket(socket.AF_UNIX)
    # By way of its directory, since a socket's address holds only 107 bytes.
    directory = os.open(os.path.dirname(path), os.O_PATH)
    try:
        guest.connect(f"/proc/self/fd/{directory}/{os.path.basename(path)}")
    except OSError:
        guest.close()
        raise
    finally:
        os.close(directory)
    session.channels[number] = Channel(session, number, guest, speaks_first)
