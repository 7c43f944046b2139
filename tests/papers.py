"""What each paper reports, as data for its scenario's claims.

Where a paper gives only ratios, or only a chart, the levels are made up to agree with its text.
"""

import random
from dataclasses import replace
from functools import cache

from tests.helpers import ROOT, plan
from tests.hosts import HOSTS
from vbench.model.results.run import Run
from vbench.model.results.samples import KNOWN_METRICS, Sample
from vbench.scenario.site import Site, SiteHost
from vbench_plugins.hypervisors.libvirt.capabilities import from_capabilities


def blockbridge(variant, workload, metric, bs):
    size = ["512", "4k", "8k", "16k", "32k", "64k", "128k"].index(bs)
    untuned = [48, 50, 54, 70, 85, 115, 170][size]
    rungs = {
        "untuned": untuned,
        "iothread": untuned * [0.8, 0.8, 0.82, 0.84, 0.85, 0.87, 0.88][size],
    }
    rungs["coalesce"] = rungs["irq"] = rungs["iothread"] - (8 if size > 2 else 0)
    rungs["pinned"] = rungs["irq"] * 0.92
    rungs["haltpoll"] = rungs["pinned"] - 3
    rungs["cstates"] = rungs["haltpoll"] - 1
    rungs["mitigations-off"] = rungs["cstates"] - 2.8
    rungs["bare-metal"] = rungs["mitigations-off"] - 10
    seconds = rungs[variant] * 1e-6
    return seconds if metric == "latency_mean" else 1 / seconds


# At 1, 10, 50 and 250 connections: macvtap, SMC-D against that, and larger buffers against SMC-D.
IBM = {
    ("rr", "latency_mean"): ([1, 1.6, 6, 30], [0.45, 0.35, 0.22, 0.17], [1.04, 1, 1, 1]),
    ("rr", "cpu_per_gigabit"): ([1, 0.6, 0.6, 0.7], [0.29, 0.51, 0.3, 0.24], [1, 1, 1, 1]),
    ("stream", "throughput"): ([1, 1.5, 1.5, 1.5], [1.38, 4, 6.4, 6.6], [1.44, 1.22, 1.18, 1.16]),
    ("stream", "cpu_per_gigabit"): (
        [1, 1, 1, 1.2],
        [0.56, 0.64, 0.5, 0.4],
        [0.71, 0.8, 0.84, 0.86],
    ),
}


def ibm(variant, workload, metric, conns):
    if (workload, metric) not in IBM:
        return None
    place = ["1", "10", "50", "250"].index(conns)
    tcp, smc, buffers = (row[place] for row in IBM[workload, metric])
    return {"macvtap": tcp, "smc": tcp * smc, "smc-tuned": tcp * smc * buffers}[variant]


def intel(variant, workload, metric, tool=None, streams=None, bs=None):
    has_queues = variant != "shared-queue"
    if workload == "netperf":
        gigabits = 9.8
    elif workload == "iscsi":
        gigabits = (9.4 if bs in ("64k", "128k", "256k") else 6) if has_queues else 5
    elif variant == "native":
        gigabits = {"1": [1, 1.5, 1.9], "8": [6, 9.3, 9.5]}[streams][
            ["scp", "rsync", "plain"].index(tool)
        ]
    else:
        gigabits = {"scp": 4, "rsync": 5 if has_queues else 4.5, "plain": 9 if has_queues else 6}[
            tool
        ]
    return gigabits * 1e9


# The means of its tables 4 and 5, in their columns' order.
STRATEGIES = [
    "baseline",
    "ionice-be",
    "ionice-rt",
    "renice",
    "ksm-off",
    "pinned",
    "reserved",
    "rx-batch",
]
LENOVO = {
    ("bandwidth", "throughput"): {
        10: [1085, 935, 934, 927, 920, 1106, 1109, 1085],
        100: [71, 68, 68, 68, 68, 85, 96, 93],
        200: [28, 27, 27, 28, 23, 24, 25, 27],
    },
    ("latency", "latency_mean"): {
        10: [221, 208, 208, 210, 209, 215, 222, 221],
        100: [1323, 1318, 1318, 1318, 1321, 1322, 1222, 1243],
        200: [2888, 2790, 2809, 2788, 2776, 2856, 2958, 2706],
    },
}


