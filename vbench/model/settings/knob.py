"""Things on a machine that can be read and perhaps written, and their readings."""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Knob:
    """Something that can be read, and perhaps written. Its targets are found when it is used."""

    spec: Mapping[str, Any]

    @property
    def kind(self) -> str:
        """The name of its kind, such as `file` or `command`."""
        return str(self.spec["kind"])

    @property
    def key(self) -> str:
        """A text that is equal for equal knobs, for use in a dict."""
        return json.dumps(self.spec, sort_keys=True)

    def also_changing(self, *others: "Knob") -> "Knob":
        """Writing this may change the others, so they are put back too, after it."""
        return Knob({**self.spec, "also": [other.spec for other in others]}) if others else self

    def once_made(self) -> "Knob":
        """For planning a knob that a resource brings: until it is there, it has no targets."""
        return Knob({**self.spec, "later": True})

    @classmethod
    def file(cls, *paths: str) -> "Knob":
        """Every file that matches one of the patterns."""
        return cls({"kind": "file", "paths": list(paths)})

    @classmethod
    def text(cls, *paths: str) -> "Knob":
        """As `file`, but it reads as the whole text, with its lines and brackets."""
        return cls({"kind": "file", "paths": list(paths), "whole": True})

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
        `nice`, `io_priority` or `policy`; or `scheduling_group` or `io_schedulers`, which are only
        read.
        """
        return cls({"kind": "thread", "role": role, "attribute": attribute})

    @classmethod
    def hypervisor(cls, question: str) -> "Knob":
        """What the hypervisor says of a running guest.

        After `disk.NAME.`, ask one of a disk's options, such as `cache` or `iothreads`. A truth
        value is `on` or `off`. After `nic.NAME.`, ask `model`, `limits`, `rx-frames` or `backend`.
        After `memory.`, ask `nodes`, `huge`, `huge-by-node`, `locked`, `mergeable`, `sev`,
        `current` or `budget`. After `cpu.limit.`, ask a field of `CpuLimits`. There are also
        `version` and `cpu.model`. For a `Tally`, libvirt with QEMU counts
        `disk.NAME.requests` and `nic.NAME.packets`.
        """
        return cls({"kind": "hypervisor", "question": question})


def cpu_value(cpus: Iterable[int]) -> str:
    """CPUs as the affinity knobs read and write them."""
    return ",".join(map(str, sorted(set(cpus))))


@dataclass(frozen=True)
class Reading:
    """One target of a knob. `wanted` is None where the setting can't apply to it."""

    target: str
    wanted: str | None
    observed: str

    @property
    def agrees(self) -> bool:
        """Whether the target has the wanted value, or nothing is wanted of it."""
        return self.wanted is None or self.wanted == self.observed
