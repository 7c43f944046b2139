"""What a hypervisor plugin provides, and its view of a host."""

import base64
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from vbench.model.activity import Activity
from vbench.model.definition import Definition
from vbench.model.errors import InputError
from vbench.model.facts import HostFacts
from vbench.model.params import Params
from vbench.model.plugins.base import Plugin
from vbench.model.plugins.host import HostAccess
from vbench.model.results.samples import Measurement
from vbench.model.settings.kinds import Observation, Value
from vbench.model.settings.operations import Operation
from vbench.model.spec.guest import GuestSpec
from vbench.model.spec.migration import MigrationSpec

AGENT_CHANNEL = "org.vbench.agent"
"""The name of the virtio-serial port on which a guest's agent is reached."""
ROOT_SERIAL = "vbench-root"
"""The serial number by which a guest finds its root disk."""
HASTY_BOOT = (
    "rodata=off cryptomgr.notests"
    " initcall_blacklist=trace_eval_init,tracer_init_tracefs,jent_mod_init,cec_init"
)
"""Kernel arguments that skip self-tests and tracing, which take an emulated guest seconds."""


@dataclass(frozen=True)
class NetworkDisk:
    """A disk that the hypervisor itself reaches over a network. Its host has no file for it."""

    protocol: str
    name: str
    # The path of the client's configuration on the host.
    config: str
    user: str
    # If it takes a key: a command that prints it on the host, where it must stay, and a new UUID
    # under which the hypervisor may keep it.
    print_key: Sequence[str] = ()
    secret: str = ""


@dataclass(frozen=True)
class DiskFile:
    """The file or block device on the host behind one of a guest's test disks."""

    path: str
    is_device: bool = False
    read_only: bool = False
    # Its id in the hypervisor's own storage, if it is a volume there.
    volume: str = ""
    # With this, `path` is one of QEMU's URLs.
    network: NetworkDisk | None = None


@dataclass(frozen=True)
class GuestFiles:
    """The paths, on its host, of what a guest boots from and uses."""

    kernel: str
    initrd: str
    root: str
    disks: Mapping[str, DiskFile]
    # For each NIC that is a virtual function, its PCI address.
    functions: Mapping[str, str] = field(default_factory=dict)
    # For a guest with a `login`, which has no kernel here, and whose `root` is a qcow2 overlay.
    own: "OwnDisk | None" = None
    # Under emulation, there may also be the same kernel as an ELF file, which boots sooner by PVH.
    unpacked_kernel: str = ""


@dataclass(frozen=True)
class OwnDisk:
    """A disk image that the user brought, and the way to log in to the guest that boots it."""

    # What lies beneath the overlay, and is never written.
    path: str
    format: str
    # The port on the host's loopback that must lead to the guest's sshd.
    ssh_port: int
    public_key: str

    @property
    def credential(self) -> str:
        """The SMBIOS string by which systemd admits the key."""
        encoded = base64.b64encode(self.public_key.encode()).decode()
        return f"io.systemd.credential.binary:ssh.authorized_keys.root={encoded}"

    @property
    def qemu_arguments(self) -> list[str]:
        """A NIC that leads to nothing else, in a slot that managers leave free."""
        forward = f"hostfwd=tcp:127.0.0.1:{self.ssh_port}-:22"
        return [
            *("-netdev", f"user,id=vbench-control,restrict=on,{forward}"),
            *("-device", "virtio-net-pci,netdev=vbench-control,romfile=,addr=0x19"),
        ]


