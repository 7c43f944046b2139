"""A memory budget, and the tunings that help guests to fit into it."""

import pytest

from tests.helpers import domains, machine, plan, trial
from tests.simulated_runs import simulate, steady
from tests.simulation import commands as cli
from vbench.api import InputError, Observation, Probe, Reading, Resource, Value
from vbench.scenario.site import Site
from vbench.studies.iterations import IterationStudy

TEXT = """
[guests.vm]
count = 4
memory = "4GiB"
[workloads.working-set]
[tune.memory-budget]
share = "50%"
"""
SWAPS = "Filename Type Size Used Priority\n/dev/{}   partition\t33554428\t\t0\t\t-2"
HOST = {
    "ls /run/libvirt": "socket",
    "cgroup.subtree_control": "cpu memory pids",
    "busctl": "org.freedesktop.machine1",
    "stat -f": "ef53 4096 26214400 ext2/ext3\n/srv/tmp",
    "zswap": "Y",
}


def planned(table="", *sets, memory=64 << 30, **changes):
    def probe(knob, _):
        words = " ".join(knob.spec.get("read") or knob.spec.get("paths"))
        for key, answer in (HOST | changes).items():
            if key in words:
                return Probe([Reading(key, None, answer)]) if answer else Probe(error="missing")
        return Probe(known=False)

    facts = machine(probe=probe, memory=memory)
    made = plan(TEXT + table, sets=sets, site=Site().with_tuning(), facts=facts)
    made.refuse_obstacles()
    return made


def commands(made):
    resources = (s for s in made.trials[0].settings if isinstance(s, Resource))
    steps = (step for one in resources for step in one.create)
    return [" ".join(s["argv"]) if "argv" in s else f"{s['op']} {s['path']}" for s in steps]


def values(made, kind=Value):
    return {s.name: s.value for s in made.trials[0].settings if isinstance(s, kind)}


def test_guests_are_confined_without_swap_and_the_host_needs_only_the_budget():
    made = planned(memory=9 << 30)
    assert made.memory("hv") == 8 << 30 and [grant.name for grant in made.grants] == ["tune"]
    assert domains(made)[0].findtext("resource/partition") == "/machine/vbench_hv"
    assert f"MemoryMax t {8 << 30} MemorySwapMax t 0" in commands(made)[0]
    assert values(made, Observation)["memory budget"] == "8192 MiB"
    with pytest.raises(InputError, match="need 8 GiB of memory"):
        planned(memory=7 << 30)


def test_an_export_does_not_name_the_trial_s_cgroup(tmp_path):
    simulate(IterationStudy(planned(), 1), steady, tmp_path / "run")
    said = cli.run("export", tmp_path / "run", "default", "--out", tmp_path / "export").said
    domains = [path.read_text() for path in tmp_path.glob("export/libvirt/*.xml")]
    assert domains and not any("<partition>" in text for text in domains) and "budget" in said


def test_a_guest_outside_the_budget_needs_its_own_memory():
    made = planned('on = "vm"\n[guests.other]\nmemory = "1GiB"', "workloads.working-set.on=vm")
    assert made.memory("hv") == (9 << 30) + (96 << 20)


def test_without_machined_the_cgroup_is_made_by_hand():
    made = planned(busctl="")
    assert domains(made)[0].findtext("resource/partition") == "/vbench_hv"
    assert commands(made)[0] == "mkdir /sys/fs/cgroup/vbench_hv.partition"


def test_plain_swap_turns_a_host_s_own_zswap_off():
    made = planned("[tune.swap]")
    assert values(made) == {"zswap": "N"}
    assert f"fallocate -l {16 << 30} /srv/tmp/vbench-swap-hv/swap" in commands(made)
    assert values(made, Observation)["the guests' swap"] == str(16 << 30)
    compressed = planned('[tune.swap]\nzswap = true\ncompressor = "zstd"')
    assert values(compressed) == {"zswap": "Y", "zswap's compressor": "zstd"}


def test_a_swap_file_on_btrfs_is_never_copied_on_write():
    made = commands(planned("[tune.swap]", **{"stat -f": "9123683e 4096 26214400 btrfs\n/v"}))
    assert made[made.index("chattr +C /v/vbench-swap-hv") + 1].startswith("fallocate")


def test_the_host_s_own_swap_takes_no_file():
    made = planned("[tune.swap]\nexisting = true", **{"/proc/swaps": SWAPS.format("sda2")})
    assert not any("swapon" in command for command in commands(made))


def test_balloons_share_the_budget_and_may_report_free_pages():
    (domain, *_) = domains(planned("[tune.balloon]\n[tune.free-page-reporting]"))
    assert int(domain.findtext("currentMemory")) == (2048 - 64) << 10
    assert domain.find("devices/memballoon").get("freePageReporting") == "on"


@pytest.mark.parametrize(
    ("table", "changes", "words"),
    [
        ("", {"ls /run/libvirt": ""}, "a memory budget without the system's libvirt"),
        ("", {"cgroup.subtree_control": ""}, "without version 2 of cgroups"),
        ('size = "1GiB"', {}, "either `size` or `share`"),
        ("[tune.hugepages]", {}, "a memory budget for huge pages"),
        (
            '[hosts.hv]\nhypervisor = "proxmox"',
            {},
            "proxmox on hv can't provide ram.budget = 8 GiB",
        ),
        ("[tune.swap]", {"stat -f": "2fc12fc1 131072 819200 zfs\n/v"}, "on zfs, which takes no"),
        ("[tune.swap]", {"stat -f": "ef53 4096 4194304 ext2/ext3\n/v"}, "has 16 GiB free"),
        ("[tune.swap]\nexisting = true", {"/proc/swaps": "Filename"}, "has 0 B of swap free"),
        ("[tune.swap]\nexisting = true", {"/proc/swaps": SWAPS.format("zram0")}, "into zram"),
        ("[tune.swap]\nzswap = true", {"zswap": ""}, "no zswap that counts"),
        ("enabled = false\n[tune.swap]", {}, "without a budget"),
        ("enabled = false\n[tune.balloon]", {}, "no budget to fit into"),
    ],
)
def test_what_is_refused(table, changes, words):
    with pytest.raises(InputError, match=words):
        planned(table, **changes)


@pytest.mark.parametrize("scale", ["quick", "standard", "full"])
@pytest.mark.parametrize("name", ["overcommit", "backup-under-load", "noisy-neighbour"])
def test_each_scenario_plans_whole_at_each_scale(name, scale):
    made = plan(name, scale, site=Site().with_tuning())
    assert not made.obstacles and not any(one.skipped or one.lacks for one in made.variants)
    assert scale == "full" or made.seconds < 3600
    if name == "overcommit":
        guests = trial(made, "swap").guests.values()
        assert 0.5 <= next(iter(guests)).ram.budget / sum(one.memory for one in guests) < 0.6
