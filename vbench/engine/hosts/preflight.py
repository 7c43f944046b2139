"""Tries each host setting before the run, since many a knob reads well and refuses every write."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from vbench.model.errors import AgentFailure
from vbench.model.settings.kinds import Resource, Value
from vbench.plan.planner import Plan
from vbench.testbed.host import Host
from vbench.testbed.testbed import Testbed


def try_settings(plan: Plan, testbed: Testbed) -> bool:
    """Returns whether all went well. If not, the hosts' facts now say what can't be set."""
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
