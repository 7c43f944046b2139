"""Redacts the scenario that a run recorded, so that the analysis still reads the same from it."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

from vbench.analysis import recorded
from vbench.analysis.redaction.words import Words
from vbench.model.results.run import RunInfo

Path = tuple[str, ...]
# The tables whose entries the author names.
NAMED = (
    *("hosts", "guests", "workloads", "networks", "cpus", "images", "sweep", "variants"),
    *("disks", "nics", "devices", "metrics"),
)
# The analysis reads these. They hold names of results and checked amounts, and no other values.
OF_RESULTS = ("run", "claims", "report", "compare")
# The keys of `run` and `claims` that can only hold an amount, or one of a few fixed words.
CHECKED = (
    *("min", "max", "paper", "precision", "warmup", "measure", "budget", "cooldown", "series"),
    *("unavailable", "over"),
)


def names_in(table: Mapping[str, Any]) -> Iterator[str]:
    """The names that the author gave to guests, workloads, metrics and the like."""
    for key, value in table.items():
        if isinstance(value, Mapping) and key != "env":
            if key in NAMED:
                yield from value
            yield from names_in(value)


def published_labels(info: RunInfo) -> Iterator[str]:
    yield from (claim.id for claim in recorded.tables(info).claims)
    for sweep in recorded.tables(info).sweep.values():
        if sweep.labels:
            yield from sweep.names()


def private_labels(info: RunInfo, words: Words) -> Iterator[str]:
    """The labels that only repeat a private key's values. A plain number is kept."""
    for sweep in recorded.tables(info).sweep.values():
        if not sweep.labels and any(map(words.is_private, sweep.key)):
            yield from (one for one in sweep.names() if not (one.isdecimal() and len(one) < 4))


def private_values(value: Any, words: Words, path: Path = ()) -> Iterator[str]:
    if isinstance(value, Mapping):
        for key, inner in value.items():
            yield from private_values(inner, words, (*path, key))
    elif isinstance(value, list):
        for inner in value:
            yield from private_values(inner, words, path)
    elif _holds_values(path) and words.is_private(".".join(path)):
        yield str(value)


def redacted_scenario(info: RunInfo, words: Words, name: Callable[[str], str]) -> dict[str, Any]:
    """`name` gives what the run's other records call a variant, a label or a case."""

    def clean(value: Any, path: Path) -> Any:
        if isinstance(value, Mapping):
            # A hidden label may be spelled like a key of vbench's own, which must stay.
            named = name if path[-1:] and path[-1] in (*NAMED, "at", "headline") else words.name
            return {named(key): clean(inner, (*path, key)) for key, inner in value.items()}
        if isinstance(value, list):
            return [clean(inner, path) for inner in value]
        if _holds_values(path) and words.is_private(".".join(path)):
            return words.mark(str(value))
        if not isinstance(value, str) or (path[0] in ("run", "claims") and path[-1] in CHECKED):
            return value
        return words.title(value) if _is_title(path) else name(value)

    kept = {key: value for key, value in info.scenario.items() if key not in ("origin", "title")}
    scenario: dict[str, Any] = clean(kept, ())
    for axis, sweep in recorded.tables(info).sweep.items():
        table = scenario["sweep"][name(axis)]
        table["labels"] = list(map(name, sweep.names()))
        if any(map(words.is_private, sweep.key)):
            is_row = len(sweep.key) > 1
            table["values"] = [[n] * len(sweep.key) if is_row else n for n in table["labels"]]
    return scenario


def _is_title(path: Path) -> bool:
    is_description = len(path) == 3 and (path[0], path[2]) == ("variants", "description")
    return path[0] == "source" or path == ("claims", "text") or is_description


def _holds_values(path: Path) -> bool:
    if not path or path[0] in OF_RESULTS or _is_title(path):
        return False
    if path[0] in ("variants", "sweep"):
        return len(path) > 3 and path[2] in ("set", "tune", "values")
    return True
