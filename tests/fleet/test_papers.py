"""Every paper's scenario, planned on every host."""

import pytest

from tests.fleet.running import obstacles
from tests.papers import FIGURES


@pytest.mark.parametrize("paper", FIGURES)
def test_its_standard_scale_is_planned(host, paper):
    made = host.plan(paper, "standard")
    refusals = [obstacle.error.message for obstacle in obstacles(made)]
    is_on_zfs = host.hardware.root.endswith("zfs") and bool(made.backings())
    assert ["ZFS answers from its cache" in text for text in refusals] == [True] * is_on_zfs
    assert len({trial.variant for trial in made.trials}) >= 2
    if (host.hardware.name, paper) != (
        "locked",
        "suse-epyc",
    ):  # whose every variant lacks `scheduler`
        assert any(not lacks for lacks in made.forecast_claims().values())
    if paper != "suse-epyc":  # which also has guests of half the size, and a test of its own
        for (workload, _), by_variant in work_of(made).items():
            assert len(set(by_variant.values())) == 1, (workload, by_variant)


def work_of(made):
    """By workload and point, and then by variant: how many tasks run, each with how many threads."""
    found = {}
    for trial in made.trials:
        for window in trial.windows:
            point = tuple(sorted({**trial.point, **window.point}.items()))
            work = tuple(_parallelism(task.job.measure) for task in window.tasks())
            found.setdefault((window.name, point), {})[trial.variant] = work
    return found


def _parallelism(command):
    words = list(command.argv)
    if "-np" in words:
        return int(words[words.index("-np") + 1])
    return int(command.env.get("OMP_NUM_THREADS", 1))


@pytest.fixture(scope="module")
def npb(tmp_path_factory):
    top = tmp_path_factory.mktemp("npb")
    for build in ("tuned", "plain"):
        (top / build).mkdir()
        for kernel in ("bt", "cg", "ep", "lu", "mg", "sp"):
            (top / build / f"{kernel}.B.x").touch()
    return {"npb": top}


def test_compared_variants_run_the_same_threads_and_ranks(host, npb):
    work = work_of(host.plan("suse-epyc", "standard", tools=npb))
    assert {workload for workload, _ in work} == {"single", "parallel", "npb"}
    for (workload, point), by_variant in work.items():
        whole = {by_variant[name] for name in ("host", "no-topology", "no-pinning", "tuned")}
        assert len(whole) == 1, (workload, point, by_variant)
        halves = {n for v in by_variant if v.startswith(("half", "two")) for n in by_variant[v]}
        assert len(halves) == (workload == "parallel"), (workload, point, by_variant)
    (threads,) = work["parallel", ()]["host"]
    assert threads >= 8


@pytest.mark.parametrize("paper", ["proxmox-qd1", "suse-epyc"])
def test_its_host_settings_hold_and_are_undone(host, paper):
    """Its last variant before the reboot has every host tuning of the others."""
    made = host.plan(paper, "standard")
    trials = [trial for trial in made.trials if not trial.boot_arguments("hv")]
    with host.tuned_for(max(trials, key=lambda t: sum(s.on == "hv" for s in t.settings))) as proofs:
        assert len(proofs) >= 3 and [proof for proof in proofs if not proof.ok] == []
