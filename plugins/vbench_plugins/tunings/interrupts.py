"""When a NIC interrupts, and which CPUs it interrupts."""

import re
from collections.abc import Sequence
from typing import Annotated

from pydantic import Field

from vbench.api import (
    Count,
    CpuRef,
    CpuSet,
    HostFacts,
    InputError,
    Knob,
    Params,
    TrialSpec,
    Tuning,
    TuningContext,
    Unavailable,
    Value,
    cpu_value,
    format_cpu_list,
    grouped,
    parse_cpu_list,
)
from vbench_plugins.tunings.delays import MODES, fixed_delay

Amount = Annotated[Count, Field(ge=0, lt=1 << 32)]
# Of an x86 CPU's 256 interrupt vectors, about this many are for devices.
VECTORS = 200
EFFECTIVE = Knob.file("/proc/irq/*/effective_affinity_list")


class CoalesceParams(Params):
    nic: str
    """The site's name for the NIC. A bond stands for its ports."""
    adaptive_rx: bool | None = None
    """Lets the driver vary the receive delay."""
    adaptive_tx: bool | None = None
    """Lets the driver vary the transmit delay."""
    rx_usecs: Amount | None = None
    """Microseconds to hold a receive interrupt back."""
    rx_frames: Amount | None = None
    """Received frames to wait for."""
    tx_usecs: Amount | None = None
    """Microseconds to hold a transmit interrupt back."""
    tx_frames: Amount | None = None
    """Sent frames to wait for."""


class Coalesce(Tuning[CoalesceParams]):
    """Sets a host NIC's interrupt coalescing, as `ethtool -C` does.

    Intel's drivers round a small delay, or take it for a mode. vbench then asks for one that the
    driver really applies, and says so. A delay alone turns adaptive coalescing off.
    """

    name = "coalesce"
    params = CoalesceParams

    def apply(self, trial: TrialSpec, params: CoalesceParams, context: TuningContext) -> TrialSpec:
        given = params.model_dump(exclude_none=True, exclude={"nic"})
        wanted = {key.replace("_", "-"): int(value) for key, value in given.items()}
        if not wanted:
            raise InputError("nothing to set", "Give, for example, rx_usecs = 1.")
        for host in context.hosts:
            nics, facts = context.nics(params.nic, host), context.facts[host]
            fields = {}
            for port in facts.ports(nics):
                own_fields, notes = _for_driver(wanted, port, facts)
                fields[port] = tuple(own_fields.items())
                for note in notes:
                    trial = trial.with_note(note)
            # A bond's ports may have different drivers.
            alike = grouped(fields, fields.__getitem__)
            for values, ports in alike.items():
                own = nics if len(alike) == 1 else ports
                trial = trial.with_settings(*(_coalescing(host, own, *one) for one in values))
        return trial


def _coalescing(host: str, nics: Sequence[str], field: str, value: int) -> Value:
    name, knob = f"{field} of {'+'.join(nics)}", Knob.coalescing(nics, field)
    is_switch_off = field.startswith("adaptive") and not value
    # Some drivers reset the link to apply it.
    return Value(name, host, knob, str(value), disrupts=nics, auxiliary=is_switch_off)


