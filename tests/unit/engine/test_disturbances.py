"""Other work on a host, a stopped process, and the cost in their presence."""

import os
import signal
import subprocess
import sys
import time
from dataclasses import replace
from glob import glob
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import Mock

import pytest

from tests.helpers import MINIMAL, machine, plan
from vbench.analysis.summary import summarise
from vbench.api import IOPS, Figure, Measurement, MonitorContext, Remark, Span, VbenchError
from vbench.engine import trial
from vbench.engine.schedule import RecordedWindows, Schedule
from vbench.engine.window import disturbances, host_activity
from vbench.engine.window.collecting import LATE, Collected, sample_row
from vbench.engine.window.context import WindowContext
from vbench.engine.window.disturbances import Disturbances, Lookout
from vbench.engine.window.host_activity import HostActivity, HostSnapshot
from vbench.model.results.run import Run, WindowRecord, samples_of
from vbench.scenario.site import Site, SiteHost
from vbench_plugins.hypervisors.qemu.threads import thread_pattern
from vbench_plugins.monitors import cost, power

AGENT, QEMU, TOOL, STRANGER, KWORKER = 10, 20, 30, 40, 50
# CPUs 0 to 15 and 32 to 47 are its first socket.
XEON = machine(sockets=2, l3s=1, cores=16)
SMALL = machine(l3s=1, cores=2, threads=1)
PINNED = f"{MINIMAL}[tune.pin]\neach_vcpu = [2]\n"
ON_HOST = '[hosts.hv]\ndisks.test.size = "16MiB"\n[workloads.fio]\n'
SECOND_SOCKET = [*range(16, 32), *range(48, 64)]


def stat(name, parent, ticks, children=0, flags=0):
    return f"1 ({name}) S {parent} 0 0 0 0 {flags} 0 0 0 0 {ticks} 0 {children} 0"


def files(seconds, facts, loads, stolen):
    """`loads` has, for each process, the share that it takes of each CPU."""

    def ticks(shares):
        return round(100 * seconds * sum(shares))

    def of(pid):
        return ticks(loads.get(pid, {}).values())

    rows = (f"cpu{n} {ticks(own.get(n, 0) for own in loads.values())} 0 0 0" for n in facts.cpus)
    return {
        "/proc/stat": "\n".join([f"cpu  0 0 0 0 0 0 0 {ticks([stolen])} 0 0", *rows]),
        f"/proc/{AGENT}/stat": stat("python3", 1, 0),
        f"/proc/{QEMU}/stat": stat("qemu", 1, of(QEMU)),
        f"/proc/{TOOL}/stat": stat("fio", AGENT, of(TOOL)),
        f"/proc/{STRANGER}/stat": stat("back) up", 1, of(STRANGER)),
        f"/proc/{KWORKER}/stat": stat("kworker/0:1", 2, of(KWORKER), flags=0x200000),
    }


def look(monkeypatch, text, facts, loads, stolen=0):
    (spec,) = plan(text, facts=facts).trials
    readings, times = [files(s, facts, loads, stolen) for s in (100, 110)], [100, 110]
    monkeypatch.setattr(disturbances, "time", SimpleNamespace(monotonic=lambda: times.pop(0)))
    host = Mock(about={"pid": AGENT}, read_files=Mock(side_effect=readings))
    guests = {name: Mock(spec_set=["spec", "running"]) for name in spec.guests}
    for name, guest in guests.items():
        guest.spec, guest.running = spec.guests[name], SimpleNamespace(pid=QEMU)
    machines = SimpleNamespace(testbed=SimpleNamespace(hosts={"hv": host}), guests=guests)
    lookout = Lookout(WindowContext(spec, spec.windows[0], machines, {"hv": facts}, None))
    lookout.begin()
    return lookout.end([])


@pytest.mark.parametrize(
    ("text", "facts", "loads", "is_busy"),
    [
        (MINIMAL, SMALL, {QEMU: {0: 1}, STRANGER: {1: 0.1}}, False),
        (MINIMAL, SMALL, {QEMU: {0: 1}, STRANGER: {1: 0.9}}, True),
        (MINIMAL, SMALL, {QEMU: {0: 1}, KWORKER: {1: 0.9}}, False),
        (ON_HOST, SMALL, {TOOL: {0: 1, 1: 1}}, False),
        (ON_HOST, SMALL, {TOOL: {0: 1}, STRANGER: {1: 1}}, True),
        (MINIMAL, XEON, {QEMU: {2: 1}, STRANGER: dict.fromkeys(SECOND_SOCKET, 1)}, False),
        (MINIMAL, XEON, {QEMU: {32: 1}, STRANGER: dict.fromkeys(range(32), 1)}, True),
        (PINNED, XEON, {QEMU: {2: 1}, STRANGER: dict.fromkeys([0, 1, *SECOND_SOCKET], 1)}, False),
        (PINNED, XEON, {QEMU: {2: 0.5}, STRANGER: {2: 0.5}}, True),
        (PINNED, XEON, {QEMU: {2: 1}, STRANGER: {34: 1}}, True),
    ],
    ids=[
        *("daemons", "a backup", "the test's own storage", "the tool", "beside the tool"),
        *("the other socket", "every core", "other cores", "its own CPU", "its sibling"),
    ],
)
def test_only_work_that_competes_makes_a_host_busy(monkeypatch, text, facts, loads, is_busy):
    seen = look(monkeypatch, text, facts, loads)
    said = "hv was busy with other work, such as `back) up`"
    assert seen.busy == ({"hv": said} if is_busy else {})
    assert seen.other_work["hv"] == pytest.approx(sum(loads.get(STRANGER, {}).values()))


