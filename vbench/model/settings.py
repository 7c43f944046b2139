"""Settings: what must be true of a machine during a trial, as data that an agent can undo."""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

Scope = Literal["run", "boot", "trial", "window"]
Operation = Mapping[str, Any]
Test = Mapping[str, Any]
# As an observation's value: whatever it reads as is recorded, and reports name it.
ANY = "*"
# The boot argument by which a host is in the kernel of one of the site's stacks.
STACK_ARGUMENT = "vbench.stack="


@dataclass(frozen=True)
class Knob:
    """Something that can be read, and perhaps written. Its targets are found when it is used."""

    spec: Mapping[str, Any]

    @property
    def kind(self) -> str:
        return str(self.spec["kind"])

    @property
    def key(self) -> str:
        return json.dumps(self.spec, sort_keys=True)

    @classmethod
    def file(cls, *paths: str) -> "Knob":
        """Every file that matches one of the patterns."""
        return cls({"kind": "file", "paths": list(paths)})

    @classmethod
    def kernel_argument(cls, word: str) -> "Knob":
        """Reads as `present` or `absent`."""
        return cls({"kind": "file", "paths": ["/proc/cmdline"], "word": word})

    @classmethod
    def coalescing(cls, nics: Sequence[str], field: str) -> "Knob":
        """A number of `ethtool -C`, such as `rx-usecs`, on every port beneath the interfaces."""
        return cls({"kind": "coalesce", "nics": list(nics), "field": field})

    @classmethod
    def irq_affinity(cls, nics: Sequence[str]) -> "Knob":
        """The CPUs, as `1,2`, of every IRQ of every port beneath the interfaces."""
        return cls({"kind": "irq", "nics": list(nics)})

    @classmethod
    def pci_driver(cls, addresses: Sequence[str] = (), functions_of: str = "") -> "Knob":
        """The driver of PCI devices, or of each virtual function of an interface."""
        return cls({"kind": "pci", "addresses": list(addresses), "functions_of": functions_of})

    @classmethod
    def smc(cls, field: str) -> "Knob":
        """SMC's `receive` or `send` buffer in bytes, or whether our `eid` is `present`.

        Or one of the kernel's counters: `connections`, `bytes` or `fallbacks`.
        """
        return cls({"kind": "smc", "field": field})

    @classmethod
    def daemon(cls, name: str) -> "Knob":
        """Whether the processes of this name, if any, are `running` or `paused`."""
        return cls({"kind": "daemon", "name": name})

    @classmethod
    def command(
        cls,
        read: Sequence[str],
        pattern: str = r"(.*)",
        write: Sequence[str] = (),
        accept: Sequence[int] = (0,),
        **about: object,
    ) -> "Knob":
        """The group that `pattern` finds in what `read` prints. In `write`, `{}` is the value.

        `about` may say which `nic` it concerns, or the `files` that the commands stand for.
        """
        commands = {"read": list(read), "write": list(write), "accept": list(accept)}
        return cls({"kind": "command", "pattern": pattern, **commands, **about})

    @classmethod
    def threads(cls, role: str, attribute: str = "affinity") -> "Knob":
        """An attribute of a guest's threads on its host.

        The role is `all`, `vcpu`, `vcpu:N`, `iothread` or `emulator`. The attribute is `affinity`,
        `nice` or `io_priority`; or `scheduling_group` or `io_schedulers`, which are only read.
        """
        return cls({"kind": "thread", "role": role, "attribute": attribute})

    @classmethod
    def hypervisor(cls, question: str) -> "Knob":
        """What the hypervisor says of a running guest.

        Ask `disk.NAME.aio`, `disk.NAME.iothread`, `nic.NAME.rx-frames` or `nic.NAME.backend`;
        `version` or `cpu.model`; or `memory.` and `nodes`, `huge`, `huge-by-node`, `locked`,
        `mergeable` or `sev`.
        """
        return cls({"kind": "hypervisor", "question": question})


@dataclass(frozen=True)
class Value:
    """Written before the trial, read back after each window, and then put back."""

    name: str
    on: str
    knob: Knob
    value: str
    # Interfaces whose traffic the change may interrupt. It is refused on the control connection.
    disrupts: Sequence[str] = ()


@dataclass(frozen=True)
class Observation:
    """Never written, but a window is valid only if it reads as `value` before and after."""

    name: str
    on: str
    knob: Knob
    value: str


@dataclass(frozen=True)
class Resource:
    """Made for its scope and then removed. If it exists already, it isn't ours: that is an error.

    The steps of `remove` are tried in order until `exists` no longer holds. A `durable` resource,
    such as a file, is still removed after a reboot. Without `exists`, `remove` always runs.
    """

    name: str
    on: str
    exists: Test | None
    create: Sequence[Operation]
    remove: Sequence[Operation]
    scope: Scope = "trial"
    durable: bool = False
    # Made before the trial's other settings, and removed after them.
    first: bool = False
    # As for a value.
    disrupts: Sequence[str] = ()


