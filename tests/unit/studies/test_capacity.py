"""`vbench capacity` on simulated systems."""

import itertools
import json
import math
import random
from collections import Counter
from dataclasses import replace
from unittest.mock import patch

import pytest

from tests.helpers import load, machine, samples, vbench, windows
from tests.simulated_runs import planner_for, simulate
from tests.simulation import commands
from vbench.api import InputError
from vbench.engine.runner import Runner
from vbench.model.params import validate
from vbench.scenario.site import Site, SiteHost
from vbench.scenario.tables.capacity import LoadRange
from vbench.studies.capacity.strategy import LoadStrategy, Outcome
from vbench.studies.capacity.study import CapacityStudy

SCENARIO = """
[guests.vm]
memory = "256MiB"
disks.test = { size = "16MiB" }
[workloads.io]
use = "fio"
[capacity]
key = "guests.vm.count"
range = { min = 1, max = 60 }
limits = [{ metric = "latency_p99", value = { max = "3ms" } }]
"""


def search(excess, values=range(1, 201)):
    strategy, outcomes = LoadStrategy(values, 50), []
    while probe := strategy.next(outcomes):
        outcomes.append(Outcome(probe, excess(values[probe.place])))
    return strategy.verdict(outcomes), [values[outcome.probe.place] for outcome in outcomes]


def queue(count, saturation):
    """As a multiple of the idle latency. Beyond saturation the tool fails."""
    return 1 / (1 - count / saturation) if count < saturation else None


def test_under_noise_it_is_within_five_percent_in_at_most_fifty_trials():
    runs, near, confirmed, covered, trials = 1000, 0, 0, 0, []
    for seed in range(runs):
        dice = random.Random(seed)
        saturation = dice.uniform(3, 300)
        truth = math.floor(saturation * 2 / 3)

        def excess(count, saturation=saturation, dice=dice):
            latency = queue(count, saturation)
            return latency and latency * dice.gauss(1, 0.05) / 3 - 1

        verdict, tried = search(excess)
        near += abs(verdict.border.within + 1 - truth) <= 0.05 * truth
        covered += verdict.low + 1 <= truth <= verdict.high + 1
        confirmed += verdict.is_confirmed
        trials.append(len(tried))
    print(f"{near} near, {confirmed} confirmed, {covered} covered, {sum(trials) / runs} trials")
    assert max(trials) <= 50 and near >= 0.97 * runs and covered >= 0.9 * runs


@pytest.mark.parametrize("truth", [0, 1, 2, 37, 128, 199, 200])
def test_without_noise_it_is_exact_and_never_goes_far_beyond(truth):
    verdict, tried = search(lambda count: (count - truth - 0.5) / 100)
    assert (verdict.border.within + 1, verdict.is_confirmed) == (truth, True)
    assert len(tried) <= 24 and max(tried) <= max(1, 2 * truth)
    assert set(tried[-3:]) == {truth, truth + 1} & set(range(1, 201))


@pytest.mark.parametrize("unlucky", range(14))
def test_one_trial_that_fails_by_chance_does_not_decide(unlucky):
    numbers = iter(range(50))
    verdict, _ = search(lambda n: None if next(numbers) == unlucky else queue(n, 151) / 3 - 1)
    assert verdict.border.within + 1 in (99, 100)


@pytest.mark.parametrize(
    ("table", "first", "count"),
    [
        ({"min": 1, "max": 200}, [1, 2, 3], 200),
        ({"min": 2, "max": 9, "step": 2}, [2, 4, 6], 4),
        ({"min": 0.1, "max": 0.5, "step": 0.1}, [0.1, 0.2, 0.3], 5),
        ({"min": 1.0, "max": 2.0}, [1, 1.02, 1.04], 36),
        ({"min": "10Mbit/s", "max": "1Gbit/s"}, [10_000_000, 10_200_000, 10_400_000], 234),
        ({"min": 0, "max": 100_000}, [0, 100, 102], 351),
    ],
)
def test_a_range_s_values(table, first, count):
    values = validate(LoadRange, table).values()
    assert (values[:3], len(values)) == (first, count) and values == sorted(set(values))


