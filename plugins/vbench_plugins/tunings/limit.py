"""Limits on what a guest may use of its host."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Annotated, Any, TypeVar

from pydantic import Field

from vbench.api import (
    BitRate,
    ByteRate,
    Count,
    CpuLimits,
    DiskLimits,
    DiskSpec,
    Draft,
    Fraction,
    GuestSpec,
    HostFacts,
    InputError,
    Knob,
    NicSpec,
    Params,
    Strings,
    TrialSpec,
    Tuning,
    TuningContext,
    Unavailable,
    choose_from,
    format_rate,
)
from vbench_plugins.hypervisors.libvirt.daemon import may_have_cgroups
from vbench_plugins.hypervisors.proxmox.node import is_node

Device = TypeVar("Device", DiskSpec, NicSpec)
# The parameter for each field of `CpuLimits`.
CPU_KEYS = {
    "vcpu": "cpu",
    "total": "total_cpu",
    "emulator": "emulator_cpu",
    "iothread": "iothread_cpu",
}
# The kernel's least quota is a hundredth of its usual period.
LEAST_SHARE = 0.01
# libvirt takes whole kB/s.
LEAST_BITS = 8000
SHAPING = Knob.command(
    ["sh", "-c", "command -v tc && modprobe -qna sch_htb sch_sfq sch_ingress cls_u32 act_police"]
)


Iops = Annotated[Count, Field(ge=1, le=10**9)]
Share = Annotated[Fraction, Field(ge=LEAST_SHARE, le=1)]
NetworkRate = Annotated[BitRate, Field(ge=LEAST_BITS, le=10**13)]


class LimitParams(Params):
    iops: Iops | None = None
    """Requests a second, for each disk."""
    read_iops: Iops | None = None
    """In place of `iops`, for reads alone."""
    write_iops: Iops | None = None
    """In place of `iops`, for writes alone."""
    bandwidth: ByteRate | None = None
    """Data a second for each disk, such as "50MB/s". An MB is a million bytes, and a MiB 2^20."""
    read_bandwidth: ByteRate | None = None
    """In place of `bandwidth`, for reads alone."""
    write_bandwidth: ByteRate | None = None
    """In place of `bandwidth`, for writes alone."""
    disks: Strings = ()
    """The disks that are limited. By default, every test disk."""
    network: NetworkRate | None = None
    """For each NIC in each direction, such as "1Gbit/s"."""
    inbound: NetworkRate | None = None
    """In place of `network`, for what the guest receives."""
    outbound: NetworkRate | None = None
    """In place of `network`, for what the guest sends."""
    nics: Strings = ()
    """The NICs that are limited. By default, all."""
    cpu: Share | None = None
    """The share of its time for which each vCPU may run, such as "50%"."""
    total_cpu: Annotated[Fraction, Field(ge=LEAST_SHARE, le=4096)] | None = None
    """CPU time for all the guest's threads together. "150%" is one and a half CPUs."""
    emulator_cpu: Annotated[Fraction, Field(ge=LEAST_SHARE, le=4096)] | None = None
    """CPU time for QEMU's own threads."""
    iothread_cpu: Share | None = None
    """The share of its time for which each IOThread may run."""


