"""Asks a trial's monitors what to read, and then what the readings say."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from vbench.engine.verdict import Harvest, sample_row
from vbench.model.monitors import Figure, Monitor, MonitorContext, Remark, Span
from vbench.model.samples import Measurement
from vbench.registry import Registry

Readings = Mapping[str, Sequence[Mapping[str, Any]]]


class Monitoring:
    def __init__(self, context: MonitorContext, registry: Registry) -> None:
        self._context = context
        self._monitors: list[tuple[Monitor[Any], Any, Mapping[str, Sequence[str]]]] = []
        self.counters: dict[str, list[str]] = {}
        self.early_counters: dict[str, list[str]] = {}
        self._early: Readings = {}
        for spec in context.trial.monitors:
            monitor: Monitor[Any] = registry.get(Monitor, spec.plugin)
            wanted = monitor.counters(spec.params, context)
            self._monitors.append((monitor, spec.params, wanted))
            for machine, patterns in wanted.items():
                self.counters.setdefault(machine, []).extend(patterns)
                if monitor.looks_early:
                    self.early_counters.setdefault(machine, []).extend(patterns)

    def add_to(self, found: Harvest, readings: Readings, early: Readings) -> None:
        self._early = early
        count = min((len(readings.get(machine, ())) for machine in self.counters), default=0)
        if count < 2:
            return
        for result in self._derive(readings, 0, count - 1, found.totals):
            if isinstance(result, Figure):
                row = sample_row(self._context.window.name, result.machine, result.measurement)
                found.samples.append(row)
            else:
                (found.problems if result.invalidates else found.notes).append(result.text)
        if count > 2:
            found.series = self._series(readings, count)

    def _series(self, readings: Readings, count: int) -> list[dict[str, Any]]:
        clock = [reading["time"] for reading in next(iter(readings.values()))]
        lines: dict[tuple[str, str, str, str], list[tuple[float, float]]] = {}
        for start, end in itertools.pairwise(range(count)):
            for result in self._derive(readings, start, end, ()):
                if isinstance(result, Figure):
                    one = result.measurement
                    key = (result.machine, one.case, one.metric.name, one.metric.unit)
                    lines.setdefault(key, []).append((clock[end] - clock[0], one.value))
        names = ("machine", "case", "metric", "unit")
        return [dict(zip(names, key, strict=True), points=points) for key, points in lines.items()]

    def _derive(
        self, readings: Readings, start: int, end: int, totals: Sequence[Measurement]
    ) -> Iterator[Figure | Remark]:
        spans = {
            machine: Span(
                own[end]["time"] - own[start]["time"], own[start]["files"], own[end]["files"]
            )
            for machine, own in readings.items()
        }
        for machine, (reading,) in self._early.items() if totals else ():
            early = reading["time"] - readings[machine][start]["time"], reading["files"]
            spans[machine] = replace(spans[machine], early=early)
        for monitor, params, wanted in self._monitors:
            yield from monitor.derive(params, self._context, {m: spans[m] for m in wanted}, totals)
