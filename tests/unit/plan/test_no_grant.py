"""Text from a scenario without grants reaches nothing that a host runs, whichever key holds it."""

import contextlib
import json
import shlex
from pathlib import Path

import pytest
from lxml import etree

from tests.helpers import builtin_plugins, machine
from tests.plugin_examples import TUNINGS, WORKLOADS
from vbench.api import Hypervisor, InputError, Resource, Tuning, Value, Workload
from vbench.model.plugins.hypervisor import stand_in_files
from vbench.plan.planner import host_roles, make_plan
from vbench.scenario.edits import merged
from vbench.scenario.loader import Scenario
from vbench.scenario.site import Site
from vbench.scenario.source import Source
from vbench.scenario.tables.devices import GuestDisk
from vbench.scenario.tables.machines import GuestTable, HostTable

MARKER = "left-its-marker"
# Ways out of a shell's word, a list of options, a line of a file, and an XML element.
TEXTS = [
    f"a;touch {MARKER}",
    f"a$(touch {MARKER})",
    f"a'\" -plugin {MARKER} '\"",
    f"a,file={MARKER}",
    f"a\nexec_prerun=touch {MARKER}",
    f"a</cmdline><emulator>{MARKER}</emulator><cmdline>",
    f"../../{MARKER}",
]
VALUES = [form for text in TEXTS for form in (text, [text], {text: True}, {"a": text})]
BASE = {
    "hosts": {"hv": {"disks": {"test": {"size": "16MiB"}}}},
    "guests": {"vm": {"disks": {"test": {"size": "16MiB"}}}},
    "workloads": {"load": {"use": "fio", "on": "vm"}},
}


def keys_of(model):
    return [field.alias or name for name, field in model.model_fields.items()]


def trial_without_grants(tables):
    """None if the scenario is refused."""
    with contextlib.suppress(InputError):
        scenario = Scenario(Source(Path("s.toml"), "", merged(BASE, tables)), builtin_plugins())
        facts = dict.fromkeys(host_roles(scenario), machine())
        made = make_plan(scenario, Site(), facts, builtin_plugins())
        made.refuse_obstacles()
        return made.trials[0]
    return None


def what_hosts_get(trial):
    """All but a guest's own kernel arguments, which must be one piece of text to its QEMU."""
    for setting in trial.settings:
        if isinstance(setting, Value | Resource) and setting.on in trial.hosts:
            yield repr(setting)
    for task in trial.tasks():
        if set(task.machines) & set(trial.hosts):
            yield json.dumps(task.job, default=vars)
    for guest in trial.guests.values():
        files = stand_in_files(guest, "/image", "/disks")
        libvirt, proxmox = (builtin_plugins().get(Hypervisor, n) for n in ("libvirt", "proxmox"))
        domain = etree.fromstring(libvirt.render(guest, files, machine()))
        domain.find("os/cmdline").text = ""
        yield etree.tostring(domain, encoding="unicode")
        if not proxmox.unsupported(guest, machine()):
            for line in proxmox.render(guest, files, machine()).splitlines():
                words = shlex.split(line) if line.startswith("args:") else [line]
                if "-append" in words:
                    del words[words.index("-append") + 1]
                yield from words


def leaks(keys, tables_with):
    found = []
    for key in keys:
        for value in VALUES:
            trial = trial_without_grants(tables_with({key: value}))
            if trial and any(MARKER in text for text in what_hosts_get(trial)):
                found.append((key, value))
    return found


def test_the_search_would_find_a_leak():
    trial = trial_without_grants({}).with_settings(Resource(MARKER, "hv", None, [], []))
    assert any(MARKER in text for text in what_hosts_get(trial))


@pytest.mark.parametrize("name", ["fio", "stream", "hpcc", "iperf3", "netperf", "transfer"])
def test_tools_do_run_on_a_host_without_a_grant(name):
    table = {**WORKLOADS[name], "use": name, "on": "hv"}
    assert trial_without_grants({"workloads": {"load": table}})


@pytest.mark.parametrize("name", builtin_plugins().all(Tuning))
@pytest.mark.parametrize("on", ["vm", "hv"])
def test_a_tuning_s_parameters(name, on):
    keys = keys_of(builtin_plugins().get(Tuning, name).params)
    assert not leaks(keys, lambda odd: {"tune": {name: {**TUNINGS[name], "on": on, **odd}}})


@pytest.mark.parametrize("name", builtin_plugins().all(Workload))
def test_a_workload_s_parameters_on_a_host(name):
    table = {**WORKLOADS[name], "use": name, "on": "hv"}
    keys = keys_of(builtin_plugins().get(Workload, name).params)
    assert not leaks(keys, lambda odd: {"workloads": {"load": table | odd}})


def test_a_guest_s_and_a_host_s_own_keys():
    assert not leaks(keys_of(GuestTable), lambda odd: {"guests": {"vm": odd}})
    assert not leaks(keys_of(GuestDisk), lambda odd: {"guests": {"vm": {"disks": {"test": odd}}}})
    assert not leaks(keys_of(HostTable), lambda odd: {"hosts": {"hv": odd}})