def test_an_emulated_host_s_slow_daemons_are_no_work(monkeypatch):
    assert not look(monkeypatch, MINIMAL, replace(SMALL, emulated=True), {STRANGER: {0: 1}}).busy


@pytest.mark.parametrize(("stolen", "is_busy"), [(0.1, False), (0.4, True)])
def test_a_nested_host_is_busy_if_its_own_host_is(monkeypatch, stolen, is_busy):
    assert bool(look(monkeypatch, MINIMAL, SMALL, {QEMU: {0: 1}}, stolen).busy) == is_busy


def test_programs_that_came_and_went_count_once():
    before = {"/proc/5/stat": stat("make", 1, 0), "/proc/6/stat": stat("cc", 5, 900)}
    after = {"/proc/5/stat": stat("make", 1, 0, children=1700)}
    before["/proc/stat"], after["/proc/stat"] = "cpu0 0 0 0", "cpu0 1000 0 0"
    assert HostActivity(
        HostSnapshot(0, before), HostSnapshot(10, after), []
    ).other_work == pytest.approx(0.8)


def test_a_real_process_that_was_stopped_is_known():
    sleeper = "Thread(target=Event().wait).start()\n"
    script = f"from threading import *\n{sleeper * 2}print(flush=True)\nEvent().wait()"

    def reading():
        time.sleep(0.3)
        paths = ["/proc/stat", *glob(host_activity.threads_of(child.pid))]
        return HostSnapshot(time.monotonic(), {path: Path(path).read_text() for path in paths})

    with subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE) as child:
        try:
            child.stdout.readline()
            first, second = reading(), reading()
            os.kill(child.pid, signal.SIGSTOP)
            time.sleep(0.3)
            os.kill(child.pid, signal.SIGCONT)
            third = reading()
        finally:
            child.kill()
    assert not HostActivity(first, second, []).was_stopped(child.pid)
    assert HostActivity(second, third, []).was_stopped(child.pid)


QUIET, BUSY = Disturbances(), Disturbances(busy={"hv": "hv was busy with other work"})
STOPPED = Disturbances(stopped=["vm-0"])
TWO = f"{MINIMAL}[variants.a]\n[variants.b]\ntune.iothread = {{}}\n"


@pytest.fixture
def run(monkeypatch):
    """The real schedule and trials. Each window takes ten seconds, and meets the next event."""
    monkeypatch.delenv(disturbances.ALLOW_BUSY, raising=False)
    records = []
    monkeypatch.setattr(disturbances, "time", SimpleNamespace(monotonic=lambda: 10 * len(records)))
    sample = {"workload": "io", "case": "", "machine": "all", "metric": "iops", "value": 100.0}
    sample |= {"unit": "1/s", "better": "higher"}
    monkeypatch.setattr(trial, "collect", lambda *_: Collected(samples=[sample]))
    monkeypatch.setattr(trial, "raw_files", lambda _: {})
    monkeypatch.setattr(trial, "Monitoring", Mock())
    monkeypatch.setattr(trial.Trial, "_set_up", Mock())
    monkeypatch.setattr(trial.Trial, "_end_jobs", Mock())

    def run(events, then=QUIET, sets=(), site=None, **facts):
        made, coming, history = (
            plan(TWO, sets=sets, facts=machine(**facts)),
            iter(events),
            RecordedWindows(),
        )
        monkeypatch.setattr(
            trial,
            "WindowRun",
            lambda *_: Mock(pauses=[], attempts=[], disturbances=next(coming, then)),
        )

        def record(window):
            records.append(window)
            history.add(window)

        testbed = Mock(hosts={}, site=site or Site())
        parts = (testbed, Mock(), Mock(), Mock(), made.facts, made.flags, False, record, Mock())
        bench, schedule = trial.Workbench(*parts), Schedule(made.trials, 5, 1)
        while step := schedule.next(history):
            trial.Trial(step, bench).run()
        assert schedule.outcome(history) == "all"
        return Run(made.as_info(), records, samples_of(records))

    run.records = records
    return run


def kinds(done):
    """A letter for each window: valid, flagged, disturbed or failed."""
    return "".join(
        "d" if w.disturbed else "x" if not w.valid else "f" if "busy" in w.flags else "v"
        for w in done.windows
    )