def scheduler(text=SCENARIO, sets=(), only=(), facts=None):
    scenario = load(text, sets=sets)
    return CapacityStudy(scenario, planner_for(scenario, facts), only, seed=1)


def crowded(trial, window):
    has_iothread = any(disk.iothreads for disk in trial.disks())
    latency = queue(len(trial.guests), 46 if has_iothread else 31)
    return {"latency_p99": latency / 1000} if latency else "fio did not end"


VARIANTS = SCENARIO + "[variants.plain]\n[variants.fast]\ntune.iothread = {}\n"


def test_each_variant_gets_its_capacity_its_curve_and_its_export(tmp_path):
    out = tmp_path / "out"
    run = simulate(scheduler(VARIANTS), crowded, out, study="capacity")
    assert run.is_whole and not all(window.valid for window in run.record.windows)
    done = vbench("report", out, "--format", "html", "--format", "markdown")
    summary = json.loads((out / "summary.json").read_text())
    found = [(c["variant"], c["value"], c["limit"], c["confirmed"]) for c in summary["capacity"]]
    assert found == [("plain", 20, "latency_p99", True), ("fast", 30, "latency_p99", True)]
    assert summary["comparisons"] == []
    said = " ".join(done.stdout.split())
    assert "plain bears 20. At 21, latency_p99 of io is 3.1 ms, and its limit is 3 ms." in said
    assert "latency_p99 of io by count" in (out / "report.html").read_text()
    commands.run("report", out, "--format", "json")
    assert [row["count"] for row in samples(out, variant="plain")][:3] == ["1", "2", "4"]
    vbench("export", out, "fast", "--format", "libvirt")
    assert len(list(out.glob("export/fast/libvirt/*.xml"))) == 30
    public = vbench("report", out, "--redact", "--out", tmp_path / "public").stdout
    assert "plain bears 20. At 21, latency_p99 of io is 3.1 ms" in " ".join(public.split())
    assert "has no iterations" in vbench("resume", out, "--iterations", 99, status=2).stderr


@pytest.mark.parametrize("stop_after", [1, 12, 31])
def test_a_resumed_search_makes_the_same_trials(tmp_path, stop_after):
    text = SCENARIO + '[sweep.bs]\nkey = "workloads.io.bs"\nvalues = ["4k", "8k"]\n'
    whole = simulate(scheduler(text), crowded, tmp_path / "whole", study="capacity")
    cut = simulate(scheduler(text), crowded, tmp_path / "cut", stop_after, study="capacity")
    assert (cut.info.status, cut.summary.capacity) == ("interrupted", [])
    resumed = simulate(scheduler(text), crowded, tmp_path / "cut")
    assert resumed.summary.capacity == whole.summary.capacity
    assert len(windows(tmp_path / "cut")) == len(windows(tmp_path / "whole"))


def test_a_search_that_was_killed_can_be_read(tmp_path):
    out, made = tmp_path / "out", scheduler()
    simulate(made, crowded, out, stop_after=0, study="capacity")
    at_start = (out / "run.json").read_text()
    simulate(made, crowded, out, stop_after=5)
    (out / "run.json").write_text(at_start)
    run = simulate(made, crowded, out, stop_after=0)
    assert run.info.axes == {"count": ["1", "2", "4", "8", "16"]}


def capacity(tmp_path, system, text=SCENARIO, **options):
    run = simulate(scheduler(text, **options), system, tmp_path / "out", study="capacity")
    return run.summary.capacity, " ".join(run.summary.answers[0].lines)


@pytest.mark.parametrize("unavailable", ["error", "skip"])
def test_running_out_of_memory_is_an_answer(tmp_path, unavailable):
    options = {"facts": machine(memory=4 << 30), "sets": [f"run.unavailable={unavailable}"]}
    (found,), said = capacity(tmp_path, crowded, **options)
    assert (found.value, found.limit, found.confirmed) == (11, "memory", True)
    assert "At 12, the guests on hv need 4.125 GiB of memory, and 4 GiB is available" in said


