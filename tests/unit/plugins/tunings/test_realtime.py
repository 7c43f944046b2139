"""Real-time workloads and tunings, and the figures that came with them."""

import re

import pytest

from tests.helpers import FIXTURES, domains, machine, plan, trial, vbench
from tests.papers import site_for
from vbench.api import InputError, Probe, Reading, ToolError, Value, combine
from vbench.model.params import validate
from vbench_plugins.workloads.command import AnyCommand, CommandParams
from vbench_plugins.workloads.iperf3 import Iperf3
from vbench_plugins.workloads.realtime import Cyclictest
from vbench_plugins.workloads.stress import StressNg

GRANTED = site_for("realtime")


def figures(result):
    return {one.metric.name: one.value for one in combine([result]).measurements}


def tool_output(name):
    return (FIXTURES / "tools" / name).read_text()


def test_cyclictest_without_a_histogram_gives_its_last_lines():
    line = "T: {} ( 181) P:95 I:1000 C: {} Min: 2 Act: 3 Avg: {} Max: {}\n"
    text = line.format(0, 9, 50, 60) + line.format(0, 100, 4, 70) + line.format(1, 300, 8, 20)
    assert figures(Cyclictest().parse(text, None)) == {"latency_max": 70e-6, "latency_mean": 7e-6}


def test_several_runs_in_one_file_are_imported(tmp_path):
    (tmp_path / "runs.txt").write_text(tool_output("oslat.txt") * 3)
    assert vbench("import", "oslat", tmp_path / "runs.txt").stdout.count("latency_max") == 3


def test_stress_ng_gives_each_stressor_s_rate():
    found = StressNg().parse(tool_output("stress-ng.txt"), None).measurements
    assert [(one.case, one.value) for one in found] == [("cpu", 54.76), ("vm", 3729.89)]


def test_iperf3_s_packets_are_those_that_arrived():
    text = (
        "Connecting to host a, port 5201\n"
        "[  5]   0.00-10.00  sec  1.25 MBytes  1.05 Mbits/sec  0.000 ms  0/1000 (0%)  sender\n"
        "[  5]   0.00-10.00  sec  1.00 MBytes  0.84 Mbits/sec  0.100 ms  190/990 (19%)  receiver\n"
    )
    assert figures(Iperf3().parse(text, None))["packets"] == pytest.approx(80)


def command(output, **params):
    return AnyCommand().parse(output, validate(CommandParams, {"run": "x", **params}))


def test_a_command_s_histogram_gives_percentiles_that_merge():
    histogram = {"pattern": r"^(\S+) ms: (\S+)", "unit": "ms"}
    quick = command("1 ms: 980\n2 ms: 0\n", histogram=histogram)
    slow = command("1.5 ms: 5\n40 ms: 15\n", histogram=histogram)
    found = figures(combine([quick, slow]))
    assert (found["latency_p50"], found["latency_p99"], found["latency_max"]) == (0.001, 0.04, 0.04)
    assert found["latency_mean"] == pytest.approx((980 + 7.5 + 600) / 1e6)
    for output, words in (("1 ms: 0", "is empty"), ("1 ms: 0.5", "a number of operations")):
        with pytest.raises(ToolError, match=words):
            command(output, histogram=histogram)
    with pytest.raises(InputError, match="needs two groups"):
        command("", histogram={"pattern": "(.*)", "unit": "ms"})


def test_the_ladder_at_standard_scale():
    made = plan("realtime", "standard", site=GRANTED)
    assert not made.obstacles and not any(v.skipped or v.lacks for v in made.variants)
    top = trial(made, "host-isolated")
    assert top.guests["rt-0"].vcpu_pins() == {14, 15}
    assert not {14, 15, 30, 31} & set(top.guests["neighbour-0"].pins["all"])
    assert top.boot_arguments("hv") == (
        "isolcpus=managed_irq,domain,14-15,30-31",
        "irqaffinity=0-13,16-29",
        "nohz_full=14-15,30-31",
        "rcu_nocbs=14-15,30-31",
    )
    assert top.guests["rt-0"].kernel_args["isolcpus"] == "managed_irq,domain,1"
    schedules = [dict(s.attrib) for domain in domains(made) for s in domain.iter("vcpusched")]
    assert schedules == [{"vcpus": "0-1", "scheduler": "fifo", "priority": "1"}]


