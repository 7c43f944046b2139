"""What is known of a host before a run."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from vbench.model.settings import Knob, Reading


@dataclass(frozen=True)
class Core:
    """One physical core: its online hardware threads, and the domains that hold it."""

    cpus: tuple[int, ...]
    socket: int
    node: int
    l3: int


@dataclass(frozen=True)
class Probe:
    """What reading a knob gave. With neither readings nor an error, the answer is unknown."""

    readings: Sequence[Reading] = ()
    error: str = ""

    @property
    def value(self) -> str | None:
        return self.readings[0].observed if self.readings else None


def unknown(knob: Knob, value: str | None = None) -> Probe:
    return Probe()


@dataclass(frozen=True)
class HostFacts:
    architecture: str
    cores: Sequence[Core]
    # Bytes that guests can have, if known.
    memory: int | None
    # True where guests run on the CPU, False where they are emulated.
    accelerated: bool
    privileged: bool = True
    # The same for roles that share a running kernel.
    machine: str = ""
    # For the record: the kernel, the CPU's model and so on.
    environment: Mapping[str, str] = field(default_factory=dict)
    # Reads a knob once and remembers the answer, so that planning stays repeatable.
    probe: Callable[[Knob, str | None], Probe] = unknown

    @property
    def cpus(self) -> tuple[int, ...]:
        return tuple(sorted(cpu for core in self.cores for cpu in core.cpus))
