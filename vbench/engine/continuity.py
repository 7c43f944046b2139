"""A resumed run must measure the same thing on the same hosts, or its pairs mean nothing."""

import hashlib
import json
from collections.abc import Mapping

from vbench.model.errors import InputError
from vbench.plan.planner import Plan

# These differ a little from one boot to the next.
UNSTEADY = ("memory",)
ADVICE = "Put it back as it was, or start a new run."


def inputs_of(plan: Plan) -> dict[str, str]:
    """A digest of each thing that decides what is measured. Comments don't."""
    things: dict[str, object] = {
        f"the scenario's `{key}`": value for key, value in plan.scenario.source.data.items()
    }
    things |= {f"the file {name}": text for name, text in plan.texts.items()}
    things |= {f"the image {label}": recipe.key() for label, recipe in plan.images.items()}
    things |= {f"the CPU sets on {host}": sets for host, sets in plan.cpu_sets.items()}
    things |= {
        f"what the variant {v.name} does here": [v.changes, bool(v.skipped)] for v in plan.variants
    }
    return {
        name: hashlib.sha256(json.dumps(thing, default=str).encode()).hexdigest()[:16]
        for name, thing in things.items()
    }


def refuse_changed_inputs(then: Mapping[str, str], now: Mapping[str, str]) -> None:
    for name in {**then, **now}:
        if then.get(name) != now.get(name):
            raise InputError(f"{name} has changed since the run began", ADVICE)


def refuse_changed_hosts(
    then: Mapping[str, Mapping[str, str]], now: Mapping[str, Mapping[str, str]]
) -> None:
    for role, environment in now.items():
        for key, value in environment.items():
            before = then.get(role, {}).get(key, value)
            if before != value and key not in UNSTEADY:
                message = f"the host {role} has changed: its {key} was {before}, and is {value}"
                raise InputError(message, ADVICE)
