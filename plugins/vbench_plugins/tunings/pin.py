"""Host CPUs for a guest's threads."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import replace

from vbench.api import (
    CpuRef,
    CpuSet,
    GuestSpec,
    InputError,
    Knob,
    Observation,
    Params,
    TrialSpec,
    Tuning,
    TuningContext,
    Unavailable,
    cpu_value,
)


class PinParams(Params):
    vcpus: CpuRef | None = None
    """A CPU set or CPU numbers. Each vCPU gets one CPU, whole cores first."""
    iothread: CpuRef | None = None
    """Where IOThreads may run."""
    emulator: CpuRef | None = None
    """Where QEMU's other threads may run."""


def pin_threads(trial: TrialSpec, guest: GuestSpec, pins: dict[str, tuple[int, ...]]) -> TrialSpec:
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
    return trial.with_guests(replace(guest, pins={**guest.pins, **pins})).with_settings(*proofs)


class Pin(Tuning[PinParams]):
    """Pins a guest's vCPUs, IOThreads and emulator threads to host CPUs."""

    name = "pin"
    params = PinParams
    order = 70

    def apply(self, trial: TrialSpec, params: PinParams, context: TuningContext) -> TrialSpec:
        if not params.model_dump(exclude_none=True):
            raise InputError("nothing to pin", "Set `vcpus`, `iothread` or `emulator`.")
        guests = context.guest_specs(trial)
        for host in context.hosts:
            local = [guest for guest in guests if guest.host == host]
            sets = _look_up(params, host, context) if local else {}
            supply = _supply(sets.pop("vcpus"), local) if "vcpus" in sets else iter(())
            for guest in local:
                if params.iothread and not any(disk.iothread for disk in guest.disks.values()):
                    hint = "Add the tuning `iothread` to this variant."
                    raise InputError(f"{guest.name} has no IOThread", hint, ("iothread",))
                taken = itertools.islice(supply, guest.vcpus)
                pins: dict[str, tuple[int, ...]] = {f"vcpu:{n}": (c,) for n, c in enumerate(taken)}
                pins |= {role: tuple(sorted(cpus.cpus)) for role, cpus in sets.items()}
                trial = pin_threads(trial, guest, pins)
        return trial


def _look_up(params: PinParams, host: str, context: TuningContext) -> dict[str, CpuSet]:
    sets = {}
    for role, reference in params.model_dump(exclude_none=True).items():
        try:
            sets[role] = context.cpus(reference, host)
        except Unavailable:
            raise
        except InputError as error:
            raise error.under(role) from None
    return sets


def _supply(cpus: CpuSet, guests: Sequence[GuestSpec]) -> Iterator[int]:
    wanted = sum(guest.vcpus for guest in guests)
    if wanted > len(cpus.cpus) and not cpus.shared:
        hint = "Give the set more cores, or set `share = true` on it."
        raise InputError(f"{wanted} vCPUs don't fit on {len(cpus.cpus)} CPUs", hint, ("vcpus",))
    return itertools.cycle(cpus.cpus)
