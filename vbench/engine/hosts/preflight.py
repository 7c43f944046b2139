"""Checks the hosts before a run: that they are as they were, and that each setting holds."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from vbench.model.errors import AgentFailure, InputError
from vbench.model.settings.kinds import Resource, Value
from vbench.plan.planner import Plan
from vbench.testbed.host import Host
from vbench.testbed.testbed import Testbed

# These differ a little from one boot to the next.
UNSTEADY = ("memory",)


def refuse_changed_hosts(
    then: Mapping[str, Mapping[str, str]], now: Mapping[str, Mapping[str, str]]
) -> None:
    """A run must keep to the same hosts, or its pairs of figures mean nothing."""
    for role, environment in now.items():
        for key, value in environment.items():
            before = then.get(role, {}).get(key, value)
            if before != value and key not in UNSTEADY:
                message = f"the host {role} has changed: its {key} was {before}, and is {value}"
                raise InputError(message, "Put it back as it was, or start a new run.")


def try_settings(plan: Plan, testbed: Testbed) -> bool:
    """Many a knob reads well and refuses every write. If any did, the hosts' facts now say so."""
    all_held = True
    for role, host in testbed.hosts.items():
        lists = (
            [s for s in t.settings if isinstance(s, Value) and s.on == role] for t in plan.trials
        )
        for values in {repr(values): values for values in lists if values}.values():
            for value, refusal in _refusals(host, values):
                # Under both names, as the next plan may link a refused value to a resource.
                for knob in (value.knob, value.knob.once_made()):
                    host.prober.refuse(knob, value.value, refusal)
                all_held = False
            host.unwind("trial")
    return all_held


def _refusals(host: Host, values: Sequence[Value]) -> Iterator[tuple[Value, str]]:
    made: list[Resource] = []
    accepted = []
    # In the trial's order, because one setting may make way for the next.
    for value in values:
        try:
            for resource in (one for one in value.needs if one not in made):
                made.append(resource)
                host.create(replace(resource, scope="trial"))
            host.agent.apply(value)
        except AgentFailure as error:
            yield value, error.cause
        else:
            accepted.append(value)
    # Only now, because one setting may also undo an earlier one.
    for value in accepted:
        if complaint := _disagreement(host, value):
            yield value, complaint


def _disagreement(host: Host, setting: Value) -> str:
    try:
        readings = host.agent.read(setting.knob.spec, setting.value)
    except AgentFailure as error:
        return error.cause
    wrong = (
        f"{r.target} reads {r.observed} after being set to {r.wanted}"
        for r in readings
        if not r.agrees
    )
    return next(wrong, "")
