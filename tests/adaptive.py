"""Lenovo's table of throughput as a system to search."""

import contextlib
import math
import random

from tests.helpers import load, machine
from tests.papers import LENOVO, STRATEGIES, site_for
from tests.simulated_runs import planner_for, simulate
from vbench.studies.tune.policy import Policy
from vbench.studies.tune.policy_study import PolicyStudy
from vbench.studies.tune.race import Result
from vbench.studies.tune.space import Space
from vbench.studies.tune.strategy import Strategy

TABLE = LENOVO["bandwidth", "throughput"]
# In the scenario's order, with the strategy that each tuning makes by itself.
TUNINGS = {
    "pin": "pinned",
    "reserve": None,
    "renice": "renice",
    "ionice": "ionice-be",
    "ksm": "ksm-off",
    "rx-batch": "rx-batch",
}


def throughput(tunings, clients):
    """The paper tried no combinations. Here their losses multiply, and only the best gain counts."""
    row = dict(zip(STRATEGIES, TABLE[clients], strict=True))
    strategies = {TUNINGS[name] for name in tunings} - {None}
    if {"pin", "reserve"} <= set(tunings):
        strategies = strategies - {"pinned"} | {"reserved"}
    factors = [row[strategy] / row["baseline"] for strategy in strategies]
    return row["baseline"] * max([1, *factors]) * math.prod(f for f in factors if f < 1)


def policy_of(system, levels, seed, noise=0.01):
    """`system` gives the figure of some of `TUNINGS` at a level. Returns the tunings by level."""

    def names(config):
        return [name for name, value in zip(TUNINGS, config, strict=True) if value is not None]

    dice, count = random.Random(seed), len(TUNINGS)
    strategies = {level: Strategy([1] * count, lambda _: 256, level=level) for level in levels}
    policy = Policy(strategies, (None,) * count)
    steps, answers = policy.run(), None
    with contextlib.suppress(StopIteration):
        while True:
            round_ = steps.send(answers)
            figures = (system(names(config), round_.level) for config in round_.configs)
            answers = [Result(math.log(figure * dice.gauss(1, noise))) for figure in figures]
    assert all(strategy.spent <= 256 for strategy in strategies.values())
    return [names(choice.config) for choice in policy.choices.values()]


def tunings_in(trial):
    router, client = trial.guests["router-0"], trial.guests["client-0"]
    values = {s.name: getattr(s, "value", None) for s in trial.settings}
    present = {
        "pin": bool(router.pins),
        "reserve": bool(client.pins),
        "renice": "nice" in values,
        "ionice": "I/O priority" in values,
        "ksm": values["KSM"] == "2",
        "rx-batch": any(nic.rx_frames for nic in router.nics.values()),
    }
    return [name for name, is_there in present.items() if is_there]


def search_lenovo(out, system=throughput, counts=(2, 8, 16), **options):
    """The scenario's own search, on four cores, with fewer guests for the paper's three counts."""
    scenario = load("lenovo-nfv", "full", [f"sweep.vms.values={list(counts)}", "run.cooldown=0"])
    planner = planner_for(scenario, machine(1, 1, 4, 1), site_for("lenovo-nfv"))
    dice = random.Random(out.exists())
    clients = dict(zip(map(str, counts), TABLE, strict=True))

    def figures(trial, window):
        figure = system(tunings_in(trial), clients[window.point["vms"]])
        return {"throughput": figure * dice.gauss(1, 0.005)}

    search = PolicyStudy(Space(scenario, planner), seed=1)
    return simulate(search, figures, out, study="tune", **options)
