"""Puts the guests and the workloads of some trials into words, for "What was tested"."""

import shlex
from collections.abc import Iterable, Iterator, Mapping, Sequence

from vbench.model.grouping import grouped
from vbench.model.results.experiment import WorkloadSetup
from vbench.model.spec.guest import GuestSpec
from vbench.model.spec.leaves import leaves, plain, shown
from vbench.model.spec.options import changed_options
from vbench.model.spec.trial import TrialSpec
from vbench.model.spec.window import Command, WindowSpec, WorkloadSpec
from vbench.model.units import counted, format_cpu_list, format_duration, format_size
from vbench.scenario.tables.reporting import OriginTable

MOST_VALUES, LONGEST_FILE = 8, 4000
# The fields of a guest that have words of their own, or that say nothing of what is measured.
TOLD_APART = (
    *("name", "group", "index", "host", "image", "vcpus", "memory", "disks", "nics"),
    *("boot_timeout", "login", "emulator"),
)
# A part of a guest, one of its keys, and that key's value in one trial.
Detail = tuple[str, str, str]


def alternatives(values: Iterable[str]) -> str:
    """The values that a key has over a sweep, as in "scsi or virtio"."""
    distinct = list(dict.fromkeys(values))
    if len(distinct) > MOST_VALUES:
        distinct[MOST_VALUES - 1 :] = [counted(len(distinct) - MOST_VALUES + 1, "other")]
    return " or ".join(distinct)


def guests_of(trials: Sequence[TrialSpec], baseline: str) -> dict[str, dict[str, str]]:
    """A group that the baseline lacks is described as the first variant with it has it."""
    found: dict[str, dict[str, str]] = {}
    for variant, own in _baseline_first(trials, baseline).items():
        for group in sorted({group for trial in own for group in trial.groups()} - found.keys()):
            details = [list(_of_group(trial, group)) for trial in own if group in trial.groups()]
            name = {} if variant == baseline else {"variant": f"{variant}, and not the baseline"}
            found[group] = name | _merged(details)
    return found


def _baseline_first(trials: Sequence[TrialSpec], baseline: str) -> dict[str, list[TrialSpec]]:
    return grouped(sorted(trials, key=lambda t: t.variant != baseline), lambda t: t.variant)


def _merged(by_trial: Sequence[Sequence[Detail]]) -> dict[str, str]:
    """A text for each part. A key that begins with a dot needs no name before its value."""
    values = [{(part, key): text for part, key, text in details} for details in by_trial]
    parts: dict[str, list[str]] = {}
    for part, key in dict.fromkeys(place for own in values for place in own):
        text = alternatives(own.get((part, key), "the default") for own in values)
        parts.setdefault(part, []).append(text if key.startswith(".") else f"{key} = {text}")
    return {part: ", ".join(texts) for part, texts in parts.items()}


def _of_group(trial: TrialSpec, group: str) -> Iterator[Detail]:
    """Its first member stands for all."""
    members = trial.members(group)
    if members[0] not in trial.guests:
        yield "count", ".count", f"{len(members)}, running already"
        return
    guest = trial.guests[members[0]]
    hosts = " and ".join(dict.fromkeys(trial.guests[name].host for name in members))
    yield "count", ".count", f"{len(members)} on {hosts}"
    yield "size", ".vcpus", counted(guest.vcpus, "vCPU")
    yield "size", ".memory", format_size(guest.memory)
    yield "image", ".image", guest.image
    yield from _options(guest)
    for name, disk in guest.disks.items():
        part, backing = f"disk {name}", disk.backing
        yield part, ".size", format_size(backing.size)
        yield part, ".source", f"on {backing.host}'s disk {backing.source}"
        if backing.backend:
            yield part, "backend", backing.backend
            yield from ((part, f"backend.{k}", plain(v)) for k, v in backing.backend_options)
        usual = {"bus": disk.bus, "aio": disk.aio, "format": backing.format}
        options = usual | changed_options(disk) | {"cache": trial.cache_of(guest.name, name)}
        yield from ((part, key, shown(key, value)) for key, value in options.items())
        if disk.mount:
            yield part, "mount", disk.mount
    for name, nic in guest.nics.items():
        options = {"network": nic.network, "model": nic.model, "attach": nic.attach, "mtu": nic.mtu}
        options |= changed_options(nic)
        yield from ((f"NIC {name}", key, plain(value)) for key, value in options.items())


def _options(guest: GuestSpec) -> Iterator[Detail]:
    for path, value in leaves(guest, with_defaults=False):
        if path.partition(".")[0] not in TOLD_APART and not path.startswith("pins.vcpu:"):
            yield "options", path, shown(path, value)
    if guest.vcpu_pins():
        yield "options", "pins.vcpus", f"CPU {format_cpu_list(guest.vcpu_pins())}"


def workloads_of(trials: Sequence[TrialSpec], baseline: str) -> list[WorkloadSetup]:
    found: dict[str, WorkloadSetup] = {}
    for variant, own in _baseline_first(trials, baseline).items():
        for window in (window for trial in own for window in trial.windows):
            for spec in (spec for spec in window.workloads if spec.name not in found):
                found[spec.name] = _workload(spec, variant, window)
    return list(found.values())


def _workload(spec: WorkloadSpec, variant: str, window: WindowSpec) -> WorkloadSetup:
    task = spec.tasks[0]
    words = f"{spec.plugin} on {task.machine}"
    if spec.tasks[1:]:
        words += f" and {counted(len(spec.tasks) - 1, 'other')}"
    if task.server:
        words += f", with its server on {task.server.machine}"
    if spec.background:
        words += ", as load in the background"
    else:
        words += f", {length_of(spec)}"
    job = task.job
    commands: Mapping[str, Command | None] = {
        "server's setup": job.server_setup,
        "server": job.server,
        "setup": job.setup,
        "measure": job.measure,
    }
    return WorkloadSetup(
        spec.name,
        words,
        variant,
        window.point,
        {purpose: _command_line(one) for purpose, one in commands.items() if one},
        {name: _beginning(text) for name, text in job.files.items()},
    )


def length_of(spec: WorkloadSpec) -> str:
    length = f"for {format_duration(spec.measure)}" if spec.measure else "to completion"
    return f"{length} after {format_duration(spec.warmup)} of warm-up"


def _command_line(command: Command) -> str:
    variables = (f"{name}={shlex.quote(value)}" for name, value in command.env.items())
    return " ".join([*variables, shlex.join(command.argv)])


def _beginning(text: str) -> str:
    return text if len(text) <= LONGEST_FILE else text[:LONGEST_FILE] + "\n…"


def copy_differences(origin: OriginTable | None) -> list[str]:
    if origin is None:
        return []
    if not origin.model_fields_set & {"substituted", "left_out"}:
        return ["Only the comments at the top of the scenario say what the copy left out."]
    lines = [*origin.substituted, *(f"It leaves out {what}." for what in origin.left_out)]
    return ["It has vbench's own image and scratch disks, and none of the VM's data.", *lines]