def test_a_variant_that_runs_out_of_cores_does_not_hold_the_others_back(tmp_path):
    text = SCENARIO + '[variants.free]\n[variants.pinned]\ntune.pin = { vcpus = "0-7" }\n'
    found, said = capacity(tmp_path, crowded, text)
    assert [(one.value, one.limit) for one in found] == [(20, "latency_p99"), (8, "host")]
    assert "9 vCPUs don't fit on 8 CPUs" in said


@pytest.mark.parametrize(
    ("system", "value", "limit", "words"),
    [
        (lambda t, w: {"latency_p99": 0.001}, 60, None, "bears at least 60"),
        (lambda t, w: {"latency_p99": 1.0}, None, "latency_p99", "Even at 1, latency_p99"),
        (lambda t, w: {"iops": 1.0}, None, "failure", "gave no latency_p99"),
        (
            lambda t, w: "the guest has stopped" if len(t.guests) > 5 else {"latency_p99": 0.001},
            5,
            "failure",
            "trials failed: the guest has stopped",
        ),
    ],
)
def test_the_other_endings(tmp_path, system, value, limit, words):
    (found,), said = capacity(tmp_path, system)
    assert (found.value, found.limit) == (value, limit) and words in said


def test_a_limit_may_be_a_change_or_a_floor_for_each_guest(tmp_path):
    def system(trial, window):
        shares = dict.fromkeys(trial.guests, 1000 / len(trial.guests))
        return {"latency_mean": len(trial.guests) + 9.0, "iops": {"all": 1000.0, **shares}}

    change = '{ metric = "latency_mean", change = { max = "205%" } }'
    (found,), _ = capacity(tmp_path / "a", system, sets=[f"capacity.limits=[{change}]"])
    assert (found.value, found.limit) == (21, "latency_mean")
    floor = '{ metric = "iops", machine = "each", value = { min = 99 } }'
    (found,), _ = capacity(tmp_path / "b", system, sets=[f"capacity.limits=[{change}, {floor}]"])
    assert (found.value, found.limit, len(found.curves)) == (10, "iops", 2)


def test_a_command_s_variable_is_raised_and_compared_axes_get_a_capacity_each(tmp_path):
    text = """
        [guests.vm]
        [workloads.command]
        run = "true"
        metrics.latency_mean = { pattern = "(.*)", better = "lower" }
        [sweep.cpus]
        key = "guests.vm.vcpus"
        values = [1, 2]
        compare = true
        [capacity]
        key = "workloads.command.env.RATE"
        range = { min = 100, max = 100000 }
        limits = [{ metric = "latency_mean", value = { max = 1 } }]
    """

    def system(trial, window):
        rate = int(window.tasks()[0].job.measure.env["RATE"])
        return {"latency_mean": rate / 5000 / trial.guests["vm-0"].vcpus}

    found, _ = capacity(tmp_path, system, text)
    assert [one.name for one in found] == ["default cpus=1", "default cpus=2"]
    assert [one.value for one in found] == pytest.approx([5000, 10000], rel=0.02)


def test_it_takes_the_place_of_a_sweep_of_its_key():
    limits = 'capacity.limits=[{ metric = "boot_time", value = { max = "1min" } }]'
    sets = ["capacity.key=topology.vms", "capacity.range={ min = 2, max = 8, step = 2 }", limits]
    scenario = load("lenovo-nfv", "standard", sets)
    made = CapacityStudy(
        scenario, planner_for(scenario, machine(isolated=True), site()), ["pinned"], 1
    )
    assert [trial.point for trial in made.plan.trials] == [{"vms": "2"}]


def site():
    return Site(default=SiteHost.model_validate({"nics": {"data": "eth1"}}))


