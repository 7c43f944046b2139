"""Asks a trial's monitors what to read, and then what the readings say."""

import contextlib
import itertools
import logging
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from vbench.agent.errors import explain
from vbench.engine.window.collecting import Collected, sample_row
from vbench.model.errors import VbenchError
from vbench.model.plugins.monitor import (
    CounterSource,
    Figure,
    Monitor,
    MonitorContext,
    Remark,
    Span,
)
from vbench.model.results.samples import Measurement
from vbench.model.settings.operations import Operation
from vbench.registry import Registry

Readings = Mapping[str, Sequence[Mapping[str, Any]]]
_log = logging.getLogger(__name__)


@dataclass
class Watched:
    """What to read on one machine."""

    patterns: list[str] = field(default_factory=list)
    # By `MONITOR NAME`, since two monitors may give their sources one name.
    sources: dict[str, Mapping[str, Any]] = field(default_factory=dict)
    # The `every` of those sources that are also read between the edges.
    intervals: dict[str, float | Operation] = field(default_factory=dict)

    def add(self, monitor: str, counters: Iterable[str | CounterSource]) -> None:
        for counter in counters:
            if isinstance(counter, CounterSource):
                self.sources[f"{monitor} {counter.name}"] = counter.spec
                if counter.every:
                    self.intervals[f"{monitor} {counter.name}"] = counter.every
            else:
                self.patterns.append(counter)


@dataclass(frozen=True)
class ActiveMonitor:
    # Unique in the trial, which may use one plugin twice.
    key: str
    plugin: Monitor[Any]
    params: Any
    counters: Mapping[str, Sequence[str | CounterSource]]

    def sources_on(self, machine: str) -> dict[str, str]:
        """The name of each of its sources, by its key in that machine's readings."""
        sources = (one for one in self.counters[machine] if isinstance(one, CounterSource))
        return {f"{self.key} {source.name}": source.name for source in sources}

    def own_view(self, machine: str, span: Span) -> Span:
        """With its sources under the names that it gave them."""
        names = self.sources_on(machine)
        if not names:
            return span

        def renamed(texts: Mapping[str, str]) -> dict[str, str]:
            return {names.get(key, key): text for key, text in texts.items()}

        early = None
        if span.early and self.plugin.looks_early:
            early = span.early[0], renamed(span.early[1])
        between = {names[key]: texts for key, texts in span.between.items()}
        return Span(span.seconds, renamed(span.before), renamed(span.after), early, between)

    def failure_in(self, readings: Readings) -> str:
        for machine, counters in self.counters.items():
            patterns = {one: one for one in counters if isinstance(one, str)}
            for key, name in (patterns | self.sources_on(machine)).items():
                for reading in readings.get(machine, ()):
                    if cause := reading["failures"].get(key):
                        return f"`{name}` could not be read on {machine}: {cause}"
        return ""


