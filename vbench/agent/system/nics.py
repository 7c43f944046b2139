"""Network interfaces: what lies beneath one, and what its driver says."""

import array
import fcntl
import glob
import os
import socket
import struct
from typing import List

from vbench.agent.errors import MISSING, AgentError

NET = "/sys/class/net/"
SIOCETHTOOL, GET_DRIVER, GET_COALESCE, SET_COALESCE = 0x8946, 0x03, 0x0E, 0x0F
# struct ethtool_per_queue_op has two commands, a mask of this many words, and then each answer.
PER_QUEUE, MASK_WORDS = 0x4B, 128
# Positions in the kernel's struct ethtool_coalesce, which is 23 words long.
COALESCE_FIELDS = {
    "rx-usecs": 1,
    "rx-frames": 2,
    "tx-usecs": 5,
    "tx-frames": 6,
    "adaptive-rx": 10,
    "adaptive-tx": 11,
}


def ethtool(nic: str, words: "array.array[int]") -> "array.array[int]":
    request = struct.pack("16sP", nic.encode(), words.buffer_info()[0]).ljust(40, b"\0")
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as handle:
        fcntl.ioctl(handle, SIOCETHTOOL, request)
    return words


def read_coalescing(nic: str) -> "array.array[int]":
    return ethtool(nic, array.array("I", [GET_COALESCE] + [0] * 22))


def read_queue_coalescing(nic: str, queue: int) -> "array.array[int]":
    words = array.array("I", [PER_QUEUE, GET_COALESCE] + [0] * (MASK_WORDS + 23))
    words[2 + queue // 32] = 1 << queue % 32
    return ethtool(nic, words)[2 + MASK_WORDS :]


def beneath(nic: str) -> List[str]:
    """The interface and all that it rests on: a bond's ports, a VLAN's parent and so on."""
    lowers = sorted(glob.glob(glob.escape(NET + nic) + "/lower_*"))
    return [nic] + [name for path in lowers for name in beneath(path.partition("/lower_")[2])]


def ports(nics: List[str]) -> List[str]:
    """The hardware beneath the interfaces. One with none beneath it, such as a tap, is its own."""
    found: List[str] = []
    for nic in nics:
        if not os.path.exists(NET + nic):
            raise AgentError("there is no interface " + nic, MISSING)
        hardware = [name for name in beneath(nic) if os.path.exists(NET + name + "/device")]
        found += [name for name in hardware or [nic] if name not in found]
    return found


def bus_device(nic: str) -> str:
    """A virtio NIC's interrupts and NUMA node are those of the PCI device above it."""
    device = os.path.realpath(NET + nic + "/device")
    return os.path.dirname(device) if os.path.basename(device).startswith("virtio") else device