def lenovo(variant, workload, metric, vms):
    if (workload, metric) not in LENOVO:
        return None
    figure = LENOVO[workload, metric][int(vms) // 2][STRATEGIES.index(variant)]
    return figure * (1e6 if metric == "throughput" else 1e-6)


# As multiples of the host's. NPB's are times, for bt, cg, ep, lu, mg and sp.
SUSE_STREAM = {
    "single": {"no-topology": 0.6, "no-pinning": 0.7, "sev": 0.98, "host": 1},
    "parallel": {
        "no-topology": 0.4,
        "no-pinning": 0.5,
        "sev": 0.98,
        "host": 1,
        "half": 0.5,
        "two": 1,
        "half-unpinned": 0.25,
        "two-unpinned": 0.45,
    },
}
TUNED = [1.02, 1.07, 1.16, 1.04, 1.05, 1.03]
SUSE_NPB = {
    "host": [1] * 6,
    "host-plain-flags": [1] * 6,
    "host-all-ranks": [0.9, 0.95, 0.825, 0.93, 0.991, 0.96],
    "host-selective": [0.9, 0.784, 0.825, 0.88, 0.991, 0.96],
    "no-topology": [2, 5.6, 1.17, 3, 2.5, 2],
    "no-pinning": [1.8, 4, 1.17, 2.5, 2, 1.8],
    "host-cpu": [1.22, 1.75, 1.3, 1.4, 1.5, 1.25],
    "tuned": TUNED,
    "no-sev": TUNED,
    "sev": [time * 1.005 for time in TUNED],
}


def suse(variant, workload, metric, kernel=None, guests=None):
    if (workload == "npb") != (metric == "elapsed"):
        return None
    if workload == "npb":
        return 100 * SUSE_NPB[variant][["bt", "cg", "ep", "lu", "mg", "sp"].index(kernel)]
    return (34.2e9 if workload == "single" else 256e9) * SUSE_STREAM[workload].get(variant, 0.99)


FIGURES = {
    "proxmox-qd1": blockbridge,
    "ibm-smc-d": ibm,
    "intel-vmdq": intel,
    "lenovo-nfv": lenovo,
    "suse-epyc": suse,
}
BETTER = {metric.name: metric.better for metric in KNOWN_METRICS}


def site_for(paper, **host):
    """With all that the paper's own machines had."""
    if paper == "ibm-smc-d":
        return Site.read(ROOT / "scenarios/sites/s390x.toml")
    array = {"nvme_tcp": {"address": "192.0.2.1", "nqn": "nqn.2000-01.invalid:array"}}
    everything = {"tune": True, "reboot": True, "nics": {"data": "eth1", "storage": "eth1"}}
    return Site(default=SiteHost.model_validate(everything | {"disks": {"test": array}} | host))


@cache
def full_plan(paper):
    facts = from_capabilities(HOSTS["epyc"])
    if paper == "proxmox-qd1":
        facts = from_capabilities(HOSTS["desktop"])
    if paper == "ibm-smc-d":
        facts = replace(facts, architecture="s390x")
    return plan(paper, "full", facts=facts, site=site_for(paper))


def run_of(made, seed=0, edit=None):
    """The plan's windows, filled with its paper's figures and 1% of noise.

    `edit` maps a sample to the factor by which it is to depart from the paper.
    """
    rng, figure, samples = random.Random(seed), FIGURES[made.scenario.name], []
    # A cost comes last, since the first metric is the headline.
    metrics = sorted({c.metric for c in made.scenario.header.claims}, key=lambda m: ("cpu" in m, m))
    for trial in made.trials:
        for window, metric in ((w, m) for w in trial.windows for m in metrics):
            value = figure(trial.variant, window.name, metric, **window.point)
            if value is None:
                continue
            tasks = window.tasks()
            # A paper's figure is the total of two guests, or the mean of many.
            own = value / 2 if len(tasks) == 2 else value
            for machine, level in (("all", value), (tasks[0].machine, own)):
                quantity = (window.name, "", machine, metric)
                sample = Sample(
                    trial.variant,
                    0,
                    *quantity,
                    level,
                    "",
                    BETTER.get(metric, "lower"),
                    True,
                    window.point,
                )
                level = level * edit(sample) if edit else level
                for iteration in range(1, made.iterations + 1):
                    samples.append(
                        replace(sample, iteration=iteration, value=level * rng.gauss(1, 0.01))
                    )
    return Run(made.as_info(), (), samples)
