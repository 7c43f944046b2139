"""What else the host may do with a guest's memory."""

from typing import Annotated

from pydantic import Field

from vbench.api import (
    Count,
    Draft,
    InputError,
    Knob,
    Observation,
    Params,
    TrialSpec,
    Tuning,
    TuningContext,
    Unavailable,
)


class MemoryParams(Params):
    locked: bool = False
    """The host never swaps it out."""
    shared: bool = True
    """The host may merge its pages with others."""
    balloon: bool = True
    """The guest has a balloon device."""


class Memory(Tuning[MemoryParams]):
    """Locks a guest's memory, keeps its pages from being merged, or takes its balloon away."""

    name = "memory"
    params = MemoryParams

    def apply(self, trial: TrialSpec, params: MemoryParams, context: TuningContext) -> TrialSpec:
        for guest in context.guest_specs(trial):
            name = guest.name
            if params.locked:
                limit = Knob.command(["sh", "-c", "ulimit -l unlimited && echo lifted"])
                if context.facts[guest.host].probe(limit, None).error:
                    hint = "It takes root, and in a container CAP_SYS_RESOURCE."
                    raise Unavailable(f"{guest.host} won't lift its limit on locked memory", hint)
                guest = guest.with_ram(locked=True)
                knob = Knob.hypervisor("memory.locked")
                trial = trial.with_settings(Observation("memory is locked", name, knob, "yes"))
            if not params.shared:
                guest, knob = guest.with_ram(mergeable=False), Knob.hypervisor("memory.mergeable")
                trial = trial.with_settings(Observation("memory may be merged", name, knob, "no"))
            if not params.balloon:
                guest = guest.with_ram(balloon=False)
                knob = Knob.command(
                    ["sh", "-c", "cat /sys/bus/virtio/devices/*/device | grep -c 0x0005 || :"]
                )
                trial = trial.with_settings(Observation("balloon devices", name, knob, "0"))
            trial = trial.with_guests(guest)
        return trial

    def add_to_draft(self, draft: Draft) -> None:
        vm = draft.vm
        if vm.locked or not vm.mergeable or not vm.balloon:
            table = {"locked": vm.locked, "shared": vm.mergeable, "balloon": vm.balloon}
            draft.tunings[self.name] = table


class SevParams(Params):
    policy: Annotated[Count, Field(ge=0, lt=1 << 32)] = 0x0003
    """The launch policy's bits. By default, no debugging and no sharing of keys."""


class Sev(Tuning[SevParams]):
    """Encrypts a guest's memory with AMD SEV."""

    name = "sev"
    params = SevParams

    def apply(self, trial: TrialSpec, params: SevParams, context: TuningContext) -> TrialSpec:
        for guest in context.guest_specs(trial):
            facts = context.facts[guest.host]
            if guest.arch:
                raise Unavailable(f"SEV needs KVM, {guest.why_emulated()}")
            probe = facts.probe(Knob.file("/sys/module/kvm_amd/parameters/sev"), None)
            if facts.architecture != "x86_64" or (probe.known and probe.value not in ("1", "Y")):
                hint = "It takes an AMD EPYC, SEV on in the firmware, and kvm_amd.sev=1."
                raise Unavailable(f"KVM on {guest.host} has no SEV", hint)
            if guest.firmware != "uefi":
                hint = (
                    f'Set guests.{guest.group}.firmware = "uefi", so that the baseline has it too.'
                )
                raise InputError("SEV needs UEFI", hint)
            proof = Observation("SEV", guest.name, Knob.hypervisor("memory.sev"), "on")
            trial = trial.with_guests(guest.with_ram(sev=params.policy)).with_settings(proof)
        return trial

    def add_to_draft(self, draft: Draft) -> None:
        if draft.vm.sev is None:
            return
        if "firmware" in draft.guest:
            draft.tunings[self.name] = {"policy": draft.vm.sev}
        else:
            draft.left_out.append("SEV, which needs UEFI")
