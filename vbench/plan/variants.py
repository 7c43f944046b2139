"""Describes a variant against its parent, and finds those that would change nothing."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from vbench.analysis.tested import alternatives
from vbench.model.facts import HostFacts
from vbench.model.results.run import VariantInfo
from vbench.model.settings.kinds import Boot, Passive, Resource, Setting, Value
from vbench.model.spec.leaves import leaves, plain
from vbench.model.spec.trial import TrialSpec
from vbench.plan import changes
from vbench.plan.context import Resolution
from vbench.scenario.variants import own_edits


def judge(
    name: str,
    chosen: Sequence[str],
    trials: Mapping[str, Sequence[TrialSpec]],
    by_variant: Mapping[str, Sequence[Resolution]],
) -> VariantInfo:
    """Describes a variant against its parent, and skips it if it would only repeat that one."""
    resolutions = by_variant[name]
    scenario, facts = resolutions[0].scenario, resolutions[0].facts
    table = scenario.variants[name]
    parents = [parent for parent in table.extends if parent in trials]
    if not parents and name != scenario.baseline:
        parents = [scenario.baseline]
    own = trials[name][0]
    lacks = {what: why for resolution in resolutions for what, why in resolution.lacks.items()}
    notes = [*own.notes, *(note for task in own.tasks() for note in task.job.notes)]
    before = (
        trials[parents[0]][0]
        if parents
        else replace(
            own, settings=[s for s in own.settings if isinstance(s, Resource) or s.on in own.guests]
        )
    )
    notes += _already_so(before, own, facts)
    edits = own_edits(name, table)
    described = changes.describe(before, own, scenario.registry)
    described += [
        f"{'.'.join(edit.path[1:])} = {plain(edit.value)}"
        for edit in (*edits, *scenario.added.get(name, ()))
        if edit.path[0] == "workloads" and isinstance(edit.value, str | int | float)
    ]
    effect = _effect(trials[name], facts)
    twin = next((parent for parent in parents if _effect(trials[parent], facts) == effect), None)
    omitted = {what: why for r in resolutions for what, why in r.omitted.items()}
    skipped, same_as = "", ""
    if not any(trial.windows for trial in trials[name]):
        skipped = "; ".join(dict.fromkeys(omitted.values()))
    elif twin and edits and name != scenario.baseline:
        same_as = twin
        inherited = {what for r in by_variant[twin] for what in r.lacks} - table.tune.keys()
        cause = "; ".join(
            dict.fromkeys(why for what, why in lacks.items() if what not in inherited)
        )
        if resolutions[0].skips_unavailable and (cause or twin in chosen):
            skipped = cause or f"on this host it is the same as {twin}"
        else:
            notes.append(f"Changes nothing on this host: it is the same as {twin}.")
    return VariantInfo(
        name=name,
        description=table.description,
        parent=parents[0] if parents else None,
        changes=described,
        lacks=[f"{what}: {why}" for what, why in lacks.items()],
        notes=list(dict.fromkeys(notes)),
        skipped=skipped,
        same_as=same_as,
        omitted=omitted,
    )


def own_tunings(resolutions: Sequence[Resolution]) -> dict[str, dict[str, str]]:
    """One variant's tunings, each with the values that it is given, and its defaults."""
    found: dict[str, dict[str, list[str]]] = {}
    for name, (table, params) in (pair for r in resolutions for pair in r.tunings.items()):
        defaults = {key: value for key, value in params.model_dump(by_alias=True).items() if value}
        values = {"use": table.use} if table.use else {}
        own = found.setdefault(name, {})
        for key, value in leaves(values | defaults | (table.model_extra or {})):
            parts = value if isinstance(value, list | tuple) else [value]
            own.setdefault(key, []).append(" and ".join(map(plain, parts)))
    return {
        name: {key: alternatives(values) for key, values in own.items()}
        for name, own in found.items()
    }


def _has_anyway(setting: Setting, trial: TrialSpec, facts: Mapping[str, HostFacts]) -> bool:
    if not isinstance(setting, Value | Boot) or setting.on not in facts:
        return False
    # What is made first, such as a tuned profile, may change the value that the host has now.
    made_first = (s for s in trial.settings if isinstance(s, Resource) and s.first)
    if isinstance(setting, Value) and any(s.on == setting.on for s in made_first):
        return False
    probe = facts[setting.on].probe(setting.knob, setting.value)
    return probe.known and not probe.error and all(reading.agrees for reading in probe.readings)


def _already_so(
    before: TrialSpec, trial: TrialSpec, facts: Mapping[str, HostFacts]
) -> Iterator[str]:
    """A reader would otherwise take a difference, or the lack of one, for that setting's effect."""
    for setting in trial.settings:
        if not isinstance(setting, Value | Boot) or setting in before.settings:
            continue
        if isinstance(setting, Value) and setting.auxiliary:
            continue
        if not _has_anyway(setting, trial, facts):
            continue
        if facts[setting.on].probe(setting.knob, setting.value).readings:
            yield f"{setting.name} is {setting.value} on {setting.on} even without this tuning."


def _effect(trials: Sequence[TrialSpec], facts: Mapping[str, HostFacts]) -> list[object]:
    """What trials really do, which leaves out the values that a host has anyway."""

    def effective(trial: TrialSpec) -> tuple[Setting, ...]:
        active = (setting for setting in trial.settings if not isinstance(setting, Passive))
        return tuple(setting for setting in active if not _has_anyway(setting, trial, facts))

    return [replace(trial, variant="", notes=(), settings=effective(trial)) for trial in trials]
