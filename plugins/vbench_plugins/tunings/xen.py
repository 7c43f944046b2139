"""What Xen's dom0 is given."""

import itertools
from collections.abc import Iterator
from typing import Annotated

from pydantic import Field

from vbench.api import (
    Count,
    CpuRef,
    HostFacts,
    InputError,
    Knob,
    Observation,
    Params,
    Size,
    TrialSpec,
    Tuning,
    TuningContext,
    Unavailable,
    Value,
)

COMMAND_LINE = ["xl", "info", "xen_commandline"]
GOVERNOR = Knob.command(
    ["xenpm", "get-cpufreq-para", "0"],
    r"current_governor\s*:\s*(\S+)",
    ["xenpm", "set-scaling-governor", "{}"],
)


class Dom0Params(Params):
    memory: Size | None = None
    """The fixed memory that Xen must have been booted to give it."""
    vcpus: Annotated[Count, Field(ge=1)] | None = None
    """The vCPUs that Xen must have been booted to give it."""
    cpus: CpuRef | None = None
    """A CPU set or CPU numbers to pin its vCPUs to, one each. It needs `vcpus`."""
    governor: Annotated[str, Field(pattern=r"^\w+$")] | None = None
    """Xen's own frequency governor."""


class XenDom0(Tuning[Dom0Params]):
    """Requires dom0's memory and vCPUs, pins those, and sets Xen's frequency governor."""

    name = "xen-dom0"
    params = Dom0Params

    def apply(self, trial: TrialSpec, params: Dom0Params, context: TuningContext) -> TrialSpec:
        if params.cpus and not params.vcpus:
            raise InputError("it needs `vcpus`", "Say how many dom0 has.", ("cpus",))
        for host in context.hosts:
            facts = context.facts[host]
            if facts.guests_are_processes:
                raise Unavailable(f"{host} is not a Xen host", 'Set its hypervisor = "xen".')
            if error := facts.probe(Knob.command(COMMAND_LINE), None).error:
                raise Unavailable(f"Xen doesn't answer on {host}: {error}", "Boot it into Xen.")
            trial = trial.with_settings(*_booted(host, params, facts))
            if params.cpus:
                cpus = itertools.cycle(
                    cpu for core in context.cpus(params.cpus, host).cores for cpu in core
                )
                for vcpu in map(str, range(params.vcpus or 0)):
                    read, write = ["xl", "vcpu-list", "0"], ["xl", "vcpu-pin", "0", vcpu, "{}"]
                    knob = Knob.command(read, rf"^\S+ +0 +{vcpu} .* (\S+) / \S+$", write)
                    trial = trial.with_settings(
                        Value(f"dom0's vCPU {vcpu}", host, knob, str(next(cpus)))
                    )
            if params.governor:
                trial = trial.with_settings(
                    Value("Xen's governor", host, GOVERNOR, params.governor)
                )
        return trial


def _booted(host: str, params: Dom0Params, facts: HostFacts) -> Iterator[Observation]:
    """Xen reads these only when it starts, and vbench never touches a boot loader."""
    size = f"{(params.memory or 0) >> 20}M"
    wanted = {"dom0_mem": params.memory and f"{size},max:{size}", "dom0_max_vcpus": params.vcpus}
    for name, value in wanted.items():
        knob = Knob.command(COMMAND_LINE, rf"\b{name}=(\S+)")
        if value:
            probe = facts.probe(knob, None)
            if probe.known and probe.value != str(value):
                hint = f"Add {name}={value} to Xen's command line, and reboot."
                raise Unavailable(f"Xen on {host} has {name}={probe.value or 'nothing'}", hint)
            yield Observation(name, host, knob, str(value))
