"""Host CPUs for a guest's threads."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, Self

from pydantic import model_validator

from vbench.api import (
    CpuRef,
    CpuSet,
    Draft,
    GuestSpec,
    HostFacts,
    InputError,
    Knob,
    Observation,
    Params,
    Seat,
    TrialSpec,
    Tuning,
    TuningContext,
    Unavailable,
    Value,
    cpu_value,
    format_cpu_list,
)
from vbench_plugins.hypervisors.qemu.threads import may_use_vhost


class PinParams(Params):
    vcpus: CpuRef | None = None
    """A CPU set or CPU numbers, whole cores first. With no parameter at all, vbench derives all."""
    iothread: CpuRef | None = None
    """Where IOThreads may run."""
    emulator: CpuRef | None = None
    """Where QEMU's other threads may run."""
    each_vcpu: list[CpuRef] | None = None
    """In place of `vcpus`: for each vCPU in order, the CPU or CPUs where it may run."""
    rest: CpuRef | None = None
    """Where the threads may run that none of the other parameters pins."""

    @model_validator(mode="after")
    def _one_way(self) -> Self:
        if self.vcpus is not None and self.each_vcpu is not None:
            raise ValueError("`vcpus` and `each_vcpu` both pin the vCPUs; keep one")
        return self


def pin_threads(
    trial: TrialSpec, guest: GuestSpec, pins: dict[str, tuple[int, ...]], facts: HostFacts
) -> TrialSpec:
    """Has the hypervisor pin the threads, and the host's kernel confirm it."""
    proofs = (
        Observation(
            f"affinity of {role.replace(':', ' ')}",
            guest.name,
            Knob.threads(role),
            cpu_value(cpus),
        )
        for role, cpus in pins.items()
    )
    trial = trial.with_guests(replace(guest, pins={**guest.pins, **pins})).with_settings(*proofs)
    if "emulator" in pins:
        trial = _confine_vhost(trial, guest, pins["emulator"], facts)
    return trial


def _confine_vhost(
    trial: TrialSpec, guest: GuestSpec, cpus: tuple[int, ...], facts: HostFacts
) -> TrialSpec:
    """Its workers go with the emulator's threads. Before Linux 6.4 they don't by themselves."""
    if not may_use_vhost(guest, facts):
        return trial
    # QEMU may be serving the NICs itself.
    knob = Knob({**Knob.threads("vhost").spec, "optional": True})
    return trial.with_settings(Value("affinity of vhost", guest.name, knob, cpu_value(cpus)))


class Pin(Tuning[PinParams]):
    """Pins a guest's vCPUs, IOThreads and emulator threads to host CPUs."""

    name = "pin"
    params = PinParams
    order = 70

    def apply(self, trial: TrialSpec, params: PinParams, context: TuningContext) -> TrialSpec:
        guests = context.guest_specs(trial)
        if not params.model_dump(exclude_none=True):
            for guest in guests:
                derived = _derived(guest, context.seat(guest.name), context.facts[guest.host])
                trial = pin_threads(trial, guest, derived, context.facts[guest.host])
            return trial
        for host in context.hosts:
            local = [guest for guest in guests if guest.host == host]
            sets = _look_up(params, host, context) if local else {}
            supply = _supply(sets.pop("vcpus"), local) if "vcpus" in sets else iter(())
            for guest in local:
                if params.iothread and not any(disk.iothreads for disk in guest.disks.values()):
                    hint = "Add the tuning `iothread` to this variant."
                    raise InputError(f"{guest.name} has no IOThread", hint, ("iothread",))
                taken = itertools.islice(supply, guest.vcpus)
                pins: dict[str, tuple[int, ...]] = {f"vcpu:{n}": (c,) for n, c in enumerate(taken)}
                pins |= _each_vcpu(params, guest, context)
                pins |= {role: tuple(sorted(cpus.cpus)) for role, cpus in sets.items()}
                rest = pins.pop("rest", None)
                trial = pin_threads(trial, guest, pins, context.facts[host])
                if rest:
                    trial = _confine(trial, trial.guests[guest.name], rest, context.facts[host])
        return trial

    def add_to_draft(self, draft: Draft) -> None:
        vm, host_cpus = draft.vm, draft.facts.cpus
        if missing := {cpu for cpus in vm.pins.values() for cpu in cpus} - set(host_cpus):
            draft.left_out.append(f"its pins, since the host has no CPU {format_cpu_list(missing)}")
            return
        pin: dict[str, Any] = {}
        if any(role.startswith("vcpu") for role in vm.pins):
            each = [cpus or host_cpus for cpus in vm.vcpu_cpus()]
            pin["each_vcpu"] = [one[0] if len(one) == 1 else format_cpu_list(one) for one in each]
        has_iothread = any("iothreads" in disk for disk in draft.disks.values())
        for role, key in (("emulator", "emulator"), ("iothread", "iothread"), ("all", "rest")):
            if role in vm.pins and (role != "iothread" or has_iothread):
                pin[key] = format_cpu_list(vm.pins[role])
        if pin:
            draft.tunings[self.name] = pin


