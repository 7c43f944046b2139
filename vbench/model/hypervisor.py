"""What a hypervisor plugin provides, and its view of a host."""

import base64
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol

from vbench.model.facts import HostFacts
from vbench.model.guest import GuestSpec
from vbench.model.knob import Knob, Reading
from vbench.model.operations import Test
from vbench.model.params import Params
from vbench.model.plugins import Plugin
from vbench.model.settings import Resource

AGENT_CHANNEL = "org.vbench.agent"
ROOT_SERIAL = "vbench-root"
# Self-tests, tracing and write protection, which take an emulated kernel seconds to set up.
HASTY_BOOT = (
    "rodata=off cryptomgr.notests"
    " initcall_blacklist=trace_eval_init,tracer_init_tracefs,jent_mod_init,cec_init"
)


@dataclass(frozen=True)
class Completed:
    status: int
    stdout: str
    stderr: str


class HostAccess(Protocol):
    """A host, by way of its agent. Only `create` may change it."""

    @property
    def name(self) -> str: ...

    @property
    def facts(self) -> HostFacts: ...

    @property
    def token(self) -> str:
        """Short, and unique to this run and role: for the names of what is made here."""

    @property
    def cache(self) -> str:
        """A directory for what is worth keeping between runs. It may not exist yet."""

    def run(self, *argv: str, check: bool = True) -> Completed: ...

    def which(self, program: str) -> str | None: ...

    def holds(self, test: Test) -> bool: ...

    def read_files(self, *patterns: str) -> dict[str, str]: ...

    def read(self, knob: Knob) -> list[Reading]: ...

    def find_processes(self, marker: Sequence[str]) -> list[int]: ...

    def create(self, resource: Resource) -> None: ...


@dataclass(frozen=True)
class DiskFile:
    path: str
    is_device: bool = False
    read_only: bool = False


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


@dataclass(frozen=True)
class OwnDisk:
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


class Driver(ABC):
    """A hypervisor on one host."""

    versions: Mapping[str, str]
    # Where files must lie for guests to use them. None: anywhere.
    storage: str | None = None

    @abstractmethod
    def start(self, guest: GuestSpec, files: GuestFiles) -> RunningGuest:
        """Starts a guest, as a resource that lasts for the trial."""


class Hypervisor(Plugin[Params]):
    # The ending of a file that holds what `render` returns.
    suffix: str = ".txt"

    def unsupported(self, guest: GuestSpec, facts: HostFacts) -> Sequence[str]:
        """What the spec asks for that can't be expressed."""
        return ()

    def capabilities(self, facts: HostFacts) -> str | None:
        """The whole machine as libvirt's capabilities, if its own kernel sees only a part."""
        return None

    def adapt(self, facts: HostFacts) -> HostFacts:
        """The facts, where this hypervisor makes them other than they seem."""
        return facts

    @abstractmethod
    def render(self, guest: GuestSpec, files: GuestFiles, facts: HostFacts) -> str:
        """The guest in the hypervisor's own format. It needs no daemon."""

    @abstractmethod
    def connect(self, host: HostAccess) -> Driver:
        """Finds the hypervisor on a host, or starts it."""


def stand_in_files(guest: GuestSpec, image: str, disks: str) -> GuestFiles:
    """For showing a guest outside a run, when its disks and virtual functions don't exist."""
    return GuestFiles(
        *(f"{image}/kernel", f"{image}/initrd", f"{image}/root.img"),
        {name: DiskFile(f"{disks}/{disk.backing.slot}.raw") for name, disk in guest.disks.items()},
        {name: f"0000:00:00.{nic.function % 8}" for name, nic in guest.nics.items()},
        OwnDisk(f"{disks}/YOUR-DISK", "qcow2", 2222, "") if guest.login else None,
    )


def kernel_command_line(guest: GuestSpec, facts: HostFacts, console: str) -> str:
    arguments = {"console": console, "quiet": None, "panic": "-1", **guest.kernel_args}
    words = (name if value is None else f"{name}={value}" for name, value in arguments.items())
    return " ".join([*[HASTY_BOOT] * (facts.emulated or not facts.accelerated), *words])
