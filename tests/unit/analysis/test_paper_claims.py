"""Each paper's claims, against the paper's own figures and against figures that contradict them."""

import statistics
from dataclasses import replace

import pytest

from tests.helpers import machine, plan
from tests.papers import FIGURES, full_plan, run_of, site_for
from vbench.analysis.claims.verdicts import judge_claims
from vbench.analysis.summary import summarise
from vbench.analysis.table import SampleTable
from vbench.model.facts import Nic
from vbench.scenario.site import Site


def claims_of(run):
    return {claim.id: claim for claim in judge_claims(SampleTable(run))}


def times(factor, variant, workload=None, metric=None, **at):
    """Multiplies one variant's figures, at the labels that are given with spaces between them."""

    def edit(sample):
        is_chosen = (
            sample.variant == variant
            and workload in (None, sample.workload)
            and metric in (None, sample.metric)
            and all(sample.params.get(axis) in labels.split() for axis, labels in at.items())
        )
        return factor if is_chosen else 1

    return edit


@pytest.mark.parametrize("paper", FIGURES)
def test_a_paper_s_own_figures_reproduce_its_claims(paper):
    made = full_plan(paper)
    assert not any(made.forecast_claims().values())
    seeds = range(3 if made.iterations > 5 else 30)
    verdicts = [c.verdict for seed in seeds for c in claims_of(run_of(made, seed)).values()]
    assert statistics.fmean(verdict == "reproduced" for verdict in verdicts) >= 0.95
    assert "contradicted" not in verdicts


