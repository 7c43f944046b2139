"""What a search varies. A factor is one edit of the scenario, or a choice among several."""

import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from vbench.model.errors import InputError
from vbench.model.spec.leaves import plain
from vbench.scenario.edits import Edit, assign, flatten, split_key
from vbench.scenario.loader import Scenario
from vbench.scenario.sweeps import Axis
from vbench.scenario.tables.search import Candidate, Choices
from vbench.scenario.variants import belongs_to_file

MAX_VALUES = 32
# A search can't compare trials that differ in how they are measured. All its trials share one set
# of images, too.
FIXED_SECTIONS = ("run", "monitors", "images")


@dataclass(frozen=True)
class Choice:
    """One value of a factor."""

    label: str
    edits: Sequence[Edit]
    # For run.json: a tuning's parameters, or dotted keys and their values.
    params: Mapping[str, Any]


@dataclass(frozen=True)
class Factor:
    name: str
    choices: Sequence[Choice]


def named_factors(scenario: Scenario) -> list[Factor]:
    """Those of `search.tunings` and `search.keys`."""
    table = scenario.header.search
    tunings = (_of_tuning(name, one) for name, one in table.tunings.items() if one.enabled)
    return [*tunings, *(_of_key(key, values, scenario) for key, values in table.keys.items())]


def tuning_label(name: str, varied: Mapping[str, Any]) -> str:
    texts = ", ".join(f"{key}={plain(value)}" for key, value in varied.items())
    return f"{name}({texts})" if texts else name


def _values(choices: Choices) -> Sequence[Any]:
    return choices if isinstance(choices, list) else choices.values()


def _of_tuning(name: str, candidate: Candidate) -> Factor:
    origin, path = ("search", "tunings", name), ("tune", name)
    ranges = {key: _values(choices) for key, choices in candidate.ranges.items()}
    if math.prod(map(len, ranges.values())) > MAX_VALUES:
        message = f"its ranges multiply into more than {MAX_VALUES} values"
        raise InputError(message, "Use fewer steps.", (*origin, "ranges"))
    table = candidate.model_dump(mode="json", exclude_unset=True, exclude={"ranges"})
    choices = []
    for row in itertools.product(*ranges.values()):
        varied = dict(zip(ranges, row, strict=True))
        edits = [Edit(path, {}, origin), *flatten(table | varied, origin, path)]
        choices.append(Choice(tuning_label(name, varied), edits, table | varied))
    return Factor(name, choices)


def _of_key(key: str, given: Choices, scenario: Scenario) -> Factor:
    origin, path, values = ("search", "keys", key), split_key(key), _values(given)
    if belongs_to_file(path) or path[0] in FIXED_SECTIONS:
        raise InputError(
            "a search can't vary this key", "Compare its values with variants.", origin
        )
    if scenario.is_set(path) or any(path in axis.paths for axis in scenario.axes):
        raise InputError(
            "--set or a sweep decides this key", "Leave it out of one of them.", origin
        )
    if len(values) > MAX_VALUES:
        raise InputError(f"that is more than {MAX_VALUES} values", "Use fewer.", origin)
    choices = {
        f"{key}={plain(value)}": Choice(
            f"{key}={plain(value)}", assign(path, value, origin), {key: value}
        )
        for value in values
    }
    return Factor(key, list(choices.values()))


def refuse_stray_keys(scenario: Scenario) -> None:
    """A misspelt name in a key would add a disk or a workload, as it would in a sweep."""
    axes = []
    for key, given in scenario.header.search.keys.items():
        origin, path = ("search", "keys", key), split_key(key)
        points = {str(value): assign(path, value, origin) for value in _values(given)}
        axes.append(Axis(key, [path], points, (scenario.baseline,), False, origin))
    scenario.with_axes([*scenario.axes, *axes]).check_targets()
