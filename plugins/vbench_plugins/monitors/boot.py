"""How long the guests took to come up."""

from collections.abc import Iterator, Mapping, Sequence

from vbench.api import (
    AGGREGATE,
    BOOT_TIME,
    Figure,
    Measurement,
    Monitor,
    MonitorContext,
    Params,
    Span,
)


class BootTime(Monitor[Params]):
    """When each guest was ready, and when the last was, from the start of the trial's booting."""

    name = "boot"
    metrics = (BOOT_TIME,)

    def counters(self, params: Params, context: MonitorContext) -> Mapping[str, Sequence[str]]:
        return {}

    def derive(
        self,
        params: Params,
        context: MonitorContext,
        spans: Mapping[str, Span],
        totals: Sequence[Measurement],
    ) -> Iterator[Figure]:
        if not totals or not context.boot_times:
            return
        times = {**context.boot_times, AGGREGATE: max(context.boot_times.values())}
        for machine, seconds in times.items():
            yield Figure(machine, Measurement(BOOT_TIME, seconds))
