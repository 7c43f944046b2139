"""A backup of a running guest's disks, by libvirt's own backup job."""

from collections.abc import Mapping
from functools import partial

from lxml import etree

from vbench.api import (
    Action,
    ActionContext,
    ActionOutcome,
    ActionParams,
    ActionPlanContext,
    ActionResult,
    ActionStep,
    ByteRate,
    GuestSpec,
    InputError,
    Measurement,
    Metric,
    Name,
    Op,
    Resource,
    ScratchNeed,
    TrialSpec,
    Unavailable,
    format_rate,
)
from vbench_plugins.hypervisors.libvirt.jobs import DomainJob, image_room, libvirt_guests
from vbench_plugins.hypervisors.libvirt.versions import lacking
from vbench_plugins.hypervisors.libvirt.xml import add

BACKUP_TIME = Metric("backup_time", "s", "lower", "max")
BACKUP_BYTES = Metric("backup_bytes", "B", "lower", "sum")
# Of libvirt and QEMU, in which backups need no experimental switch.
FIRST_VERSIONS = ((7, 6), (6, 1))
# QEMU has up to this much of a disk under way before a limit can be set.
FIRST_BURST = 64 << 20
# A backup that was this many times as fast as its limit gets a note.
OVER_LIMIT = 1.25
TOO_FAST = (
    "A backup was faster than its `rate`. The limit leaves out the first moments, and the blocks"
    " that are copied because the guest is about to overwrite them."
)


class BackupParams(ActionParams):
    incremental: bool = False
    """Copies only what was written since the guest booted. The disks must be qcow2."""
    rate: ByteRate | None = None
    """The most that it copies in a second for each guest, such as "50MB/s". The first 64 MiB or
    more go at full speed."""
    to: Name | None = None
    """The site's disk whose `dir` takes the backup. By default, vbench's scratch directory."""


class Backup(Action[BackupParams]):
    """Copies a guest's test disks as they were at one moment, while it goes on using them.

    It gives `backup_time` and `backup_bytes`.
    """

    name = "backup"
    params = BackupParams
    metrics = (BACKUP_TIME, BACKUP_BYTES)

    def complete(
        self, trial: TrialSpec, params: BackupParams, context: ActionPlanContext
    ) -> TrialSpec:
        for guest in libvirt_guests(trial, context, "take a backup"):
            for lack in lacking("a backup", *FIRST_VERSIONS, guest, context.facts[guest.host]):
                raise Unavailable(f"{guest.host} can't take {lack}")
            _refuse_obstacles(guest, params, trial, context)
            sizes = [disk.backing.size for disk in guest.disks.values()]
            if params.rate and not params.incremental and sum(sizes) / params.rate > context.limit:
                message = (
                    f"at {format_rate(params.rate)} it takes {sum(sizes) / params.rate:.0f} s, and"
                    f" the measurement ends {context.limit:g} s after it begins"
                )
                raise Unavailable(message, "Raise `backup.rate`, or measure for longer.")
            room = sum(map(image_room, sizes))
            trial = trial.with_room(ScratchNeed(guest.host, params.to or "", room))
        return trial

    def prepare(self, params: BackupParams, context: ActionContext) -> ActionStep:
        job, guest = DomainJob(context), context.guest
        sizes = {t: guest.disks[name].backing.size for t, name in job.targets().items() if name}
        root, folder = etree.Element("domainbackup", mode="push"), job.folder(params.to or "")
        if params.incremental:
            add(root, "incremental", _checkpoint(job, list(sizes), context))
        disks = add(root, "disks")
        for target in sizes:
            disk = add(disks, "disk", name=target, backup="yes", type="file")
            add(disk, "target", file=f"{folder}/backup-{target}.qcow2")
            add(disk, "driver", type="qcow2")
        rates = {}
        if params.rate:
            rates = {t: max(1, params.rate * n // sum(sizes.values())) for t, n in sizes.items()}
        options = ["--backupxml", job.write(root)]
        step = job.step("backup", options=options, rates=rates, limit=context.limit)
        return ActionStep(step, partial(_read, params), "got no backup")

    def describe(self, trial: TrialSpec) -> Mapping[str, str]:
        texts = dict(super().describe(trial))
        if spec := trial.actions.get(self.name):
            texts["rate"] = format_rate(spec.params.rate) if spec.params.rate else "unlimited"
        return texts


def _refuse_obstacles(
    guest: GuestSpec, params: BackupParams, trial: TrialSpec, context: ActionPlanContext
) -> None:
    if not guest.disks:
        raise InputError(f"{guest.name} has no test disk to back up", "Give it one.")
    if "snapshot" in trial.actions and guest.name in trial.actions["snapshot"].guests:
        message = f"{guest.name} gets a snapshot too, and libvirt runs one such job at a time"
        raise InputError(message, "Use them in different variants.")
    if params.to and context.storage(guest.host, params.to) != "dir":
        hint = f'In the site, give {guest.host} a disk such as disks.{params.to}.dir = "/backup".'
        raise Unavailable(f"{guest.host} has no directory by the name `{params.to}`", hint)
    for name, disk in guest.disks.items():
        backing = disk.backing
        if not backing.backend and context.storage(guest.host, backing.source) == "device":
            raise Unavailable(
                f"the disk `{name}` of {guest.name} is a whole device, and vbench copies only what"
                " it has made itself",
                "Give the site's disk a `dir`, or the scenario's a `backend`.",
            )
        if params.incremental and backing.format != "qcow2":
            message = f"libvirt tracks the changes only of qcow2 disks, and `{name}` is raw"
            raise InputError(message, 'Give the disk format = "qcow2".', ("incremental",))


def _checkpoint(job: DomainJob, targets: list[str], context: ActionContext) -> str:
    """Has QEMU track the disks' changes from now on. Returns the name of this moment."""
    root, name = etree.Element("domaincheckpoint"), f"vbench-{job.key}"
    add(root, "name", name)
    disks = add(root, "disks")
    for target in targets:
        add(disks, "disk", name=target, checkpoint="bitmap")
    command, host = context.running.command, context.host
    create = Op.run(*command("checkpoint-create", "--xmlfile", job.write(root)))
    # Its bitmaps would stay in the disks, which later trials use. If the domain has died, QEMU has
    # stored none, and this fails.
    undo = [Op.run(*command("checkpoint-delete", name), accept=(0, 1))]
    host.create(Resource(f"the checkpoint {name}", host.name, None, [create], undo))
    return name


def _read(params: BackupParams, outcome: ActionOutcome) -> ActionResult:
    seconds, copied = outcome.value["seconds"], outcome.value["bytes"]
    figures = [Measurement(BACKUP_TIME, seconds), Measurement(BACKUP_BYTES, copied)]
    is_too_fast = params.rate and copied > OVER_LIMIT * params.rate * seconds
    if outcome.value["unlimited"] or (is_too_fast and copied <= FIRST_BURST):
        problem = "a disk was copied before its rate could be limited. It is too small for `rate`"
        return ActionResult(figures, problems=[problem])
    return ActionResult(figures, [TOO_FAST] if is_too_fast else [])
