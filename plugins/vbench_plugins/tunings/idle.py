"""What a CPU does while it waits: polling in guests and in KVM, idle states, and frequency."""

from dataclasses import replace

from vbench.api import (
    CpuRef,
    Duration,
    Knob,
    Observation,
    Params,
    TrialSpec,
    Tuning,
    TuningContext,
    Unavailable,
    Value,
    format_cpu_list,
)

CPU = "/sys/devices/system/cpu"


def _need_kvm(host: str, context: TuningContext) -> None:
    if not context.facts[host].accelerated:
        raise Unavailable(
            f"halt polling needs KVM, and guests on {host} are emulated", "Try --lab."
        )


def _chosen(reference: str | None, host: str, context: TuningContext) -> list[int]:
    return sorted(context.cpus(reference, host).cpus if reference else context.facts[host].cpus)


class HaltPollParams(Params):
    poll: Duration | None = None
    """The longest that an idle vCPU polls. By default the kernel's, 200 µs."""


class GuestHaltPoll(Tuning[HaltPollParams]):
    """Has idle vCPUs poll in the guest for a moment before they halt."""

    name = "haltpoll"
    params = HaltPollParams

    def apply(self, trial: TrialSpec, params: HaltPollParams, context: TuningContext) -> TrialSpec:
        for guest in context.guest_specs(trial):
            facts = context.facts[guest.host].for_guest(guest)
            if facts.architecture != "x86_64":
                raise Unavailable(
                    f"only x86 guests have the haltpoll driver, and {guest.name} is"
                    f" {facts.architecture}",
                    "`host-haltpoll` polls in KVM instead.",
                )
            _need_kvm(guest.host, context)
            if guest.arch:
                raise Unavailable(f"halt polling needs KVM, {guest.why_emulated()}")
            # The driver is built in, so modprobe would succeed and do nothing.
            arguments = {**guest.kernel_args, "cpuidle_haltpoll.force": "1"}
            driver, governor = (
                Knob.file(f"{CPU}/cpuidle/current_{n}") for n in ("driver", "governor")
            )
            trial = trial.with_guests(replace(guest, kernel_args=arguments)).with_settings(
                Observation("idle driver", guest.name, driver, "haltpoll"),
                Value("idle governor", guest.name, governor, "haltpoll", auxiliary=True),
            )
            if params.poll is not None:
                knob = Knob.file("/sys/module/haltpoll/parameters/guest_halt_poll_ns")
                limit = Value("guest_halt_poll_ns", guest.name, knob, str(round(params.poll * 1e9)))
                trial = trial.with_settings(limit)
        return trial


class HostHaltPollParams(Params):
    poll: Duration
    """The longest that KVM polls for a halted vCPU, such as "200us". 0 turns it off."""


class HostHaltPoll(Tuning[HostHaltPollParams]):
    """Sets KVM's halt_poll_ns on the host."""

    name = "host-haltpoll"
    params = HostHaltPollParams

    def apply(
        self, trial: TrialSpec, params: HostHaltPollParams, context: TuningContext
    ) -> TrialSpec:
        knob = Knob.file("/sys/module/kvm/parameters/halt_poll_ns")
        for host in context.hosts:
            _need_kvm(host, context)
            guests = [guest for guest in trial.guests.values() if guest.host == host]
            if guests and all(guest.arch for guest in guests):
                raise Unavailable(f"halt polling needs KVM, {guests[0].why_emulated()}")
            trial = trial.with_settings(
                Value("halt_poll_ns", host, knob, str(round(params.poll * 1e9)))
            )
        return trial


class CStateParams(Params):
    cpus: CpuRef | None = None
    """CPU sets or CPU numbers. By default, every CPU."""
    max_latency: Duration = 0.0
    """States that take longer than this to leave are disabled. By default, all but polling."""


class CStates(Tuning[CStateParams]):
    """Keeps chosen host CPUs out of deep idle states."""

    name = "cstates"
    params = CStateParams

    def apply(self, trial: TrialSpec, params: CStateParams, context: TuningContext) -> TrialSpec:
        for host in context.hosts:
            cpus = _chosen(params.cpus, host, context)
            latencies = Knob.file(*(f"{CPU}/cpu{cpu}/cpuidle/state*/latency" for cpu in cpus))
            probe = context.facts[host].probe(latencies, None)
            if probe.error:
                raise Unavailable(f"the CPUs of {host} have no idle states", "See `vbench doctor`.")
            deep = [r.target for r in probe.readings if int(r.observed) / 1e6 > params.max_latency]
            if probe.known and not deep:
                raise Unavailable(f"no idle state on {host} is slower to leave than `max_latency`")
            paths = [path.removesuffix("latency") + "disable" for path in deep]
            knob = Knob.file(
                *(paths or [f"{CPU}/cpu{n}/cpuidle/state[1-9]*/disable" for n in cpus])
            )
            name = f"deep idle states of CPU {format_cpu_list(cpus)} disabled"
            trial = trial.with_settings(Value(name, host, knob, "1"))
        return trial


class GovernorParams(Params):
    governor: str = "performance"
    """One of the host's cpufreq governors."""
    cpus: CpuRef | None = None
    """CPU sets or CPU numbers. By default, every CPU."""


class Governor(Tuning[GovernorParams]):
    """Sets the frequency governor of host CPUs."""

    name = "governor"
    params = GovernorParams

    def apply(self, trial: TrialSpec, params: GovernorParams, context: TuningContext) -> TrialSpec:
        for host in context.hosts:
            cpus = _chosen(params.cpus, host, context)
            listing = Knob.file(f"{CPU}/cpu{cpus[0]}/cpufreq/scaling_available_governors")
            offered = context.facts[host].probe(listing, None)
            if offered.known and params.governor not in (offered.value or "").split():
                has = f"only {offered.value}" if offered.value else "no frequency control"
                raise Unavailable(f"{host} lacks the governor {params.governor}: it has {has}")
            knob = Knob.file(*(f"{CPU}/cpu{cpu}/cpufreq/scaling_governor" for cpu in cpus))
            name = f"governor of CPU {format_cpu_list(cpus)}"
            trial = trial.with_settings(Value(name, host, knob, params.governor))
        return trial