@pytest.mark.parametrize(
    ("sets", "words"),
    [
        (["capacity.key=guests.vm.cuont"], "cuont.*unknown key"),
        (["capacity.key=workloads.oi.iodepth"], "capacity.key.*has no `workloads.oi`"),
        (["capacity.key=run.iterations"], "one value for a whole run"),
        (["guests.vm.count=3"], "--set has fixed"),
        (["guests.vm.fit=count"], "`fit` would lower the count"),
        (["capacity.range.max=5000"], "5000 is not valid"),
        (["capacity.range.max=1"], "the range is empty"),
        (["capacity.range.step=0.0001"], "more than 100,000 values"),
        (['capacity.limits=[{ metric = "p99", value = { max = 1 } }]'], "no metric `p99`"),
    ],
)
def test_a_mistake_is_refused_before_any_trial(sets, words):
    with pytest.raises(InputError, match=words):
        scheduler(sets=sets)


def test_a_scenario_without_the_table_is_told_what_to_add():
    assert "Add [capacity], with key" in vbench("capacity", "proxmox-qd1", status=2).stderr


FIVE_MS = 'capacity.limits=[{ metric = "latency_p99", value = { max = "5ms" } }]'


def stalling(stalls, metric="latency_p99"):
    """1 ms up to 20 guests. `stalls` is given the load, and how often that was tried before."""
    tried = Counter()

    def system(trial, window):
        load = len(trial.guests)
        tried[load] += 1
        return {metric: 0.288 if stalls(load, tried[load] - 1) else 0.001 if load <= 20 else 0.05}

    return system


@pytest.mark.parametrize("when", range(1, 5))
def test_a_load_whose_trials_break_the_limit_together_is_not_confirmed(tmp_path, when):
    (found,), said = capacity(tmp_path, stalling(lambda *at: at == (20, when)), sets=[FIVE_MS])
    assert (found.value, found.limit, found.confirmed) == (19, "latency_p99", True)
    assert "At 20, latency_p99 of io is" in said


def test_one_stall_at_a_light_load_decides_only_for_a_maximum(tmp_path):
    (found,), _ = capacity(tmp_path / "a", stalling(lambda *at: at == (8, 0)), sets=[FIVE_MS])
    assert (found.value, found.confirmed) == (20, True)
    text = SCENARIO.replace('"fio"', '"cyclictest"').replace("p99", "max")
    (found,), _ = capacity(tmp_path / "b", stalling(lambda *at: at == (8, 0), "latency_max"), text)
    assert found.value == 7


def test_no_load_is_confirmed_above_two_stalls(tmp_path):
    trials = itertools.count()
    system = stalling(lambda *_: next(trials) % 5 == 2)
    (found,), _ = capacity(tmp_path, system, sets=[FIVE_MS])
    stalls = [load for load, figure in found.curves[0].points if figure == 0.288]
    assert found.value < stalls[1] and found.value != stalls[0]


@pytest.mark.parametrize("memory", [128 << 30, 4 << 30])
def test_a_search_that_its_budget_cut_short_says_so(tmp_path, memory):
    record = Runner._record

    def an_hour_each(runner, window):
        record(runner, window)
        runner._recorded.records[-1] = replace(window, seconds=3600)

    with patch.object(Runner, "_record", an_hour_each):
        (found,), said = capacity(
            tmp_path, crowded, sets=["run.budget=1h"], facts=machine(memory=memory)
        )
    assert (found.value, found.limit) == (1, None) and "where the range ends" not in said
    assert "bears at least 1. The search stopped before it broke a limit" in said


@pytest.mark.parametrize(
    ("saturation", "status", "change"), [(31, 0, 0), (46, 0, 0.5), (16, 3, -0.5)]
)
def test_two_searches_are_compared_by_their_capacities(tmp_path, saturation, status, change):
    for name, own in (("a", 31), ("b", saturation)):

        def system(trial, window, own=own):
            return {"latency_p99": (queue(len(trial.guests), own) or 1000) / 1000}

        simulate(scheduler(), system, tmp_path / name, study="capacity")
    runs = tmp_path / "a", tmp_path / "b"
    done = commands.run("compare", *runs, "--json", "--fail-over", "5%", "--out", tmp_path / "out")
    (found,) = json.loads(done.stdout)["comparisons"]
    assert (found["metric"], found["baseline_value"], found["change"]) == ("capacity", 20, change)
    assert done.status == status and "Capacity" in (tmp_path / "out/report.html").read_text()