# Each is written from the claim's text, and spoils no more of the paper's figures than it must.
CONTRADICTIONS = {
    "proxmox-qd1": {
        "latency": times(1.3, "mitigations-off", metric="latency_mean"),
        "iops": times(0.8, "mitigations-off", metric="iops"),
        "near-bare-metal": times(0.6, "bare-metal", bs="4k"),
        "bare-metal-leads": times(1.2, "bare-metal", bs="128k"),
        "iothread": times(1.14, "iothread", bs="64k"),
        "coalesce-large": times(1.16, "coalesce", bs="32k"),
        "coalesce-small": times(0.88, "coalesce", bs="8k"),
        "irq-alone": times(0.9, "irq", bs="512"),
        "pinning": times(1.15, "pinned", bs="16k"),
        "haltpoll": times(1.15, "haltpoll", bs="4k"),
        "cstates": times(0.85, "cstates", bs="4k"),
        "mitigations": times(1.12, "mitigations-off"),
    },
    "ibm-smc-d": {
        "rr-1": times(1.3, "smc", "rr", "latency_mean", conns="1"),
        "rr-250": times(2, "smc", "rr", "latency_mean", conns="250"),
        "rr-cpu-1": times(1.6, "smc", "rr", "cpu_per_gigabit", conns="1"),
        "rr-cpu-10": times(1.3, "smc", "rr", "cpu_per_gigabit", conns="10"),
        "rr-cpu-250": times(1.7, "smc", "rr", "cpu_per_gigabit", conns="250"),
        "stream-1": times(0.85, "smc", "stream", "throughput", conns="1"),
        "stream-50": times(0.7, "smc", "stream", "throughput", conns="50"),
        "stream-250": times(0.7, "smc", "stream", "throughput", conns="250"),
        "stream-cpu-1": times(1.3, "smc", "stream", "cpu_per_gigabit", conns="1"),
        "stream-cpu-10": times(1.3, "smc", "stream", "cpu_per_gigabit", conns="10"),
        "stream-cpu-250": times(1.4, "smc", "stream", "cpu_per_gigabit", conns="250"),
        "macvtap-saturates": times(1.3, "macvtap", "stream", "throughput", conns="250"),
        "macvtap-cost-rises": times(0.75, "macvtap", "stream", "cpu_per_gigabit", conns="250"),
        "buffers-1": times(0.85, "smc-tuned", "stream", "throughput", conns="1"),
        "buffers-all": times(0.85, "smc-tuned", "stream", "throughput", conns="50"),
        "buffers-cpu": times(1.2, "smc-tuned", "stream", "cpu_per_gigabit", conns="1"),
        "buffers-cpu-all": times(1.2, "smc-tuned", "stream", "cpu_per_gigabit", conns="10"),
        "buffers-rr": times(0.85, "smc-tuned", "rr", "latency_mean", conns="50"),
        "buffers-rr-cpu": times(1.12, "smc-tuned", "rr", "cpu_per_gigabit", conns="10"),
    },
    "intel-vmdq": {
        "native-netperf": times(0.85, "native", "netperf"),
        "one-stream": times(1.5, "native", "copy", streams="1", tool="rsync"),
        "eight-streams": times(0.9, "native", "copy", streams="8"),
        "streams-scale": times(2.5, "native", "copy", streams="1"),
        "encryption": times(2, "macvlan-offload", "copy", tool="scp"),
        "copy-gain": times(1.5, "shared-queue", "copy", tool="rsync plain"),
        "never-worse": times(0.9, "macvlan-offload", "copy", tool="scp"),
        "iscsi-shared": times(0.5, "shared-queue", "iscsi", bs="4k 16k 32k 64k"),
        "iscsi": times(0.6, "macvlan-offload", "iscsi", bs="64k"),
        "iscsi-rate": times(0.9, "macvlan-offload", "iscsi", bs="256k"),
        "iscsi-never-worse": times(0.7, "macvlan-offload", "iscsi", bs="4k"),
        "sriov-copy-gain": times(0.66, "sriov", "copy", tool="rsync plain"),
        "sriov-iscsi": times(0.6, "sriov", "iscsi", bs="64k"),
        "sriov-iscsi-rate": times(0.9, "sriov", "iscsi", bs="128k"),
    },
    "lenovo-nfv": {
        "reserved-10": times(1.05, "pinned", "bandwidth", vms="20"),
        "reserved-10-gain": times(1.05, "baseline", "bandwidth", vms="20"),
        "ionice-10": times(1.06, "ionice-rt", "latency", vms="20"),
        "ionice-10-best": times(0.95, "renice", "latency", vms="20"),
        "reserved-100": times(0.85, "reserved", "bandwidth", vms="200"),
        "reserved-100-best": times(2, "rx-batch", "bandwidth"),
        "reserved-100-latency": times(1.08, "reserved", "latency", vms="200"),
        "reserved-100-latency-best": times(0.94, "rx-batch", "latency", vms="200"),
        "defaults-200": times(2, "rx-batch", "bandwidth"),
        "reserved-200": times(1.2, "reserved", "bandwidth", vms="400"),
        "rx-batch-200": times(0.93, "ksm-off", "latency", vms="400"),
        "rx-batch-200-gain": times(1.07, "rx-batch", "latency", vms="400"),
    },
    "suse-epyc": {
        "stream-tuned": times(0.9, "tuned", "parallel"),
        "stream-single-tuned": times(0.9, "tuned", "single"),
        "stream-no-topology": times(2, "no-topology", "parallel"),
        "stream-no-pinning": times(1.5, "no-pinning", "parallel"),
        "stream-single-no-topology": times(1.6, "no-topology", "single"),
        "stream-single-no-pinning": times(1.35, "no-pinning", "single"),
        "neighbour": times(1.1, "half", "parallel"),
        "two-match-host": times(0.88, "two", "parallel"),
        "two-unpinned": times(2, "two-unpinned", "parallel"),
        "stream-sev": times(0.9, "sev", "parallel"),
        "stream-single-sev": times(0.9, "sev", "single"),
        "npb-tuned": times(1.15, "tuned", "npb", kernel="bt"),
        "npb-tuned-ep": times(1.1, "tuned", "npb", kernel="ep"),
        "npb-no-topology": times(0.88, "no-topology", "npb", kernel="ep"),
        "npb-no-pinning": times(0.88, "no-pinning", "npb", kernel="ep"),
        "npb-host-cpu": times(0.88, "host-cpu", "npb", kernel="bt"),
        "npb-sev": times(1.1, "sev", "npb", kernel="mg"),
        "npb-flags": times(1.2, "host-all-ranks", "npb"),
        "npb-selective": times(1.2, "host-selective", "npb"),
    },
}


