"""A report's sections in order, and those that say how the run was made."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import partial

from vbench.api import (
    Run,
    Summary,
    counted,
    describe_point,
    format_change,
    format_cpu_list,
    format_interval,
    grouped,
)
from vbench_plugins.reports import (
    actions,
    answer,
    capacity,
    cost,
    cpu_map,
    distributions,
    findings,
    gate,
    progress,
    reasons,
    reproduction,
    tested,
)
from vbench_plugins.reports.blocks import (
    Block,
    Chart,
    Code,
    Fold,
    Heading,
    Items,
    Prose,
    Section,
    Table,
    Text,
)


def outline(run: Run, summary: Summary) -> list[Section]:
    writers: dict[str, Callable[[Run, Summary], Iterator[Block]]] = {
        "Summary": _summary,
        "The gate": lambda run, summary: gate.blocks(summary.gate),
        "The reproduction": reproduction.findings,
        "What differs from the original": reproduction.differences,
        "This run's own answer" if run.original else "The answer": answer.answer,
        "What was tested": tested.tested,
        "The search": _search,
        "Capacity": capacity.capacity,
        actions.title(run): actions.actions,
        "Results": findings.results,
        "Normalised": findings.normalised,
        "Claims": findings.claims,
        "What moved with it": reasons.moved_with,
        "Profiles": reasons.profiles,
        "Across guests": findings.guests,
        "Latency distributions": distributions.distributions,
        "Over time": progress.progress,
        "Cost": cost.cost,
        "What each variant changed": _variants,
        "Which CPU runs what": _placements,
        "Warnings and invalid windows": _troubles,
        "Environment": _environment,
        "Method": _method,
    }
    if run.info.seeks_capacity:
        # These set variants side by side at each point, and such a search has few in common.
        for title in (
            "Results",
            "Across guests",
            "Latency distributions",
            "Over time",
            "Cost",
            actions.title(run),
        ):
            del writers[title]
    sections = (Section(title, list(write(run, summary))) for title, write in writers.items())
    return [section for section in sections if section.blocks]


def subtitle(run: Run) -> str:
    info, iterations = run.info, len({sample.iteration for sample in run.samples})
    parts = [
        info.started[:10],
        info.scale and f"scale {info.scale}",
        "a search for capacity" if info.seeks_capacity else counted(iterations, "iteration"),
    ]
    return " · ".join(filter(None, parts))


def _summary(run: Run, summary: Summary) -> Iterator[Block]:
    if run.info.summary.strip():
        yield Prose(run.info.summary)


def _change_cells(change: Sequence[float] | None) -> list[str]:
    if change is None:
        return ["", ""]
    return [format_change(change[0]), format_interval(change[1], change[2])]


def _search(run: Run, summary: Summary) -> Iterator[Block]:
    found = run.info.search
    if not found:
        return
    if "policy" in found:
        levels = [
            [one["level"], one["tuning"], *_change_cells(one["change"]), one["why"]]
            for one in found["policy"]
        ]
        yield Table([found["per"], "tuning", "change", "95% interval", "why"], levels, (2, 3))
    elif found["confirmed"]:
        change, low, high = found["change"]
        yield Text(
            f"In trials that had no part in choosing it, the winner changed {found['objective']}"
            f" by {format_change(change)} ({format_interval(low, high)})."
        )
        rows = [[one["label"], f"{one['share']:.0%}"] for one in found["kept"]]
        yield Table(["setting", "share of the gain"], rows, (1,))
    if found["dropped"]:
        yield Table(["dropped", "because"], list(found["dropped"].items()))
    yield Text("Trials: " + ", ".join(f"{n} for {s}" for s, n in found["trials"].items()) + ".")


def _variants(run: Run, summary: Summary) -> Iterator[Block]:
    if not run.info.scenario:
        return
    rows = []
    for variant in run.info.variants:
        lines = variant.details(run.info.variants)
        changes = f"Not run: {variant.skipped}" if variant.skipped else "\n".join(lines)
        name = f"{variant.name}, from {variant.parent}" if variant.parent else variant.name
        said = "\n".join(filter(None, (variant.description, changes)))
        nothing = "It changes nothing." if variant.parent else "It has the scenario as it is."
        rows.append([name, said or nothing])
    yield Table(["", ""], rows, has_headings=True)
    last = {window.variant: window for window in run.windows if window.valid}
    proofs = Counter(
        (variant.name, s["name"], s["original"] or "", s["observed"])
        for variant in run.info.variants
        if variant.name in last
        for s in last[variant.name].settings
    )
    if proofs:
        table = Table(
            ["variant", "setting", "was", "read back as", "machines"],
            [[*k, str(n)] for k, n in proofs.items()],
            (4,),
            has_headings=True,
        )
        yield Fold("Settings, as read back after a window", [table])


def _placements(run: Run, summary: Summary) -> Iterator[Block]:
    for one in run.info.cpu_maps[: findings.MAX_PANELS]:
        name = f"{one.host} in {', '.join(one.trials)}"
        rows = [[use, format_cpu_list(cpus)] for use, cpus in one.uses.items()]
        yield Heading(name)
        yield Chart(f"CPUs of {name}", partial(cpu_map.draw, one))
        yield Fold("The CPUs' numbers", [Table(["use", "CPUs"], rows)])


def _troubles(run: Run, summary: Summary) -> Iterator[Block]:
    noted = grouped(
        ((note, w.variant) for w in run.windows for note in w.notes), lambda pair: pair[0]
    )
    lines = []
    for note, own in noted.items():
        variants = ", ".join(dict.fromkeys(variant for _, variant in own))
        lines.append(f"{note} ({counted(len(own), 'window')} of {variants})")
    if lines:
        yield Items(lines)
    invalid = [
        [w.variant, f"{w.window} {describe_point(w.params)}", str(w.iteration), w.reason]
        for w in run.windows
        if not w.valid
    ]
    if invalid:
        yield Table(["variant", "window", "iteration", "why it is invalid"], invalid, (2,))
    elif run.windows:
        yield Text(f"All {len(run.windows)} windows were valid.")
    elif count := sum(not sample.valid for sample in run.samples):
        yield Text(f"{count} samples are marked invalid, and were left out.")


def _environment(run: Run, summary: Summary) -> Iterator[Block]:
    for role, host in run.info.hosts.items():
        yield Heading(f"Host {role}")
        yield Table(["", ""], list(host.items()))
    for label, image in run.info.images.items():
        packages = ", ".join(f"{name} {version}" for name, version in image["packages"].items())
        yield Fold(
            f"Image {label}: {image['digest']}, built {image['built'][:10]}", [Text(packages)]
        )
    if plugins := [[one.kind, one.name, one.release] for one in run.info.plugins]:
        yield Fold("Plugins", [Table(["kind", "name", "package"], plugins)])


def _method(run: Run, summary: Summary) -> Iterator[Block]:
    yield Text(summary.method)
    timed = [w.timing for w in run.windows if w.timing.get("skew")]
    if timed:
        skew, overlap = max(t["skew"] for t in timed), min(t["overlap"] for t in timed)
        yield Text(
            f"Tools that shared a window started within {skew:.2g} s of one another,"
            f" and overlapped for at least {overlap:.1%} of it."
        )
    if run.info.command:
        yield Text(f"It was made with vbench {run.info.versions['vbench']}, by this command:")
        yield Code(run.info.command)
    if run.info.setup and "only" in run.info.request:
        yield Text("To check it on your own hosts, run this in the run's directory:")
        yield Code("vbench reproduce .")
