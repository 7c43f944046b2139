"""Routers' own counters, as proof of the path that traffic took."""

from collections.abc import Iterator, Mapping, Sequence

from vbench.api import Figure, Measurement, Metric, Monitor, MonitorContext, Params, Remark, Span

SNMP, DEVICES = "/proc/net/snmp", "/proc/net/dev"
PACKETS = Metric("forwarded_packets", "1/s", "higher")
SENT = Metric("forwarded_throughput", "bit/s", "higher")


def _counters(files: Mapping[str, str]) -> tuple[int, int]:
    names, values = (line.split() for line in files[SNMP].splitlines()[:2])
    rows = (line.partition(":") for line in files[DEVICES].splitlines()[2:])
    sent = sum(int(fields.split()[8]) for name, _, fields in rows if name.strip() != "lo")
    return int(values[names.index("ForwDatagrams")]), sent


class Forwarding(Monitor[Params]):
    """What each router on a workload's path forwarded. If nothing, the window is invalid."""

    name = "forwarding"
    metrics = (PACKETS, SENT)

    def counters(self, params: Params, context: MonitorContext) -> Mapping[str, Sequence[str]]:
        paths = (task.server.via for task in context.window.tasks() if task.server)
        return {router: (SNMP, DEVICES) for path in paths for router in path}

    def derive(
        self,
        params: Params,
        context: MonitorContext,
        spans: Mapping[str, Span],
        totals: Sequence[Measurement],
    ) -> Iterator[Figure | Remark]:
        for router, span in spans.items():
            packets, sent = (
                b - a for a, b in zip(_counters(span.before), _counters(span.after), strict=True)
            )
            yield Figure(router, Measurement(PACKETS, packets / span.seconds))
            yield Figure(router, Measurement(SENT, 8 * sent / span.seconds))
            if not packets:
                yield Remark(f"{router} forwarded nothing, so the traffic did not cross it", True)
