"""The real agent reads made-up sensors, and the monitor finds the draw that they were given."""

import threading
from concurrent.futures import Future
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import pytest

from tests.fleet.hardware import FLEET
from tests.fleet.running import FleetHost
from tests.fleet.sensors import AMD_STEP, DRAM_STEP, INTEL_STEP, PSYS_STEP, Sensors
from tests.helpers import MINIMAL, builtin_plugins, plan
from vbench.api import IOPS, Measurement, MonitorContext
from vbench.engine.window.collecting import Collected
from vbench.engine.window.context import WindowContext
from vbench.engine.window.execution import WindowRun
from vbench.engine.window.monitoring import Monitoring
from vbench.testbed.transport import calls
from vbench_plugins.monitors.power import ON_AGENT

INTEL, AMD = 0, 2
WORK = [Measurement(IOPS, 100_000.0)]


class Bench:
    def __init__(self, host):
        self.host, self.agent, self.sensors = host, host.host.agent, Sensors(host.root)
        self.sensors.file("/proc/stat").write_text("cpu 0 0 0 0 0 0 0 0\n")

    def monitoring(self, *sets):
        made = plan(MINIMAL, sets=sets, facts=self.host.facts)
        own = [spec for spec in made.trials[0].monitors if spec.plugin == "power"]
        self.trial = replace(made.trials[0], monitors=own)
        context = MonitorContext(self.trial, self.trial.windows[0], made.facts, {})
        return Monitoring(context, builtin_plugins())

    def window(self, seconds, source="auto", late=0.0, meanwhile=lambda elapsed: None):
        """On the made-up clock, with readings as far apart as the agent wants them."""
        monitoring = self.monitoring(f"monitors.power.source={source}")
        watched = monitoring.counters["hv"]

        def read(elapsed):
            meanwhile(elapsed)
            patterns = [] if 0 < elapsed < seconds else watched.patterns
            asked = {"patterns": patterns, "probes": watched.sources}
            (found,) = self.agent.call(calls.window.watch, **asked, times=[0], quiet_until=0)
            return found | {"time": elapsed}

        self.sensors.run_for(0)
        (every,) = watched.intervals.values()
        self.interval = self.host.host.ask(every)
        readings, elapsed = [read(0.0)], 0.0
        while elapsed < seconds:
            step = min((self.interval or seconds) + late, seconds - elapsed)
            self.sensors.run_for(step)
            elapsed += step
            readings.append(read(elapsed))
        found = Collected(totals=WORK)
        first, *between, last = readings
        monitoring.add_to(found, {"hv": [first, last]}, {}, {"hv": between})
        return found


def _bench(name):
    """With two cores in each socket, since a whole host's files take longer than these tests."""
    small, key = replace(FLEET[name], cores=FLEET[name].cores[:2]), f"small-{name}"

    @pytest.fixture(name=f"on_{name}")
    def one(booted, place):
        if key not in booted:
            booted[key] = FleetHost(small, Path(place, key))
        bench = Bench(booted[key])
        yield bench
        bench.sensors.remove()

    return one


on_xeon, on_epyc, on_altra = map(_bench, ("xeon", "epyc", "altra"))


def assert_draws(found, watts, covers):
    """To within the counters' own steps."""
    assert not found.notes
    assert [(s["machine"], s["case"], s["metric"], s["unit"]) for s in found.samples] == [
        ("hv", covers, "power", "W"),
        ("all", covers, "power", "W"),
        ("all", covers, "energy_per_io", "J/op"),
    ]
    values = [sample["value"] for sample in found.samples]
    assert values == pytest.approx([watts, watts, watts / 100_000], rel=1e-7)


def assert_absent(found, reason):
    (note,) = found.notes
    assert not found.samples and not found.problems and reason in note


def intel(sensors, dram=(31.5, 28.5), is_guest=False):
    """740 W in the packages and 60 W in DRAM, among all that must not be added to them."""
    sensors.cpu(INTEL, is_guest)
    for socket, watts in enumerate((400, 340)):
        sensors.zone(f"intel-rapl:{socket}", f"package-{socket}", watts, INTEL_STEP)
        sensors.zone(f"intel-rapl:{socket}:0", "core", 250, INTEL_STEP)
        sensors.zone(f"intel-rapl:{socket}:1", "uncore", 20, INTEL_STEP)
        sensors.zone(f"intel-rapl:{socket}:2", "dram", dram[socket], DRAM_STEP)
    sensors.zone("intel-rapl:2", "psys", 1100, PSYS_STEP)
    sensors.zone("intel-rapl:3", "psys-1", 1100, PSYS_STEP)
    sensors.zone("intel-rapl-mmio:0", "package-0", 400, INTEL_STEP)
    sensors.zone("intel-rapl-mmio:0:0", "dram", dram[0], DRAM_STEP)
    sensors.meter(1200)
    others(sensors)