GUEST = "[guests.vm]\nvcpus = 2\n[workloads.cyclictest]\n[cpus.rt]\ncores = { a = 1, b = 1 }\n"


def test_a_named_set_in_a_guest_is_the_vcpus_pinned_to_it():
    text = (
        GUEST + '[tune.pin]\neach_vcpu = ["rt.a", "rt.b"]\n[tune.isolate]\non = "vm"\ncpus = "rt.b"'
    )
    assert plan(text).trials[0].guests["vm-0"].kernel_args["nohz_full"] == "1"


@pytest.mark.parametrize(
    ("tunings", "words"),
    [
        ("fifo = {}", "are not pinned"),
        ('fifo = {}\npin.vcpus = "0-1"', "would leave no CPU of hv"),
        ("fifo = {}\npin.each_vcpu = [1, 1]", "would share a CPU"),
        ('isolate = { on = "vm", cpus = "0-1" }', "no CPU of vm-0 would be left"),
        ('isolate = { on = "vm", cpus = "2" }', "vm-0 has 2 vCPUs"),
        ('isolate = { on = "vm", cpus = "rt" }', "no vCPU of vm-0 is pinned to `rt`"),
    ],
)
def test_what_could_stall_a_machine_is_refused(tunings, words):
    with pytest.raises(InputError, match=words):
        plan(
            f"{GUEST}[tune]\n{tunings}", facts=machine(1, 1, 2, 1), site=GRANTED
        ).refuse_obstacles()


@pytest.mark.parametrize(
    "text",
    [GUEST + "[tune]\npin = {}\nfifo = {}", "[workloads.cyclictest]\n", "[workloads.oslat]\n"],
)
def test_a_real_time_priority_on_a_host_needs_the_grant(text):
    with pytest.raises(InputError, match="needs the grant `tune`"):
        plan(text).refuse_obstacles()


def throttling(kernel, runtime, tunings=""):
    """The host's settings. `runtime` is the fair server's, or None where it can't be read."""

    def probe(knob, value):
        if "fair_server" in knob.key:
            return Probe([Reading("", value, runtime)]) if runtime else Probe(error="it can't")
        return Probe(known=False)

    facts = machine(environment={"kernel": kernel}, probe=probe)
    text = f'{GUEST}[tune]\nfifo = {{}}\npin.vcpus = "2-3"\n{tunings}'
    return [s for s in plan(text, facts=facts, site=GRANTED).trials[0].settings if s.on == "hv"]


@pytest.mark.parametrize(
    ("kernel", "runtime", "files", "words"),
    [
        ("6.8.0-45-generic", None, ["sched_rt_runtime_us"], "run for only"),
        ("6.12.48+deb13-amd64", "50000000", ["cpu2/runtime", "cpu3/runtime"], "fair server stops"),
        (
            "5.14.0-600.el9.x86_64",
            "50000000",
            ["cpu2/runtime", "cpu3/runtime"],
            "fair server stops",
        ),
        ("7.0.1", None, ["sched_rt_runtime_us"], "can't open it in debugfs"),
    ],
)
def test_fifo_warns_of_the_throttling_that_this_kernel_has(kernel, runtime, files, words):
    for caveat, file in zip(throttling(kernel, runtime), files, strict=True):
        assert file in caveat.knob.key and words in caveat.warning
        # Only the old throttling is ended by the sysctl.
        assert bool(re.search(caveat.fine, "-1")) == kernel.startswith("6.8")


@pytest.mark.parametrize(("kernel", "runtime", "cpus"), [("6.8", None, ""), ("6.12", "5", "23")])
def test_unthrottle_turns_off_the_fair_servers_of_the_vcpus_alone(kernel, runtime, cpus):
    settings = throttling(kernel, runtime, "unthrottle = {}")
    assert {s.name: s.value for s in settings if isinstance(s, Value)} == {
        "kernel.sched_rt_runtime_us": "-1",
        **{f"the fair server's runtime on CPU {cpu}": "0" for cpu in cpus},
    }


@pytest.mark.parametrize(("key", "kind"), [("", "Caveat"), ("tickless = true", "Observation")])
def test_tickless_cpus_that_are_asked_for_must_be_there(key, kind):
    settings = plan(f'{GUEST}[tune.isolate]\non = "vm"\ncpus = "1"\n{key}').trials[0].settings
    assert [type(s).__name__ for s in settings if s.name == "tickless CPUs"] == [kind]
