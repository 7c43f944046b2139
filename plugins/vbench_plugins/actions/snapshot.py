"""A snapshot of a running guest, and its removal."""

from collections.abc import Iterator

from lxml import etree

from vbench.api import (
    Action,
    ActionContext,
    ActionOutcome,
    ActionParams,
    ActionPlanContext,
    ActionResult,
    ActionStep,
    Duration,
    GuestSpec,
    InputError,
    Measurement,
    Metric,
    ScratchNeed,
    TrialSpec,
    Unavailable,
)
from vbench_plugins.hypervisors.libvirt.jobs import DomainJob, image_room, libvirt_guests
from vbench_plugins.hypervisors.libvirt.xml import add

SNAPSHOT_TIME = Metric("snapshot_time", "s", "lower", "max")
PAUSE = Metric("snapshot_pause", "s", "lower", "max")
REMOVAL_TIME = Metric("snapshot_removal_time", "s", "lower", "max")
# The state of a guest's devices, with its firmware and any display's memory.
DEVICE_STATE = 64 << 20
# A live snapshot is aborted once it has written its guest's memory this many times over.
LIVE_PASSES = 3


class SnapshotParams(ActionParams):
    memory: bool = False
    """Saves the guest's memory too, and pauses the guest until that is written."""
    live: bool = False
    """With `memory`: the guest runs on while most of its memory is written."""
    remove_after: Duration | None = None
    """Keeps the snapshot for this long, and then merges what was written since back into the
    disks. By default, the guest keeps it to the end of the window."""


class Snapshot(Action[SnapshotParams]):
    """Takes an external snapshot of a guest's test disks, with or without its memory.

    It gives `snapshot_time`, with `memory` also `snapshot_pause`, and with `remove_after` also
    `snapshot_removal_time`. A live one is aborted once it has written the memory three times over.
    """

    name = "snapshot"
    params = SnapshotParams
    metrics = (SNAPSHOT_TIME, PAUSE, REMOVAL_TIME)

    def complete(
        self, trial: TrialSpec, params: SnapshotParams, context: ActionPlanContext
    ) -> TrialSpec:
        if params.live and not params.memory:
            hint = "Set `memory = true`, or remove this."
            raise InputError("only a snapshot with memory can be live", hint, ("live",))
        if params.remove_after is not None and params.remove_after >= context.limit:
            message = f"the measurement ends {context.limit:g} s after the snapshot begins"
            raise InputError(message, "Remove it sooner, or measure for longer.", ("remove_after",))
        for guest in libvirt_guests(trial, context, "take a snapshot"):
            if not guest.disks and not params.memory:
                hint = "Give it one, or set `memory = true`."
                raise InputError(f"{guest.name} has no test disk to take a snapshot of", hint)
            _refuse_obstacles(guest, params, context)
            trial = trial.with_room(*_room(guest, params))
        return trial

    def prepare(self, params: SnapshotParams, context: ActionContext) -> ActionStep:
        job, guest = DomainJob(context), context.guest
        root, files, overlaid = etree.Element("domainsnapshot"), [], []
        options = ["--no-metadata", "--atomic"]
        if params.memory:
            files.append(f"{job.folder(_memory_source(guest))}/memory.img")
            add(root, "memory", snapshot="external", file=files[-1])
            options += ["--live"] if params.live else []
        else:
            options.append("--disk-only")
        disks = add(root, "disks")
        for target, name in job.targets().items():
            # libvirt would otherwise put an overlay beside any other disk that can be written.
            disk = add(disks, "disk", name=target, snapshot="external" if name else "no")
            if name:
                files.append(f"{job.folder(guest.disks[name].backing.source)}/{target}.qcow2")
                add(disk, "source", file=files[-1])
                overlaid.append(target)
        step = job.step(
            "snapshot",
            options=["--xmlfile", job.write(root), *options],
            memory_room=_memory_room(guest, params),
            disks=overlaid,
            files=files,
            remove_after=params.remove_after,
            limit=context.limit,
        )
        return ActionStep(step, _read, "got no snapshot")


def _refuse_obstacles(guest: GuestSpec, params: SnapshotParams, context: ActionPlanContext) -> None:
    for name, disk in guest.disks.items():
        kind = context.storage(guest.host, disk.backing.source)
        if disk.backing.backend or kind not in ("scratch", "dir"):
            raise Unavailable(
                f"the disk `{name}` of {guest.name} is no plain file of vbench's, so a snapshot's"
                " overlay can't lie beside it",
                "Give the site's disk a `dir`, and the scenario's no `backend`.",
            )
    unsaved = {
        "a device of the host": guest.has_host_devices,
        "an emulated NVMe disk": any(disk.bus == "nvme" for disk in guest.disks.values()),
        "SEV": guest.ram.sev is not None,
        "the CPU feature invtsc": guest.cpu.features.get("invtsc"),
    }
    for what in (what for what, has in unsaved.items() if has and params.memory):
        message = f"QEMU can't save the memory of {guest.name}, which has {what}"
        raise Unavailable(message, "Set `memory = false`.")


def _memory_source(guest: GuestSpec) -> str:
    """Its memory is saved beside its first test disk."""
    return next((disk.backing.source for disk in guest.disks.values()), "")


def _room(guest: GuestSpec, params: SnapshotParams) -> Iterator[ScratchNeed]:
    for disk in guest.disks.values():
        yield ScratchNeed(guest.host, disk.backing.source, image_room(disk.backing.size))
    if params.memory:
        yield ScratchNeed(guest.host, _memory_source(guest), _memory_room(guest, params))


def _memory_room(guest: GuestSpec, params: SnapshotParams) -> int:
    """A live snapshot writes a page again whenever the guest has changed it."""
    if not params.memory:
        return 0
    return guest.memory * (LIVE_PASSES if params.live else 1) + guest.memory // 256 + DEVICE_STATE


def _read(outcome: ActionOutcome) -> ActionResult:
    keys = {SNAPSHOT_TIME: "seconds", PAUSE: "pause", REMOVAL_TIME: "removal"}
    found = outcome.value
    figures = [Measurement(metric, found[key]) for metric, key in keys.items() if key in found]
    return ActionResult(figures, paused_at=found.get("paused_at"))
