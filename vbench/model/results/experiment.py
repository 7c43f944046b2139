"""What a run records of its experiment, so that a stranger can read it and repeat it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

# The package of the built-in plugins.
OWN_PACKAGE = "vbench"


@dataclass(frozen=True)
class UsedPlugin:
    """A plugin that a run used, and where it came from."""

    kind: str
    name: str
    # The Python package. For a bare file or folder of `--plugin`, its name, and then no version.
    package: str
    version: str
    # A digest of its Python source, unless it is built in.
    code: str
    # False if the site or a default brought it in, so that other hosts can do without it.
    is_required: bool

    @property
    def release(self) -> str:
        """Its package and version, as in "vbench-acme 1.2"."""
        return f"{self.package} {self.version}".strip()


@dataclass(frozen=True)
class UsedFile:
    """A file or a folder that the scenario names."""

    # As the scenario spells it.
    name: str
    # Of its copy in the run. Empty if there is none.
    digest: str = ""
    # Why the run has no copy, as a clause.
    omitted: str = ""


@dataclass(frozen=True)
class WorkloadSetup:
    """What one workload runs, in the first window and on the first machine that has it."""

    name: str
    # Its plugin, its machines and its length, in words.
    description: str
    variant: str
    point: Mapping[str, str]
    # Each command line by its purpose, such as "measure" or "server".
    commands: Mapping[str, str]
    # The beginning of each file that vbench gives those commands, by its name.
    files: Mapping[str, str]


@dataclass(frozen=True)
class Setup:
    """What was tested, as the baseline has it. Each variant's `changes` say how it differs."""

    baseline: str
    # For each of the baseline's own tunings, its parameters' values.
    tunings: Mapping[str, Mapping[str, str]]
    # For each group of guests, the text on each of its parts, such as "size" or "disk test".
    guests: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    workloads: Sequence[WorkloadSetup] = ()
    # If the guest is a copy of a VM: where it differs from that VM.
    copy_differs: Sequence[str] = ()

    def tuning_lines(self) -> list[str]:
        """Each of the baseline's tunings, as in "iothread on vm: aio = native"."""
        lines = []
        for name, values in self.tunings.items():
            listed = ", ".join(f"{key} = {value}" for key, value in values.items())
            lines.append(f"{name}: {listed}" if listed else name)
        return lines
