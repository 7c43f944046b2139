"""The papers' `standard` scales, and guests and work that are sized from the host."""

import json
import re
from dataclasses import replace

import pytest

from tests.helpers import ROOT, described_host, machine, plan, trial, vbench, write
from tests.hosts import HOSTS
from tests.papers import FIGURES, site_for
from vbench.model.errors import InputError
from vbench.model.facts import Core, HostFacts, Probe, unknown
from vbench.scenario.site import Site
from vbench_plugins.hypervisors.libvirt.capabilities import from_capabilities

HOURS = 3600


def one_server(host):
    """As vbench finds the machine that it runs on: no reboot, and roles in namespaces."""

    def probe(knob, value=None):
        if "l2-fwd-offload" in knob.key:
            return Probe(error="there is no such thing")
        return unknown(knob, value)

    facts = from_capabilities(HOSTS[host])
    return replace(facts, machine="one", isolated=True, no_reboot="vbench runs on it", probe=probe)


def local_plan(paper, host, tune_host, tools=None):
    site = Site(tools=tools or {})
    if paper in ("ibm-smc-d", "intel-vmdq", "lenovo-nfv"):
        site = site.in_namespaces()
    return plan(
        paper, "standard", facts=one_server(host), site=site.with_tuning() if tune_host else site
    )


@pytest.fixture(scope="module")
def npb(tmp_path_factory):
    top = tmp_path_factory.mktemp("npb")
    for build in ("tuned", "plain"):
        (top / build).mkdir()
        for kernel in ("bt", "cg", "ep", "lu", "mg", "sp"):
            for size in "BD":
                (top / build / f"{kernel}.{size}.x").touch()
    return {"npb": top}


@pytest.mark.parametrize("host", ["desktop", "xeon", "epyc"])
@pytest.mark.parametrize("paper", FIGURES)
def test_it_plans_for_a_described_host(tmp_path, paper, host):
    caps = write(tmp_path, HOSTS[host], "caps.xml")
    made = json.loads(
        vbench("plan", paper, "--scale", "standard", "--host-topology", caps, "--json").stdout
    )
    assert not made["obstacles"] and made["seconds"] <= 4 * HOURS
    assert any(not claim["lacks"] for claim in made["claims"])


@pytest.mark.parametrize("host", HOSTS)
@pytest.mark.parametrize("paper", FIGURES)
def test_its_most_iterations_fit_in_an_afternoon(paper, host, npb):
    """With every tool, both on one server and with all that the paper's machines had."""
    plans = [local_plan(paper, host, tune_host=True, tools=npb)]
    if paper != "ibm-smc-d":
        site = replace(site_for(paper), tools=npb)
        plans.append(plan(paper, "standard", facts=from_capabilities(HOSTS[host]), site=site))
    for made in plans:
        assert made.rule.adaptive and made.budget is None and not made.obstacles
        assert made.seconds <= 4 * HOURS
        assert not [lack for v in made.variants for lack in v.lacks if "cores" in lack]


@pytest.mark.parametrize("paper", FIGURES)
def test_a_paper_s_page_lists_the_claims_that_one_server_tests(paper):
    page = (ROOT / f"docs/guides/papers/{paper}.md").read_text()
    rows = dict(
        re.findall(r"^\| (As it stands|With `--tune-host`, also) \| (.*) \|$", page, re.MULTILINE)
    )
    bare = set(re.findall(r"`([\w-]+)`", rows["As it stands"]))
    granted = bare | set(re.findall(r"`([\w-]+)`", rows.get("With `--tune-host`, also", "")))
    assert bare
    for tune_host, listed in ((False, bare), (True, granted)):
        forecast = local_plan(paper, "xeon", tune_host).forecast_claims()
        assert {name for name, lacks in forecast.items() if not lacks} == listed


