"""Mistakes in a VM's disks."""

import re
from collections.abc import Iterator
from dataclasses import replace

from vbench.api import Advice, DefinedDisk, Definition, HostFacts, Knob, Rule, RuleContext
from vbench_plugins.hypervisors.qemu.limits import IO_URING_DISABLED
from vbench_plugins.hypervisors.qemu.machines import has_one_disk_queue
from vbench_plugins.rules.advice import MANY_VCPUS, of_devices, with_disks

PARAVIRTUAL_BUSES = ("virtio", "scsi", "xen", "ibmvscsi")
STORAGES = Knob.text("/etc/pve/storage.cfg")
IN_RAM = "A copy of the VM can't measure this, since a cache would hold its whole test disk."


class DiskRule(Rule):
    """Emulated controllers, no IOThread, one queue, cache modes, and aio by threads.

    - `emulated-disk`: QEMU emulates the controller, as with SATA or LSI.
    - `no-iothread`: a virtio disk has none, or Proxmox would ignore it.
    - `one-disk-queue`: four or more vCPUs share one queue.
    - `write-through`, `host-cache`, `unsafe-cache`: each write is flushed, the host caches the disk
      again, or flushes are ignored.
    - `rbd-uncached`: librbd's cache is off. Away from its node, a Proxmox storage counts as Ceph
      only by its name.
    - `aio-threads`, `native-aio`: QEMU's threads do the I/O, or native AIO serves a qcow2 file that
      may grow.
    """

    name = "disks"

    def examine(self, context: RuleContext) -> Iterator[Advice]:
        vm = context.vm
        driver = "The guest must have that driver."
        if vm.windows:
            driver = "Install the virtio-win drivers first, or Windows won't boot from it."
        yield from of_devices(
            "emulated-disk",
            [disk for disk in vm.disks if disk.bus not in PARAVIRTUAL_BUSES],
            ("high", 0.65),
            "QEMU emulates the controller of {}, which costs several exits for each request.",
            f"Attach it to a virtio-scsi controller. {driver}",
            bus="scsi",
        )
        if "disks.iothreads" not in vm.overridden:
            yield from _iothreads(vm)
        if "disks.queues" not in vm.overridden and vm.vcpus >= MANY_VCPUS:
            yield from _queues(vm)
        if "disks.cache" not in vm.overridden:
            yield from _caches(vm, context.facts)
        if "disks.aio" not in vm.overridden:
            yield from _aio(vm, context.facts)


def _virtio(vm: Definition) -> list[DefinedDisk]:
    return [disk for disk in vm.disks if disk.bus in ("virtio", "scsi")]


def _iothreads(vm: Definition) -> Iterator[Advice]:
    controller = (
        " A SCSI disk needs virtio-scsi-single for that." if vm.manager == "proxmox" else ""
    )
    return of_devices(
        "no-iothread",
        [disk for disk in _virtio(vm) if not disk.iothreads],
        ("medium", 0.2),
        "No IOThread serves {}, so its I/O waits for QEMU's main loop.",
        f"Give it an IOThread.{controller}",
        iothreads=1,
    )


def _queues(vm: Definition) -> Iterator[Advice]:
    text, count = f"{vm.vcpus} vCPUs share the one queue of {{}}.", min(vm.vcpus, 256)
    single = [disk for disk in _virtio(vm) if disk.queues == 1]
    remedy = "Give it a queue for each vCPU."
    yield from of_devices("one-disk-queue", single, ("medium", 0.3), text, remedy, queues=count)
    # Proxmox has no setting for one queue, and none at all for the queues of virtio-blk.
    implied = [disk for disk in _virtio(vm) if disk.queues is None]
    if single or not has_one_disk_queue(vm.machine):
        return
    remedy = "Choose a machine version from 5.2 on, or give a SCSI disk a queue for each vCPU."
    scsi = [disk for disk in implied if disk.bus == "scsi"]
    for advice in of_devices("one-disk-queue", implied, ("medium", 0.3), text, remedy):
        yield replace(
            advice,
            evidence=f"{advice.evidence} on the machine type {vm.machine}",
            corrected=with_disks(vm, scsi, queues=min(count, 64)) if scsi else None,
            unmeasurable="A copy has the newest machine type, and so the queues already.",
        )