class RunningGuest(ABC):
    """A guest that a `Driver` has started."""

    # 0 if it is no process.
    pid: int
    # Kernel threads that work for it outside its process, as vhost's do before Linux 6.4.
    helpers: Sequence[int] = ()
    # The Unix socket behind the agent's virtio-serial port, and the console's log.
    channel: str
    console: str
    # True if the channel drops what is sent before the guest has spoken.
    speaks_first = False
    # The hypervisor's own description of the guest, as it runs.
    definition: str

    @abstractmethod
    def thread_pattern(self, role: str) -> str:
        """A regular expression for `NAME (TID)` of the threads that have this role, or `vhost`."""

    @abstractmethod
    def answer(self, question: str) -> str:
        """Asks the running guest a question of `Knob.hypervisor`."""

    def kvm_statistics_command(self) -> Sequence[str]:
        """A command for its host that prints QMP's answer to `query-stats` of the vCPUs, if any."""
        return ()

    def command(self, verb: str, *arguments: str) -> Sequence[str]:
        """A command for its host that has its manager do something to it, such as `suspend`.

        The words are those of the manager's own program: virsh's under libvirt, and qm's under
        Proxmox. It is empty if the guest has no manager.
        """
        return ()

    def trouble(self) -> str:
        """Why the guest has stopped or is paused, as a clause. Empty if it runs, or if unknown."""
        return ""


@dataclass(frozen=True)
class Arrival:
    """A guest on its destination, and what the hypervisor says of its way there."""

    guest: RunningGuest
    seconds: float
    # None if it can't be known, which `notes` then explains.
    downtime: float | None
    bytes_sent: int
    notes: Sequence[str] = ()
    # Further figures, of this way of migrating.
    figures: Sequence[Measurement] = ()
    # Why the window doesn't measure what was asked for, as when a tuning never acted.
    problems: Sequence[str] = ()


class Migration(ABC):
    """One guest's migration, with both hosts ready for it and their undo journalled."""

    # A call of an `AgentModule`, which the source's agent makes within the window. It returns when
    # the guest has moved, and raises an error that names the cause if it hasn't.
    step: Operation

    @abstractmethod
    def arrival(self, outcome: Any) -> Arrival:
        """Asked after the window. `outcome` is what the step returned."""


class Driver(ABC):
    """A hypervisor on one host."""

    versions: Mapping[str, str]
    # Where files must lie for guests to use them. None: anywhere.
    storage: str | None = None
    # Whether emulated guests may get a changed initrd, an unpacked kernel and a compiled agent.
    allows_fast_boot: bool = False

    @abstractmethod
    def start(self, guest: GuestSpec, files: GuestFiles) -> RunningGuest:
        """Starts a guest, as a resource that lasts for the trial."""

    def prepare_migration(
        self,
        guest: RunningGuest,
        destination: "Driver",
        files: GuestFiles,
        spec: MigrationSpec,
        limit: float,
    ) -> Migration:
        """Readies both hosts. `files` are the destination's, and `limit` is the time allowed."""
        raise NotImplementedError

    def killed_for_memory(self) -> int:
        """How many of the trial's guests have been killed for going beyond their `ram.budget`."""
        return 0

    def fall_silent(self) -> None:  # noqa: B027
        """Closes any connection to the hypervisor, before each window and after each trial."""


