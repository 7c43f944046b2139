"""The contracts of the kinds that shape a trial."""

import contextlib
import json
import math
from collections.abc import Iterable, Mapping
from typing import Any

from vbench.model.errors import ToolError
from vbench.model.params import validate
from vbench.model.plugins.monitor import CounterSource, Figure, Monitor, MonitorContext, Span
from vbench.model.plugins.network import Network
from vbench.model.plugins.topology import Topology
from vbench.model.plugins.tuning import Tuning
from vbench.model.plugins.workload import Workload
from vbench.model.results.samples import ELAPSED, IOPS, Measurement
from vbench.model.settings.kinds import Resource, Value
from vbench.testing.contracts.case import Case, need, need_usable_module, planned
from vbench.testing.planning import plan_tables, plan_trial
from vbench.testing.stand_in import StandInHost


def tuning(plugin: Tuning[Any], case: Case) -> None:
    before = plan_trial(host=case.host, **case.scenario)
    after = planned(plugin, case, tune={plugin.name: dict(case.params)})
    added = [setting for setting in after.settings if setting not in before.settings]
    need(
        all(s in after.settings for s in before.settings), "it must keep the trial's other settings"
    )
    need(after != before, "it changes nothing")
    # An action that can't be carried out as it is asked to fails, which is proof enough.
    is_of_action = after.without_actions() == before.without_actions()
    need(added or is_of_action, "it changes a guest, and adds no Observation to prove that")
    for setting in added:
        need(setting.on in (*after.hosts, *after.guests), f"`{setting.name}` is on no machine")
        if isinstance(setting, Value) and setting.knob.kind == "command":
            need(
                "{}" in " ".join(setting.knob.spec["write"]), f"`{setting.name}` can't be put back"
            )
    json.dumps(added, default=vars)
    if isinstance(case.host, StandInHost):
        with case.host.tuned(plugin, case.params, **case.scenario):
            pass


def workload(plugin: Workload[Any], case: Case) -> None:
    trial = planned(plugin, case, workloads={"load": {**case.params, "use": plugin.name}})
    (spec,) = trial.windows[0].workloads
    words = spec.tasks[0].job.measure.argv
    need(words and all(isinstance(word, str) for word in words), "every argument must be text")
    need(case.output, "give check_plugin an `output` of the real tool")
    output = case.output or ""
    found = plugin.parse(output, spec.params).measurements
    need(
        found and all(math.isfinite(one.value) for one in found),
        "it must parse into finite figures",
    )
    names = {*plugin.metric_names(spec.params), ELAPSED.name}
    need(all(one.metric.name in names for one in found), "`metrics` must list all that it measures")
    for junk in ("", "Segmentation fault\n"):
        with contextlib.suppress(ToolError):
            plugin.parse(junk, spec.params)
            need(False, f"it must raise ToolError for the output {junk!r}")
    for length in range(0, len(output), len(output) // 50 + 1):
        with contextlib.suppress(ToolError):
            plugin.parse(output[:length], spec.params)


def topology(plugin: Topology[Any], case: Case) -> None:
    groups = plugin.expand(validate(plugin.params, case.params)).get("guests")
    need(groups, "it must give some guests")
    load = {
        "use": "command",
        "on": next(iter(groups or ())),
        "run": "true",
        "measure": "completion",
    }
    tables = {"topology": {**case.params, "use": plugin.name}, "workloads": {"load": load}}
    plan_tables(tables, [plugin], case.host)


def monitor(plugin: Monitor[Any], case: Case) -> None:
    trial = planned(plugin, case, monitors={plugin.name: dict(case.params)})
    context = MonitorContext(trial, trial.windows[0], {"hv": case.host.facts}, {})
    params = validate(plugin.params, case.params)
    spans = {}
    for machine, patterns in plugin.counters(params, context).items():
        need(
            machine in (*trial.hosts, *trial.guests), f"it reads from {machine}, which isn't there"
        )
        need(not isinstance(patterns, str), "it must give a list of patterns for each machine")
        spans[machine] = Span(1.0, _read(patterns, case), _read(patterns, case))
    # Counters that stand still, as on an idle host.
    for result in plugin.derive(params, context, spans, [Measurement(IOPS, 1000.0)]):
        if isinstance(result, Figure):
            need(
                result.measurement.metric in plugin.metrics, "`metrics` must list all that it gives"
            )
            need(math.isfinite(result.measurement.value), "its figures must be finite")


def _read(counters: Iterable[str | CounterSource], case: Case) -> dict[str, str]:
    texts: dict[str, str] = {}
    for counter in counters:
        if isinstance(counter, str):
            texts |= case.host.read_files(counter)
        elif "module" in counter.spec:
            need_usable_module(counter.spec, counter.spec["op"])
            if isinstance(counter.every, Mapping):
                need_usable_module(counter.every, counter.every["op"])
            texts[counter.name] = str(case.host.ask(counter.spec))
        else:
            done = case.host.run(*counter.spec["argv"], check=False)
            problem = f"`{counter.name}` can't be read ({done.stderr.strip()})"
            need(not done.status, f"{problem}; give check_plugin a StandInHost with its tool")
            texts[counter.name] = done.stdout
    return texts


def network(plugin: Network[Any], case: Case) -> None:
    lan = {**case.params, "kind": plugin.name}
    on_two_hosts: dict[str, Any] = {
        "hosts": {"hv": {}, "peer": {}},
        "guests": {"vm": {"count": 2, "host": ["hv", "peer"]}},
    }
    for tables in ({}, on_two_hosts):
        trial = planned(plugin, case, networks={"lan": lan}, **tables)
        for guest in trial.guests.values():
            own = [s for s in trial.settings if isinstance(s, Resource) and s.on == guest.host]
            bridge = guest.nics["data"].bridge
            is_made = bridge in json.dumps([resource.create for resource in own])
            need(is_made or not plugin.has_bridge, f"it must make {bridge} on {guest.host}")
