"""Monitors: counters read at the edges of the measured interval, and what they say."""

from abc import abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar

from vbench.model.facts import HostFacts
from vbench.model.plugins.base import P, Plugin
from vbench.model.plugins.hypervisor import RunningGuest
from vbench.model.results.samples import Measurement, Metric
from vbench.model.settings.operations import Operation
from vbench.model.spec.trial import TrialSpec
from vbench.model.spec.window import WindowSpec


@dataclass(frozen=True)
class MonitorContext:
    """The window that a monitor is asked about, with its trial, hosts and running guests."""

    trial: TrialSpec
    window: WindowSpec
    facts: Mapping[str, HostFacts]
    # Without those that change host in the window.
    guests: Mapping[str, RunningGuest]
    # For each guest, the seconds from the start of the trial's booting until it was ready. Empty
    # if a guest had to be booted again.
    boot_times: Mapping[str, float] = field(default_factory=dict)
    # For `derive`: by host, the CPUs that others' programs kept busy without getting in the way.
    other_work: Mapping[str, float] = field(default_factory=dict)


@dataclass(frozen=True)
class CounterSource:
    """Counters that no file holds. A `Span` has their text under `name`.

    They are read at a window's edges, beside the workload, so reading them should be quick. If it
    fails, the monitor gives no figures for that window, and the results say why.
    """

    name: str
    spec: Mapping[str, Any]
    # The seconds between further readings, for a counter that wraps or a level that varies. A call
    # of an `AgentModule` may return them instead, or None where its machine needs none.
    every: float | Operation | None = None

    @classmethod
    def command(cls, name: str, *argv: str, timeout: float = 5.0) -> "CounterSource":
        """What a program prints, such as `ethtool -S eth0`. It must change nothing."""
        return cls(name, {"argv": list(argv), "timeout": timeout})

    @classmethod
    def call(
        cls, name: str, call: Operation, every: float | Operation | None = None
    ) -> "CounterSource":
        """What a function of an `AgentModule` returns, as text."""
        return cls(name, call, every)


@dataclass(frozen=True)
class Span:
    """One machine's counters at the start and the end of some seconds, by path or by name."""

    seconds: float
    before: Mapping[str, str]
    after: Mapping[str, str]
    # For a monitor that `looks_early`: the seconds until a reading in between, and that reading.
    early: tuple[float, Mapping[str, str]] | None = None
    # For each source that has an `every`: the seconds until each reading in between, and its text.
    between: Mapping[str, Sequence[tuple[float, str]]] = field(default_factory=dict)


@dataclass(frozen=True)
class Figure:
    """A measurement of a machine, or of `all`."""

    machine: str
    measurement: Measurement


@dataclass(frozen=True)
class Remark:
    """A warning for the reader. If it `invalidates`, it is the window's reason instead."""

    text: str
    invalidates: bool = False


class Monitor(Plugin[P]):
    """Names counters to read at a window's edges, and turns them into figures and remarks."""

    # Whether it runs without being named under `monitors`.
    default: ClassVar[bool] = True
    # Whether its counters are also read a fifth of the way into a window of 10 s or more.
    looks_early: ClassVar[bool] = False
    metrics: ClassVar[Sequence[Metric]] = ()

    @abstractmethod
    def counters(
        self, params: P, context: MonitorContext
    ) -> Mapping[str, Sequence[str | CounterSource]]:
        """For each host or guest, what to read: glob patterns of files, and other sources."""

    @abstractmethod
    def derive(
        self,
        params: P,
        context: MonitorContext,
        spans: Mapping[str, Span],
        totals: Sequence[Measurement],
    ) -> Iterable[Figure | Remark]:
        """`totals` is what the window's workloads measured. For a time series it is empty."""
