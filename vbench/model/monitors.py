"""Monitors: counters read at the edges of the measured interval, and what they say."""

from abc import abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar

from vbench.model.facts import HostFacts
from vbench.model.hypervisor import RunningGuest
from vbench.model.plugins import P, Plugin
from vbench.model.samples import Measurement, Metric
from vbench.model.spec import TrialSpec
from vbench.model.window import WindowSpec


@dataclass(frozen=True)
class MonitorContext:
    trial: TrialSpec
    window: WindowSpec
    facts: Mapping[str, HostFacts]
    guests: Mapping[str, RunningGuest]


@dataclass(frozen=True)
class Span:
    """One machine's counters, by path, at the start and the end of some seconds."""

    seconds: float
    before: Mapping[str, str]
    after: Mapping[str, str]
    # For a monitor that `looks_early`: the seconds until a reading in between, and that reading.
    early: tuple[float, Mapping[str, str]] | None = None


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
    # Whether it runs without being named under `monitors`.
    default: ClassVar[bool] = True
    # Whether its counters are also read a fifth of the way into a window of 10 s or more.
    looks_early: ClassVar[bool] = False
    metrics: ClassVar[Sequence[Metric]] = ()

    @abstractmethod
    def counters(self, params: P, context: MonitorContext) -> Mapping[str, Sequence[str]]:
        """Patterns of the files to read, by host or guest."""

    @abstractmethod
    def derive(
        self,
        params: P,
        context: MonitorContext,
        spans: Mapping[str, Span],
        totals: Sequence[Measurement],
    ) -> Iterable[Figure | Remark]:
        """`totals` is what the window's workloads measured. For a time series it is empty."""