def amd(sensors, names=("package-0", "package-1")):
    """760 W. The zone `core` is that of one core."""
    sensors.cpu(AMD)
    for number, name in enumerate(names):
        sensors.zone(f"intel-rapl:{number:x}", name, 400 if "e-0" in name[:9] else 360, AMD_STEP)
        sensors.zone(f"intel-rapl:{number:x}:0", "core", 4, AMD_STEP)


def others(sensors):
    sensors.chip("amdgpu", {"power1_average": 300_000_000, "power1_label": "PPT"})
    sensors.chip("i915", {"energy1_input": 123_456_789})
    sensors.chip("dps920ab", {"power1_input": 900_000_000, "power1_label": "pin"})


@pytest.mark.parametrize(("seconds", "wraps"), [(30, 1), (1500, 3)])
def test_a_xeon_draws_its_packages_and_dram_across_wraps(on_xeon, seconds, wraps):
    intel(on_xeon.sensors)
    assert_draws(on_xeon.window(seconds), 800, "CPU+DRAM")
    assert on_xeon.sensors.counters["intel-rapl:0"].turns == wraps


@pytest.mark.parametrize(("seconds", "wraps"), [(30, 1), (600, 4)])
def test_an_epyc_draws_its_packages_across_wraps(on_epyc, seconds, wraps):
    amd(on_epyc.sensors)
    on_epyc.sensors.amd_energy({"Esocket0": 400, "Esocket1": 360})
    assert_draws(on_epyc.window(seconds), 760, "CPU")
    assert on_epyc.sensors.counters["intel-rapl:0"].turns == wraps
    assert 60 < on_epyc.interval < 61


def test_dies_have_counters_of_their_own_only_on_intel(on_xeon, on_epyc):
    names = [f"package-{socket}-die-{die}" for socket in range(2) for die in range(6)]
    amd(on_epyc.sensors, names)
    assert_draws(on_epyc.window(30), 760, "CPU")
    on_xeon.sensors.cpu(INTEL)
    for number, name in enumerate(names):
        on_xeon.sensors.zone(f"intel-rapl:{number:x}", name, 50, INTEL_STEP)
    assert_draws(on_xeon.window(30), 600, "CPU")


def test_the_platform_is_read_on_request(on_xeon):
    intel(on_xeon.sensors)
    # Its counter would wrap once in 45 days, and at more watts than a package can draw.
    on_xeon.sensors.counters["intel-rapl:2"].nanojoules = 0
    assert_draws(on_xeon.window(30, "psys"), 1100, "platform")
    assert_draws(on_xeon.window(30, "acpi"), 1200, "sampled platform")
    assert_absent(on_xeon.window(30, "grace"), "hv has no `grace`")


def test_dram_that_is_not_measured_is_not_claimed(on_xeon):
    intel(on_xeon.sensors, dram=(0, 0))
    assert_draws(on_xeon.window(30), 740, "CPU")


def test_counters_that_can_t_be_trusted_give_no_figure(on_epyc):
    amd(on_epyc.sensors)
    package = on_epyc.sensors.counters["intel-rapl:1"]
    assert_absent(on_epyc.window(200, late=120), "read too late to rule out a further wrap")

    def reset(elapsed):
        package.file.write_text("5\n" if elapsed else "20000000000\n")

    assert_absent(on_epyc.window(30, meanwhile=reset), "was reset during the window")
    package.watts = 0
    assert_absent(on_epyc.window(30), "intel-rapl:1/energy_uj shows no draw")
    assert_absent(on_epyc.window(30, meanwhile=lambda _: package.file.chmod(0)), "takes root")


def test_a_missing_socket_gives_no_figure(on_epyc):
    amd(on_epyc.sensors, ["package-0"])
    assert_absent(on_epyc.window(30), "it has 2 sockets, and `rapl` shows 1")


def test_amd_energy_counts_sockets_and_not_their_cores(on_epyc):
    cores = {f"Ecore{core:03}": 4 for core in range(12)}
    on_epyc.sensors.amd_energy(cores | {"Esocket0": 400, "Esocket1": 360})
    assert_draws(on_epyc.window(600), 760, "CPU")
    assert on_epyc.interval is None


