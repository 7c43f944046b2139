"""Notices a workload that was still settling when its measurement began."""

from collections.abc import Iterator, Mapping, Sequence

from vbench.api import (
    Figure,
    Fraction,
    Measurement,
    Monitor,
    MonitorContext,
    Params,
    Remark,
    Span,
    Task,
    TrialSpec,
)

DISKS, NICS = "/proc/diskstats", "/proc/net/dev"
# Fewer events than this are too few to show a trend.
ENOUGH = 500


class WarmUpParams(Params):
    tolerance: Fraction = 0.2
    """Warn when the first fifth of a window differs from the rest by more than this."""


def _events(files: Mapping[str, str]) -> int:
    """Disk requests and packets so far."""
    disks = (line.split() for line in files.get(DISKS, "").splitlines())
    nics = (line.partition(":")[2].split() for line in files.get(NICS, "").splitlines()[2:])
    return sum(int(f[3]) + int(f[7]) for f in disks) + sum(int(f[1]) + int(f[9]) for f in nics)


def _witness(task: Task, trial: TrialSpec) -> str:
    """The host where it can see the activity, so that nothing wakes the guest in mid-window."""
    guest = trial.guests.get(task.machine)
    is_loopback = task.server and task.server.machine == task.machine
    return guest.host if guest and not guest.has_host_devices and not is_loopback else task.machine


class WarmUp(Monitor[WarmUpParams]):
    """Warns when disk and network activity early in a window differs from the rest of it.

    It looks only at measurements of 10 s or more. It reads the host's counters, or the guest's if
    the host can't see the traffic, as with pass-through or loopback.
    """

    name = "warm-up"
    params = WarmUpParams
    looks_early = True

    def counters(
        self, params: WarmUpParams, context: MonitorContext
    ) -> Mapping[str, Sequence[str]]:
        # An action changes the activity by design.
        tasks = () if context.trial.actions else context.window.workloads[0].tasks
        return {_witness(task, context.trial): (DISKS, NICS) for task in tasks}

    def derive(
        self,
        params: WarmUpParams,
        context: MonitorContext,
        spans: Mapping[str, Span],
        totals: Sequence[Measurement],
    ) -> Iterator[Figure | Remark]:
        first = rest = events = 0.0
        for span in spans.values():
            if span.early:
                seconds, files = span.early
                first += (_events(files) - _events(span.before)) / seconds
                rest += (_events(span.after) - _events(files)) / (span.seconds - seconds)
                events += _events(span.after) - _events(span.before)
        if events >= ENOUGH and abs(first - rest) > params.tolerance * rest:
            pace = "slower" if first < rest else "faster"
            yield Remark(
                f"The warm-up of {context.window.name} may be too short: the first fifth of a"
                f" window ran over {params.tolerance:.0%} {pace} than the rest. Raise `warmup`."
            )