@pytest.mark.parametrize("paper", FIGURES)
def test_every_claim_can_be_contradicted(paper):
    made = full_plan(paper)
    made = replace(made, extended_to=min(made.iterations, 20))
    verdicts = {
        claim.id: claims_of(run_of(made, edit=CONTRADICTIONS[paper][claim.id]))[claim.id].verdict
        for claim in made.scenario.header.claims
    }
    assert verdicts == dict.fromkeys(CONTRADICTIONS[paper], "contradicted")


def test_one_good_iscsi_case_in_six_reproduces_nothing():
    def edit(sample):
        if sample.workload != "iscsi":
            return 1
        if sample.variant == "shared-queue":
            return 1e9 / sample.value
        return (1.6e9 if sample.params["bs"] == "64k" else 0.5e9) / sample.value

    claims = claims_of(run_of(full_plan("intel-vmdq"), edit=edit))
    assert {c.verdict for name, c in claims.items() if "iscsi" in name} == {"contradicted"}


def qd1(*sets, only=(), facts=None, **host):
    sets = ["run.unavailable=skip", *sets]
    made = plan("proxmox-qd1", "full", sets, only, facts, site_for("proxmox-qd1", **host))
    claims = claims_of(run_of(made))
    untested = {name: c.reason for name, c in claims.items() if c.verdict == "not tested"}
    assert untested.keys() <= {name for name, lacks in made.forecast_claims().items() if lacks}
    return made, claims, untested


def test_without_a_reboot_only_the_claim_on_mitigations_is_lost():
    _, claims, untested = qd1(reboot=False)
    assert list(untested) == ["mitigations"]
    assert "mitigations-off was skipped" in untested["mitigations"]
    assert "needs the grant `reboot`" in untested["mitigations"]
    assert (claims["iothread"].verdict, claims["iothread"].reason) == ("reproduced", "")
    assert claims["latency"].verdict == "reproduced"
    assert claims["latency"].reason.startswith("cstates stood in for mitigations-off")


@pytest.mark.parametrize(
    "options", [{"only": ["untuned", "iothread"]}, {"sets": ["variants.cstates.enabled=false"]}]
)
def test_a_variant_that_is_left_out_is_flagged_and_named(options):
    made, claims, untested = qd1(*options.get("sets", ()), only=options.get("only", ()))
    assert "partial" in made.flags
    assert claims["iothread"].verdict == "reproduced"
    assert "cstates was not run" in untested["cstates"]


@pytest.mark.parametrize("narrowing", ["workloads.qd1.bs=4k", 'sweep.bs.values=["4k"]'])
def test_one_block_size_is_not_every_block_size(narrowing):
    made, claims, untested = qd1(narrowing)
    assert "partial" in made.flags
    assert untested["iothread"].startswith("no result at bs=512, bs=8k, bs=16k")
    # One size can show "at some size", and can refute "at every size".
    assert claims["near-bare-metal"].verdict == claims["latency"].verdict == "reproduced"
    assert (
        claims_of(run_of(made, edit=times(1.3, "iothread")))["iothread"].verdict == "contradicted"
    )
    worse = claims_of(run_of(made, edit=times(1.3, "mitigations-off")))
    assert worse["latency"].verdict == "not tested"


@pytest.mark.parametrize(
    "change", ["tune.iothread.aio=threads", "variants.iothread.tune.iothread.aio=threads"]
)
def test_another_setting_than_the_paper_s_does_not_test_its_claim(change):
    _, claims, untested = qd1(change)
    assert untested["iothread"] == "--set changed `tune.iothread`"
    assert claims["pinning"].verdict == "reproduced" and "--set changed" in claims["pinning"].reason