def test_a_point_that_the_host_has_no_room_for_is_left_out():
    made = local_plan("lenovo-nfv", "desktop", tune_host=False)
    assert {t.point["vms"] for t in made.trials} == {"20"} and "partial" in made.flags
    (lack,) = made.forecast_claims()["reserved-100"]
    assert lack.startswith("no result at vms=200 (the guests on hv and peer need 56.")
    crowded = local_plan("lenovo-nfv", "xeon without SMT", tune_host=False)
    assert len(crowded.trials[2].guests) == 402
    small = plan(
        "lenovo-nfv",
        "standard",
        facts=replace(one_server("desktop"), memory=1 << 40),
        site=Site().in_namespaces(),
    )
    assert (
        small.variants[0]
        .omitted["vms=200"]
        .endswith("202 vCPUs, which is over 10 for each of 12 cores")
    )


def test_pairs_of_guests_shrink_together():
    guests = trial(local_plan("intel-vmdq", "desktop", tune_host=False), "shared-queue").guests
    assert sorted(guest.group for guest in guests.values()) == ["sink"] * 5 + ["source"] * 5


def sizes(made, variant):
    return [(guest.vcpus, guest.memory >> 30) for guest in trial(made, variant).guests.values()]


def job(made, variant, workload, **point):
    windows = trial(made, variant).windows
    return (
        next(w for w in windows if w.name == workload and point.items() <= w.point.items())
        .tasks()[0]
        .job
    )


def ranks(made, variant, kernel):
    return int(job(made, variant, "npb", kernel=kernel).measure.argv[-2])


def stream(made, variant, workload="parallel"):
    command = job(made, variant, workload).measure
    return int(command.env["OMP_NUM_THREADS"]), int(command.argv[1]) * 8 >> 20


def suse(host, *sets, tools=None):
    site = Site(tools=tools or {}).with_tuning()
    sets = ["variants.many.enabled=false", *sets]
    return plan("suse-epyc", "full", sets, facts=from_capabilities(HOSTS[host]), site=site)


def test_the_epyc_study_on_another_machine(npb):
    made = suse("xeon", tools=npb)
    assert not made.obstacles
    assert (sizes(made, "tuned"), sizes(made, "two")) == ([(80, 148)], [(40, 74)] * 2)
    assert (
        "To fit the host, vm has count = 1, vcpus = 80, memory = 148 GiB." in made.variants[4].notes
    )
    smaller = suse("xeon", "guests.vm.vcpus=48", "guests.vm.memory=64GiB", tools=npb)
    assert (sizes(smaller, "tuned"), sizes(smaller, "two")) == ([(48, 64)], [(24, 32)] * 2)
    for kernel, count in (("bt", 64), ("cg", 32), ("ep", 80), ("lu", 80)):
        assert ranks(made, "host", kernel) == ranks(made, "tuned", kernel) == count
    with pytest.raises(InputError, match="121 ranks are too many for the 96 CPUs of hv"):
        suse("xeon", "workloads.npb.ranks=121", tools=npb)


def test_guests_that_are_smaller_than_a_huge_page_are_named_with_their_variant():
    facts, site = from_capabilities(HOSTS["desktop"]), Site().with_tuning()
    with pytest.raises(InputError, match=r"variant many, vm-0 has \d+ MiB, .* pages of 1 GiB"):
        plan("suse-epyc", "full", facts=facts, site=site)


def test_the_three_bars_of_figure_4(npb):
    made = suse("epyc", tools=npb)
    kernels = ("bt", "cg", "ep", "lu", "mg", "sp")
    assert [ranks(made, "host-selective", k) for k in kernels] == [256, 32, 256, 121, 32, 256]
    for variant, is_tuned in (("host-all-ranks", True), ("host-plain-flags", False)):
        assert {ranks(made, variant, kernel) for kernel in kernels} == {256}
        assert any("scheduler" in s.name for s in trial(made, variant).settings) == is_tuned
        assert ("/tuned/" in job(made, variant, "npb").measure.argv[-1]) == is_tuned


