"""What is read from cyclictest, oslat and stress-ng, and how they are run."""

import json

import pytest

from tests.helpers import FIXTURES, plan
from vbench.api import ToolError, combine
from vbench_plugins.workloads.realtime import Cyclictest, CyclictestParams, Oslat
from vbench_plugins.workloads.stress import StressNg, StressParams

# As --histofall prints it: the third column is of both threads.
TWO_THREADS = """# Histogram
000002 000990\t000000\t000990
000005 000009\t002990\t002999
000009 000001\t000009\t000010
# Total: 000001000 000002999 000003999
# Min Latencies: 00002 00005
# Avg Latencies: 00002 00005
# Max Latencies: 00009 00400 00400
# Histogram Overflows: 00000 00001 00001
"""


def histogram(counts, beyond=(), spikes=None):
    """One thread's output, with buckets up to 99. `spikes` is how many of `beyond` it lists."""
    latencies = [latency for latency, n in counts.items() for _ in range(n)] + list(beyond)
    lines = []
    if spikes is not None:
        lines += [f"T: 0 Spike:{latency:8}: TS:  12461483761" for latency in beyond[:spikes]]
        lines.append(f"spikes = {len(beyond)}")
    lines += ["# Histogram", *(f"{n:06} {counts.get(n, 0):06}" for n in range(100))]
    lines += [f"# Total: {sum(counts.values()):09}", f"# Min Latencies: {min(latencies):05}"]
    lines.append(f"# Avg Latencies: {sum(latencies) // len(latencies):05}")
    lines += [f"# Max Latencies: {max(latencies):05}", f"# Histogram Overflows: {len(beyond):05}"]
    return "\n".join(lines) + "\n"


def microseconds(*results):
    found = combine(results).measurements
    return {one.metric.name.removeprefix("latency_"): round(one.value * 1e6, 6) for one in found}


def cyclictest(text):
    return Cyclictest().parse(text, None)


def tool_output(name):
    return (FIXTURES / "tools" / name).read_text()


@pytest.mark.parametrize("ending", ["\n", "\r\n"])
def test_cyclictest_s_threads_make_one_histogram(ending):
    result = cyclictest(TWO_THREADS.replace("\n", ending))
    assert result.histograms == {"": {3e-6: 990, 6e-6: 2999, 10e-6: 10, 400e-6: 1}}
    mean = (2 * 990 + 5 * 2999 + 9 * 10 + 400) / 4000
    wanted = {"max": 400, "mean": mean, "p50": 6, "p99": 6, "p999": 10}
    assert list(microseconds(result).items()) == list(wanted.items())


def test_a_run_s_mean_keeps_its_fraction():
    result = Cyclictest().parse(histogram({4: 100, 5: 900}), CyclictestParams())
    assert microseconds(result)["mean"] == 4.9


STALLS = [150] * 15 + [300] * 4 + [9000]


def test_percentiles_beyond_the_histogram_come_from_the_spikes():
    found = microseconds(cyclictest(histogram({4: 980}, STALLS, spikes=20)))
    assert found == {"max": 9000, "mean": 16.37, "p50": 5, "p99": 151, "p999": 301}


@pytest.mark.parametrize("spikes", [None, 19])
def test_without_all_the_spikes_they_are_left_out(spikes):
    result = cyclictest(histogram({4: 980}, STALLS, spikes))
    assert microseconds(result) == {"max": 9000, "mean": 16.5, "p50": 5}
    assert result.measurements[1].resolution == 1e-6
    assert "latency_p99 lies beyond the histogram's end" in combine([result]).notes[0]
    # The chart draws how many took this long or longer.
    assert result.histograms[""] == {5e-6: 980, 101e-6: 19, 9000e-6: 1}


def test_guests_together_have_the_percentiles_that_are_known_of_all():
    stalled, quiet = cyclictest(histogram({4: 980}, STALLS)), cyclictest(histogram({7: 8999, 9: 1}))
    found = microseconds(quiet, stalled)
    assert found["p99"] == 8 and "p999" not in found


def test_a_run_lists_every_latency_beyond_the_histogram():
    text = '[run]\nmeasure = "60s"\n[guests.vm]\nvcpus = 2\n[workloads.cyclictest]\n'
    assert "--histogram 10000 --spike 9999 --spike-nodes 12002" in command_of(text)


