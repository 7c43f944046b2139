"""Settings: what must be true of a machine during a trial, as data that an agent can undo."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

from vbench.model.settings.knob import Knob
from vbench.model.settings.operations import Exists, Op, Operation, Test

Scope = Literal["run", "boot", "trial", "window"]
"""How long a resource lasts."""
ANY = "*"
"""As an observation's value: whatever it reads as is recorded, and reports name it."""
# The boot argument by which a host is in the kernel of one of the site's stacks.
STACK_ARGUMENT = "vbench.stack="


@dataclass(frozen=True)
class Value:
    """Written before the trial, read back after each window, and then put back."""

    name: str
    on: str
    knob: Knob
    value: str
    # Interfaces whose traffic the change may interrupt. It is refused on the control connection.
    disrupts: Sequence[str] = ()
    # It only serves another setting, so it is no news if the machine has this value anyway.
    auxiliary: bool = field(default=False, repr=False, compare=False)
    # Set by the planner if the host lacks the knob so far: the resources that may bring it.
    needs: Sequence["Resource"] = field(default=(), repr=False, compare=False)

    @property
    def planned_knob(self) -> Knob:
        """The knob to ask the host about, before any resource has been made."""
        return self.knob.once_made() if self.needs else self.knob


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
        """What shows whether the running kernel has the argument."""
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
"""Anything that must be true of a machine during a trial."""
# The kinds that change nothing.
Passive = Observation | Caveat | Tally


def directory(on: str, path: str, scope: Scope, mode: int = 0o700) -> Resource:
    """A scratch directory, removed with all that is in it."""
    steps = [Op.mkdir(path, mode)]
    return Resource(path, on, Exists.path(path), steps, [Op.remove(path)], scope, durable=True)


def leftover(on: str, path: str) -> Resource:
    """A file that another program may make during the trial, and would leave behind."""
    return Resource(path, on, Exists.path(path), [], [Op.remove(path)], durable=True)


def kernel_module(on: str, name: str, scope: Scope = "trial") -> Resource:
    """Loads a module. It is unloaded afterwards, unless something else has begun to use it."""
    unload = {"op": "unload", "name": name}
    load = Op.run("modprobe", name)
    return Resource(f"the module {name}", on, None, [load], [unload], scope, first=True)
