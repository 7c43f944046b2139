"""The kernel's policies for memory and scheduling, on hosts and in guests."""

from typing import Annotated, Literal

from pydantic import Field

from vbench.api import (
    Count,
    Duration,
    InputError,
    Knob,
    Params,
    TrialSpec,
    Tuning,
    TuningContext,
    Value,
)
from vbench_plugins.tunings.lockdown import first_of, refuse_if_locked_down

THP = "/sys/kernel/mm/transparent_hugepage"
# What a setting is called since Linux 6.6.
RENAMED = {"min_granularity": "base_slice"}


class ThpParams(Params):
    mode: Literal["always", "madvise", "never"]
    """When the kernel uses transparent huge pages."""
    defrag: Literal["always", "defer", "defer+madvise", "madvise", "never"] | None = None
    """How hard it tries to make one."""


class Thp(Tuning[ThpParams]):
    """Sets the policy for transparent huge pages."""

    name = "thp"
    params = ThpParams

    def apply(self, trial: TrialSpec, params: ThpParams, context: TuningContext) -> TrialSpec:
        return trial.with_settings(
            *(
                Value(f"transparent huge pages: {name}", machine, Knob.file(f"{THP}/{name}"), value)
                for machine in context.machines()
                for name, value in (("enabled", params.mode), ("defrag", params.defrag))
                if value
            )
        )


class NumaParams(Params):
    balancing: bool | None = None
    """Whether the kernel moves pages and tasks towards each other."""
    zone_reclaim: Annotated[Count, Field(ge=0, le=7)] | None = None
    """The bits of vm.zone_reclaim_mode. 0 takes another node's memory before reclaiming."""


class Numa(Tuning[NumaParams]):
    """Sets automatic NUMA balancing and zone reclaim."""

    name = "numa"
    params = NumaParams

    def apply(self, trial: TrialSpec, params: NumaParams, context: TuningContext) -> TrialSpec:
        wanted = {
            "kernel/numa_balancing": params.balancing,
            "vm/zone_reclaim_mode": params.zone_reclaim,
        }
        if not params.model_fields_set:
            raise InputError("nothing to set", "Give `balancing` or `zone_reclaim`.")
        return trial.with_settings(
            *(
                Value(
                    path.replace("/", "."), machine, Knob.file(f"/proc/sys/{path}"), str(int(value))
                )
                for machine in context.machines()
                for path, value in wanted.items()
                if value is not None
            )
        )


class SchedulerParams(Params):
    migration_cost: Duration | None = None
    """How long a task counts as hot in its CPU's cache."""
    min_granularity: Duration | None = None
    """The shortest time slice. Since Linux 6.6, `base_slice`."""
    wakeup_granularity: Duration | None = None
    """The lead that a waking task needs to preempt. Gone since Linux 6.6."""
    latency: Duration | None = None
    """The period in which every task should run. Gone since Linux 6.6."""


class Scheduler(Tuning[SchedulerParams]):
    """Sets the scheduler's times, in sysctl or debugfs, wherever this kernel keeps them."""

    name = "scheduler"
    params = SchedulerParams

    def apply(self, trial: TrialSpec, params: SchedulerParams, context: TuningContext) -> TrialSpec:
        if not params.model_fields_set:
            raise InputError("nothing to set", 'Give, for example, migration_cost = "5ms".')
        for name, seconds in params.model_dump(exclude_none=True).items():
            debug = [
                f"/sys/kernel/debug/sched/{n}_ns"
                for n in dict.fromkeys((name, RENAMED.get(name, name)))
            ]
            knob = first_of(f"/proc/sys/kernel/sched_{name}_ns", *debug)
            for machine in context.machines():
                value = Value(
                    f"the scheduler's {name}_ns", machine, knob, str(round(seconds * 1e9))
                )
                if machine in trial.hosts:
                    refuse_if_locked_down(value.name, machine, knob, context.facts[machine])
                trial = trial.with_settings(value)
        return trial
