"""When a NIC interrupts, and which CPUs it interrupts."""

from typing import Annotated

from pydantic import Field

from vbench.api import (
    Count,
    CpuRef,
    InputError,
    Knob,
    Params,
    TrialSpec,
    Tuning,
    TuningContext,
    Value,
    cpu_value,
)

Amount = Annotated[Count, Field(ge=0, lt=1 << 32)]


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
    """Sets a host NIC's interrupt coalescing, as `ethtool -C` does."""

    name = "coalesce"
    params = CoalesceParams

    def apply(self, trial: TrialSpec, params: CoalesceParams, context: TuningContext) -> TrialSpec:
        # In the order of the fields: drivers refuse a fixed delay while they are adaptive.
        wanted = params.model_dump(exclude_none=True, exclude={"nic"})
        if not wanted:
            raise InputError("nothing to set", "Give, for example, rx_usecs = 1.")
        for host in context.hosts:
            nics = context.nics(params.nic, host)
            for key, value in wanted.items():
                field = key.replace("_", "-")
                name, knob = f"{field} of {'+'.join(nics)}", Knob.coalescing(nics, field)
                # Some drivers reset the link to apply it.
                trial = trial.with_settings(Value(name, host, knob, str(int(value)), disrupts=nics))
        return trial


class IrqParams(Params):
    nic: str
    """The site's name for the NIC. A bond stands for its ports."""
    cpus: CpuRef
    """A CPU set or CPU numbers. Of a set, each core's first thread."""


class Irq(Tuning[IrqParams]):
    """Directs a host NIC's IRQs to chosen CPUs, and holds irqbalance off meanwhile."""

    name = "irq"
    params = IrqParams

    def apply(self, trial: TrialSpec, params: IrqParams, context: TuningContext) -> TrialSpec:
        for host in context.hosts:
            nics = context.nics(params.nic, host)
            cpus = cpu_value(context.cpus(params.cpus, host).first_threads)
            trial = trial.with_settings(
                Value("irqbalance", host, Knob.daemon("irqbalance"), "paused"),
                Value(f"IRQ affinity of {'+'.join(nics)}", host, Knob.irq_affinity(nics), cpus),
            )
        return trial