def command_of(scenario):
    (task,) = plan(scenario).trials[0].windows[0].tasks()
    return " ".join(task.job.measure.argv)


def line(thread, tid, count, mean, longest, width=5):
    start = f"T:{thread:2} ({tid:5}) P:95 I:1000 C:{count:7} Min:{2:7}"
    return f"{start} Act:{3:{width}} Avg:{mean:{width}} Max:{longest:8}\n"


def drawn(tid):
    """Without --quiet. The first lines come before the threads have started."""
    frames = [(0, 0, 0, 0), (tid, 10, 9, 60), (tid, 100, 4, 70), (tid, 100, 4, 70)]
    heading = "\x1b[4Apolicy: fifo: loadavg: 0.10 0.05 0.01 1/140 181\n\n"
    return "".join(heading + line(0, *frame) + line(1, *frame) for frame in frames)


def test_lines_that_are_drawn_again_are_one_run():
    runs = Cyclictest().runs(drawn(181) + drawn(181))
    assert [microseconds(cyclictest(run.output)) for run in runs] == [{"max": 70, "mean": 4}] * 2
    assert len(Cyclictest().runs((drawn(181) + TWO_THREADS) * 3)) == 3


def test_quiet_runs_need_no_greeting_between_them():
    text = line(0, 7, 600, 4, 90) + line(0, 7, 600, 4, 95) + line(0, 9, 601, 4, 99)
    assert len(Cyclictest().runs(text)) == 3


def test_nanoseconds_that_nothing_marks_are_refused():
    unmarked = histogram({}, [2140, 38500])
    pasted = " ".join(tool_output("cyclictest-ns.txt").split())
    for text in (unmarked, pasted):
        with pytest.raises(ToolError, match="with -N"):
            cyclictest(text)
        assert microseconds(cyclictest(f"$ sudo cyclictest -qN -h 100\n{text}"))["max"] == 38.5
        assert microseconds(cyclictest(f"$ cyclictest -q -h 100\n{text}"))["max"] == 38500
    assert microseconds(Cyclictest().parse(unmarked, CyclictestParams()))["max"] == 38500


def test_cyclictest_s_json_in_nanoseconds_and_without_histograms():
    report = json.loads(tool_output("cyclictest-json.json")) | {"resolution_in_ns": 1}
    for thread in report["thread"].values():
        thread["histogram"] = {}
    assert microseconds(cyclictest(json.dumps(report))) == {"max": 0.082, "mean": 0.005035}


def test_json_whose_keys_another_program_has_reordered():
    report = dict(reversed(json.loads(tool_output("cyclictest-json.json")).items()))
    assert microseconds(cyclictest(json.dumps(report)))["max"] == 82


def test_a_histogram_that_lost_a_line_is_refused():
    with pytest.raises(ToolError, match="don't add up"):
        cyclictest(histogram({4: 10, 50: 1}).replace("000050 000001\n", ""))


def test_oslat_s_last_bucket_is_no_latency():
    text = tool_output("oslat.txt")
    assert microseconds(Oslat().parse(text, None))["p999"] == 2
    found = microseconds(Oslat().parse(text.replace("1582 1580", "20000 20000"), None))
    assert (found["max"], found["p99"]) == (2620, 2) and "p999" not in found


def test_oslat_s_json():
    thread = {"avg": 2.5, "max": 900, "histogram": {"2": 985, "3": 10, "8": 5}}
    report = json.dumps({"file_version": 1, "thread": {"0": thread}})
    wanted = {"max": 900, "mean": 2.5, "p50": 2, "p99": 3}
    assert microseconds(Oslat().parse(report, None)) == wanted


def test_the_writer_s_pages_are_random():
    text = "[guests.vm]\n[workloads.stress-ng]\nstressors = { vm = 1 }\n"
    assert "--vm-method move-inv" in command_of(text)
    assert "--vm-method write64" in command_of(text + 'contents = "uniform"')


def test_a_run_s_stressor_that_counted_nothing_gives_no_figure():
    params = StressParams(stressors={"vm": 2})
    assert not StressNg().parse(tool_output("stress-zero.txt"), params).measurements
    with pytest.raises(ToolError, match="the run failed"):
        StressNg().parse(tool_output("stress-failed.txt"), params)
