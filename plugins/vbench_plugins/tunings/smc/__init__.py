"""Shared Memory Communications in place of TCP."""

from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator

from vbench.api import (
    AgentModule,
    Knob,
    Params,
    Size,
    Tally,
    TrialSpec,
    Tuning,
    TuningContext,
    Value,
    kernel_module,
)

# smc_run, where the image has it, does what the preloaded library does.
OVER_SMC = (
    'command -v smc_run >/dev/null && exec smc_run "$@";'
    ' LD_PRELOAD=/usr/lib/vbench/smc-preload.so exec "$@"'
)
ON_AGENT = AgentModule.from_file(Path(__file__).with_name("on_agent.py"))


def knob(field: str) -> Knob:
    return ON_AGENT.knob("smc", field=field)


def _power_of_two(size: int) -> int:
    if size < 16 << 10 or size.bit_count() != 1:
        raise ValueError("the kernel would round this; use a power of two from 16KiB")
    return size


Buffer = Annotated[Size, AfterValidator(_power_of_two)]


class SmcParams(Params):
    receive: Buffer | None = None
    """The size of each connection's receive buffer."""
    send: Buffer | None = None
    """The size of each connection's send buffer."""


class Smc(Tuning[SmcParams]):
    """Runs TCP workloads over SMC. A window in which a connection falls back is invalid.

    Apply it to both ends. It uses `smc_run` if the image has that.
    scenarios/examples/smc-loopback.toml tries SMC-D within one guest.
    """

    name = "smc"
    params = SmcParams

    def apply(self, trial: TrialSpec, params: SmcParams, context: TuningContext) -> TrialSpec:
        for machine in context.machines():
            facts = context.facts[trial.host_of(machine)]
            is_host = machine in trial.hosts
            trial = trial.with_wrapper(machine, "sh", "-c", OVER_SMC, "sh").with_settings(
                *(facts.modules(machine, "smc") if is_host else [kernel_module(machine, "smc")]),
                Tally("the count of SMC fallbacks to TCP", machine, knob("fallbacks"), False),
                Tally("the count of SMC connections", machine, knob("connections"), True),
                Tally("the count of bytes over SMC", machine, knob("bytes"), True),
            )
            # Peers must share an enterprise id. Only s390x has one of its own.
            if not is_host and facts.for_guest(trial.guests[machine]).architecture != "s390x":
                eid = Value("SMC's EID", machine, knob("eid"), "present", auxiliary=True)
                trial = trial.with_settings(eid)
            for side, size in params.model_dump(exclude_none=True).items():
                buffer = Value(f"SMC's {side} buffer", machine, knob(side), str(size))
                trial = trial.with_settings(buffer)
        return trial
