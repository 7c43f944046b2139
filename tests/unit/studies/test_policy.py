"""`search.per` on simulated systems, and the hook that it exports."""

import json

import pytest

from tests.adaptive import TABLE, policy_of, search_lenovo, throughput
from tests.helpers import MINIMAL, load, vbench
from tests.simulated_runs import planner_for
from vbench.api import InputError
from vbench.studies.tune.policy_study import PolicyStudy
from vbench.studies.tune.space import Space
from vbench_plugins.exporters.libvirt.policy import service

RESERVED = ["pin", "reserve"]


@pytest.mark.parametrize(("noise", "least"), [(0.01, 95), (0.02, 85)])
def test_lenovo_s_tables_give_the_paper_s_policy(noise, least):
    hits = 0
    for seed in range(100):
        few, some, many = policy_of(throughput, TABLE, seed, noise)
        hits += few in (["pin"], RESERVED) and some == RESERVED and many == []
    print(f"the paper's policy in {hits} of 100")
    assert hits >= least


def test_a_tuning_is_kept_across_a_level_where_changing_gains_nothing():
    def system(tunings, level):
        return 1.1 if "renice" in tunings and level != "b" else 1.0

    found = [policy_of(system, "abc", seed) for seed in range(30)]
    assert found.count([["renice"]] * 3) >= 27


def test_where_nothing_helps_at_any_level_there_is_no_policy():
    found = [policy_of(lambda *_: 1.0, "abc", seed) for seed in range(100)]
    assert found.count([[], [], []]) >= 98


@pytest.fixture(scope="module")
def searched(tmp_path_factory):
    out = tmp_path_factory.mktemp("policy") / "out"
    assert search_lenovo(out, stop_after=300).info.status == "interrupted"
    return search_lenovo(out)


def test_the_scenario_s_search_is_resumed_and_reported(searched):
    policy = [(one["level"], one["tuning"]) for one in searched.info.search["policy"]]
    assert policy == [("2", "pin + reserve"), ("8", "pin + reserve"), ("16", "no tuning")]
    changes = {c.params["vms"]: c.change for c in searched.summary.comparisons}
    assert changes == pytest.approx({"2": 1109 / 1085 - 1, "8": 96 / 71 - 1}, abs=0.01)
    done = vbench("report", searched.path, "--format", "markdown")
    assert "is pin + reserve at vms = 2 and 8; no tuning at vms = 16." in done.stdout
    assert "| 16 | no tuning |" in (searched.path / "report.md").read_text()
    assert vbench("report", searched.path, "--redact", "--format", "json").stdout == done.stdout


def test_the_export_has_each_host_s_levels(searched):
    vbench("export", searched.path, "winner")
    folder = searched.path / "export/winner/libvirt"
    policy = json.loads((folder / "hv/policy.json").read_text())
    assert policy["names"] == {"router": "*router*", "client": "*"}
    assert [(one["measured_with"], one["from_guests"]) for one in policy["levels"]] == [
        (2, 0),
        (5, 4),
        (9, 7),
    ]
    names = {"1": "my router", "2": "web", "3": "db"}
    guests = {pid: {"name": name} for pid, name in names.items()}
    assert service.settings_by_guest(policy, policy["levels"][1], guests) == {
        "1": {"vcpu:0": "3", "emulator": "3"},
        "2": {"all": "0-2"},
        "3": {"all": "0-2"},
    }
    assert service.settings_by_guest(policy, policy["levels"][2], guests) == {}
    assert (folder / "peer/install.sh").stat().st_mode & 0o111
    vbench("export", searched.path, "winner", "--at", "vms=8", "--format", "libvirt")
    assert "vcpupin" in (searched.path / "export/winner-2/libvirt/router-0.diff").read_text()


def test_an_axis_that_is_not_there_is_refused():
    text = MINIMAL + '[sweep.bs]\nkey = "workloads.io.bs"\nvalues = [512, 4096]\n'
    scenario = load(text + '[search]\nper = "vms"\n[search.tunings.iothread]\n')
    with pytest.raises(InputError, match=r"search\.per.*no sweep axis `vms`"):
        PolicyStudy(Space(scenario, planner_for(scenario)), 1)