def test_amd_energy_that_takes_numa_nodes_for_sockets_gives_no_figure(on_epyc):
    on_epyc.sensors.amd_energy({f"Esocket{node}": 400 for node in range(8)})
    assert_absent(on_epyc.window(30), "it has 2 sockets, and `amd_energy` shows 8")


def test_a_guest_and_a_host_without_sensors_give_nothing(on_xeon, on_altra):
    intel(on_xeon.sensors, is_guest=True)
    others(on_altra.sensors)
    for bench in (on_xeon, on_altra):
        found = bench.window(30)
        assert (found.samples, found.notes, bench.interval) == ([], [], None)


def test_gauges_are_averaged_without_the_window_s_edges(on_epyc):
    chips = [on_epyc.sensors.chip("amd_hsmp_hwmon", {"power1_input": 0}) for _ in range(2)]

    def rise(elapsed):
        watts = 200 + elapsed if 0 < elapsed < 30 else 90
        for chip in chips:
            on_epyc.sensors.file(f"{chip}/power1_input").write_text(f"{watts * 1e6:.0f}\n")

    assert_draws(on_epyc.window(30, meanwhile=rise), 2 * 215, "sampled CPU")
    assert_absent(on_epyc.window(15, meanwhile=rise), "fewer than 3 readings")


def test_an_ampere_s_rails_count_once(on_altra):
    on_altra.sensors.chip("apm_xgene", {"power1_input": 110_000_000, "power2_input": 30_000_000})
    assert_draws(on_altra.window(30), 140, "sampled CPU")
    rails = {f"power{n}_input": watts * 10**6 for n, watts in enumerate((110, 20, 9, 8, 10), 1)}
    on_altra.sensors.chip("smpro_hwmon", rails)
    assert_draws(on_altra.window(30), 157, "sampled CPU+DRAM")


def test_a_grace_s_meters_count_once(on_altra):
    for name, watts in {"Module": 700, "CPU": 150, "SysIO": 5}.items():
        on_altra.sensors.meter(watts, f"{name} Power Socket 0")
    assert not on_altra.window(30).samples
    on_altra.sensors.meter(210, "Grace Power Socket 0")
    assert_draws(on_altra.window(30), 210, "sampled CPU+DRAM")


def test_a_meter_whose_mean_is_longer_than_the_window_gives_no_figure(on_altra):
    on_altra.sensors.meter(300, milliseconds=300_000)
    assert_absent(on_altra.window(30), "which are means over 300 s")


@pytest.mark.parametrize("measure", ["0.8s", "completion"])
def test_the_agent_reads_within_a_real_window_and_says_nothing(on_altra, measure):
    on_altra.sensors.meter(300, milliseconds=50)
    monitoring = on_altra.monitoring("monitors.power.every=0.1s")
    trial, agent = on_altra.trial, on_altra.agent
    workload = replace(trial.windows[0].workloads[0], measure=0.8 if "." in measure else None)
    machines = SimpleNamespace(agent=lambda name: agent, guests={})
    machines.links = lambda: [SimpleNamespace(silence=lambda seconds: nullcontext())]
    window = replace(trial.windows[0], workloads=[workload])
    context = WindowContext(trial, window, machines, {"hv": on_altra.host.facts}, builtin_plugins())
    run, heard = WindowRun(context, monitoring, None), []

    def tool(*_):
        done = Future()
        threading.Timer(0.4, lambda: heard.append(agent.heard_at)).start()
        threading.Timer(0.7, lambda: heard.append(agent.heard_at)).start()
        threading.Timer(0.9, done.set_result, [None]).start()
        return done

    run.attempts = [SimpleNamespace(lead=0.0, task=SimpleNamespace(machine="hv"))]
    run._clocks, run._arm, run._settle = {"hv": agent.read_clock()}, tool, lambda *_: True
    assert run._measure()
    found = Collected(totals=WORK)
    monitoring.add_to(found, run.readings, run.early, run.between)
    assert_draws(found, 300, "sampled platform")
    assert heard[0] == heard[1]


def test_a_faulty_interval_is_reported(on_altra):
    probe = ON_AGENT.call("read", source="auto")
    order = {"token": "t", "name": "x", "probe": probe, "start": 0.0, "until": 9.0}
    on_altra.agent.call(calls.window.stop_following, token="t")
    (reading,) = on_altra.agent.call(calls.window.follow, every=ON_AGENT.call("none"), **order)
    assert "has no `none`" in reading["failures"]["x"]
