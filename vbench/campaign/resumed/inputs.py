"""A resumed run must measure the same thing, or its pairs of figures mean nothing."""

from collections.abc import Iterator, Mapping

from vbench.campaign.resumed.images import files_input, files_of
from vbench.model.errors import InputError
from vbench.model.results.experiment import OWN_PACKAGE
from vbench.model.results.run import RunInfo
from vbench.plan.parameters import parameters_of
from vbench.plan.planner import Plan
from vbench.registry import Registry
from vbench.results.digests import OF_VARIANT, digest, variant_digests
from vbench.scenario.loader import Scenario

# These tables only say how to present the results. A resumed run keeps those that it began with.
UNMEASURED = ("origin", "compare", "title", "default_scale", "source", "claims", "report")
SCENARIO, IMAGE = "the scenario's", "the image"
ADVICE = "Put it back as it was, or start a new run."


def inputs_of(plan: Plan) -> dict[str, str]:
    """A digest of each thing that decides what is measured. Comments don't."""
    things = _tables(plan.scenario.resolved())
    things |= {f"the file {name}": text for name, text in plan.files.texts.items()}
    things |= {f"{IMAGE} {label}": recipe.key() for label, recipe in plan.images.items()}
    for label, recipe in plan.images.items():
        if recipe.files:
            things[files_input(label)] = files_of(recipe)
    things |= {f"the CPU sets on {host}": sets for host, sets in plan.cpu_sets.items()}
    for variant in (variant for variant in plan.variants if variant.omitted):
        things[f"what the variant {variant.name} leaves out here"] = list(variant.omitted)
    if any(table.fit for cell in plan.scenario.all_cells() for table in cell.file.guests.values()):
        sizes = [[(g.vcpus, g.memory) for g in trial.guests.values()] for trial in plan.trials]
        things["the size of the guests that fit these hosts"] = sizes
    return _digests(things) | variant_digests(plan.variants, plan.trials)


def _tables(scenario: Mapping[str, object]) -> dict[str, object]:
    return {
        f"{SCENARIO} `{key}`": value for key, value in scenario.items() if key not in UNMEASURED
    }


def _digests(things: Mapping[str, object]) -> dict[str, str]:
    return {name: digest(thing) for name, thing in things.items()}


def differ(one: Scenario, other: Scenario) -> bool:
    """Whether two scenarios would measure different things."""
    return _tables(one.resolved()) != _tables(other.resolved())


def refuse_changed_inputs(earlier: RunInfo, stored: Mapping[str, str], plan: Plan) -> None:
    """`stored` are the earlier run's digests."""
    then = {name: one for name, one in stored.items() if not name.startswith(SCENARIO)}
    then, now = _digests(_tables(earlier.scenario)) | then, inputs_of(plan)
    has_variants = any(name.startswith(OF_VARIANT) for name in then)
    unread = [] if has_variants else [name for name in now if name.startswith(OF_VARIANT)]
    # An image is judged by what is in it, since each release may define it anew.
    unread += [f"{IMAGE} {label}" for label in plan.images]
    unread += [name for name in map(files_input, plan.images) if name not in then]
    for name in {**then, **now}:
        if then.get(name) != now.get(name) and name not in unread:
            raise InputError(f"{name} has changed since the run began", ADVICE)


def refuse_changed_parameters(earlier: RunInfo, plan: Plan) -> None:
    """The scenario is the same, so a value that differs is a plugin's default."""
    now = parameters_of(plan)
    for variant, then in earlier.parameters.items():
        own = now[plan.baseline] | now[variant] if variant in now else {}
        for key, values in then.items():
            has = own.get(key)
            if values and has and list(values) != has:
                outside = (one.release for one in earlier.plugins if one.package != OWN_PACKAGE)
                packages = " and ".join(dict.fromkeys(outside)) or "the same vbench"
                raise InputError(
                    f"the default of {key} was {values[0]} when the run began, and is {has[0]}",
                    f"Resume it with {packages}, or start a new run.",
                )


def changed_plugins(earlier: RunInfo, registry: Registry) -> Iterator[str]:
    """A note for each plugin that is not the one that the run began with."""
    for used in (one for one in earlier.plugins if one.package != OWN_PACKAGE):
        entry = registry.entries.get((used.kind, used.name))
        if entry and (now := entry.as_used(used.is_required)).code != used.code:
            yield f"The run was resumed with other code for `{used.name}`, from {now.release}."
