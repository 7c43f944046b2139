"""A run must keep to the same hosts, or its pairs of figures mean nothing."""

from collections.abc import Mapping

from vbench.model.errors import InputError

# These differ a little from one boot to the next.
UNSTEADY = ("memory",)


def refuse_changed_hosts(
    then: Mapping[str, Mapping[str, str]], now: Mapping[str, Mapping[str, str]]
) -> None:
    for role, environment in now.items():
        for key, value in environment.items():
            before = then.get(role, {}).get(key, value)
            if before != value and key not in UNSTEADY:
                message = f"the host {role} has changed: its {key} was {before}, and is {value}"
                raise InputError(message, "Put it back as it was, or start a new run.")
