"""SMC's counters and identity, over generic netlink, and its buffers, wherever they are kept."""

import os
import socket
import struct
import sys
from typing import Dict, List, Optional, Sequence

from .knobs import File, Target, read_text
from .wire import AgentError, Message

NETLINK_GENERIC, CONTROL_FAMILY, GET_FAMILY = 16, 16, 3
REQUEST, ACKNOWLEDGE, DUMP, ERROR, DONE = 1, 4, 0x300, 2, 3
# From <linux/smc.h>: commands, and then attributes.
GET_STATS, GET_FALLBACKS, DUMP_EIDS, ADD_EID, REMOVE_EID = 7, 8, 9, 10, 11
STATS, FALLBACKS, FALLBACK_TOTALS = 7, 8, (2, 3)
SMC_D_AND_R, HANDSHAKE_ERRORS = (1, 2), (3, 4)
COUNTERS = {"connections": (7, 8, 9, 10), "bytes": (16, 17)}
EID = b"VBENCH".ljust(32) + b"\0"
BUFFERS = {"receive": "rmem", "send": "wmem"}

Attributes = Dict[int, bytes]


def _parse(data: bytes) -> Attributes:
    found = {}
    while len(data) >= 4:
        length, kind = struct.unpack_from("HH", data)
        found[kind & 0x3FFF] = data[4:length]
        data = data[max(4, length + -length % 4) :]
    return found


def _ask(
    family: int, command: int, flags: int, attribute: int = 0, value: bytes = b""
) -> List[Attributes]:
    body = struct.pack("BBH", command, 1, 0)
    if attribute:
        body += struct.pack("HH", 4 + len(value), attribute) + value + bytes(-len(value) % 4)
    replies: List[Attributes] = []
    with socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, NETLINK_GENERIC) as link:
        link.send(struct.pack("IHHII", 16 + len(body), family, REQUEST | flags, 1, 0) + body)
        while True:
            data = link.recv(1 << 16)
            while data:
                length, kind = struct.unpack_from("IH", data)
                if kind in (ERROR, DONE):
                    number = -struct.unpack_from("i", data, 16)[0]
                    if number > 0:
                        raise OSError(number, os.strerror(number))
                    return replies
                replies.append(_parse(data[20:length]))
                data = data[length + -length % 4 :]


def _smc(command: int, flags: int = DUMP, eid: bytes = b"") -> List[Attributes]:
    try:
        family = _ask(CONTROL_FAMILY, GET_FAMILY, ACKNOWLEDGE, 2, b"SMC_GEN_NETLINK\0")[0][1]
        return _ask(struct.unpack("H", family)[0], command, flags, int(bool(eid)), eid)
    except OSError as error:
        raise AgentError(f"the kernel's SMC doesn't answer: {error.strerror}") from None


def _total(attributes: Attributes, kinds: Sequence[int]) -> int:
    return sum(int.from_bytes(attributes.get(kind, b""), sys.byteorder) for kind in kinds)


def _count(field: str) -> int:
    stats = _parse(_smc(GET_STATS)[0][STATS])
    if field != "fallbacks":
        return sum(_total(_parse(stats.get(kind, b"")), COUNTERS[field]) for kind in SMC_D_AND_R)
    # Each reason's message may repeat the totals.
    totals = [_total(_parse(one[FALLBACKS]), FALLBACK_TOTALS) for one in _smc(GET_FALLBACKS)]
    return max(totals, default=0) + _total(stats, HANDSHAKE_ERRORS)


def buffer_target(name: str, size: Optional[str], root: str = "/proc/sys/net") -> Target:
    path = f"{root}/smc/{name}"
    if not os.path.exists(path):
        # An older kernel gives SMC half of TCP's default.
        path = f"{root}/ipv4/tcp_{name}"
        least, _, most = map(int, read_text(path).split())
        size = size and f"{least} {2 * int(size)} {max(most, 2 * int(size))}"
    return path, {"kind": "file", "path": path, "word": None}, size


class Smc(File):
    def targets(self, knob: Message, value: Optional[str]) -> List[Target]:
        if knob["field"] in BUFFERS:
            return [buffer_target(BUFFERS[knob["field"]], value or None)]
        return [("SMC " + knob["field"], knob, value)]

    def read(self, target: Message) -> str:
        if "path" in target:
            return super().read(target)
        if target["field"] == "eid":
            ours = any(one.get(1, b"")[:32] == EID[:32] for one in _smc(DUMP_EIDS))
            return "present" if ours else "absent"
        return str(_count(target["field"]))

    def write(self, target: Message, value: str) -> None:
        if "path" in target:
            super().write(target, value)
        else:
            _smc(ADD_EID if value == "present" else REMOVE_EID, ACKNOWLEDGE, EID)
