"""A plan as text, and as the domains that it would start."""

import itertools
import string
from collections.abc import Iterator
from dataclasses import replace

from vbench.analysis.tested import length_of
from vbench.model.grouping import grouped
from vbench.model.plugins.hypervisor import Hypervisor, stand_in_files
from vbench.model.results.experiment import Setup
from vbench.model.results.run import KEPT, CpuMap
from vbench.model.text_layout import paragraph, text_table
from vbench.model.units import counted, format_cpu_list, format_duration, format_size
from vbench.plan.planner import Plan
from vbench.registry import Registry
from vbench.scenario.loader import FULL

MARKS = {KEPT: "#", "IRQs": "!", "IOThreads": "+", "emulator threads": "-", "workload": "*"}
MAX_LEGEND = 8


def as_text(plan: Plan) -> str:
    scenario = plan.scenario
    windows = sum(len(trial.windows) for trial in plan.trials)
    time = f"about {format_duration(plan.seconds)}"
    specs = (spec for trial in plan.trials for spec in trial.workloads())
    if untimed := dict.fromkeys(s.name for s in specs if not s.measure and s.expected is None):
        time += f", and as long as {' and '.join(untimed)} may take"
    if scenario.scale != FULL and plan.full_seconds:
        time += f" (--scale full: about {format_duration(plan.full_seconds)})"
    rule = scenario.header.run.iterations
    iterations = counted(rule.max, "iteration")
    if rule.adaptive:
        iterations = f"{rule.min} to {iterations}"
    rows = [
        ["Scale", scenario.scale + (f" ({', '.join(plan.flags)})" if plan.flags else "")],
        [
            "Schedule",
            f"{iterations} of {counted(len(plan.trials), 'trial')}, {counted(windows, 'window')}",
        ],
        ["Time", time],
        *(
            [f"Sweep {axis.name}", ", ".join(axis.points) + (" (compared)" if axis.compare else "")]
            for axis in scenario.axes
        ),
        *_workloads(plan),
        *_actions(plan),
        *_hosts(plan),
        *(
            [f"Image {label}", " ".join([recipe.key(), *(f"+{p}" for p in recipe.packages)])]
            for label, recipe in plan.images.items()
        ),
        *(
            [f"Grant {g.name}", f"{g.host}: {g.purpose} ({'given' if g.given else 'not given'})"]
            for g in plan.grants
        ),
    ]
    title = scenario.header.title or scenario.name
    return "\n".join(
        [
            title,
            "",
            text_table(rows),
            "",
            "Variants",
            *_variants(plan),
            *_claims(plan),
            *(line for one in plan.cpu_maps for line in _drawing(one)),
        ]
    )


def _workloads(plan: Plan) -> Iterator[list[str]]:
    specs = (spec for trial in plan.trials for spec in trial.workloads())
    for name, plugin, length in dict.fromkeys(
        (s.name, s.plugin + (s.instead_of and f" in place of {s.instead_of}"), length_of(s))
        for s in specs
    ):
        yield [f"Workload {name}", f"{plugin}, {length}"]


def _actions(plan: Plan) -> Iterator[list[str]]:
    rows = []
    for trial in plan.trials:
        for name, spec in trial.actions.items():
            who = spec.guests[0] if len(spec.guests) == 1 else f"{len(spec.guests)} guests"
            for guest in trial.arrivals():
                if guest.name == spec.guests[0]:
                    who += f" to {guest.host}"
            rows.append((name, f"{who}, {format_duration(spec.after)} into each measurement"))
    yield from ([name.capitalize(), text] for name, text in dict.fromkeys(rows))


def _hosts(plan: Plan) -> Iterator[list[str]]:
    for name, facts in plan.facts.items():
        if any(trial.is_existing(name) for trial in plan.trials):
            yield [
                f"Guest {name}",
                f"running already, as {facts.environment.get('hostname', name)}",
            ]
            continue
        guests = max(sum(g.host == name for g in trial.placed_guests()) for trial in plan.trials)
        # The back ends take turns on their device.
        extents = {replace(b, backend="", backend_options=()) for b in plan.backings()}
        disks = sum(backing.size for backing in extents if backing.host == name)
        memory = f"{format_size(plan.memory(name))} of memory"
        if facts.memory is not None:
            memory += f" ({format_size(facts.memory)} available)"
        own = (g for trial in plan.trials for g in trial.placed_guests() if g.host == name)
        native = "KVM" if facts.accelerated else "emulated"
        kinds = {f"emulated {guest.arch}" if guest.arch else native for guest in own}
        kind = ", ".join(sorted(kinds)) or native
        needs = f"guests: up to {guests} ({kind}), {memory}, {format_size(disks)} of test disks"
        yield [f"Host {name}", needs]
        for label, cpus in plan.cpu_sets.get(name, {}).items():
            if "." in label:
                yield [f"  {label}", f"CPU {format_cpu_list(cpus)}"]


def _variants(plan: Plan) -> Iterator[str]:
    for variant in plan.variants:
        against = f" (from {variant.parent})" if variant.parent else ""
        yield f"  {variant.name}{' (baseline)' if variant.name == plan.baseline else against}"
        if variant.skipped:
            yield f"      skipped: {variant.skipped}"
            continue
        if variant.name == plan.baseline:
            for line in Setup(plan.baseline, plan.baseline_tunings).tuning_lines():
                yield f"      its own tuning {line}"
        for line in variant.details(plan.variants):
            yield f"      {line}"


def _claims(plan: Plan) -> Iterator[str]:
    forecast = plan.forecast_claims()
    if forecast:
        yield "\nClaims"
    for lacks, ids in grouped(forecast, lambda name: "; ".join(forecast[name])).items():
        yield paragraph(f"{'not tested' if lacks else 'tested'}: {', '.join(ids)}", "  ")
        if lacks:
            yield paragraph(lacks, "      ")


def _drawing(cpus: CpuMap) -> Iterator[str]:
    """A column for each core, a row for each of its threads, and a gap between L3 caches."""
    letters = itertools.cycle(string.ascii_letters)
    marks = {use: MARKS.get(use) or next(letters) for use in cpus.uses}
    owners = cpus.owners()
    yield f"\nCPUs of {cpus.host} in {', '.join(cpus.trials)}"
    for number, caches in zip(cpus.node_numbers, cpus.nodes, strict=True):
        for thread in range(max(len(core) for cache in caches for core in cache)):
            row = (
                "".join(
                    marks.get(owners.get(c[thread], ""), ".") if c[thread:] else " " for c in cache
                )
                for cache in caches
            )
            yield f"  {'' if thread else f'node {number}':9}{' '.join(row)}".rstrip()
    legend = [f"  {marks[use]} {use}: CPU {format_cpu_list(own)}" for use, own in cpus.uses.items()]
    hidden = len(legend) - MAX_LEGEND
    yield from [*legend[:4], f"  … {hidden} more", *legend[4 + hidden :]] if hidden > 1 else legend


def domains(plan: Plan, registry: Registry) -> str:
    """Paths are stand-ins: the real ones exist only during a run."""
    texts = []
    for trial in plan.trials:
        for guest in trial.guests.values():
            hypervisor = registry.get(Hypervisor, trial.hosts[guest.host].hypervisor)
            files = stand_in_files(guest, f"/IMAGES/{guest.image}", "/DISKS")
            texts.append(hypervisor.render(guest, files, plan.facts[guest.host]))
    return "\n".join(dict.fromkeys(texts))
