"""Works out the edits that make a variant, from its own and those of its ancestors."""

from collections.abc import Mapping

from vbench.model.errors import InputError, choose_from
from vbench.scenario.edits import UNSET, Edit, flatten, split_key
from vbench.scenario.source import dotted
from vbench.scenario.tables.variations import VariantTable

# A variant may change these keys of `run`; the others describe the run as a whole.
RUN_KEYS = ("warmup", "measure", "cooldown", "min_overlap", "boot_at_once")
FILE_SECTIONS = (
    *("format", "title", "default_scale", "source", "origin", "compare"),
    *("sweep", "variants", "scales", "claims", "report", "search", "capacity"),
)


def belongs_to_file(path: tuple[str, ...]) -> bool:
    """Whether a key has one value for the whole run."""
    return path[0] in FILE_SECTIONS or (path[0] == "run" and not set(path[1:2]) & set(RUN_KEYS))


def lineage(
    name: str, variants: Mapping[str, VariantTable], below: tuple[str, ...] = ()
) -> list[str]:
    """The variant's ancestors, each before its descendants, and then itself."""
    line: list[str] = []
    for parent in variants[name].extends:
        key = ("variants", name, "extends")
        if parent not in variants:
            raise InputError(f"there is no variant `{parent}`", choose_from(parent, variants), key)
        if parent in (*below, name):
            circle = " → ".join((*below, name, parent))
            raise InputError(f"variants extend in a circle: {circle}", "Remove one link.", key)
        if parent not in line:
            line += [v for v in lineage(parent, variants, (*below, name)) if v not in line]
    return [*line, name]


def own_edits(name: str, variant: VariantTable) -> list[Edit]:
    origin = ("variants", name)
    edits = [Edit(split_key(key), UNSET, (*origin, "unset")) for key in variant.unset]
    edits += flatten(variant.set, (*origin, "set"))
    for key, table in variant.tune.items():
        edits.append(Edit(("tune", key), {}, (*origin, "tune", key)))
        edits += flatten(table, (*origin, "tune", key), ("tune", key))
    for edit in edits:
        if belongs_to_file(edit.path) and not isinstance(edit.origin, str):
            message = f"`{dotted(edit.path)}` can't differ between variants"
            raise InputError(message, "Set it in the file or in a scale.", edit.origin)
    return edits


def edits_of(name: str, variants: Mapping[str, VariantTable]) -> list[Edit]:
    line = lineage(name, variants)
    edits = [(member, edit) for member in line for edit in own_edits(member, variants[member])]
    if any(len(variants[member].extends) > 1 for member in line):
        _refuse_conflicts(name, edits, {member: lineage(member, variants) for member in line})
    # Two parents may both remove the same thing.
    kept: list[Edit] = []
    for _, edit in edits:
        last = next((other for other in reversed(kept) if other.overlaps(edit)), None)
        if not (edit.value is UNSET and last and last.value is UNSET and last.path == edit.path):
            kept.append(edit)
    return kept


def _refuse_conflicts(
    name: str, edits: list[tuple[str, Edit]], lines: Mapping[str, list[str]]
) -> None:
    standing = [
        (member, edit)
        for member, edit in edits
        if not any(
            other != member
            and member in lines[other]
            and later.value != {}
            and later.overlaps(edit)
            for other, later in edits
        )
    ]
    for index, (first, one) in enumerate(standing):
        for second, other in standing[index + 1 :]:
            related = first in lines[second]
            values = (one.value, other.value)
            merges = {} in values and UNSET not in values
            if not related and one.overlaps(other) and one.value != other.value and not merges:
                raise InputError(
                    f"`{first}` and `{second}` disagree about `{dotted(other.path)}`",
                    f"Set that key in `{name}` itself, or drop one parent.",
                    ("variants", name, "extends"),
                )
