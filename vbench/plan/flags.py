"""How a run departs from its scenario as written: the flags that every output carries."""

from collections.abc import Mapping, Sequence

from vbench.analysis.claims.coverage import SHORTEST_WINDOW
from vbench.model.facts import HostFacts
from vbench.model.results.run import VariantInfo
from vbench.model.spec.trial import TrialSpec
from vbench.plan.estimate import Extent
from vbench.scenario.loader import Scenario
from vbench.scenario.site import Site


def is_emulated(trials: Sequence[TrialSpec], site: Site, facts: Mapping[str, HostFacts]) -> bool:
    if site.emulated or any(facts[name].emulated for trial in trials for name in trial.hosts):
        return True
    guests = (guest for trial in trials for guest in trial.guests.values())
    return any(not facts[guest.host].for_guest(guest).accelerated for guest in guests)


def is_rehearsal(flags: Sequence[str], trial: TrialSpec) -> bool:
    """Whether it only shows that the scenario runs, so that a flag may stand in for a refusal."""
    lengths = [window.workloads[0].measure for window in trial.windows]
    longest = max(filter(None, lengths), default=SHORTEST_WINDOW)
    return "emulated" in flags or ("shortened" in flags and longest < SHORTEST_WINDOW)


def stand_ins(trials: Sequence[TrialSpec]) -> dict[str, Sequence[str]]:
    """For each workload whose tool is missing: that tool, and the one in its place."""
    specs = (spec for trial in trials for spec in trial.workloads())
    return {spec.name: (spec.instead_of, spec.plugin) for spec in specs if spec.instead_of}


def is_partial(
    scenario: Scenario, variants: Sequence[VariantInfo], own: Extent, full: Extent | None
) -> bool:
    """Whether the host, `--only`, `--set` or the scale leaves anything out."""
    ran = {variant.name for variant in variants if not variant.skipped}
    if not ran.issuperset(scenario.enabled_variants):
        return True
    if any(variant.lacks or variant.omitted for variant in variants):
        return True
    written = scenario.as_written
    if written is None or full is None or scenario.is_search:
        return False
    labels = {axis.name: set(axis.points) for axis in scenario.axes}
    return (
        not ran.issuperset(written.enabled_variants)
        or not own.windows.keys() >= full.windows.keys()
        or any(not labels[axis.name].issuperset(axis.points) for axis in written.axes)
    )
