"""A host's other QEMUs and kernels."""

from dataclasses import replace

from vbench.model.errors import InputError, Unavailable
from vbench.model.settings.kinds import ANY, STACK_ARGUMENT, Boot, Observation
from vbench.model.settings.knob import Knob
from vbench.model.spec.trial import TrialSpec
from vbench.plan.context import Resolution
from vbench.plan.machines import layout
from vbench.plan.tunings import check_on_hosts
from vbench.scenario.site import Stack

RELEASE = Knob.file("/proc/sys/kernel/osrelease")


def use_stacks(trial: TrialSpec, resolution: Resolution) -> TrialSpec:
    for host, table in layout.hosts_of(resolution.cell.file).items():
        stacks, key = resolution.site.host(host).stacks, ("hosts", host, "stack")
        # Read in every variant, the baseline too, so that the results name what really ran.
        if any(stack.kernel for stack in stacks.values()):
            trial = trial.with_settings(Observation("kernel", host, RELEASE, ANY))
        if any(stack.qemu for stack in stacks.values()):
            version = Knob.hypervisor("version")
            guests = [guest.name for guest in trial.guests.values() if guest.host == host]
            trial = trial.with_settings(*(Observation("QEMU", g, version, ANY) for g in guests))
        if table.stack is None:
            continue
        try:
            if table.stack not in stacks:
                hint = f"In a site file, give {host} stacks.{table.stack}.qemu or .kernel."
                raise Unavailable(f"the site has no stack `{table.stack}` on {host}", hint)
            trial = _use(trial, host, table.stack, stacks[table.stack], resolution)
        except Unavailable as error:
            resolution.go_without("stack", error, key)
    return trial


def _use(trial: TrialSpec, host: str, name: str, stack: Stack, resolution: Resolution) -> TrialSpec:
    for path in filter(None, (stack.qemu, stack.kernel, stack.initrd)):
        if resolution.facts[host].probe(Knob.command(["ls", "-L", path]), None).error:
            place = resolution.site.where("hosts", host, "stacks", name)
            raise InputError(
                f"{host} has no {path} ({place})", "Check it.", ("hosts", host, "stack")
            )
    if stack.qemu:
        own = (guest for guest in trial.guests.values() if guest.host == host)
        trial = trial.with_guests(*(replace(guest, emulator=stack.qemu) for guest in own))
    if stack.kernel:
        boot = Boot(f"the kernel {stack.kernel}", host, STACK_ARGUMENT + name)
        check_on_hosts(f"the stack `{name}`", [boot], trial, resolution)
        trial = trial.with_settings(boot)
    return trial