class UsageLimit(Tuning[LimitParams]):
    """Limits a guest's CPU time, its disks' IOPS and bandwidth, and its NICs' rate."""

    name = "limit"
    params = LimitParams
    # After `iothread`, whose threads it may limit.
    order = 55

    def apply(self, trial: TrialSpec, params: LimitParams, context: TuningContext) -> TrialSpec:
        values = params.model_dump(exclude_none=True)
        of_disks = {key: values[key] for key in vars(DiskLimits()) if key in values}
        of_cpu = {role: values[key] for role, key in CPU_KEYS.items() if key in values}
        rates = {way: values.get(way, params.network) for way in ("inbound", "outbound")}
        of_nics = {way: round(bits / 8) for way, bits in rates.items() if bits}
        if not (of_disks or of_cpu or of_nics):
            raise InputError("nothing to limit", "Give `cpu`, `iops`, `bandwidth` or `network`.")
        guests = context.guest_specs(trial)
        lacking = {
            "test disk": of_disks and not any(guest.disks for guest in guests),
            "NIC": of_nics and not any(guest.nics for guest in guests),
        }
        absent = [kind for kind, is_absent in lacking.items() if is_absent]
        if len(absent) == sum(map(bool, (of_disks, of_nics, of_cpu))):
            raise InputError(f"these guests have no {' and no '.join(absent)}", "Add one to limit.")
        for kind in absent:
            trial = trial.with_note(f"The limit on a {kind} has no effect, since there is none.")
        for guest in guests:
            if of_nics and guest.nics and not _can_shape(context.facts[guest.host]):
                hint = "It takes tc, and the kernel's modules sch_htb, cls_u32 and act_police."
                raise Unavailable(f"{guest.host} can't limit a NIC's rate", hint)
            limited = replace(
                guest,
                disks=_limited(guest, "disks", guest.disks, params.disks, of_disks),
                nics=_limited(guest, "nics", guest.nics, params.nics, of_nics),
                cpu_limits=replace(guest.cpu_limits, **of_cpu),
            )
            _refuse_nonsense(limited)
            trial = trial.with_guests(limited)
        return trial

    def add_to_draft(self, draft: Draft) -> None:
        """Each device has a table of its own, so that a remedy can take its limit away."""
        vm = draft.vm
        for disk in (disk for disk in vm.disks if disk.limits and disk.name in draft.disks):
            table = {
                key: value if "iops" in key else format_rate(max(value, 4096))
                for key, value in vars(disk.limits).items()
                if value
            }
            draft.tunings[f"limit-{disk.name}"] = {"use": self.name, "disks": [disk.name], **table}
        for nic in (nic for nic in vm.nics if nic.limits and nic.name in draft.nics):
            if not _can_shape(draft.facts):
                draft.left_out.append(f"the limit of {nic.name}, which this host can't apply")
                continue
            table = {
                way: f"{max(8 * rate, LEAST_BITS) / 10**6:.12g}Mbit/s"
                for way, rate in vars(nic.limits).items()
                if rate
            }
            draft.tunings[f"limit-{nic.name}"] = {"use": self.name, "nics": [nic.name], **table}
        if vm.cpu_limits and not (is_node(draft.facts) or may_have_cgroups(draft.facts)):
            draft.left_out.append("its limit on CPU time, which takes root and a system's libvirt")
        elif table := _cpu_table(vm.cpu_limits, draft):
            draft.tunings[self.name] = table


def _cpu_table(limits: CpuLimits, draft: Draft) -> dict[str, Any]:
    has_iothread = any("iothreads" in disk for disk in draft.disks.values())
    return {
        CPU_KEYS[role]: f"{max(share, LEAST_SHARE) * 100:.5g}%"
        for role, share in vars(limits).items()
        if share and (role != "iothread" or has_iothread)
    }


def _can_shape(facts: HostFacts) -> bool:
    return not facts.probe(SHAPING, None).error


def _limited(
    guest: GuestSpec,
    key: str,
    devices: Mapping[str, Device],
    chosen: Sequence[str],
    limits: Mapping[str, int],
) -> dict[str, Device]:
    kind = "test disk" if key == "disks" else "NIC"
    if chosen and not limits:
        raise InputError(f"it gives no limit for a {kind}", "Give one, or remove this.", (key,))
    limited = dict(devices)
    for name in chosen or devices:
        if name not in devices:
            message = f"{guest.name} has no {kind} `{name}`"
            raise InputError(message, choose_from(name, devices), (key,))
        own: Any = replace(devices[name].limits, **limits)
        limited[name] = replace(devices[name], limits=own)
    return limited


def _refuse_nonsense(guest: GuestSpec) -> None:
    for limits in (vars(disk.limits) for disk in guest.disks.values()):
        for total in ("iops", "bandwidth"):
            if limits[total] and (limits[f"read_{total}"] or limits[f"write_{total}"]):
                message = f"QEMU can't limit a disk's {total} both in total and by direction"
                raise InputError(message, f"Give `{total}`, or those of reads and writes.")
    if guest.cpu_limits.iothread and not any(disk.iothreads for disk in guest.disks.values()):
        raise InputError(f"{guest.name} has no IOThread", "Give a disk one.", ("iothread_cpu",))
