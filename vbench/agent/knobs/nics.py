"""Knobs of network interfaces: their interrupt coalescing, and their IRQs."""

import contextlib
import errno
import glob
import os
from typing import List, Optional, Set

from vbench.agent.errors import AgentError
from vbench.agent.knobs.kind import Kind, Target
from vbench.agent.message import Message
from vbench.agent.system.files import attribute, cpu_list, expand_cpus, read_text
from vbench.agent.system.nics import (
    COALESCE_FIELDS,
    NET,
    SET_COALESCE,
    bus_device,
    ethtool,
    ports,
    read_coalescing,
    read_queue_coalescing,
)


def coalescing(nic: str) -> List[Message]:
    """Every field, in the order to put them back: mlx5 resets the others when a switch changes."""
    fields = sorted(COALESCE_FIELDS, key=lambda field: not field.startswith("adaptive"))
    return [{"kind": "coalesce", "field": field, "nic": nic, "insist": True} for field in fields]


def refuse_uneven_queues(nic: str) -> None:
    """Coalescing is put back for a whole port, which would give every queue the first one's."""
    for side in ("rx", "tx"):
        count = len(glob.glob(f"{glob.escape(NET + nic)}/queues/{side}-*"))
        try:
            queues = [read_queue_coalescing(nic, number) for number in range(count)]
        except OSError:
            continue  # the driver has one setting for all
        adaptive, usecs, frames = (
            COALESCE_FIELDS[name]
            for name in ("adaptive-" + side, side + "-usecs", side + "-frames")
        )
        # An adaptive queue's values are only those of the moment.
        if len({None if one[adaptive] else (one[usecs], one[frames]) for one in queues}) > 1:
            raise AgentError(
                f"the queues of {nic} differ in their coalescing, which vbench could not put back."
                " Give them the same with `ethtool -C`"
            )


class CoalesceKnob(Kind):
    def targets(self, knob: Message, value: Optional[str]) -> List[Target]:
        target = {"kind": "coalesce", "field": knob["field"]}
        return [(nic, dict(target, nic=nic), value) for nic in ports(knob["nics"])]

    def read(self, target: Message) -> str:
        try:
            return str(read_coalescing(target["nic"])[COALESCE_FIELDS[target["field"]]])
        except OSError as error:
            if error.errno == errno.ENODEV:
                raise FileNotFoundError(target["nic"] + " is gone") from None
            raise AgentError(target["nic"] + " has no interrupt coalescing") from None

    def write(self, target: Message, value: str) -> None:
        nic, field = target["nic"], target["field"]
        try:
            _set_coalescing(nic, field, int(value))
        except OSError as error:
            switch = "adaptive-" + field.partition("-")[0]
            may_help = target.get("insist") and switch in COALESCE_FIELDS
            if error.errno != errno.EINVAL or not may_help:
                raise
            if not read_coalescing(nic)[COALESCE_FIELDS[switch]]:
                raise
            # Intel's drivers take a delay only while they aren't adaptive.
            _set_coalescing(nic, switch, 0)
            try:
                _set_coalescing(nic, field, int(value))
            finally:
                _set_coalescing(nic, switch, 1)

    def affected(self, target: Message) -> List[Message]:
        refuse_uneven_queues(target["nic"])
        others = [one for one in coalescing(target["nic"]) if one["field"] != target["field"]]
        return [target, *others]


def _set_coalescing(nic: str, field: str, value: int) -> None:
    words = read_coalescing(nic)
    words[0], words[COALESCE_FIELDS[field]] = SET_COALESCE, value
    ethtool(nic, words)


class IrqKnob(Kind):
    """The CPUs of a NIC's IRQs. The kernel places managed ones itself, so those are reported."""

    def __init__(self) -> None:
        self._managed: Set[str] = set()

    def targets(self, knob: Message, value: Optional[str]) -> List[Target]:
        found: List[Target] = []
        for nic in ports(knob["nics"]):
            for irq in _irqs(nic):
                path = f"/proc/irq/{irq}/smp_affinity_list"
                managed = path in self._managed or not os.stat(path).st_mode & 0o200
                label = f"{'managed ' if managed else ''}IRQ {irq} of {nic}"
                found.append((label, {"kind": "irq", "path": path}, None if managed else value))
        if value is not None and not any(wanted for _, _, wanted in found):
            cause = "only IRQs that the kernel manages" if found else "no IRQ of its own"
            raise AgentError("{} has {}".format(", ".join(knob["nics"]), cause))
        return found

    def read(self, target: Message) -> str:
        return cpu_list(expand_cpus(read_text(target["path"])))

    def affected(self, target: Message) -> List[Message]:
        effective = os.path.dirname(target["path"]) + "/effective_affinity_list"
        return [dict(target, home=attribute(effective))]

    def write(self, target: Message, value: str) -> None:
        if target.get("home"):
            # An IRQ stays on its CPU if the new mask has that one. Without this step, all of a
            # NIC's would still be on the trial's CPU once they had their wide masks back.
            with contextlib.suppress(OSError), open(target["path"], "w") as file:
                file.write(target["home"])
        try:
            with open(target["path"], "w") as file:
                file.write(value)
        except OSError as error:
            if error.errno == errno.ENOSPC:
                raise AgentError(f"CPU {value} has no interrupt vector left") from None
            # Older kernels show that an IRQ is managed only by refusing the write.
            if error.errno not in (errno.EIO, errno.EPERM):
                raise
            self._managed.add(target["path"])


def _irqs(nic: str) -> List[int]:
    device = bus_device(nic)
    numbers = [os.path.basename(path) for path in glob.glob(glob.escape(device) + "/msi_irqs/*")]
    if not numbers and attribute(device + "/irq") not in ("", "0"):
        numbers = [attribute(device + "/irq")]
    return sorted(int(n) for n in numbers if os.path.exists(f"/proc/irq/{n}/smp_affinity_list"))
