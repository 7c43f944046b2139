"""Refuses a trial that would misuse one of the site's disks."""

from vbench.model.errors import InputError, Unavailable
from vbench.model.grouping import grouped
from vbench.model.plugins.hypervisor import Hypervisor
from vbench.model.plugins.storage import VolumeNeed
from vbench.model.spec.devices import Backing
from vbench.model.spec.trial import TrialSpec
from vbench.plan.context import Grant, Obstacle, Resolution
from vbench.plan.storage.backends import check_backend
from vbench.testbed.devices import device_fault


def check_disks(trial: TrialSpec, resolution: Resolution) -> None:
    by_source = grouped(trial.backings(), lambda backing: (backing.host, backing.source))
    for (host, source), backings in by_source.items():
        try:
            _check_use(host, source, set(backings), trial, resolution)
            try:
                _check_form(host, source, set(backings), trial, resolution)
            except Unavailable as error:
                if not resolution.skips_unavailable:
                    raise
                resolution.ruled_out = f"the disk `{source}` on {host}: {error.message}"
        except InputError as error:
            place = resolution.site.where("hosts", host, "disks", source)
            located = InputError(f"{place}: {error.message}", error.hint)
            resolution.obstacles.append(Obstacle(located))
    _check_preconditioning(trial, resolution)


def _check_form(
    host: str, source: str, backings: set[Backing], trial: TrialSpec, resolution: Resolution
) -> None:
    """Whether this kind of storage can have the format and the controller that are asked for."""
    if any(backing.backend for backing in backings):
        check_backend(backings, resolution)
        return
    disk = resolution.site.host(host).disks.get(source)
    if disk is None or disk.dir:
        return
    if storage := disk.storage(resolution.registry):
        plugin, params = storage
        needs = [VolumeNeed(backing.size, backing.format) for backing in backings]
        if plugin.protocol:
            _check_network_disks(plugin.protocol, host, backings, trial, resolution)
        plugin.check(params, needs, resolution.facts[host])
        if plugin.makes_volumes:
            return
    if any(backing.format != "raw" for backing in backings):
        hint = "Give the site's disk a `dir`, or use raw."
        raise Unavailable("a device that exists already is only used raw", hint)
    _, origin = resolution.site.origin_of(host, source)
    is_read_only = origin is not None and not origin.dir and not origin.destroy_data
    if is_read_only and any(d.bus == "sata" and d.backing in backings for d in trial.disks()):
        hint = "Use another bus, or set `destroy_data = true` if all that is on it may be lost."
        raise Unavailable("it may only be read, and a SATA disk can't be read-only", hint)


def _check_network_disks(
    protocol: str, host: str, backings: set[Backing], trial: TrialSpec, resolution: Resolution
) -> None:
    hypervisor = resolution.registry.get(Hypervisor, trial.hosts[host].hypervisor)
    on_hosts = (task for task in trial.tasks() if task.machine in trial.hosts)
    if any(not backings.isdisjoint(task.disks.values()) for task in on_hosts):
        hint = "Run the workload in a guest."
        raise Unavailable(f"only a guest's hypervisor can open a disk by {protocol}", hint)
    if protocol not in hypervisor.protocols:
        hint = "Name a storage of its own that is on the same cluster."
        raise Unavailable(f"{hypervisor.name} is not given disks by {protocol}", hint)
    moving = {guest.name for guest in trial.arrivals()}
    for guest in trial.placed_guests():
        for disk in (disk for disk in guest.disks.values() if disk.backing in backings):
            if disk.aio:
                raise Unavailable(f"`aio` has no effect on a disk by {protocol}", "Remove it.")
            if guest.name in moving:
                message = f"a guest with a disk by {protocol} can't change host"
                raise Unavailable(message, "Give it other storage.")


def _check_preconditioning(trial: TrialSpec, resolution: Resolution) -> None:
    """A workload on the host gets the disks of guests that its variant may not have."""
    on_hosts = (task for task in trial.tasks() if task.machine in trial.hosts)
    written = {name for task in on_hosts if not task.job.read_only for name in task.disks}
    if not written:
        return
    for group, table in resolution.scenario.before_unset(resolution.cell).file.guests.items():
        if any(guest.group == group for guest in trial.guests.values()):
            continue
        for name, disk in table.disks.items():
            if name in written and disk.precondition and disk.precondition.enabled:
                problem = Unavailable(
                    "only a guest preconditions its disk, and this variant has none",
                    "Set `precondition = false` in it, and give it a longer warm-up.",
                )
                key = ("guests", group, "disks", name, "precondition")
                resolution.go_without("precondition", problem, key)


def _check_use(
    host: str, source: str, backings: set[Backing], trial: TrialSpec, resolution: Resolution
) -> None:
    disk = resolution.site.host(host).disks.get(source)
    if disk is None:
        return
    is_served = disk.server is not None
    if storage := disk.storage(resolution.registry):
        plugin = storage[0]
        if plugin.is_host_wide:
            resolution.require(host, "tune", f"attaching storage by {plugin.name}", host_wide=True)
        if disk.server:
            host, disk = resolution.site.origin_of(host, source)
            resolution.require(host, "tune", f"serving storage by {plugin.name}", host_wide=True)
            if trial.boot_arguments(host):
                raise Unavailable(f"{host} serves this disk, so it can't be rebooted")
        elif plugin.makes_volumes:
            return
    if disk is None or disk.dir:
        return
    writes = bool(backings & trial.written())
    if writes:
        resolution.grants.append(
            Grant(host, "destroy_data", f"writing {source}", disk.destroy_data)
        )
    if writes and len(backings) > 1 and not any(backing.backend for backing in backings):
        raise InputError(
            f"{len(backings)} guests would write one device", "Use `dir`, a `backend`, or one each."
        )
    # A target's device is known only once it is connected, and is checked again then.
    device = resolution.facts[host].devices.get(disk.path or "")
    if isinstance(device, str):
        raise InputError(device, "Check the path. A device can be opened only by root.")
    # The initiator's udev could assemble an array or replay a journal on what it finds there.
    if is_served and device and device.hazard:
        raise InputError(f"it will not be exported, because {device.hazard}", "Serve another.")
    if fault := device_fault(disk, device, max(backing.size for backing in backings), writes):
        raise fault
