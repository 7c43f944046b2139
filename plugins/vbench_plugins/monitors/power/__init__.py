"""What a result costs its hosts in energy."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field

from vbench.api import (
    AGGREGATE,
    WATTS,
    AgentModule,
    CounterSource,
    Duration,
    Figure,
    Measurement,
    Metric,
    Monitor,
    MonitorContext,
    Params,
    Remark,
    Span,
    Strings,
)
from vbench_plugins.monitors import cost
from vbench_plugins.monitors.power.draw import Draw, NoFigure, mean_draw

ON_AGENT = AgentModule.from_file(Path(__file__).with_name("on_agent.py"))
POWER = Metric("power", WATTS, "lower", "sum")
# By the workload's metric that counts the work.
ENERGIES = {
    "iops": Metric("energy_per_io", "J/op", "lower"),
    "transactions": Metric("energy_per_transaction", "J/op", "lower"),
    "throughput": Metric("energy_per_gigabit", "J/Gbit", "lower"),
}
SENSORS = "sensors"
Source = Literal[
    "auto", "rapl", "amd_energy", "psys", "amd_hsmp", "grace", "smpro", "xgene", "acpi"
]


class PowerDrawParams(Params):
    source: Source = "auto"
    """The sensors to read. By default, a host's counters of energy, or else its gauges."""
    every: Annotated[Duration, Field(ge=0.1)] = 5.0
    """How often a gauge of watts is read in a window. Counters of energy don't need that."""
    hosts: Strings = ()
    """Counts only these hosts. By default, those that `cost` counts."""


def _cost_params(context: MonitorContext) -> cost.CostParams:
    """Energy stands beside the cost, so the two follow the same rules."""
    given = (spec.params for spec in context.trial.monitors)
    return next((one for one in given if isinstance(one, cost.CostParams)), cost.CostParams())


def _hosts(params: PowerDrawParams, context: MonitorContext) -> list[str]:
    return list(cost.machines(params.hosts or _cost_params(context).hosts, context))


class PowerDraw(Monitor[PowerDrawParams]):
    """Each host's mean draw, and the energy for each I/O, transaction or gigabit.

    It reads the first of these sources that a host has. A gauge gives only watts, so a window needs
    three readings of it. RAPL's counters wrap, so a long window reads them about once a minute.

    | `source` | Sensors | Case |
    |---|---|---|
    | `rapl` | RAPL's packages on Intel and AMD, and any DRAM | `CPU` or `CPU+DRAM` |
    | `amd_energy` | that driver's counter for each socket | `CPU` |
    | `psys` | RAPL's counter for the platform | `platform` |
    | `amd_hsmp` | the gauges of an EPYC's sockets | `sampled CPU` |
    | `grace`, `smpro` | those of a Grace's or an Ampere's, with memory | `sampled CPU+DRAM` |
    | `xgene` | those of an Ampere's, without memory | `sampled CPU` |
    | `acpi` | the firmware's power meter, if there is only one | `sampled platform` |
    """

    name = "power"
    params = PowerDrawParams
    metrics = (POWER, *ENERGIES.values())

    def counters(
        self, params: PowerDrawParams, context: MonitorContext
    ) -> Mapping[str, Sequence[str | CounterSource]]:
        every = ON_AGENT.call("interval", source=params.source, of_gauges=params.every)
        sensors = CounterSource.call(SENSORS, ON_AGENT.call("read", source=params.source), every)
        return {
            host: ["/proc/stat", sensors]
            for host in _hosts(params, context)
            if not context.trial.is_existing(host) and not context.facts[host].emulated
        }

    def derive(
        self,
        params: PowerDrawParams,
        context: MonitorContext,
        spans: Mapping[str, Span],
        totals: Sequence[Measurement],
    ) -> Iterator[Figure | Remark]:
        draws: dict[str, Draw] = {}
        for host, span in spans.items():
            sockets = len({core.socket for core in context.facts[host].cores})
            between = [text for _, text in span.between.get(SENSORS, ())]
            try:
                draw = mean_draw(span.before[SENSORS], between, span.after[SENSORS], sockets)
            except NoFigure as error:
                yield Remark(f"There is no figure for the power of {host}: {error.message}.")
                continue
            if draw:
                draws[host] = draw
                yield Figure(host, Measurement(POWER, draw.watts, draw.covers))
            elif params.source != "auto":
                yield Remark(f"{host} has no `{params.source}` to read its power from.")
        if not draws:
            return
        if objection := _against_a_total(params, context, spans, draws):
            yield Remark(objection)
        elif not cost.has_phases(context):
            watts = sum(draw.watts for draw in draws.values())
            covers = " and ".join(sorted({draw.covers for draw in draws.values()}))
            yield Figure(AGGREGATE, Measurement(POWER, watts, covers))
            for name, work in cost.work_rates(totals).items():
                yield Figure(AGGREGATE, Measurement(ENERGIES[name], watts / work, covers))


def _against_a_total(
    params: PowerDrawParams,
    context: MonitorContext,
    spans: Mapping[str, Span],
    draws: Mapping[str, Draw],
) -> str:
    """Why the hosts' draws don't add up to what the work took, if they don't."""
    if lacking := [host for host in _hosts(params, context) if host not in draws]:
        return (
            f"The power of {', '.join(lacking)} is unknown, so there is no energy for a unit of"
            " work. To count only the other hosts, name them in `monitors.power.hosts`."
        )
    for host, span in spans.items():
        busy = sum(cost.split(span, ()).values()) / span.seconds
        if cost.has_other_work(host, busy, _cost_params(context), context):
            return (
                f"Other programs ran on {host}, and its power includes theirs, so there is no"
                " energy for a unit of work."
            )
    return ""
