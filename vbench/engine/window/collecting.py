"""Turns what a window's tools printed into samples, or into the reason why there are none."""

import math
import shlex
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from vbench.engine.window.attempt import Attempt
from vbench.model.errors import ToolError
from vbench.model.facts import HostFacts
from vbench.model.plugins.workload import Workload
from vbench.model.results.samples import (
    AGGREGATE,
    ELAPSED,
    Measurement,
    Timeline,
    ToolResult,
    combine,
)
from vbench.model.spec.window import WindowSpec, WorkloadSpec
from vbench.registry import Registry

# A tool that ends before this share of its time has not measured the window.
MIN_DURATION = 0.9
# A program of the scenario's may run over by this share of its time, or by its machine's slack and
# a second to start and end. A plugin's tool times itself, and may have to finish a copy or a pass.
MAX_OVERRUN = 0.5
# The share of the counters' interval that may pass before a tool is at work.
MAX_IDLE = 0.1
LATE = (
    "A tool started late or ran over, so the counters cover only a part of what it measured, and"
    " only a rehearsal gives a cost for such a window. Raise `warmup` and `measure`."
)


@dataclass
class Collected:
    samples: list[dict[str, Any]] = field(default_factory=list)
    histograms: list[dict[str, Any]] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    timing: dict[str, float] = field(default_factory=dict)
    series: list[dict[str, Any]] = field(default_factory=list)
    # The aggregates of all but background workloads.
    totals: list[Measurement] = field(default_factory=list)
    # By workload and machine.
    timelines: dict[tuple[str, str], Timeline] = field(default_factory=dict)
    # For each action that was carried out, the names of its metrics.
    actions: dict[str, list[str]] = field(default_factory=dict)
    # The flags that this window has beyond the run's.
    flags: list[str] = field(default_factory=list)
    # Its problems are no fault of the variant.
    is_disturbed: bool = False


def collect(window: WindowSpec, attempts: Sequence[Attempt], registry: Registry) -> Collected:
    found = Collected()
    for workload in window.workloads:
        own = [attempt for attempt in attempts if attempt.workload is workload]
        plugin: Workload[Any] = registry.get(Workload, workload.plugin)
        results = {}
        for attempt in own:
            try:
                if attempt.outputs or attempt.error:
                    results[attempt.task.machine] = _parse(attempt, plugin)
            except ToolError as error:
                found.problems.append(error.message)
        for machine, result in results.items():
            found.samples += _rows(workload, machine, combine([result]))
            if result.timeline:
                found.timelines[workload.name, machine] = result.timeline
        # A total that lacks a machine would count it as zero.
        if len(results) == len(own):
            total = combine(list(results.values()))
            found.samples += _rows(workload, AGGREGATE, total)
            found.notes += total.notes
            if not workload.background:
                found.totals += total.measurements
            found.histograms += [
                {"workload": workload.name, "case": case, "bins": list(histogram.items())}
                for case, histogram in total.histograms.items()
            ]
    if not found.problems and all(attempt.outputs for attempt in attempts):
        _judge_timing(window, attempts, found)
        for attempt in attempts:
            if registry.get(Workload, attempt.workload.plugin).runs_anything:
                found.problems += _overrun(attempt)
    elif not found.problems:
        found.problems.append("the window was cut short")
    return found


def _judge_timing(window: WindowSpec, attempts: Sequence[Attempt], found: Collected) -> None:
    measured = [a for a in attempts if not a.workload.background and a.task.job.phases == 1]
    if not measured:
        return
    # A tool's own start is its end less its duration. When it was launched leaves out connecting.
    length = measured[0].workload.measure
    ends = [attempt.outputs[-1].ended for attempt in measured]
    starts = [end - length for end in ends] if length else [a.outputs[-1].started for a in measured]
    first_end, last_end = min(ends), max(ends)
    overlap = max(0.0, first_end - max(starts)) / (length or last_end - min(starts))
    found.timing = {"skew": max(starts) - min(starts), "overlap": min(overlap, 1.0)}
    if length and overlap < window.min_overlap - 1e-6:
        late = measured[starts.index(max(starts))].task.machine
        found.problems.append(
            f"the tools overlapped for {overlap:.0%} of the window, and `run.min_overlap` is"
            f" {window.min_overlap:.0%}: {late} started {found.timing['skew']:.1f} s late"
        )
    if length and any(_idle_for(attempt, length) > MAX_IDLE * length for attempt in measured):
        found.notes.append(LATE)
    for attempt in (a for a in attempts if a.workload.background):
        output = attempt.outputs[-1]
        if output.started > min(starts) or output.ended < last_end:
            name = f"{attempt.workload.name} on {attempt.task.machine}"
            found.problems.append(f"the background workload {name} did not cover the window")