@dataclass(frozen=True)
class Boot:
    """One more argument for a host's kernel, which takes a reboot and lasts for that boot."""

    name: str
    on: str
    argument: str

    value = "present"

    @property
    def knob(self) -> Knob:
        return Knob.kernel_argument(self.argument)


@dataclass(frozen=True)
class Caveat:
    """Read like an observation. Unless it matches `fine`, the results carry the `warning`.

    For a setting that is in force and yet can have no effect. In `warning`, `{}` is the reading.
    """

    name: str
    on: str
    knob: Knob
    fine: str
    warning: str


@dataclass(frozen=True)
class Tally:
    """A counter that must rise, or else must not, in each window in which its machine works."""

    name: str
    on: str
    knob: Knob
    rises: bool


Setting = Value | Observation | Resource | Boot | Caveat | Tally
# The kinds that change nothing.
Passive = Observation | Caveat | Tally


class Op:
    """Builds the operations that create and remove a resource."""

    @staticmethod
    def run(*argv: str, stdin: str | None = None, accept: Sequence[int] = (0,)) -> Operation:
        return {"op": "run", "argv": list(argv), "stdin": stdin, "accept": list(accept)}

    @staticmethod
    def mkdir(path: str, mode: int = 0o755, exist_ok: bool = False) -> Operation:
        return {"op": "mkdir", "path": path, "mode": mode, "keep": exist_ok}

    @staticmethod
    def write(path: str, text: str) -> Operation:
        return {"op": "write", "path": path, "text": text}

    @staticmethod
    def symlink(path: str, target: str) -> Operation:
        return {"op": "symlink", "path": path, "target": target}

    @staticmethod
    def remove(path: str) -> Operation:
        return {"op": "remove", "path": path}

    @staticmethod
    def rmdir(path: str) -> Operation:
        """For configfs and the like, whose directories go without their files being removed."""
        return {"op": "rmdir", "path": path}

    @staticmethod
    def spawn(
        argv: Sequence[str],
        owner: str,
        log: str,
        ready: Test | None = None,
        env: Mapping[str, str] | None = None,
        binds: Mapping[str, str] | None = None,
    ) -> Operation:
        """Starts a daemon that `owned_by(owner)` finds. It alone sees `binds`, target: source."""
        setup = {"env": dict(env or {}), "binds": dict(binds or {}), "ready": ready}
        return {"op": "spawn", "argv": list(argv), "owner": owner, "log": log, **setup}

    @staticmethod
    def kill(marker: Sequence[str], grace: float = 0) -> Operation:
        return {"op": "kill", "marker": list(marker), "grace": grace}


class Exists:
    """Builds the test of whether a resource is there."""

    @staticmethod
    def path(path: str) -> Test:
        return {"test": "path", "path": path}

    @staticmethod
    def mount(path: str) -> Test:
        return {"test": "mount", "path": path}

    @staticmethod
    def process(marker: Sequence[str]) -> Test:
        """A process with these words in a row among its arguments or its environment."""
        return {"test": "process", "marker": list(marker)}

    @staticmethod
    def succeeds(*argv: str) -> Test:
        return {"test": "command", "argv": list(argv)}


def owned_by(owner: str) -> list[str]:
    """The marker of a process that `Op.spawn` started, and of its children."""
    return [f"VBENCH_OWNER={owner}"]


def cpu_value(cpus: Iterable[int]) -> str:
    """CPUs as the affinity knobs read and write them."""
    return ",".join(map(str, sorted(set(cpus))))


def directory(on: str, path: str, scope: Scope, mode: int = 0o700) -> Resource:
    """A scratch directory, removed with all that is in it."""
    steps = [Op.mkdir(path, mode)]
    return Resource(path, on, Exists.path(path), steps, [Op.remove(path)], scope, durable=True)


def kernel_module(on: str, name: str, scope: Scope = "trial") -> Resource:
    """Loads a module. It is unloaded afterwards, unless something else has begun to use it."""
    unload = Op.run("modprobe", "--remove", name, accept=(0, 1))
    load = Op.run("modprobe", name)
    return Resource(f"the module {name}", on, None, [load], [unload], scope, first=True)


@dataclass(frozen=True)
class Reading:
    """One target of a knob. `wanted` is None where the setting can't apply to it."""

    target: str
    wanted: str | None
    observed: str

    @property
    def agrees(self) -> bool:
        return self.wanted is None or self.wanted == self.observed
