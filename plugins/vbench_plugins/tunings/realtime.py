"""Real-time priority for a guest's vCPUs, and CPUs that nothing else runs on."""

import re
from dataclasses import replace
from typing import Annotated

from pydantic import Field

from vbench.api import (
    Caveat,
    Count,
    CpuRef,
    GuestSpec,
    HostFacts,
    InputError,
    Knob,
    Observation,
    Params,
    TrialSpec,
    Tuning,
    TuningContext,
    Unavailable,
    Value,
    format_cpu_list,
    parse_cpu_list,
    under,
)
from vbench_plugins.tunings.kernel import with_kernel_argument
from vbench_plugins.tunings.lockdown import first_of, refuse_if_locked_down

RT_RUNTIME = Knob.file("/proc/sys/kernel/sched_rt_runtime_us")
THROTTLED = (
    "The host lets real-time threads run for only {} µs of each second, so a vCPU that never sleeps"
    " is stopped for the rest. The tuning `unthrottle` ends that."
)
# Linux 6.12 put this in the place of the throttling, and it heeds no sysctl.
FAIR_SERVER = "/sys/kernel/debug/sched/fair_server/cpu{}/runtime"
SERVED = (
    "The host's fair server stops a real-time vCPU for up to {} ns of each second, when ordinary"
    " threads wait for its CPU. The tuning `unthrottle` ends that."
)
SERVED_UNSEEN = (
    "The host's fair server stops a real-time vCPU for up to 50 ms of each second, when ordinary"
    " threads wait for its CPU. vbench can't turn that off, since it can't open it in debugfs."
)
NEVER = "(?!)"
ISOLATED = Knob.file("/sys/devices/system/cpu/isolated")


class FifoParams(Params):
    priority: Annotated[Count, Field(ge=1, le=98)] = 1
    """The vCPU threads' priority on the host. With 1, the kernel's own real-time threads go
    first."""


class Fifo(Tuning[FifoParams]):
    """Runs a guest's vCPUs under SCHED_FIFO on the host. They must be pinned."""

    name = "fifo"
    params = FifoParams
    order = 85
    # A vCPU that never sleeps keeps the host's own work off its CPU.
    reaches_host = True

    def apply(self, trial: TrialSpec, params: FifoParams, context: TuningContext) -> TrialSpec:
        guests = context.guest_specs(trial)
        for guest in guests:
            if not all(f"vcpu:{number}" in guest.pins for number in range(guest.vcpus)):
                hint = "Add the tuning `pin`. Unpinned, they could stall any of the host's CPUs."
                raise InputError(f"the vCPUs of {guest.name} are not pinned", hint)
            neighbours = [other for other in guests if other.host == guest.host]
            _check_host(guest, neighbours, context.facts[guest.host])
            policy = Knob.threads("vcpu", "policy")
            trial = trial.with_guests(replace(guest, fifo_priority=params.priority)).with_settings(
                Value("the vCPUs' policy", guest.name, policy, f"fifo:{params.priority}"),
                *_throttling(guest, context.facts[guest.host]),
            )
        return trial


def _fair_servers(guest: GuestSpec, facts: HostFacts) -> dict[int, Knob]:
    """Those of its vCPUs' CPUs, if the host's kernel has any. An older one may have a backport."""
    servers = {cpu: first_of(FAIR_SERVER.format(cpu)) for cpu in sorted(guest.vcpu_pins())}
    version = tuple(map(int, re.findall(r"\d+", facts.environment.get("kernel", ""))[:2]))
    if version >= (6, 12) or facts.probe(servers[min(servers)], None).value:
        return servers
    return {}


def _throttling(guest: GuestSpec, facts: HostFacts) -> list[Caveat]:
    """The warnings of whichever way this kernel has to stop a real-time thread."""
    name, servers = "real-time throttling", _fair_servers(guest, facts)
    if not servers:
        return [Caveat(name, guest.host, RT_RUNTIME, "^-1$", THROTTLED)]
    if facts.probe(servers[min(servers)], None).error:
        return [Caveat(name, guest.host, RT_RUNTIME, NEVER, SERVED_UNSEEN)]
    return [Caveat(name, guest.host, knob, "^0$", SERVED) for knob in servers.values()]