class Hypervisor(Plugin[Params]):
    """A way to run guests. A host chooses it with `hypervisor`."""

    # The ending of a file that holds what `render` returns.
    suffix: str = ".txt"
    # All that it can give a guest beyond vCPUs, memory, and plain disks and NICs. These are fields
    # of `GuestSpec`, such as `firmware`, and of its parts, such as `ram.locked`, `disks.cache` or
    # `nics.model`. Planning refuses a guest in which any other differs from its default.
    applies: frozenset[str] = frozenset()
    # Those of a `NetworkDisk` that it speaks.
    protocols: frozenset[str] = frozenset()

    def is_found(self, facts: HostFacts) -> bool:
        """Whether to choose it for this host when neither the scenario nor the site names one."""
        return False

    def storage(self, facts: HostFacts) -> str | None:
        """What its driver's `storage` will be on this host, for planning."""
        return None

    def complete(self, guest: GuestSpec, facts: HostFacts) -> GuestSpec:
        """The guest, with what the scenario leaves open chosen to suit this host."""
        return guest

    def raised_limits(self, guests: Sequence[GuestSpec], facts: HostFacts) -> Sequence[Value]:
        """The host's limits that must be raised to run all these guests. That takes a grant."""
        return ()

    def observations(self, guest: GuestSpec, facts: HostFacts) -> Sequence[Observation]:
        """What else to record of the running guest, such as a default that it chooses itself."""
        return ()

    def unsupported(self, guest: GuestSpec, facts: HostFacts) -> Sequence[str]:
        """Values or combinations of `applies` that it can't provide, each as a phrase."""
        return ()

    def unmigratable(
        self, guest: GuestSpec, spec: MigrationSpec, facts: HostFacts
    ) -> Sequence[str]:
        """What of a migration it can't provide on this host, which is at either end."""
        return ["live migration"]

    def capabilities(self, facts: HostFacts) -> str | None:
        """The whole machine as libvirt's capabilities, if its own kernel sees only a part."""
        return None

    def read_host(self, text: str) -> HostFacts | None:
        """A machine as `--host-topology` or `capabilities` describes it. May raise `ValueError`."""
        return None

    def adapt(self, facts: HostFacts) -> HostFacts:
        """The facts, where this hypervisor makes them other than they seem."""
        return facts

    def is_definition(self, text: str) -> bool:
        """Whether a user's file is meant as the definition of a VM, in this hypervisor's format."""
        return False

    def definitions_in(self, text: str) -> Sequence[str]:
        """Each VM's definition in a user's file, without any prompts or other text around it."""
        return [text] if self.is_definition(text) else []

    def read_definition(self, text: str) -> Definition:
        """What such a text says. Raises `InputError` if the hypervisor would refuse it."""
        raise NotImplementedError

    def find_definition(self, host: HostAccess, name: str, is_for_editing: bool) -> str | None:
        """The definition of a user's VM on the host, by its name or id, if there is one."""
        return None

    def running_definitions(self, host: HostAccess) -> Sequence[str]:
        """The definitions of all the VMs that are running on the host."""
        return ()

    def watch(self, host: HostAccess, name: str, seconds: float) -> Activity:
        """Reads the counters of a VM that `find_definition` has found, and changes nothing."""
        raise InputError(f"vbench can't watch a VM of {self.name}", "Leave --watch out.")

    @abstractmethod
    def render(self, guest: GuestSpec, files: GuestFiles, facts: HostFacts) -> str:
        """The guest in the hypervisor's own format. It needs no daemon."""

    @abstractmethod
    def connect(self, host: HostAccess) -> Driver:
        """Finds the hypervisor on a host, or starts it."""


def stand_in_files(guest: GuestSpec, image: str, disks: str) -> GuestFiles:
    """For showing a guest outside a run, when its disks and virtual functions don't exist."""
    backings = {name: disk.backing for name, disk in guest.disks.items()}
    return GuestFiles(
        *(f"{image}/kernel", f"{image}/initrd", f"{image}/root.img"),
        {name: DiskFile(f"{disks}/{b.slot}.{b.format}") for name, b in backings.items()},
        {name: f"0000:00:00.{nic.function % 8}" for name, nic in guest.nics.items()},
        OwnDisk(f"{disks}/YOUR-DISK", "qcow2", 2222, "") if guest.login else None,
    )


def kernel_command_line(guest: GuestSpec, facts: HostFacts, console: str) -> str:
    """The arguments for a guest's kernel, with its console on the device `console`."""
    arguments = {"console": console, "quiet": None, "panic": "-1", **guest.kernel_args}
    words = [name if value is None else f"{name}={value}" for name, value in arguments.items()]
    if facts.emulated or not facts.accelerated:
        words.insert(0, HASTY_BOOT)
    # QEMU before 8.0 can garble the CPU's flags in CMPXCHG16B, and Linux's allocator then crashes.
    if facts.architecture == "x86_64" and not facts.accelerated:
        words.insert(0, "clearcpuid=cx16")
    return " ".join(words)
