"""Room for native AIO on a host. A QEMU that finds none falls back to its threads."""

from collections.abc import Iterator, Sequence

from vbench.api import GuestSpec, HostFacts, Knob, Value

LIMIT, IN_USE = Knob.file("/proc/sys/fs/aio-max-nr"), Knob.file("/proc/sys/fs/aio-nr")
EVENTS_OF_A_RING = 1024
# What libvirt's own sysctl file sets, where that is installed.
AMPLE = 1 << 20


def _rings(guest: GuestSpec) -> int:
    """One for QEMU's main loop, which opens the disks, and one for each of their IOThreads."""
    native = [disk for disk in guest.disks.values() if disk.aio == "native"]
    return 1 + sum(disk.iothreads for disk in native) if native else 0


def room_for_aio(guests: Sequence[GuestSpec], facts: HostFacts) -> Iterator[Value]:
    """A higher limit, if the guests need one."""
    needed = EVENTS_OF_A_RING * sum(map(_rings, guests))
    if not needed:
        return
    limit, in_use = (facts.probe(knob, None).value for knob in (LIMIT, IN_USE))
    if limit and in_use and int(in_use) + needed > int(limit):
        ample = max(AMPLE, int(limit) + 2 * needed)
        yield Value("fs.aio-max-nr", guests[0].host, LIMIT, str(ample), auxiliary=True)
