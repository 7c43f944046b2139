"""Runs in the agent: SMC's counters and identity, and its buffers, wherever they are kept."""

import os
import sys
from typing import Dict, List, Optional, Sequence

from vbench.agent.api import (
    AgentError,
    Kind,
    Message,
    Target,
    ask_netlink,
    netlink_attributes,
    read_text,
)

# From <linux/smc.h>: commands, and then attributes.
GET_STATS, GET_FALLBACKS, DUMP_EIDS, ADD_EID, REMOVE_EID = 7, 8, 9, 10, 11
EID_ENTRY, STATS, FALLBACKS, FALLBACK_TOTALS = 1, 7, 8, (2, 3)
SMC_D_AND_R, HANDSHAKE_ERRORS = (1, 2), (3, 4)
COUNTERS = {"connections": (7, 8, 9, 10), "bytes": (16, 17)}
EID = b"VBENCH".ljust(32) + b"\0"
BUFFERS = {"receive": "rmem", "send": "wmem"}

Attributes = Dict[int, bytes]


def _ask(command: int, attributes: Optional[Attributes] = None) -> List[Attributes]:
    try:
        return ask_netlink("SMC_GEN_NETLINK", command, attributes, dump=not attributes)
    except OSError as error:
        raise AgentError(f"the kernel's SMC doesn't answer: {error.strerror}") from None


def _total(attributes: Attributes, kinds: Sequence[int]) -> int:
    return sum(int.from_bytes(attributes.get(kind, b""), sys.byteorder) for kind in kinds)


def _count(field: str) -> int:
    stats = netlink_attributes(_ask(GET_STATS)[0][STATS])
    if field != "fallbacks":
        parts = (netlink_attributes(stats.get(kind, b"")) for kind in SMC_D_AND_R)
        return sum(_total(part, COUNTERS[field]) for part in parts)
    # Each reason's message may repeat the totals.
    reasons = (netlink_attributes(one[FALLBACKS]) for one in _ask(GET_FALLBACKS))
    totals = [_total(reason, FALLBACK_TOTALS) for reason in reasons]
    return max(totals, default=0) + _total(stats, HANDSHAKE_ERRORS)


def buffer_target(name: str, size: Optional[str], root: str = "/proc/sys/net") -> Target:
    path = f"{root}/smc/{name}"
    if not os.path.exists(path):
        # An older kernel gives SMC half of TCP's default.
        path = f"{root}/ipv4/tcp_{name}"
        least, _, most = map(int, read_text(path).split())
        size = size and f"{least} {2 * int(size)} {max(most, 2 * int(size))}"
    return path, {"kind": "file", "path": path, "word": None}, size


class SmcKnob(Kind):
    def targets(self, knob: Message, value: Optional[str]) -> List[Target]:
        if knob["field"] in BUFFERS:
            return [buffer_target(BUFFERS[knob["field"]], value or None)]
        return [("SMC " + knob["field"], knob, value)]

    def read(self, target: Message) -> str:
        if target["field"] == "eid":
            is_ours = any(one.get(EID_ENTRY, b"")[:32] == EID[:32] for one in _ask(DUMP_EIDS))
            return "present" if is_ours else "absent"
        return str(_count(target["field"]))

    def write(self, target: Message, value: str) -> None:
        _ask(ADD_EID if value == "present" else REMOVE_EID, {EID_ENTRY: EID})


KINDS = {"smc": SmcKnob()}
