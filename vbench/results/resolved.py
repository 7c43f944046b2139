"""resolved.json: each variant's guests and settings as they ran, for `vbench export`."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter

from vbench.model.errors import InputError
from vbench.model.facts import HostFacts
from vbench.model.guest import GuestSpec
from vbench.model.settings import Boot, Observation, Resource, Value
from vbench.model.spec import HostSpec, TrialSpec
from vbench.results.directory import FORMAT, write_atomically

RESOLVED = "resolved.json"
KINDS = {kind.__name__: kind for kind in (Value, Observation, Resource, Boot)}


def write_trials(folder: Path, trials: Sequence[TrialSpec], facts: Mapping[str, HostFacts]) -> None:
    document = {
        "format": FORMAT,
        "hosts": {
            role: {key: getattr(known, key) for key in ("architecture", "accelerated", "emulated")}
            for role, known in facts.items()
        },
        "trials": [
            {
                **{
                    key: getattr(trial, key)
                    for key in ("variant", "point", "hosts", "guests", "wrappers")
                },
                "settings": [
                    {"kind": type(setting).__name__, **vars(setting)}
                    for setting in trial.settings
                    if type(setting).__name__ in KINDS
                ],
            }
            for trial in trials
        ],
    }
    write_atomically(folder / RESOLVED, json.dumps(document, default=vars).encode())


def read_trials(folder: Path) -> tuple[list[TrialSpec], dict[str, HostFacts]]:
    """The trials have no windows, and the hosts no CPUs."""
    path = folder / RESOLVED
    adapters: dict[str, TypeAdapter[Any]] = {
        name: TypeAdapter(kind) for name, kind in KINDS.items()
    }
    hosts, guests = TypeAdapter(dict[str, HostSpec]), TypeAdapter(dict[str, GuestSpec])
    try:
        document = json.loads(path.read_bytes())
        trials = [
            TrialSpec(
                trial["variant"],
                trial["point"],
                hosts.validate_python(trial["hosts"]),
                guests.validate_python(trial["guests"]),
                [adapters[one.pop("kind")].validate_python(one) for one in trial["settings"]],
                wrappers=trial["wrappers"],
            )
            for trial in document["trials"]
        ]
        known = document["hosts"].items()
        return trials, {role: HostFacts(cores=(), memory=None, **facts) for role, facts in known}
    except OSError as error:
        raise InputError(
            f"{path}: {error.strerror}", "Name a run that got as far as a trial."
        ) from None
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(f"{path} is damaged: {error}") from None
