"""Planning for guests that are running already, and judging Intel's claims from two such runs."""

from dataclasses import replace

import pytest

from tests.helpers import builtin_plugins, load, machine, trial, vbench, write
from tests.papers import intel, run_of
from vbench.analysis.claims.two_runs import judge_together, stands_for
from vbench.api import InputError, Nic
from vbench.plan.planner import machines_for, make_plan
from vbench.scenario.site import Site

SITE = """
[guests.vm]
ssh = ["root@vm1", "root@vm2"]
disks.test = { dir = "/srv/scratch" }
"""
SCENARIO = """
[guests.vm]
disks.test.size = "16MiB"
[workloads.fio]
[workloads.iperf3]
on = "vm-0"
server = "vm-1"
[variants.plain]
"""


def planned(folder, text=SCENARIO, site=SITE, scale=None, sets=(), **fields):
    scenario = load(text, scale, sets)
    loaded = Site.read(write(folder, site, "site.toml"), builtin_plugins()).with_tuning()
    facts = {}
    for number, name in enumerate(machines_for(scenario, loaded)):
        details = {"mtu": "1500", "speed": "10000"}
        nics = {n: Nic([n], [n], True, [], [f"{net}.{number}"], details) for n, net in NETS.items()}
        facts[name] = machine(nics=nics, control_nics=["eth0"], **fields)
    made = make_plan(scenario, loaded, facts, builtin_plugins())
    made.refuse_obstacles()
    return made


NETS = {"eth0": "192.0.2", "eth1": "198.51.100"}


def test_the_site_s_machines_fill_the_group_and_nothing_is_booted(tmp_path):
    made = planned(tmp_path)
    own = trial(made, "plain")
    assert (list(made.facts), own.guests, own.settings) == (["vm-0", "vm-1"], {}, ())
    fio, iperf3 = (window.tasks() for window in own.windows)
    assert [task.machine for task in fio] == ["vm-0", "vm-1"]
    assert iperf3[0].server.address == "192.0.2.1"
    named = planned(tmp_path, site=SITE + 'nics.data = "eth1"\n')
    assert trial(named, "plain").windows[1].tasks()[0].server.address == "198.51.100.1"


@pytest.mark.parametrize(
    ("more", "cause"),
    [
        ('[variants.b]\nset."guests.vm.vcpus" = 2', "can't change guests.vm.vcpus of running"),
        (
            '[sweep.b]\nkey = "guests.vm.disks.test.bus"\nvalues = ["sata"]',
            "can't change guests.vm.disks",
        ),
        ("[variants.b]\ntune.iothread = {}", "no hold on the hardware or host"),
        ("[variants.b]\ntune.ksm.merge = false", "no hold on the hardware or host"),
        ('[variants.b]\ntune.thp = { on = "hv", mode = "never" }', "the site has no host hv"),
        ('[variants.b]\ntune.thp = { on = "vm", mode = "never" }', "needs the grant `tune`"),
        (
            '[variants.b]\ntune.kernel-args = { on = "vm", args = "nosmt" }',
            "needs the grant|never reboots",
        ),
        ('[variants.b]\nset."guests.vm.count" = 3', "has 3 guests, and the site lists 2"),
        ('[workloads.stream]\non = "hv"', "the site has no host hv"),
        ("[guests.idle]", "the site has no host hv"),
    ],
)
def test_what_can_t_be_done_to_them_is_refused(tmp_path, more, cause):
    with pytest.raises(InputError, match=cause):
        planned(tmp_path, SCENARIO + more)


def test_a_guest_s_settings_take_its_own_grant(tmp_path):
    text = SCENARIO + '[variants.b]\ntune.thp = { on = "vm", mode = "never" }'
    made = planned(tmp_path, text, SITE + "tune = true\n")
    assert [setting.on for setting in trial(made, "b").settings] == ["vm-0", "vm-1"]


@pytest.mark.parametrize(
    ("site", "cause"),
    [
        ('[guests.vm]\nssh = "a"\n', "may write nowhere there"),
        ('[guests.vm]\nssh = ["a", "a"]\nscratch = "/x"\n', "listed twice"),
        ('[guests.vm]\nssh = "-oProxyCommand=x"\nscratch = "/x"\n', "no destination"),
        ('[guests.vm]\nssh = "a"\ndisks.test.path = "/dev/sdb"\n', "disks.test"),
        ('[guests.mv]\nssh = "a"\nscratch = "/x"\n', "needs a host `hv`"),
    ],
)
def test_a_bad_site_is_refused(tmp_path, site, cause):
    arguments = [write(tmp_path, SCENARIO), "--site", write(tmp_path, site, "site.toml")]
    assert cause in vbench("plan", *arguments, status=2).stderr


def esxi_run(folder, seed, has_netqueue):
    """Made up of Intel's figures."""
    site = "".join(
        f'[guests.{group}]\nssh = {[f"{group}{n}" for n in range(8)]}\nscratch = "/x"\nnics.data = "eth1"\n'
        for group in ("sink", "source")
    )
    made = planned(folder, "intel-vmdq", site, "standard")
    assert [variant.name for variant in made.variants if not variant.skipped] == ["shared-queue"]

    def gain(sample):
        terms = (sample.workload, sample.metric)
        return intel("queues", *terms, **sample.params) / sample.value if has_netqueue else 1

    return run_of(made, seed, gain)


def verdicts(first, second):
    claims = judge_together(first, second, stands_for(first, second))
    return {claim.id: claim.verdict for claim in claims if claim.verdict != "not tested"}


def test_intel_s_figures_reproduce_its_claims_and_equal_runs_don_t(tmp_path):
    off, on, still_off = (esxi_run(tmp_path, n, n == 1) for n in range(3))
    gains = ["copy-gain", "iscsi", "iscsi-rate"]
    others = ["encryption", "never-worse", "iscsi-shared", "iscsi-never-worse"]
    assert verdicts(off, on) == dict.fromkeys(gains + others, "reproduced")
    for same in (still_off, off):
        assert [verdicts(off, same)[claim] for claim in gains] == ["contradicted"] * 3


def test_runs_on_vbench_s_own_guests_are_no_such_pair(tmp_path):
    run = esxi_run(tmp_path, 0, False)
    assert stands_for(run, replace(run, info=replace(run.info, existing_guests=()))) is None
