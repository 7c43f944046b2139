"""Counters are read whole, and a monitor that fails loses only its own figures."""

import threading
from dataclasses import replace
from types import SimpleNamespace

import pytest

from tests.helpers import MINIMAL, plan
from vbench.agent.calls import files, window
from vbench.api import BOOT_TIME, Figure, Measurement, Metric, Monitor, MonitorContext
from vbench.engine.window.collecting import Collected, sample_row
from vbench.engine.window.monitoring import Monitoring
from vbench.testing.planning import registry_with
from vbench_plugins.monitors.scheduling import interrupts_on

SESSION = SimpleNamespace(closing=threading.Event())


def test_the_interrupts_of_a_large_machine_are_read_whole(tmp_path):
    cpus, irqs = range(256), range(800)
    lines = ["".join(f"CPU{cpu:<8}" for cpu in cpus)]
    lines += [f"{irq:4}:" + "".join(f"{cpu:11}" for cpu in cpus) + " PCI-MSI nvme" for irq in irqs]
    (tmp_path / "interrupts").write_text("\n".join(lines))
    (table,) = files.read(SESSION, [f"{tmp_path}/interrupts"]).values()
    assert len(table) > 2 << 20
    assert interrupts_on({3, 255}, table) == 800 * (3 + 255)


def test_a_real_server_s_interrupts_are_read_whole(corpus):
    path = corpus / "proc-interrupts/dell-2numa-nvme-i40e-iavf-mlx5.txt"
    (table,) = files.read(SESSION, [str(path)]).values()
    assert table == path.read_text() and interrupts_on({0}, table) > 0


def test_a_long_log_says_that_its_start_is_left_out(tmp_path):
    (tmp_path / "console").write_text("x" * (files.LOG_END + 4) + "panic\n")
    text = files.read_log(SESSION, f"{tmp_path}/console")
    assert text.startswith("[the first 10 bytes are left out]\nxx") and text.endswith("panic\n")
    assert files.read_log(SESSION, f"{tmp_path}/absent") == ""


class Steady(Monitor):
    name = "steady"

    def counters(self, params, context):
        return {"hv": ["/proc/uptime"]}

    def derive(self, params, context, spans, totals):
        assert spans["hv"].after["/proc/uptime"]
        yield Figure("hv", Measurement(Metric(self.name, "", "higher"), 1.0))


class Faulty(Steady):
    name = "faulty"

    def __init__(self, fault):
        self.fault = fault

    def counters(self, params, context):
        if self.fault == "counters":
            raise KeyError("eth9")
        wanted = {"endless": {"hv": ["/dev/zero"]}, "machine": {"mars": ["/proc/uptime"]}}
        return wanted.get(self.fault) or super().counters(params, context)

    def derive(self, params, context, spans, totals):
        yield from super().derive(params, context, spans, totals)
        if self.fault == "derive" or (self.fault == "series" and not totals):
            raise ValueError("no header")


@pytest.mark.parametrize(
    ("fault", "measured", "note"),
    [
        ("counters", ["steady"], "no figures: KeyError: 'eth9'"),
        ("machine", ["steady"], "no figures: it names `mars`, which is no host or guest"),
        ("endless", ["steady"], "/dev/zero is larger than 1 MiB"),
        ("derive", ["steady"], "no figures: ValueError: no header"),
        ("series", ["faulty", "steady"], "no time series: ValueError: no header"),
    ],
)
def test_a_monitor_s_fault_costs_only_its_own_figures(monkeypatch, fault, measured, note):
    monkeypatch.setattr(files, "LARGEST_TEXT", 1 << 20)
    registry = registry_with(Faulty(fault), Steady())
    made = plan(MINIMAL, registry=registry)
    own = [spec for spec in made.trials[0].monitors if spec.plugin in ("faulty", "steady")]
    trial = replace(made.trials[0], monitors=own)
    monitoring = Monitoring(MonitorContext(trial, trial.windows[0], made.facts, {}), registry)
    readings = {
        name: window.watch(SESSION, watched.patterns, watched.sources, [0, 0, 0], 0)
        for name, watched in monitoring.counters.items()
    }
    found = Collected(totals=[Measurement(Metric("iops", "1/s", "higher"), 1.0)])
    monitoring.add_to(found, readings, {})
    assert sorted(row["metric"] for row in found.samples) == measured
    assert [line["metric"] for line in found.series] == ["steady"]
    (said,) = found.notes
    assert said.startswith("The monitor faulty gave") and said.endswith(note)
    assert not found.problems


OWN_BOOT_TIME = Measurement(Metric("boot_time", "ms", "lower"), 1234.0)


class OwnMonitor(Monitor):
    name = "own"

    def counters(self, params, context):
        return {}

    def derive(self, params, context, spans, totals):
        yield Figure("all", OWN_BOOT_TIME)


def boot_times_beside(of_workload, *monitors):
    """What is recorded as `boot_time` for a guest that took 3 s, and the window's notes."""
    registry = registry_with(*monitors)
    made = plan(MINIMAL, registry=registry)
    trial = made.trials[0]
    trial = replace(trial, monitors=[m for m in trial.monitors if m.plugin in ("boot", "own")])
    window = trial.windows[0]
    found = Collected([sample_row(window.name, "all", of_workload)], totals=[of_workload])
    context = MonitorContext(trial, window, made.facts, {}, {"vm-0": 3.0})
    Monitoring(context, registry).add_to(found, {}, {})
    rows = [row for row in found.samples if row["metric"] == BOOT_TIME.name]
    return [(row["machine"], row["value"]) for row in rows], " ".join(found.notes)


def test_a_user_s_metric_with_a_monitor_s_name():
    other = Measurement(Metric("other", "", "higher"), 1.0)
    assert boot_times_beside(other) == ([("vm-0", 3.0), ("all", 3.0)], "")
    times, notes = boot_times_beside(OWN_BOOT_TIME)
    assert times == [("all", 1234.0)] and "The monitor boot leaves out its `boot_time`" in notes
    times, notes = boot_times_beside(other, OwnMonitor())
    assert len(times) == 2 and "The monitor own leaves out its `boot_time`" in notes
