"""What the services share: their parameters, their set-up scripts and their clients' figures."""

import json
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from importlib import resources
from typing import Annotated, Any, Literal

from pydantic import Field

from vbench.api import (
    TRANSACTIONS,
    Command,
    Count,
    DataDisk,
    InputError,
    JobContext,
    Params,
    ServiceGuest,
    Timeline,
    WorkSize,
    format_size,
)
from vbench_plugins.workloads import latencies
from vbench_plugins.workloads.outputs import last_json
from vbench_plugins.workloads.ticks import tick_of

METRICS = (TRANSACTIONS, *latencies.METRICS)
# A process may have 1,024 files open, unless its limit is raised.
MOST_CLIENTS = 1000
LEAST_STEP, MOST_STEPS = 0.5, 120
SETUP_TIMEOUT = 6 * 3600.0
SettingValue = str | bool | int | float
SettingName = Annotated[str, Field(pattern=r"^[A-Za-z][\w.-]*$")]
# The start of a set-up script. Of all that its programs print, only their complaints are shown.
QUIETLY = """exec 3>&2 >setup.log 2>&1
complain() { grep -Ei 'error|fatal|emerg|space' setup.log || tail -n 3 setup.log; }
trap '[ $? = 0 ] || complain >&3' EXIT
"""


class ServiceParams(Params):
    clients: Annotated[Count, Field(ge=1, le=MOST_CLIENTS)] | None = None
    """The connections from each client machine. By default, a few for each of the server's
    vCPUs."""
    threads: Annotated[Count, Field(ge=1, le=MOST_CLIENTS)] | None = None
    """The client's threads, which share its connections. By default, one for every two CPUs."""
    settings: dict[SettingName, SettingValue] = {}
    """The server's own settings, by its own names."""
    disk: str | None = None
    """The test disk of the server's guest that holds the data. By default, its only one."""
    filesystem: Literal["ext4", "xfs"] = "ext4"
    """What that disk is formatted with, before each window."""


@dataclass(frozen=True)
class ServiceLayout:
    """What a service's job is made from. Its sizes are the same in all variants."""

    guest: ServiceGuest
    data: DataDisk
    disk_size: int
    memory: int
    clients: int
    threads: int
    warmup: int
    measure: int
    # The seconds between the points of its progress.
    step: float
    # And between the marks by which a stall is found. 0: it needs none.
    tick: float

    @property
    def all_clients(self) -> int:
        return self.clients * self.guest.clients


def lay_out(
    params: ServiceParams, context: JobContext, clients_per_cpu: int, least_disk: int
) -> ServiceLayout:
    guest = context.service
    assert guest and guest.common.memory
    name, size = guest.disk(params.disk)
    # mkfs.xfs refuses less.
    least = max(least_disk, 320 << 20) if params.filesystem == "xfs" else least_disk
    if size < least:
        message = f"the disk `{name}` has {format_size(size)}, and the data needs more"
        raise InputError(message, f"Give it at least {format_size(least)}.", ("disk",))
    clients = params.clients or min(MOST_CLIENTS, clients_per_cpu * guest.common.cpus)
    threads = params.threads or _usual_threads(clients, context.work_size())
    if clients % threads:
        message = f"{threads} threads can't share {clients} connections equally"
        raise InputError(message, "Make `clients` a multiple of `threads`.", ("threads",))
    warmup, measure = context.whole_seconds()
    step = context.timeline_step or max(LEAST_STEP, measure / MOST_STEPS)
    data, tick = DataDisk(name, params.filesystem), tick_of(context)
    return ServiceLayout(
        guest, data, size, guest.common.memory, clients, threads, warmup, measure, step, tick
    )


def _usual_threads(clients: int, machine: WorkSize) -> int:
    most = max(1, machine.cpus // machine.parts // 2)
    return max(count for count in range(1, most + 1) if clients % count == 0)


def own_settings(
    settings: Mapping[str, SettingValue], words: tuple[str, str], reserved: Collection[str]
) -> dict[str, str]:
    """The user's settings as text, by lower-case name. `words` are those for false and true."""
    found: dict[str, str] = {}
    for name, value in settings.items():
        text = words[value] if isinstance(value, bool) else str(value)
        key = ("settings", name)
        if name.lower() in reserved:
            raise InputError("vbench sets this itself", "Remove it.", key)
        if name.lower() in found:
            raise InputError("it is given twice", "Remove one.", key)
        if not text.isprintable():
            raise InputError("it has a line break or a control character", "Remove that.", key)
        found[name.lower()] = text
    return found


def refuse_too_much(size: int, most: int, where: str, key: str) -> None:
    if size > most:
        message = f"the data would take {format_size(size)}, which is too much for {where}"
        raise InputError(message, f"Lower `{key}`, or make that larger.", (key,))


def shell(script: str, env: Mapping[str, str], words: Sequence[str] = ()) -> Command:
    return Command(["sh", "-ec", script, "sh", *words], env)


def own_file(name: str) -> str:
    return resources.files(__package__).joinpath(name).read_text(encoding="utf-8")


def client_files(program: str, layout: ServiceLayout, **order: Any) -> dict[str, str]:
    """One of this package's programs, and the order that it reads."""
    timing = {"warmup": layout.warmup, "measure": layout.measure, "step": layout.step}
    whole = {**timing, "tick": layout.tick, **order}
    return {program: own_file(program), "order.json": json.dumps(whole, indent=1)}


def digest_in(output: str) -> dict[str, Any]:
    """What vbench's side of a client prints last. It is empty for the bare tool's output."""
    found = last_json(output)
    return found if isinstance(found, dict) else {}


def timeline_of(digest: Mapping[str, Any]) -> Timeline | None:
    if not digest.get("counts"):
        return None
    step = digest["step"]
    points = [(n * step, count / step) for n, count in enumerate(digest["counts"], 1)]
    tick = digest.get("tick", 0.0)
    marks = [(number + 0.5) * tick for number in sorted(digest.get("ticks", ()))]
    return Timeline(TRANSACTIONS, points, marks, tick)