def _for_driver(
    wanted: dict[str, int], port: str, facts: HostFacts
) -> tuple[dict[str, int], list[str]]:
    """The fields that make this port do what is wanted, and notes on where they differ."""

    def now(field: str) -> int:
        value = facts.probe(Knob.coalescing([port], field), None).value or ""
        return int(value) if value.isdecimal() else 0

    nic = (facts.nics or {}).get(port)
    driver = nic.details.get("driver", "") if nic else ""
    fields, notes, modes = dict(wanted), [], MODES.get(driver)
    for side in ("rx", "tx"):
        switch, delay = f"adaptive-{side}", f"{side}-usecs"
        if delay in wanted:
            fields[delay], reason = fixed_delay(driver, wanted[delay])
            if reason:
                notes.append(
                    f"{delay} of {port} is {fields[delay]} in place of {wanted[delay]}: {reason}."
                )
            if switch not in wanted and now(switch):
                fields[switch] = 0
                notes.append(f"{switch} of {port} is off too, as it would override {delay}.")
        elif modes and wanted.get(switch) == 1:
            del fields[switch]
            fields[delay] = modes.adaptive
        elif modes and wanted.get(switch) == 0 and now(delay) in modes.reserved:
            raise Unavailable(
                f"{port} stays adaptive until it has a fixed delay, as {driver} has no switch",
                f"Give `{side}_usecs`.",
            )
    # The switches go first: while they are adaptive, drivers refuse a delay or reset it later.
    return dict(sorted(fields.items(), key=lambda item: not item[0].startswith("adaptive"))), notes


class IrqParams(Params):
    nic: str
    """The site's name for the NIC. A bond stands for its ports."""
    cpus: CpuRef
    """A CPU set or CPU numbers. Of a set, each core's first thread is used, if that suffices."""


class Irq(Tuning[IrqParams]):
    """Directs a host NIC's IRQs to chosen CPUs, and holds irqbalance off meanwhile.

    IRQs that the kernel manages can't be moved, and the results list them. Some controllers move an
    IRQ only at its next interrupt, which the warm-up provides.
    """

    name = "irq"
    params = IrqParams

    def apply(self, trial: TrialSpec, params: IrqParams, context: TuningContext) -> TrialSpec:
        for host in context.hosts:
            nics = context.nics(params.nic, host)
            label, chosen = "+".join(nics), context.cpus(params.cpus, host)
            cpus = _cpus_with_room(nics, chosen, trial, host, context.facts[host])
            if cpus != chosen.first_threads:
                trial = trial.with_note(
                    f"The IRQs of {label} go to SMT siblings too, as a CPU takes only about"
                    f" {VECTORS} of them."
                )
            trial = trial.with_settings(
                Value("irqbalance", host, Knob.daemon("irqbalance"), "paused", auxiliary=True),
                Value(f"IRQ affinity of {label}", host, Knob.irq_affinity(nics), cpu_value(cpus)),
            )
        return trial


def _movable(knob: Knob, cpus: str, facts: HostFacts) -> set[str]:
    """The numbers of the knob's IRQs, but for those that the kernel manages."""
    readings = (one for one in facts.probe(knob, cpus).readings if one.wanted is not None)
    return {number for one in readings for number in re.findall(r"^IRQ (\d+)", one.target)}


def _cpus_with_room(
    nics: Sequence[str], chosen: CpuSet, trial: TrialSpec, host: str, facts: HostFacts
) -> tuple[int, ...]:
    """The first threads if their vectors suffice for the IRQs, and otherwise all threads."""
    own = _movable(Knob.irq_affinity(nics), cpu_value(chosen.first_threads), facts)
    if facts.architecture != "x86_64" or not own:
        return chosen.first_threads
    # Where each of the other IRQs is now, or will be once the trial's earlier settings are made.
    places = {r.target.split("/")[3]: r.observed for r in facts.probe(EFFECTIVE, None).readings}
    for setting in trial.settings:
        if isinstance(setting, Value) and setting.on == host and setting.knob.kind == "irq":
            places |= dict.fromkeys(_movable(setting.knob, setting.value, facts), setting.value)
    others = [set(parse_cpu_list(at)) for irq, at in places.items() if at and irq not in own]
    for cpus in (chosen.first_threads, chosen.cpus):
        taken = sum(len(place & set(cpus)) / len(place) for place in others)
        room = max(0, int(VECTORS * len(cpus) - taken))
        if len(own) <= room:
            return cpus
    raise Unavailable(
        f"{'+'.join(nics)} on {host} has {len(own)} IRQs, and CPU {format_cpu_list(chosen.cpus)}"
        f" has interrupt vectors for {room}",
        "Give it more CPUs, or fewer queues with `ethtool -L`.",
    )
