"""Digests of what decides a run's figures, by which a resumed run is known to be the same."""

import hashlib
import json
from collections.abc import Sequence

from vbench.model.grouping import grouped
from vbench.model.results.run import VariantInfo
from vbench.model.settings.kinds import Boot, Value
from vbench.model.spec.leaves import leaves
from vbench.model.spec.trial import TrialSpec

OF_VARIANT = "the set-up of the variant "


def digest(thing: object) -> str:
    return hashlib.sha256(json.dumps(thing, default=str).encode()).hexdigest()[:16]


def variant_digests(variants: Sequence[VariantInfo], trials: Sequence[TrialSpec]) -> dict[str, str]:
    """Of each variant's guests and settings. A default is left out, so new fields change none."""
    lacks = {one.name: sorted(lack.partition(":")[0] for lack in one.lacks) for one in variants}
    return {
        OF_VARIANT + name: digest([lacks.get(name), *map(_set_up, own)])
        for name, own in grouped(trials, lambda trial: trial.variant).items()
    }


def _set_up(trial: TrialSpec) -> list[str]:
    parts = leaves({"guests": trial.guests, "moves": trial.migration}, with_defaults=False)
    values = ((s.on, s.name, s.value) for s in trial.settings if isinstance(s, Value | Boot))
    return sorted(json.dumps(one, default=vars) for one in (*parts, *values))