def test_disturbed_windows_are_repeated_and_count_against_no_variant(run):
    done = run([BUSY, QUIET, STOPPED, QUIET, BUSY, BUSY, BUSY, QUIET, BUSY])
    assert kinds(done) == "dvdvdddvd" + "v" * 7
    assert done.windows[2].reason == "vm-0 was stopped for a while"
    assert len({window.raw for window in done.windows}) == 16
    summary = summarise(done)
    assert not done.lost_windows() and not summary.failures
    assert [comparison.n for comparison in summary.comparisons] == [5]


def test_a_run_outlasts_a_backup(run):
    assert kinds(run([QUIET] * 2 + [BUSY] * 300)) == "vv" + "d" * 300 + "v" * 8


def test_a_host_that_is_never_quiet_ends_the_run_with_the_way_out(run):
    with pytest.raises(VbenchError, match="valid for 2 min: hv was busy") as raised:
        run([], then=BUSY)
    assert "allow_busy = true" in raised.value.hint
    assert not any(window.valid for window in run.records)


@pytest.mark.parametrize("rehearsal", [{"accelerated": False}, {"sets": ["run.measure=2s"]}])
def test_a_rehearsal_on_it_finishes_with_a_flag(run, rehearsal):
    done = run([], then=BUSY, **rehearsal)
    assert kinds(done) == "dd" + "f" * 10 and not done.lost_windows()


@pytest.mark.parametrize(
    "saying", [{"sets": ["run.allow_busy=true"]}, {"site": Site({"hv": SiteHost(allow_busy=True)})}]
)
def test_a_busy_host_is_measured_for_whoever_asks(run, saying):
    assert kinds(run([QUIET], then=BUSY, **saying)) == "v" + "f" * 9


def test_a_guest_that_is_stopped_in_every_window_never_gives_a_figure(run):
    assert kinds(run([STOPPED] * 3))[:3] == "ddx"


@pytest.mark.parametrize(("notes", "units"), [([], ["s/op", "J/op", "CPUs"]), ([LATE], ["CPUs"])])
def test_a_tool_that_was_late_has_no_cost(run, monkeypatch, notes, units):
    def add_to(found, *_):
        for metric in (cost.COSTS["iops"][0], power.ENERGIES["iops"], cost.BUSY):
            found.samples.append(sample_row("io", "all", Measurement(metric, 1)))

    monkeypatch.setattr(trial, "collect", lambda *_: Collected(notes=list(notes)))
    trial.Monitoring().add_to = add_to
    assert [sample["unit"] for sample in run([]).windows[0].samples] == units


def test_a_search_never_sees_a_disturbed_window_but_pays_for_it():
    lost = WindowRecord("a", 1, "io", {}, False, seconds=7, disturbed=True)
    history = RecordedWindows([lost, replace(lost, valid=True, disturbed=False)])
    assert [(record.valid, record.seconds) for record in history.records] == [(True, 14)]
    assert (history.inherited, history.repeats.total()) == (1, 0)


GUEST = SimpleNamespace(pid=7, helpers=(9,), thread_pattern=thread_pattern)


def span(system, softirq, vhost=100):
    def edge(n):
        return {
            "/proc/stat": f"cpu 0 0 {system * n} 0 0 0 {softirq * n} 0",
            "/proc/9/stat": stat("vhost-7", 2, vhost * n),
        }

    return Span(1, edge(1), edge(2))


@pytest.mark.parametrize(
    ("system", "softirq", "parts"),
    [
        (50, 50, {"vhost": 1}),
        (120, 50, {"vhost": 1, "interrupts": 0.5, "other": 0.2}),
        (48, 48, {"vhost": 0.96}),
    ],
    ids=["booked to the thread too", "booked apart", "missed by some ticks"],
)
def test_the_parts_of_a_cost_add_up_to_proc_stat(system, softirq, parts):
    found = cost.split(span(system, softirq), [GUEST])
    assert {part: seconds for part, seconds in found.items() if seconds > 1e-9} == pytest.approx(
        parts
    )
    assert sum(found.values()) == pytest.approx((system + softirq) / 100)


@pytest.mark.parametrize(("other_work", "totals"), [(0.1, [0.011]), (16, [])])
def test_others_work_on_other_cpus_is_never_part_of_a_cost(other_work, totals):
    made = plan(MINIMAL)
    (spec,) = made.trials
    context = MonitorContext(
        spec, spec.windows[0], made.facts, {"vm-0": GUEST}, other_work={"hv": other_work}
    )
    spans = {"hv": span(round(100 + 100 * other_work), 0)}
    found = list(cost.Cost().derive(cost.CostParams(), context, spans, [Measurement(IOPS, 100)]))
    figures = [one for one in found if isinstance(one, Figure)]
    assert [f.measurement.value for f in figures if f.machine == "all"] == pytest.approx(totals)
    assert [f.measurement.value for f in figures if f.measurement.case == "vhost"] == [0.01]
    assert sum(isinstance(one, Remark) for one in found) == (not totals)