class Monitoring:
    """The monitors of one window. One that fails loses its own figures, and a note says why."""

    def __init__(self, context: MonitorContext, registry: Registry) -> None:
        self._context = context
        self._monitors: list[ActiveMonitor] = []
        self.counters: dict[str, Watched] = {}
        self.early_counters: dict[str, Watched] = {}
        self._early: Readings = {}
        self._between: Readings = {}
        self._failures: list[str] = []
        for number, spec in enumerate(context.trial.monitors):
            plugin: Monitor[Any] = registry.get(Monitor, spec.plugin)
            with self._guarding(plugin):
                asked = plugin.counters(spec.params, context)
                wanted = {machine: list(counters) for machine, counters in asked.items()}
                if unknown := wanted.keys() - {*context.trial.hosts, *context.trial.guests}:
                    raise VbenchError(f"it names `{min(unknown)}`, which is no host or guest")
                self._add(ActiveMonitor(f"{plugin.name}#{number}", plugin, spec.params, wanted))

    def _add(self, monitor: ActiveMonitor) -> None:
        self._monitors.append(monitor)
        for machine, counters in monitor.counters.items():
            self.counters.setdefault(machine, Watched()).add(monitor.key, counters)
            if monitor.plugin.looks_early:
                self.early_counters.setdefault(machine, Watched()).add(monitor.key, counters)

    @contextlib.contextmanager
    def _guarding(self, plugin: Monitor[Any], lost: str = "figures") -> Iterator[None]:
        try:
            yield
        except Exception as error:
            _log.debug("The monitor %s failed", plugin.name, exc_info=True)
            cause = error.message if isinstance(error, VbenchError) else explain(error)
            self._failures.append(f"The monitor {plugin.name} gave no {lost}: {cause}")

    def add_to(
        self, found: Collected, readings: Readings, early: Readings, between: Readings | None = None
    ) -> None:
        self._early, self._between = early, between or {}
        # A monitor may need no counters at all.
        count = min((len(readings.get(machine, ())) for machine in self.counters), default=2)
        if count < 2:
            return
        every_reading = readings, early, self._between
        for monitor in self._monitors:
            with self._guarding(monitor.plugin):
                for failure in filter(None, map(monitor.failure_in, every_reading)):
                    raise VbenchError(failure)
                left_out = self._add_results(monitor, found, readings, count)
                if count > 2:
                    with self._guarding(monitor.plugin, "time series"):
                        series = self._series(monitor, readings, count)
                        found.series += [one for one in series if one["metric"] not in left_out]
        found.notes += self._failures

    def _add_results(
        self, monitor: ActiveMonitor, found: Collected, readings: Readings, count: int
    ) -> set[str]:
        """Returns the metrics that are left out, since two of one name would be averaged."""
        window = self._context.window.name
        results = self._derive(monitor, readings, 0, count - 1, found.totals)
        for remark in (result for result in results if isinstance(result, Remark)):
            (found.problems if remark.invalidates else found.notes).append(remark.text)
        rows = [sample_row(window, one.machine, one.measurement) for one in _figures(results)]
        taken = set(map(_place_of, found.samples))
        left_out = {row["metric"] for row in rows if _place_of(row) in taken}
        found.samples += [row for row in rows if row["metric"] not in left_out]
        found.notes += [
            f"The monitor {monitor.plugin.name} leaves out its `{metric}`, as that name is taken."
            for metric in sorted(left_out)
        ]
        return left_out

    def _series(
        self, monitor: ActiveMonitor, readings: Readings, count: int
    ) -> list[dict[str, Any]]:
        clock = [reading["time"] for reading in next(iter(readings.values()))]
        lines: dict[tuple[str, str, str, str], list[tuple[float, float]]] = {}
        for start, end in itertools.pairwise(range(count)):
            for figure in _figures(self._derive(monitor, readings, start, end, ())):
                one = figure.measurement
                key = (figure.machine, one.case, one.metric.name, one.metric.unit)
                lines.setdefault(key, []).append((clock[end] - clock[0], one.value))
        names = ("machine", "case", "metric", "unit")
        return [dict(zip(names, key, strict=True), points=points) for key, points in lines.items()]

    def _derive(
        self,
        monitor: ActiveMonitor,
        readings: Readings,
        start: int,
        end: int,
        totals: Sequence[Measurement],
    ) -> list[Figure | Remark]:
        spans = {}
        for machine in monitor.counters:
            first, last = readings[machine][start], readings[machine][end]
            between = self._read_between(monitor, machine, first["time"], last["time"])
            span = Span(last["time"] - first["time"], first["files"], last["files"], None, between)
            if totals and machine in self._early:
                (early,) = self._early[machine]
                span = replace(span, early=(early["time"] - first["time"], early["files"]))
            spans[machine] = monitor.own_view(machine, span)
        return list(monitor.plugin.derive(monitor.params, self._context, spans, totals))

    def _read_between(
        self, monitor: ActiveMonitor, machine: str, start: float, end: float
    ) -> dict[str, list[tuple[float, str]]]:
        return {
            key: [
                (reading["time"] - start, reading["files"][key])
                for reading in self._between.get(machine, ())
                if start < reading["time"] < end and key in reading["files"]
            ]
            for key in monitor.sources_on(machine)
            if key in self.counters[machine].intervals
        }


def _figures(results: Iterable[Figure | Remark]) -> list[Figure]:
    return [result for result in results if isinstance(result, Figure)]


def _place_of(row: Mapping[str, Any]) -> tuple[str, ...]:
    return row["workload"], row["machine"], row["case"], row["metric"]
