"""The tables that vary a scenario: its sweeps and variants."""

import json
from collections.abc import Sequence
from typing import Any

from pydantic import Field

from vbench.model.params import Params, Strings
from vbench.model.printable import printable


class SweepTable(Params):
    key: Strings = Field(min_length=1)
    """The dotted key to vary, or a list of keys that vary together."""
    values: list[Any] = Field(min_length=1)
    """Its values. With several keys, one row for each point."""
    labels: list[str | int | float] | None = None
    """What the results call each value."""
    variants: Strings = ()
    """Confines the axis to these variants."""
    compare: bool = False
    """Ranks its values against one another, like variants. The first is the baseline."""

    def rows(self) -> list[Any]:
        """For each point, a value for each key."""
        return [[value] for value in self.values] if len(self.key) == 1 else self.values

    def names(self) -> list[str]:
        """Each point's label."""
        if self.labels:
            return [printable(str(label)) for label in self.labels]
        return [label_of(row) for row in self.rows()]


def label_of(row: Sequence[Any]) -> str:
    parts = (v if isinstance(v, str) else json.dumps(v, default=str) for v in row)
    return printable("/".join(parts))


class VariantTable(Params):
    description: str = ""
    """One line for the report."""
    enabled: bool = True
    """False leaves it out, though others can still extend it."""
    extends: Strings = ()
    """The variant, or variants, to start from."""
    unset: Strings = ()
    """Dotted keys to remove."""
    set: dict[str, Any] = {}
    """Dotted keys to change."""
    tune: dict[str, dict[str, Any]] = {}
    """Tunings to add or change."""
