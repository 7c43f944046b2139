"""Runs in the agent: connects to an NVMe/TCP target, finds its device, and disconnects."""

import errno
import glob
import os
import time
from typing import List

from vbench.agent.api import AgentError, read_text, sockets_for_the_kernel

FABRICS = "/dev/nvme-fabrics"
SCAN_TIMEOUT = 30.0
# What a connection fails with while the network is still coming up.
NOT_YET = (
    *(errno.ENETDOWN, errno.ENETUNREACH, errno.EHOSTDOWN, errno.EHOSTUNREACH),
    *(errno.EADDRNOTAVAIL, errno.ECONNREFUSED, errno.ECONNRESET, errno.ETIMEDOUT),
)


def _attribute(path: str) -> str:
    try:
        return read_text(path)
    except OSError:
        return ""  # its controller is going, or is of a kind that lacks it


def _controllers(nqn: str) -> List[str]:
    paths = glob.glob("/sys/class/nvme/nvme*")
    return [path for path in paths if _attribute(path + "/subsysnqn") == nqn]


def is_connected(nqn: str) -> bool:
    return bool(_controllers(nqn))


def connect(options: str, timeout: float) -> None:
    """The kernel reconnects a controller that it has had, but tries a new one only once."""
    deadline = time.monotonic() + timeout
    while True:
        descriptor = os.open(FABRICS, os.O_RDWR)
        try:
            with sockets_for_the_kernel():
                os.write(descriptor, options.encode())
            return
        except OSError as error:
            if error.errno not in NOT_YET or time.monotonic() > deadline:
                raise AgentError(f"NVMe could not connect ({options}): {error.strerror}") from None
        finally:
            os.close(descriptor)
        time.sleep(1)


def disconnect(nqn: str, host_nqn: str) -> None:
    for controller in _controllers(nqn):
        if _attribute(controller + "/hostnqn") == host_nqn:
            with open(controller + "/delete_controller", "w") as file:
                file.write("1")


def find_device(nqn: str, namespace: int) -> str:
    """The namespace's device, once the kernel has scanned the target."""
    deadline = time.monotonic() + SCAN_TIMEOUT
    while time.monotonic() < deadline:
        for block in glob.glob("/sys/block/nvme*"):
            node = "/dev/" + os.path.basename(block)
            identity = _attribute(block + "/device/subsysnqn"), _attribute(block + "/nsid")
            if identity == (nqn, str(namespace)) and os.path.exists(node):
                return node
        time.sleep(0.1)
    raise AgentError(f"the target {nqn} has no namespace {namespace}")