class Unthrottle(Tuning[Params]):
    """Keeps the host's kernel from stopping real-time vCPUs for the sake of its other threads.

    It sets `kernel.sched_rt_runtime_us` to -1. From Linux 6.12 on, it also turns off the fair
    servers of the vCPUs' CPUs. Those are in debugfs, which Secure Boot closes.
    """

    name = "unthrottle"
    order = Fifo.order + 1

    def apply(self, trial: TrialSpec, params: Params, context: TuningContext) -> TrialSpec:
        guests = [guest for guest in context.guest_specs(trial) if guest.fifo_priority]
        if not guests:
            raise Unavailable("no vCPU has a real-time priority", "Add the tuning `fifo`.")
        for guest in guests:
            host, facts = guest.host, context.facts[guest.host]
            # A kernel that has real-time control groups throttles them beside its fair server.
            trial = trial.with_settings(Value("kernel.sched_rt_runtime_us", host, RT_RUNTIME, "-1"))
            for cpu, knob in _fair_servers(guest, facts).items():
                name = f"the fair server's runtime on CPU {cpu}"
                refuse_if_locked_down(name, host, knob, facts)
                trial = trial.with_settings(Value(name, host, knob, "0"))
        return trial


def _check_host(guest: GuestSpec, neighbours: list[GuestSpec], facts: HostFacts) -> None:
    if not facts.privileged:
        raise Unavailable(f"a real-time priority on {guest.host} needs root", "Run as root.")
    pins = [
        cpus for one in neighbours for role, cpus in one.pins.items() if role.startswith("vcpu")
    ]
    taken = {cpu for cpus in pins for cpu in cpus}
    if taken.issuperset(facts.cpus):
        raise Unavailable(f"real-time vCPUs would leave no CPU of {guest.host} for its own work")
    if len(taken) < len(pins):
        raise Unavailable(f"real-time vCPUs would share a CPU of {guest.host}, and starve there")
    if "emulator" in guest.pins and taken.issuperset(guest.pins["emulator"]):
        raise Unavailable(f"the emulator threads of {guest.name} would starve behind its vCPUs")


class IsolateParams(Params):
    cpus: CpuRef
    """A CPU set or CPU numbers. In a guest, numbers are its own, and a set stands for the vCPUs
    that are pinned to it."""
    tickless: bool = True
    """Also stops the timer's tick and RCU's callbacks there. If you give it, the kernel must be
    built for that. By default, it is done where the kernel can."""


class Isolate(Tuning[IsolateParams]):
    """Keeps the scheduler and interrupts off some CPUs of a guest, or of a host by a reboot.

    It sets the kernel arguments `isolcpus`, `irqaffinity`, `nohz_full` and `rcu_nocbs`.
    """

    name = "isolate"
    params = IsolateParams
    order = 75

    def apply(self, trial: TrialSpec, params: IsolateParams, context: TuningContext) -> TrialSpec:
        for machine in context.machines():
            with under("cpus"):
                if machine in trial.hosts:
                    every = set(context.facts[machine].cpus)
                    chosen = set(context.cpus(params.cpus, machine).cpus)
                else:
                    every = set(range(trial.guests[machine].vcpus))
                    chosen = _vcpus(params.cpus, trial.guests[machine], context)
            if chosen >= every:
                raise Unavailable(f"no CPU of {machine} would be left for its own work")
            cpus = format_cpu_list(chosen)
            words = [f"isolcpus=managed_irq,domain,{cpus}"]
            words.append(f"irqaffinity={format_cpu_list(every - chosen)}")
            if params.tickless:
                words += [f"nohz_full={cpus}", f"rcu_nocbs={cpus}"]
            for word in words:
                trial = with_kernel_argument(trial, machine, word)
            trial = trial.with_settings(Observation("isolated CPUs", machine, ISOLATED, cpus))
            if params.tickless:
                trial = trial.with_settings(
                    _tickless(machine, cpus, "tickless" in params.model_fields_set)
                )
        return trial


def _tickless(machine: str, cpus: str, is_required: bool) -> Caveat | Observation:
    """The file is missing, or holds "(null)", where the kernel has ignored the argument."""
    read = ["sh", "-c", "cat /sys/devices/system/cpu/nohz_full 2>/dev/null || echo none"]
    if is_required:
        return Observation("tickless CPUs", machine, Knob.command(read), cpus)
    warning = f"The kernel of {machine} keeps its tick on isolated CPUs: its nohz_full is {{}}."
    return Caveat("tickless CPUs", machine, Knob.command(read), f"^{cpus}$", warning)


def _vcpus(reference: str, guest: GuestSpec, context: TuningContext) -> set[int]:
    try:
        numbers = set(parse_cpu_list(reference))
    except ValueError:
        named = set(context.cpus(reference, guest.host).cpus)
        pins = {n: guest.pins.get(f"vcpu:{n}") for n in range(guest.vcpus)}
        numbers = {n for n, cpus in pins.items() if cpus and named.issuperset(cpus)}
        if not numbers:
            message = f"no vCPU of {guest.name} is pinned to `{reference}`"
            raise InputError(message, "Add the tuning `pin`, or give vCPU numbers.") from None
    if not numbers or max(numbers) >= guest.vcpus:
        raise InputError(f"{guest.name} has {guest.vcpus} vCPUs", "They are numbered from 0.")
    return numbers
