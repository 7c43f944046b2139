import contextlib
from fnmatch import fnmatch
from pathlib import Path
from types import SimpleNamespace

import pytest

from tests.helpers import MINIMAL, builtin_plugins, load, machine, plan, trial, write
from vbench.api import InputError, Knob, Nic, Probe, Reading, Value
from vbench.engine.schedule import Schedule
from vbench.model.facts import Device
from vbench.plan.planner import make_plan
from vbench.scenario.site import Site, SiteHost
from vbench.scenario.source import Source
from vbench.testbed.enforcer import Enforcer
from vbench.testbed.host import Host
from vbench.testbed.transport.route import LOCAL

CPU = "/sys/devices/system/cpu"
# No machine here has idle states or governors, so these stand in for the paper's.
FILES = {
    **{
        f"{CPU}/cpu{cpu}/cpuidle/state{state}/{name}": value
        for cpu in range(32)
        for state, latency in enumerate(("0", "1", "18"))
        for name, value in (("latency", latency), ("disable", "0"))
    },
    **{f"{CPU}/cpu{cpu}/cpufreq/scaling_governor": "performance" for cpu in range(32)},
    f"{CPU}/cpu0/cpufreq/scaling_available_governors": "powersave performance",
    "/proc/sys/kernel/modules_disabled": "0",
}


def probe(knob, value):
    if knob.kind != "file" or knob.spec.get("word"):
        return Probe([Reading("x", value, "something else")])
    paths = [path for path in FILES if any(fnmatch(path, one) for one in knob.spec["paths"])]
    return Probe([Reading(p, value, FILES[p]) for p in paths], "" if paths else "no such file")


def site(text):
    return Site.parse(Source.parse(Path("site.toml"), text), builtin_plugins())


def nic(*beneath):
    return Nic(beneath, beneath[1:] or beneath, len(beneath) == 1, range(8, 16), (), {})


NICS = {"bond0": nic("bond0", "p0", "p1"), "p0": nic("p0"), "p1": nic("p1")}
FACTS = machine(probe=probe, nics=NICS)
SITE = site('[hosts.hv]\ntune = true\nreboot = true\nnics.storage = "bond0"')


def test_on_the_papers_hardware_every_rung_runs():
    made = plan("proxmox-qd1", "full", facts=FACTS, site=SITE)
    assert (len(made.trials), made.flags, made.obstacles) == (9, [], [])
    settings = {setting.name: setting for setting in trial(made, "bare-metal").settings}
    assert settings["IRQ affinity of bond0"].value == "8"
    paths = settings["deep idle states of CPU 8-9,24-25 disabled"].knob.spec["paths"]
    assert set(paths) == {
        f"{CPU}/cpu{c}/cpuidle/state{s}/disable" for c in (8, 9, 24, 25) for s in (1, 2)
    }


def test_trials_that_share_a_boot_go_together():
    schedule = Schedule(plan("proxmox-qd1", "full", facts=FACTS, site=SITE).trials, 5, seed=3)
    boots = [step.trial.boot_arguments("hv") for n in range(1, 6) for step in schedule.steps(n)]
    assert sum(boots[n] != boots[n - 1] for n in range(1, len(boots))) == 5


def test_a_bond_over_the_control_interface_is_left_alone():
    facts = machine(probe=probe, nics=NICS, control_nics=["vlan5", "p1"])
    with pytest.raises(InputError, match="control connection, which runs over p1"):
        plan("proxmox-qd1", "full", facts=facts, site=SITE).refuse_obstacles()


def test_a_value_that_the_host_has_anyway_is_no_rung():
    text = MINIMAL + '[run]\nunavailable = "skip"\n[variants.a]\n[variants.b]\ntune.governor = {}'
    assert "the same as a" in plan(text, facts=FACTS, site=SITE).variants[1].skipped
    made = plan(
        text + '\ntune.governor2 = { use = "governor", cpus = "0", governor = "powersave" }',
        facts=FACTS,
        site=SITE,
    )
    assert not made.variants[1].skipped


@pytest.mark.parametrize(
    ("tuning", "cause"),
    [
        ('sysctl = { on = "hv", values."kernel.modules_disabled" = 1 }', "could not be put back"),
        ('sysfs = { on = "hv", values."/sys/../etc/passwd" = "x" }', "not below /sys/"),
        ('sysctl.values."vm.swappiness" = 1', "say which host or guests"),
        ('kernel-args = { on = "vm", args = "-- init=/x" }', "not a kernel argument"),
    ],
)
def test_bad_tunings(tuning, cause):
    with pytest.raises(InputError, match=cause):
        plan(MINIMAL + "[tune]\n" + tuning, facts=FACTS, site=SITE)


@pytest.mark.parametrize(
    ("text", "place"),
    [
        ("[hosts.hv]\ntuen = true", "site.toml:2: hosts.hv.tuen"),
        ('[hosts.hv]\nssh = "-oProxyCommand=x"', "site.toml:2: hosts.hv.ssh"),
        ('[hosts.hv]\ndisks.a = { path = "/a", dir = "/b" }', "site.toml:2: hosts.hv.disks.a"),
        (
            '[hosts.hv]\n\ndisks.a.nvme_tcp.host = "x"',
            "site.toml:3: hosts.hv.disks.a.nvme_tcp.host",
        ),
    ],
)
def test_bad_sites(text, place):
    with pytest.raises(InputError) as caught:
        site(text)
    assert caught.value.message.startswith(place)


def test_a_role_that_the_site_lacks_never_falls_to_this_machine():
    with pytest.raises(InputError, match="needs a host `peer`"):
        SITE.roles_for(["hv", "peer"])


def test_a_device_with_a_signature_is_not_even_exported():
    text = """
        hosts.hv = { tune = true, disks.test.nvme_tcp = { host = "store", address = "198.18.0.2" } }
        hosts.store = { tune = true, disks.test = { path = "/dev/x", destroy_data = true } }
    """
    facts = machine(
        devices={"/dev/x": Device(1 << 30, 512, "s", "m", "it holds a signature (LVM2)")}
    )
    made = make_plan(load(MINIMAL), site(text), {"hv": facts, "store": facts}, builtin_plugins())
    with pytest.raises(InputError, match="will not be exported"):
        made.refuse_obstacles()


def test_a_value_that_a_guest_has_anyway_is_called_out(tmp_path):
    """This machine's agent stands in for the guest's, with plain files as its knobs."""
    host = Host("vm", LOCAL, "token", SiteHost())
    enforcer = Enforcer(SimpleNamespace(agent=lambda name: host.agent, guests={"vm": None}))
    settings = []
    for name, before in (("same", "1"), ("other", "0"), ("aside", "1")):
        knob = Knob.file(str(write(tmp_path, before, name)))
        settings.append(Value(name, "vm", knob, "1", auxiliary=name == "aside"))
    with contextlib.closing(host.link):
        enforcer.apply(settings)
        assert enforcer.warnings() == ["same has that value in the guest even without the tuning."]
