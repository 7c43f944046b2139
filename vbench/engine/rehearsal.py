"""Tries each host setting before the run, since many a knob reads well and refuses every write."""

from vbench.model.errors import ConnectionLost, VbenchError
from vbench.model.settings import Value
from vbench.plan.planner import Plan
from vbench.testbed.host import Host
from vbench.testbed.testbed import Testbed


def rehearse(plan: Plan, testbed: Testbed) -> bool:
    """Returns whether all went well. If not, the hosts' facts now say what can't be set."""
    all_held = True
    for role, host in testbed.hosts.items():
        lists = (
            [s for s in t.settings if isinstance(s, Value) and s.on == role] for t in plan.trials
        )
        for values in {repr(values): values for values in lists if values}.values():
            # In the trial's order, because one setting may make way for the next.
            for value in values:
                if refusal := _try(host, value):
                    host.prober.refuse(value.knob, value.value, refusal)
                    all_held = False
            host.unwind("trial")
    return all_held


def _try(host: Host, setting: Value) -> str:
    what = {"knob": setting.knob.spec, "value": setting.value}
    try:
        host.agent.call("settings.apply", name=setting.name, scope="trial", **what)
        readings = host.agent.read(setting.knob.spec, setting.value)
    except ConnectionLost:
        raise
    except VbenchError as error:
        return error.message.removeprefix(f"{host.name}: ")
    wrong = (
        f"{r.target} reads {r.observed} after being set to {r.wanted}"
        for r in readings
        if not r.agrees
    )
    return next(wrong, "")