def test_a_shorter_run_gives_verdicts_with_that_caveat_and_an_emulated_one_none():
    _, claims, untested = qd1("run.measure=10s", "run.iterations=4")
    assert not untested
    assert (claims["iothread"].verdict, claims["iothread"].reason) == (
        "reproduced",
        "the run was shortened",
    )
    made = full_plan("proxmox-qd1")
    run = run_of(made)
    cut_short = replace(run, samples=[s for s in run.samples if s.iteration < 5])
    assert claims_of(cut_short)["iothread"].reason == "it rests on 4 of 5 iterations"
    emulated = claims_of(replace(run, info=replace(run.info, flags=["emulated"])))
    assert {(c.verdict, c.reason) for c in emulated.values()} == {
        ("not tested", "the run is emulated")
    }


def test_the_nic_s_rungs_are_not_judged_on_a_local_disk_or_with_small_frames():
    _, _, untested = qd1(disks={})
    nic_claims = ["latency", "iops", "coalesce-large", "coalesce-small", "irq-alone"]
    assert untested == dict.fromkeys(nic_claims, "its I/O doesn't cross a NIC `storage`")
    assert not qd1(disks={"test": {"dir": "/mnt/nfs", "nic": "storage"}})[2]
    nics = {"eth1": Nic(["eth1"], ["eth1"], True, [], [], {"mtu": "1500"})}
    _, _, untested = qd1(facts=machine(nics=nics))
    assert untested == dict.fromkeys(
        nic_claims[2:4], "it needs an MTU of 9000, and eth1 on hv has 1500"
    )


def test_a_rate_is_judged_only_on_the_paper_s_link():
    nics = {"eth1": Nic(["eth1"], ["eth1"], True, [], [], {"mtu": "1500", "speed": "25000"})}
    made = plan("intel-vmdq", "standard", facts=machine(nics=nics), site=site_for("intel-vmdq"))
    lacks = made.forecast_claims()
    assert lacks["iscsi-rate"][0] == "it needs a link of 10 Gbit/s, and eth1 on hv has 25 Gbit/s"
    assert not lacks["iscsi"]


def test_a_rank_needs_every_rival_unless_one_is_ahead_already():
    made = plan(
        "lenovo-nfv",
        "standard",
        only=["baseline", "reserved", "rx-batch"],
        facts=machine(cores=32),
        site=site_for("lenovo-nfv"),
    )
    claims = claims_of(run_of(made))
    assert claims["reserved-100"].verdict == "reproduced"
    assert claims["reserved-100-best"].verdict == "not tested"
    assert "pinned was not run" in claims["reserved-100-best"].reason
    beaten = claims_of(run_of(made, edit=times(2, "rx-batch", "bandwidth")))
    assert beaten["reserved-100-best"].verdict == "contradicted"


def test_a_stand_in_voids_only_the_claims_on_its_workload():
    made = plan(
        "suse-epyc",
        "standard",
        ["workloads.npb.stand_in=true"],
        facts=machine(2),
        site=Site().with_tuning(),
    )
    claims = claims_of(run_of(made))
    assert (claims["npb-tuned"].verdict, claims["npb-tuned"].reason) == (
        "not tested",
        "hpcc stood in for npb",
    )
    assert claims["stream-no-pinning"].verdict == "reproduced"


def test_a_tuning_that_only_one_side_lacks_voids_the_claim():
    claims = claims_of(run_of(plan("suse-epyc", "standard", facts=machine(2))))
    assert claims["stream-tuned"].verdict == "not tested"
    assert (
        "tuned lacked hugepages (the tuning `hugepages` on hv needs the grant"
        in claims["stream-tuned"].reason
    )
    assert claims["neighbour"].verdict == "reproduced"
    assert "it ran without governor" in claims["neighbour"].reason


def test_figure_9_has_an_anchor_of_its_own():
    summary = summarise(run_of(full_plan("ibm-smc-d")))
    (buffers,) = summary.also_normalised

    def stream(estimates, variant):
        wanted = ("stream", "throughput", variant, {"conns": "1"})
        return next(
            e.value for e in estimates if (e.workload, e.metric, e.variant, e.params) == wanted
        )

    assert stream(summary.normalised, "smc") == pytest.approx(1.38, rel=0.02)
    assert stream(buffers.estimates, "smc") == 1
    assert stream(buffers.estimates, "smc-tuned") == pytest.approx(1.44, rel=0.02)
