"""A migration in virsh's terms, and what libvirt can't migrate."""

import re
from collections.abc import Iterator

from vbench.api import GuestSpec, HostFacts, Knob, MigrationSpec
from vbench_plugins.hypervisors.libvirt.daemon import SYSTEM, virsh
from vbench_plugins.hypervisors.libvirt.versions import lacking

BITS_IN_A_MEBIBYTE = 8 << 20
USERFAULTFD_FOR_ALL = Knob.file("/proc/sys/vm/unprivileged_userfaultfd")
USERFAULTFD_DEVICE = Knob.file("/sys/class/misc/userfaultfd/dev")
SYSTEM_CAPABILITIES = Knob.command(virsh(SYSTEM, "capabilities"), r"(?s).+")


def longest_pause(spec: MigrationSpec) -> int | None:
    """In milliseconds. For post-copy it is the least, or pre-copy could finish the job first."""
    if spec.post_copy:
        return 1
    return round(spec.max_downtime * 1000) if spec.max_downtime else None


def virsh_options(spec: MigrationSpec) -> list[str]:
    """Those that the tunings decide."""
    options = ["--live"]
    if spec.channels:
        options += ["--parallel", "--parallel-connections", str(spec.channels)]
    if spec.compression:
        options += ["--compressed", "--comp-methods", spec.compression]
    if spec.auto_converge:
        options.append("--auto-converge")
    if spec.post_copy:
        options += ["--postcopy", "--postcopy-after-precopy"]
    if spec.bandwidth:
        mebibytes = str(max(1, round(spec.bandwidth / BITS_IN_A_MEBIBYTE)))
        options += ["--bandwidth", mebibytes]
        if spec.post_copy:
            options += ["--postcopy-bandwidth", mebibytes]
    return options


def unmigratable(guest: GuestSpec, spec: MigrationSpec, facts: HostFacts) -> Iterator[str]:
    obstacles = {
        "a device of its host": guest.has_host_devices,
        "a macvtap": any(nic.attach == "macvtap" for nic in guest.nics.values()),
        "an emulated NVMe disk": any(disk.bus == "nvme" for disk in guest.disks.values()),
        "SEV": guest.ram.sev is not None,
        "your own image": guest.login is not None,
    }
    yield from (f"the migration of a guest with {what}" for what, has in obstacles.items() if has)
    if spec.compression == "xbzrle" and spec.channels:
        yield "xbzrle together with multifd"
    if spec.compression in ("zlib", "zstd"):
        if not spec.channels:
            yield f"{spec.compression} without multifd, whose channels do the compressing"
        yield from lacking(f"a migration with {spec.compression}", (9, 4), (5, 0), guest, facts)
    if spec.channels:
        yield from lacking("multifd", (5, 2), (4, 0), guest, facts)
    if spec.channels and spec.post_copy:
        yield from lacking("post-copy together with multifd", (5, 2), (10, 1), guest, facts)
    if spec.post_copy and guest.host == spec.to and not _has_userfaultfd(guest, facts):
        yield (
            "post-copy, as its QEMU may not use userfaultfd. That takes Linux 6.1 with QEMU 8.0"
            " and libvirt 10.1, or else the sysctl vm.unprivileged_userfaultfd = 1"
        )


def _has_userfaultfd(guest: GuestSpec, facts: HostFacts) -> bool:
    """Whether the destination's QEMU may catch the faults on the pages that it still lacks."""
    # Before Linux 5.2 there is no such sysctl, and anyone may.
    if facts.isolated or facts.probe(USERFAULTFD_FOR_ALL, None).value != "0":
        return True
    # So may root, as whom QEMU runs under the daemon that vbench starts if the system has none.
    system = facts.probe(SYSTEM_CAPABILITIES, None).value
    if not system or re.search(r"<baselabel type='\w+'>\+0:", system):
        return True
    is_recent = not any(lacking("userfaultfd", (10, 1), (8, 0), guest, facts))
    return is_recent and bool(facts.probe(USERFAULTFD_DEVICE, None).value)
