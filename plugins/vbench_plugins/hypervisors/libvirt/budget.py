"""The cgroup that confines a host's guests to a memory budget. libvirt calls it a partition."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from vbench.api import (
    Exists,
    GuestSpec,
    HostAccess,
    HostFacts,
    Knob,
    Op,
    Operation,
    Resource,
    format_size,
)
from vbench_plugins.hypervisors.libvirt.daemon import WITHOUT_CGROUPS, may_have_cgroups
from vbench_plugins.hypervisors.qemu.cgroups import ROOT

# Where this service can be started, libvirt has systemd make its cgroups.
MACHINED = Knob.command(
    ["busctl", "--system", "list", "--activatable"], r"^(org\.freedesktop\.machine1) "
)
CONTROLLERS = Knob.text(f"{ROOT}/cgroup.subtree_control")
SYSTEMD = ("org.freedesktop.systemd1", "/org/freedesktop/systemd1")


def lacking_budget(guest: GuestSpec, facts: HostFacts) -> Iterator[str]:
    """Why the guest can't be confined on this host, as a phrase."""
    if not guest.ram.budget:
        return
    controllers = facts.probe(CONTROLLERS, None)
    if not may_have_cgroups(facts):
        yield f"a memory budget {WITHOUT_CGROUPS}"
    elif controllers.known and "memory" not in (controllers.value or "").split():
        yield "a memory budget without version 2 of cgroups and its memory controller"
    if guest.ram.page_size:
        yield "a memory budget for huge pages, which a cgroup's limit doesn't count"


@dataclass(frozen=True)
class BudgetGroup:
    host: str
    by_systemd: bool

    @classmethod
    def on(cls, host: str, facts: HostFacts) -> "BudgetGroup":
        probe = facts.probe(MACHINED, None)
        return cls(host, bool(probe.value) or not probe.known)

    @property
    def _name(self) -> str:
        """To systemd, a dash would mean a level of its tree."""
        return "vbench_" + self.host.replace("-", "_")

    @property
    def _unit(self) -> str:
        return f"machine-{self._name}.slice"

    @property
    def partition(self) -> str:
        return f"/machine/{self._name}" if self.by_systemd else f"/{self._name}"

    @property
    def folder(self) -> str:
        if self.by_systemd:
            return f"{ROOT}/machine.slice/{self._unit}"
        return f"{ROOT}/{self._name}.partition"

    def resource(self, size: int) -> Resource:
        """The group, with no swap. systemd forgets a transient unit once that has stopped."""
        if self.by_systemd:
            limits = ["2", "MemoryMax", "t", str(size), "MemorySwapMax", "t", "0"]
            call = [f"{SYSTEMD[0]}.Manager", "StartTransientUnit", "ssa(sv)a(sa(sv))"]
            create = [
                Op.run("busctl", "call", *SYSTEMD, *call, self._unit, "fail", *limits, "0"),
                Op.run("systemctl", "start", self._unit),
            ]
            remove = [Op.run("systemctl", "stop", self._unit)]
        else:
            limit = Op.write(f"{self.folder}/memory.max", str(size))
            create, remove = [Op.mkdir(self.folder), limit, self.allow_swap(0)], []
        # libvirt may not have removed a killed guest's own groups yet.
        remove.append(Op.run("find", self.folder, "-depth", "-type", "d", "-delete"))
        name = f"a memory budget of {format_size(size)}"
        return Resource(name, self.host, Exists.path(self.folder), create, remove, first=True)

    def allow_swap(self, size: int) -> Operation:
        """systemd would put a file of its own group back, so it is told instead."""
        if self.by_systemd:
            setting = f"MemorySwapMax={size}"
            return Op.run("systemctl", "set-property", "--runtime", self._unit, setting)
        return Op.write(f"{self.folder}/memory.swap.max", str(size))

    def kills(self, host: HostAccess) -> int:
        """How many of its processes the kernel has killed for want of memory."""
        events = "".join(host.read_files(f"{self.folder}/memory.events").values())
        return sum(map(int, re.findall(r"^oom_kill (\d+)", events, re.MULTILINE)))

    def limit_of(self, host: HostAccess, pid: int) -> str:
        """The budget that is in force for a QEMU."""
        membership = "".join(host.read_files(f"/proc/{pid}/cgroup").values())
        if f"0::{self.folder.removeprefix(ROOT)}/" not in membership:
            return "none"
        limit = "".join(host.read_files(f"{self.folder}/memory.max").values()).strip()
        return f"{int(limit) >> 20} MiB" if limit.isdecimal() else "none"
