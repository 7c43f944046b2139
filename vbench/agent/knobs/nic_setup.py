"""What a NIC loses with its driver: its offloads, and the sizes and numbers of its queues."""

import json
import os
import re
from typing import Dict, List

from vbench.agent.knobs.kind import Kind
from vbench.agent.message import Message
from vbench.agent.system import processes
from vbench.agent.system.nics import NET

# ethtool's options that print channels, rings and offloads. In capitals, each sets them.
OPTIONS = ("-l", "-g", "-k")
OFFLOAD = re.compile(r"^\s*([\w-]+): (on|off)\b", re.MULTILINE)
SIZE = re.compile(r"^(RX|TX|Other|Combined|RX Mini|RX Jumbo):\s*(\d+)$", re.MULTILINE)


def setup(nic: str) -> List[Message]:
    return [{"kind": "nic-setup", "nic": nic, "field": option} for option in OPTIONS]


def _present(target: Message) -> Dict[str, str]:
    if not os.path.exists(NET + target["nic"]):
        raise FileNotFoundError(target["nic"] + " is gone")
    text = processes.check(["ethtool", target["field"], target["nic"]])
    if target["field"] == "-k":
        return dict(OFFLOAD.findall(text))
    sizes = SIZE.findall(text.partition("Current hardware settings")[2])
    return {name.lower().replace(" ", "-"): size for name, size in sizes}


class NicSetupKnob(Kind):
    """All that one of ethtool's options prints, as JSON. Only what differs is written."""

    def read(self, target: Message) -> str:
        return json.dumps(_present(target), sort_keys=True)

    def write(self, target: Message, value: str) -> None:
        wanted, nic = json.loads(value), target["nic"]
        if target["field"] != "-k":
            present = _present(target)
            words = [
                w
                for name in wanted
                if present.get(name) != wanted[name]
                for w in (name, wanted[name])
            ]
            processes.check(["ethtool", target["field"].upper(), nic, *words])
            return
        # In ethtool's order, since one may bring others along. Reading back shows any refusal.
        present = _present(target)
        for name in list(present):
            if name in wanted and present.get(name) != wanted[name]:
                processes.capture(["ethtool", "-K", nic, name, wanted[name]])
                present = _present(target)