def _derived(guest: GuestSpec, seat: Seat, facts: HostFacts) -> dict[str, tuple[int, ...]]:
    pins: dict[str, tuple[int, ...]] = {f"vcpu:{n}": (cpu,) for n, cpu in enumerate(seat.vcpus)}
    if facts.guests_are_processes:
        pins["emulator"] = seat.emulator
    if any(disk.iothreads for disk in guest.disks.values()):
        pins["iothread"] = seat.iothread
    return pins


def _look_up(params: PinParams, host: str, context: TuningContext) -> dict[str, CpuSet]:
    sets = {}
    for role, reference in params.model_dump(exclude_none=True, exclude={"each_vcpu"}).items():
        try:
            sets[role] = context.cpus(reference, host)
        except Unavailable:
            raise
        except InputError as error:
            raise error.under(role) from None
    return sets


def _each_vcpu(
    params: PinParams, guest: GuestSpec, context: TuningContext
) -> dict[str, tuple[int, ...]]:
    if params.each_vcpu is None:
        return {}
    if len(params.each_vcpu) != guest.vcpus:
        message = f"{len(params.each_vcpu)} entries for {guest.vcpus} vCPUs"
        raise InputError(message, "Give one for each.", ("each_vcpu",))
    return {
        f"vcpu:{number}": tuple(sorted(context.cpus(reference, guest.host).cpus))
        for number, reference in enumerate(params.each_vcpu)
    }


def _confine(
    trial: TrialSpec, guest: GuestSpec, cpus: tuple[int, ...], facts: HostFacts
) -> TrialSpec:
    """Keeps those of its threads that have no pin on these CPUs."""
    first_threads = {"vcpu": "vcpu:0", "emulator": "emulator"}
    roles = [role for role, thread in first_threads.items() if thread not in guest.pins]
    proofs = (
        Observation(f"affinity of {role}", guest.name, Knob.threads(role), cpu_value(cpus))
        for role in roles
    )
    trial = trial.with_guests(replace(guest, pins={**guest.pins, "all": cpus})).with_settings(
        *proofs
    )
    return _confine_vhost(trial, guest, cpus, facts) if "emulator" in roles else trial


def _supply(cpus: CpuSet, guests: Sequence[GuestSpec]) -> Iterator[int]:
    wanted = sum(guest.vcpus for guest in guests)
    if wanted > len(cpus.cpus) and not cpus.shared:
        hint = "Give the set more cores, or set `share = true` on it."
        raise InputError(f"{wanted} vCPUs don't fit on {len(cpus.cpus)} CPUs", hint, ("vcpus",))
    return itertools.cycle(cpus.cpus)


class ReserveParams(Params):
    cpus: CpuRef
    """A CPU set or CPU numbers, on the hosts of the guests in `on`."""


class Reserve(Tuning[ReserveParams]):
    """Keeps vbench's other guests off some CPUs. The host's own threads may still run there."""

    name = "reserve"
    params = ReserveParams
    order = 80

    def apply(self, trial: TrialSpec, params: ReserveParams, context: TuningContext) -> TrialSpec:
        # By machine, since roles that are namespaces have the same CPUs.
        def machine(host: str) -> str:
            return context.facts[host].machine or host

        reserved: dict[str, set[int]] = {}
        for owner in context.guest_specs(trial):
            reserved.setdefault(machine(owner.host), set()).update(
                context.cpus(params.cpus, owner.host).cpus
            )
        for guest in trial.guests.values():
            taken = reserved.get(machine(guest.host))
            if not taken or guest.name in context.guests:
                continue
            if any(taken.intersection(cpus) for role, cpus in guest.pins.items() if role != "all"):
                raise InputError(f"{guest.name} is pinned to a reserved CPU", "Pin it elsewhere.")
            rest = tuple(cpu for cpu in context.facts[guest.host].cpus if cpu not in taken)
            if not rest:
                raise Unavailable(f"no CPU of {guest.host} would be left for {guest.name}")
            # libvirt lets an unpinned guest run anywhere, so each is confined to the rest.
            trial = _confine(trial, guest, rest, context.facts[guest.host])
        return trial