def test_the_estimate_counts_runs_to_completion(npb):
    with_npb, without = (
        suse("epyc", tools=npb),
        suse("epyc", "run.unavailable=skip", "workloads.npb.stand_in=false"),
    )
    assert with_npb.seconds - without.seconds > 5 * HOURS
    assert with_npb.full_seconds > 5 * HOURS


@pytest.mark.parametrize(
    ("host", "threads", "array"),
    [("xeon", 40, 288), ("xeon with a large L3", 120, 2560), ("epyc", 30, 2048)],
)
def test_stream_does_the_same_work_in_every_variant(host, threads, array):
    made = suse(host)
    assert {stream(made, v) for v in ("host", "no-topology", "tuned", "sev")} == {(threads, array)}
    assert stream(made, "half") == stream(made, "two") == (threads // 2, array // 2)


BESIDE_THE_HOST = """\
[guests.vm]
vcpus = 64
memory = "2GiB"
[workloads.parallel]
use = "stream"
[variants.guest]
[variants.host]
unset = "guests.vm"
"""


def test_stream_fills_a_host_that_shows_no_l3_and_fits_beside_a_large_one():
    altra = HostFacts("x86_64", [Core((n,), 0, 0, 0) for n in range(80)], 256 << 30, True)
    made = plan(BESIDE_THE_HOST, facts=altra)
    assert stream(made, "host") == stream(made, "guest") == (64, 128)
    assert (
        stream(
            plan(BESIDE_THE_HOST, sets=["workloads.parallel.threads=each"], facts=altra), "host"
        )[0]
        == 80
    )
    xeon = from_capabilities(HOSTS["xeon with a large L3"])
    made = plan(BESIDE_THE_HOST.replace("2GiB", "4GiB"), facts=xeon)
    assert stream(made, "host") == stream(made, "guest") == (32, 1060)
    assert any("under four times the caches" in note for note in made.variants[0].notes)


@pytest.mark.parametrize(("confined", "host"), [("", [4, 16]), ('variants = "guest"', [80])])
def test_each_point_of_a_sweep_has_its_own_work(confined, host):
    text = f'{BESIDE_THE_HOST}[sweep.size]\nkey = "guests.vm.vcpus"\nvalues = [4, 16]\n{confined}'
    made = plan(text, facts=machine(l3s=1, cores=80, threads=1))
    threads = [int(t.tasks()[0].job.measure.env["OMP_NUM_THREADS"]) for t in made.trials]
    assert threads == [4, 16, *host]


def test_a_guest_fits_a_hybrid_cpu_and_a_host_that_is_in_use(corpus):
    hybrid = described_host(
        corpus / "topology/sysfs-dumps/hwloc-20em64t-hybrid-1p6c2t+2ca4co1t.tar.bz2"
    )
    made = plan("suse-epyc", "standard", facts=hybrid, site=Site().with_tuning())
    assert not any(variant.lacks for variant in made.variants)
    xeon = from_capabilities(HOSTS["xeon"])
    # The size goes by steps, so that a resumed run finds the same one.
    for free in (125, 135):
        busy = plan(
            "suse-epyc",
            "full",
            ["variants.many.enabled=false"],
            facts=replace(xeon, memory=free << 30),
        )
        assert sizes(busy, "tuned") == [(80, 112)]


@pytest.mark.parametrize(("paper", "tool"), [("suse-epyc", "hpcc"), ("ibm-smc-d", "netperf")])
def test_the_hint_about_a_missing_tool_works(paper, tool):
    options = {"facts": from_capabilities(HOSTS["epyc"]), "site": site_for(paper)}
    hints = {o.error.hint for o in plan(paper, "full", **options).obstacles if tool in o.error.hint}
    (assignment,) = re.findall(r"--set (\S+)\.$", hints.pop())
    made = plan(paper, "full", [assignment], **options)
    assert not made.obstacles and tool in {used for _, used in made.as_info().stand_ins.values()}