def _is_librbd(disk: DefinedDisk, facts: HostFacts) -> bool:
    """Only a Proxmox node can tell the kinds of its storages. Otherwise the name must do."""
    if not disk.storage:
        return disk.protocol == "rbd"
    known = facts.probe(STORAGES, None).value or ""
    own = re.search(rf"^(\w+): {re.escape(disk.storage)}\s*$((?:\n[ \t].*)*)", known, re.MULTILINE)
    if own:
        return own[1] == "rbd" and not re.search(r"\bkrbd(\s+1)?\s*$", own[2], re.MULTILINE)
    return not disk.is_local and bool(re.search(r"ceph|(?<!k)rbd", disk.storage, re.IGNORECASE))


def _caches(vm: Definition, facts: HostFacts) -> Iterator[Advice]:
    on_ceph = {disk.name for disk in vm.disks if _is_librbd(disk, facts)}
    others = [disk for disk in vm.disks if disk.name not in on_ceph]
    unsafe = [disk for disk in vm.disks if disk.cache == "unsafe"]
    for advice in of_devices(
        "unsafe-cache",
        unsafe,
        ("medium", 0),
        "The flushes of {} are ignored, so a crash of the host loses writes.",
        "Use the cache mode none, unless its data can be lost. That may well be slower.",
    ):
        yield replace(advice, corrected=with_disks(vm, unsafe, cache="none"), unmeasurable=IN_RAM)
    yield from of_devices(
        "write-through",
        [disk for disk in others if disk.cache in ("writethrough", "directsync")],
        ("medium", 0.75),
        "Each write to {} is flushed to the storage, whether or not the guest asks for that.",
        "Use the cache mode none. It passes the guest's own flushes on, so it is safe for any"
        " system that sends them.",
        cache="none",
    )
    cached = [disk for disk in others if disk.is_local and disk.cache == "writeback"]
    for advice in of_devices(
        "host-cache",
        cached,
        ("low", 0.6),
        "The data of {} is cached twice, by the guest and by the host.",
        "Try the cache mode none. That steadies latency, and can slow reads that the host's RAM"
        " answers now.",
    ):
        yield replace(advice, corrected=with_disks(vm, cached, cache="none"), unmeasurable=IN_RAM)
    uncached = [d for d in vm.disks if d.name in on_ceph and d.cache not in ("writeback", "unsafe")]
    for advice in of_devices(
        "rbd-uncached",
        uncached,
        ("medium", 0.7),
        "The cache mode of {} keeps librbd from caching writes, so each waits for the cluster.",
        "Measure the cache mode writeback. It honours the guest's flushes.",
    ):
        # QEMU refuses native AIO with a cache, even where it wouldn't use it.
        corrected = with_disks(vm, uncached, cache="writeback", aio=None)
        reason = "A copy of the VM has scratch files for disks, unless a site puts them on Ceph."
        yield replace(advice, corrected=corrected, unmeasurable=reason)


def _aio(vm: Definition, facts: HostFacts) -> Iterator[Advice]:
    """Native AIO blocks its thread while a file grows, so it is only for block devices."""
    direct = [disk for disk in vm.disks if disk.cache in ("none", "directsync")]
    threaded = [disk for disk in direct if disk.aio == "threads" and not _is_librbd(disk, facts)]
    has_ring = (
        "rhel" not in (vm.machine or "") and facts.probe(IO_URING_DISABLED, None).value != "2"
    )
    modes: dict[str, str | None] = {}
    remedies = []
    for disk in threaded:
        if disk.storage:
            modes[disk.name] = None
            remedies.append("Remove `aio`, so that Proxmox chooses what suits the storage.")
        elif disk.is_device:
            modes[disk.name] = "native"
            remedies.append("Use native AIO for a block device.")
        elif has_ring:
            modes[disk.name] = "io_uring"
            remedies.append("Use io_uring for a file.")
    text = "QEMU hands each request of {} to a pool of threads."
    chosen = [disk for disk in threaded if disk.name in modes]
    remedy = " ".join(dict.fromkeys(remedies))
    for advice in of_devices("aio-threads", chosen, ("low", 0.7), text, remedy):
        yield replace(advice, change={f"guests.vm.disks.{n}.aio": aio for n, aio in modes.items()})
    stalling = [disk for disk in direct if disk.aio == "native" and _may_grow(disk)]
    yield from of_devices(
        "native-aio",
        stalling,
        ("low", 0.8),
        "Native AIO stalls all the requests of {} whenever that qcow2 file has to grow.",
        f"Use {'io_uring' if has_ring else 'threads'}, unless the file is fully preallocated.",
        aio="io_uring" if has_ring else "threads",
    )


def _may_grow(disk: DefinedDisk) -> bool:
    return disk.is_local and not disk.is_device and disk.format == "qcow2"
