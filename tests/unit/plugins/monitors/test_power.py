"""Which hosts' power makes a total, and how the answer shows it. `tests/fleet` has the sensors."""

import json
from dataclasses import replace
from typing import get_args

import pytest

from tests.helpers import MINIMAL, machine, plan
from tests.unit.analysis.test_answers import noisy
from tests.unit.analysis.test_statistics import run_of
from vbench.analysis.summary import summarise
from vbench.api import (
    IOPS,
    THROUGHPUT,
    TRANSACTIONS,
    Figure,
    Measurement,
    MonitorContext,
    Remark,
    Span,
    format_value,
)
from vbench_plugins.monitors.power import PowerDraw, Source, on_agent
from vbench_plugins.reports.markdown import Markdown
from vbench_plugins.reports.terminal import Terminal

TWO_HOSTS = f"[hosts.hv]\n[hosts.peer]\n{MINIMAL}".replace("memory =", 'host = "hv"\nmemory =')
WORK = [Measurement(IOPS, 600.0, "read"), Measurement(IOPS, 400.0, "write")]


def span(watts):
    """Ten seconds in which four CPUs are busy."""

    def files(seconds):
        sensor = on_agent.Sensor("energy_uj", "CPU", "0")._asdict()
        sensors = [sensor | {"value": watts * seconds * 10**6}] if watts else []
        reading = json.dumps({"time": seconds, "source": "rapl", "sensors": sensors})
        return {"sensors": reading, "/proc/stat": f"cpu {400 * seconds} 0 0 0 0 0 0 0"}

    return Span(10.0, files(0), files(10))


def derive(watts, sets=(), totals=WORK, change=lambda context: context, **peer):
    """The figures by machine and metric, and the remarks."""
    (trial,) = plan(TWO_HOSTS, sets=sets).trials
    facts = {"hv": machine(machine="one"), "peer": machine(**{"machine": "two", **peer})}
    context = change(MonitorContext(trial, trial.windows[0], facts, {}))
    (params,) = (spec.params for spec in trial.monitors if spec.plugin == "power")
    spans = {host: span(watts[host]) for host in PowerDraw().counters(params, context)}
    found = list(PowerDraw().derive(params, context, spans, totals))
    figures = [(one.machine, one.measurement) for one in found if isinstance(one, Figure)]
    remarks = " ".join(one.text for one in found if isinstance(one, Remark))
    return {f"{name} {one.metric.name}": one.value for name, one in figures}, remarks


BOTH = {"hv": 300, "peer": 100}
EACH = {"hv power": 300, "peer power": 100}
ONLY_HV = {"hv power": 300, "all power": 300, "all energy_per_io": 0.3}


def test_the_hosts_draws_add_up_for_each_kind_of_work():
    totals = [*WORK, Measurement(TRANSACTIONS, 50.0), Measurement(THROUGHPUT, 8e9)]
    energies = {"io": 0.4, "transaction": 8, "gigabit": 50}
    expected = {f"all energy_per_{name}": joules for name, joules in energies.items()}
    assert derive(BOTH, totals=totals) == (EACH | {"all power": 400} | expected, "")


def test_roles_on_one_machine_count_once():
    assert derive(BOTH, machine="one") == (ONLY_HV, "")


@pytest.mark.parametrize("monitor", ["power", "cost"])
def test_only_the_named_hosts_count(monitor):
    assert derive(BOTH, [f"monitors.{monitor}.hosts=hv"]) == (ONLY_HV, "")


def running_already(context):
    hosts = dict(context.trial.hosts)
    hosts["peer"] = replace(hosts["peer"], group="db")
    return replace(context, trial=replace(context.trial, hosts=hosts))


def test_a_total_never_lacks_a_host():
    for figures, remarks in (
        derive({"hv": 300, "peer": 0}),
        derive(BOTH, change=running_already),
        derive(BOTH, emulated=True),
    ):
        assert figures == {"hv power": 300} and "The power of peer is unknown" in remarks
    assert derive(BOTH, guests_are_processes=False) == ({}, "")
    assert derive({"hv": 0, "peer": 0}) == ({}, "")


def test_other_programs_energy_is_not_the_work_s():
    def beside(cpus):
        return derive(BOTH, change=lambda context: replace(context, other_work={"peer": cpus}))

    assert beside(0.3)[0]["all energy_per_io"] == 0.4
    figures, remarks = beside(0.5)
    assert figures == EACH and "Other programs ran on peer" in remarks


def test_a_tool_with_phases_has_no_energy():
    def in_phases(context):
        (workload,) = context.window.workloads
        tasks = [replace(task, job=replace(task.job, phases=2)) for task in workload.tasks]
        window = replace(context.window, workloads=[replace(workload, tasks=tasks)])
        return replace(context, window=window)

    assert derive(BOTH, change=in_phases) == (EACH, "")


def test_every_source_can_be_named_in_its_order():
    assert get_args(Source) == ("auto", *on_agent.SOURCES)


def test_energy_reads_well():
    assert [format_value(joules, "J/op") for joules in (12, 0.0025, 8e-5)] == [
        "12 J/op",
        "2.5 mJ/op",
        "80 µJ/op",
    ]


def polling_run(covers="CPU+DRAM"):
    samples = []
    for variant, latency, cost, watts, case in (
        ("idle", 100e-6, 20e-6, 250, "CPU+DRAM"),
        ("poll", 60e-6, 30e-6, 500, covers),
    ):
        samples += noisy(variant, latency, 1e-5)
        samples += noisy(variant, cost, 1e-5, metric="cpu_per_io", unit="s/op")
        for name, share in (("hv", 0.8), ("peer", 0.2), ("all", 1)):
            options = {"metric": "power", "unit": "W", "case": case, "machine": name}
            samples += noisy(variant, watts * share, 1e-5, **options)
        options = {"metric": "energy_per_io", "unit": "J/op", "case": case}
        samples += noisy(variant, watts * latency, 1e-5, **options)
    return run_of(samples, hosts={"hv": {}, "peer": {}})


def test_the_answer_shows_energy_beside_the_cpu_cost():
    run = polling_run()
    summary = summarise(run)
    terminal = " ".join(Terminal().closing_text(run, summary).split())
    report = " ".join(Markdown().render(run, summary)["report.md"].decode().split())
    sentence = (
        "With poll, CPU+DRAM power is 500 W where idle has 250 W,"
        " which makes 30 mJ/op against 25 mJ/op."
    )
    assert sentence in terminal and sentence in report
    assert "CPU cost energy poll better -40.0% -40.0% to -40.0% +50.0% +20.0%" in terminal
    assert "CPU cost | energy |" in report and r"\+50.0% | \+20.0% |" in report
    assert "CPU+DRAM energy for each I/O" in report
    assert "w CPU+DRAM peer power" in report and not summary.spreads


def test_figures_that_cover_different_things_are_not_compared():
    summary = summarise(polling_run(covers="sampled platform"))
    assert {c.metric for c in summary.comparisons} == {"latency", "cpu_per_io"}
    (row,) = summary.answers[0].rows
    assert (row.cost, row.energy) == ("+50.0%", "")
