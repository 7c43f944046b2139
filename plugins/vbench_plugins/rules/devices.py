"""Mistakes in a VM's disks and NICs."""

from collections.abc import Iterator, Sequence
from typing import Any

from vbench.api import Advice, DefinedDisk, DefinedNic, Rule, RuleContext

PARAVIRTUAL_BUSES = ("virtio", "scsi", "xen", "ibmvscsi")
PARAVIRTUAL_NICS = ("virtio", "netfront", "spapr-vlan")
# With fewer vCPUs, one queue is seldom what limits a guest.
MANY_VCPUS = 4
MOST_QUEUES = 8


def _advice(
    name: str, devices: Sequence[DefinedDisk | DefinedNic], text: str, remedy: str, **keys: Any
) -> Iterator[Advice]:
    """One finding for all the devices. In `text`, `{}` is their names."""
    if not devices:
        return
    table = "disks" if isinstance(devices[0], DefinedDisk) else "nics"
    quotes = (
        one.quote if one.quote.startswith(one.name) else f"{one.name}: {one.quote}"
        for one in devices
    )
    yield Advice(
        name,
        text.replace("{}", ", ".join(one.name for one in devices)),
        "; ".join(quotes),
        remedy,
        {f"guests.vm.{table}.{one.name}.{k}": v for one in devices for k, v in keys.items()},
    )


class DiskRule(Rule):
    """Emulated controllers, no IOThread, one queue, the host's cache, and aio by threads."""

    name = "disks"

    def examine(self, context: RuleContext) -> Iterator[Advice]:
        vm = context.vm
        yield from _advice(
            "emulated-disk",
            [disk for disk in vm.disks if disk.bus not in PARAVIRTUAL_BUSES],
            "QEMU emulates the controller of {}, which costs several exits for each request.",
            "Attach it to a virtio-scsi controller. The guest must have that driver.",
            bus="scsi",
        )
        virtio = [disk for disk in vm.disks if disk.bus in ("virtio", "scsi")]
        yield from _advice(
            "no-iothread",
            [disk for disk in virtio if not disk.iothreads],
            "No IOThread serves {}, so its I/O waits for QEMU's main loop.",
            "Give it an IOThread. On Proxmox, a SCSI disk needs virtio-scsi-single for that.",
            iothreads=1,
        )
        yield from _advice(
            "one-disk-queue",
            [disk for disk in virtio if disk.queues == 1 and vm.vcpus >= MANY_VCPUS],
            f"{vm.vcpus} vCPUs share the one queue of {{}}.",
            "Give it a queue for each vCPU.",
            queues=min(vm.vcpus, 256),
        )
        yield from _advice(
            "unsafe-cache",
            [disk for disk in vm.disks if disk.cache == "unsafe"],
            "The flushes of {} are ignored, so a crash of the host loses writes.",
            "Use the cache mode none, unless its data can be lost. That may well be slower.",
            cache="none",
        )
        local = [disk for disk in vm.disks if disk.is_local]
        yield from _advice(
            "host-cache",
            [disk for disk in local if disk.cache in ("writeback", "writethrough")],
            "The data of {} is cached twice, by the guest and by the host.",
            "Use the cache mode none.",
            cache="none",
        )
        yield from _advice(
            "aio-threads",
            [d for d in vm.disks if d.aio == "threads" and d.cache in ("none", "directsync")],
            "QEMU hands each request of {} to a pool of threads.",
            "Use native AIO, or io_uring.",
            aio="native",
        )


class NicRule(Rule):
    """Emulated NICs, one queue, no vhost-net, and hardware that could carry the traffic instead."""

    name = "nics"

    def examine(self, context: RuleContext) -> Iterator[Advice]:
        vm, known = context.vm, context.facts.nics or {}
        yield from _advice(
            "emulated-nic",
            [nic for nic in vm.nics if nic.model not in PARAVIRTUAL_NICS],
            "QEMU emulates {}, and copies each packet itself.",
            "Use the model virtio. The guest needs that driver, and may name the NIC anew.",
            model="virtio",
        )
        virtio = [nic for nic in vm.nics if nic.model == "virtio"]
        queues = min(vm.vcpus, MOST_QUEUES)
        yield from _advice(
            "one-nic-queue",
            [nic for nic in virtio if nic.queues == 1 and vm.vcpus >= MANY_VCPUS],
            f"One of {vm.vcpus} vCPUs handles all the packets of {{}}.",
            f"Give it {queues} queues, if the guest has many connections at once.",
            queues=queues,
        )
        yield from _advice(
            "no-vhost",
            [nic for nic in virtio if nic.vhost is False],
            "QEMU moves the packets of {}, where the host's kernel could.",
            "Use vhost-net.",
            vhost=True,
        )
        for nic in (nic for nic in vm.nics if nic.uplink in known):
            if functions := int(known[nic.uplink].details.get("sriov_totalvfs", 0)):
                yield Advice(
                    "shared-queue",
                    f"The host sorts the packets of {nic.name}, where {nic.uplink} could.",
                    f"it is a macvtap, and {nic.uplink} offers {functions} virtual functions",
                    "Give the guest a virtual function, if it need not migrate. The scenario"
                    " intel-vmdq measures that.",
                )
        if vm.architecture == "s390x" and vm.nics and not vm.host_devices:
            yield Advice(
                "no-ism",
                "Its traffic to other guests of this machine goes through TCP.",
                "it is an s390x guest, and is given no PCI device",
                "Pass an ISM device through, for SMC-D. The scenario ibm-smc-d measures that.",
            )
