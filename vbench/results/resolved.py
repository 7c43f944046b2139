"""resolved.json: each variant's guests and settings as they ran, for `vbench export`."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NotRequired

from pydantic import ConfigDict, with_config
from typing_extensions import TypedDict

from vbench.model.errors import InputError, Key
from vbench.model.facts import HostFacts
from vbench.model.settings.kinds import Boot, Observation, Resource, Setting, Value
from vbench.model.settings.knob_spec import fault_in
from vbench.model.spec.guest import GuestSpec
from vbench.model.spec.migration import MigrationSpec
from vbench.model.spec.trial import HostSpec, TrialSpec
from vbench.results import upgrade
from vbench.results.directory import RESOLVED
from vbench.results.folder import Folder
from vbench.results.stored import FORMAT, damaged, parse

KINDS: Mapping[str, type[Any]] = {
    kind.__name__: kind for kind in (Value, Observation, Resource, Boot)
}


class StoredHost(TypedDict):
    architecture: str
    accelerated: bool
    emulated: bool


# An export that passed over a key of a guest would describe another guest.
@with_config(ConfigDict(extra="forbid"))
class StoredTrial(TypedDict):
    variant: str
    point: dict[str, str]
    hosts: dict[str, HostSpec]
    guests: dict[str, GuestSpec]
    wrappers: dict[str, tuple[str, ...]]
    settings: list[dict[str, Any]]
    migration: NotRequired[MigrationSpec | None]


class StoredTrials(TypedDict):
    hosts: dict[str, StoredHost]
    trials: list[StoredTrial]


def write_trials(folder: Path, trials: Sequence[TrialSpec], facts: Mapping[str, HostFacts]) -> None:
    document = {
        "format": FORMAT,
        "hosts": {role: _fields(known, StoredHost) for role, known in facts.items()},
        "trials": list(map(_stored_trial, trials)),
    }
    Folder(folder).write(RESOLVED, json.dumps(document, default=vars).encode())


def _fields(record: object, stored: type) -> dict[str, Any]:
    """Those of its fields that the stored form has."""
    return {key: getattr(record, key) for key in stored.__annotations__}


def _stored_trial(trial: TrialSpec) -> dict[str, Any]:
    settings = [{"kind": type(setting).__name__, **vars(setting)} for setting in trial.settings]
    known = [setting for setting in settings if setting["kind"] in KINDS]
    return _fields(trial, StoredTrial) | {"settings": known}


def read_trials(folder: Path) -> tuple[list[TrialSpec], dict[str, HostFacts]]:
    """The trials have no windows, and the hosts no CPUs."""
    path = folder / RESOLVED
    try:
        data = Folder(folder).read(RESOLVED)
    except OSError as error:
        hint = "Name a run that got as far as a trial. A packed one must be reproduced first."
        raise InputError(f"{path}: {error.strerror}", hint) from None
    document = parse(StoredTrials, upgrade.of_trials(data), path)
    facts = {
        role: HostFacts(cores=(), memory=None, **known) for role, known in document["hosts"].items()
    }
    trials = []
    for index, stored in enumerate(document["trials"]):
        key = ("trials", index)
        settings = [
            _setting(one, path, (*key, "settings", n)) for n, one in enumerate(stored["settings"])
        ]
        for name, guest in stored["guests"].items():
            if guest.host not in facts:
                raise damaged(path, (*key, "guests", name), f"there is no host `{guest.host}`")
        fields: dict[str, Any] = {**stored, "settings": settings}
        trials.append(TrialSpec(**fields))
    return trials, facts


def _setting(stored: Mapping[str, Any], path: Path, key: Key) -> Setting:
    kind = KINDS.get(str(stored.get("kind")))
    if kind is None:
        raise damaged(path, (*key, "kind"), f"it should be one of {', '.join(KINDS)}")
    fields = {name: value for name, value in stored.items() if name != "kind"}
    setting: Setting = parse(kind, json.dumps(fields).encode(), path, key)
    if isinstance(setting, Value) and (fault := fault_in(setting.knob.spec)):
        raise damaged(path, (*key, "knob"), fault)
    return setting