def _overrun(attempt: Attempt) -> list[str]:
    workload, output = attempt.workload, attempt.outputs[-1]
    if not workload.measure or workload.background:
        return []
    job, took = attempt.task.job, output.ended - output.started
    expected = (workload.measure + attempt.own_warmup) * job.phases + job.head_start
    if took - expected <= max(MAX_OVERRUN * expected, attempt.slack + 1):
        return []
    return [
        f"{workload.plugin} on {attempt.task.machine} took {took:.1f} s of its {expected:g} s."
        ' Make it run for that long, or set measure = "completion"'
    ]


def _idle_for(attempt: Attempt, length: float) -> float:
    """A tool that warms up by itself may be that late, and still be at work in time."""
    return attempt.outputs[-1].ended - length - attempt.own_warmup - attempt.due


def isolation_notes(window: WindowSpec, facts: Mapping[str, HostFacts]) -> list[str]:
    unplaced = {task.machine for task in window.tasks() if not task.cpus}
    return [
        f"{host} has isolated CPUs. Its tools may use them, but the scheduler moves no thread"
        " there, so a tool that doesn't bind its threads runs on the other CPUs alone."
        for host in sorted(unplaced & facts.keys())
        if any(core.isolated for core in facts[host].cores)
    ]


def raw_files(attempts: Sequence[Attempt]) -> dict[str, str]:
    files = {}
    for attempt in attempts:
        stem = f"{attempt.workload.name}.{attempt.task.machine}"
        files[f"{stem}.command"] = "".join(shlex.join(c.argv) + "\n" for c in attempt.commands)
        files |= {f"{stem}.{name}": text for name, text in attempt.task.job.files.items()}
        files[f"{stem}.server"] = attempt.server_said
        for output in attempt.outputs[-1:]:
            files |= {f"{stem}.stdout": output.stdout, f"{stem}.stderr": output.stderr}
    return files


def read_output(plugin: Workload[Any], text: str, params: object) -> ToolResult:
    """A parser that stumbles over odd output costs its window, and not a week's run."""
    try:
        result = plugin.parse(text, params)
        is_usable = all(math.isfinite(one.value) for one in result.measurements)
    except (ValueError, LookupError, TypeError, AttributeError, ArithmeticError) as error:
        raise ToolError(f"its output can't be read ({error!r:.200})") from None
    if not is_usable:
        raise ToolError("it gave no usable figure")
    return result


def _parse(attempt: Attempt, plugin: Workload[Any]) -> ToolResult:
    if attempt.error:
        raise ToolError(attempt.error)
    workload, output = attempt.workload, attempt.outputs[-1]
    who = f"{workload.plugin} on {attempt.task.machine}"
    if output.timed_out:
        raise ToolError(f"{who} did not end within {workload.timeout:g} s (`timeout`)")
    if output.status:
        how = f"status {output.status}" if output.status > 0 else f"signal {-output.status}"
        raise ToolError(f"{who} failed with {how}: {output.cause}")
    try:
        result = read_output(plugin, output.stdout, workload.params)
    except ToolError as error:
        raise ToolError(f"{who}: {error.message}") from None
    took = output.ended - output.started
    if workload.measure is None and all(one.metric != ELAPSED for one in result.measurements):
        result = replace(result, measurements=[*result.measurements, Measurement(ELAPSED, took)])
    if not result.measurements and not workload.background:
        raise ToolError(f"{who} gave no usable figure")
    expected = (workload.measure or 0) + attempt.own_warmup
    if workload.measure and took < MIN_DURATION * expected:
        raise ToolError(f"{who} ended after {took:.1f} s of its {expected:g} s")
    return result


def _rows(workload: WorkloadSpec, machine: str, result: ToolResult) -> Iterator[dict[str, Any]]:
    return (sample_row(workload.name, machine, one) for one in result.measurements)


def sample_row(workload: str, machine: str, one: Measurement) -> dict[str, Any]:
    row: dict[str, Any] = {
        "workload": workload,
        "case": one.case,
        "machine": machine,
        "metric": one.metric.name,
        "value": one.value,
        "unit": one.metric.unit,
        "better": one.metric.better,
    }
    if one.metric.over_iterations:
        row["over_iterations"] = one.metric.over_iterations
    if one.resolution:
        row["resolution"] = one.resolution
    return row
