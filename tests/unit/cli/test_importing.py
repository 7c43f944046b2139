"""vbench import, with the formats that people's files have."""

import csv
import io
import json
import shutil
import subprocess

import pytest

from tests.helpers import FIXTURES
from tests.unit.plugins.workloads.test_latency_tools import histogram
from vbench.cli.commands.exchange import import_output
from vbench.model.errors import InputError

SAMPLES = FIXTURES / "tools"


def sample(name):
    return (SAMPLES / name).read_text()


@pytest.fixture
def imported(tmp_path, capsys):
    """The aggregates, by "ITERATION CASE METRIC"."""

    def read(tool, *texts, ignore=None):
        paths = [tmp_path / str(number) for number in range(len(texts))]
        for path, text in zip(paths, texts, strict=True):
            path.write_text(text)
        import_output(tool, paths, ignore=ignore)
        return {
            " ".join(filter(None, (r["iteration"], r["case"], r["metric"]))): float(r["value"])
            for r in csv.DictReader(io.StringIO(capsys.readouterr().out))
            if r["machine"] == "all"
        }

    return read


# None is for a figure that must be absent.
RIGHT = {
    "netperf-rr-bits.txt": {
        "1 transactions": 16000,
        "1 latency_mean": 62.5e-6,
        "1 throughput": None,
    },
    "netperf-columns.txt": {
        "1 transactions": 12500,
        "1 latency_mean": 80e-6,
        "1 latency_p99": 141e-6,
        "1 latency_max": 2950e-6,
    },
    "netperf-sweep.txt": {
        "1 message=128 throughput": 410e6,
        "1 message=2048 throughput": 3900e6,
        "1 message=65536 throughput": 9300e6,
        "1 throughput": None,
    },
    "netperf-burst.txt": {"1 transactions": 80000, "1 latency_mean": 100e-6},
    "netperf-bytes.txt": {"1 throughput": 9227468800},
    "netperf-selectors.txt": {"1 transactions": 25000, "1 latency_p99": 88e-6},
    "fio-sync.json": {"1 sync sync_latency_mean": 3.988e-3, "1 sync sync_latency_p99": 11.964e-3},
    "fio-waitfor.json": {"1 first/read iops": 3000, "1 second/read iops": 3100},
    "runs-fio.json": {"1 job=small/read iops": 52000, "1 job=large/read iops": 900},
    "fio-text.txt": {
        "1 read iops": 12500,
        "1 read latency_mean": 79e-6,
        "1 read bandwidth": 51.2e6,
    },
    "fio-sync.txt": {"1 sync sync_latency_mean": 4702.89e-6, "1 sync sync_latency_p99": 11994e-6},
    "fio-clones-twice.terse": {"1 read iops": 998, "2 total iops": 1996, "3 read iops": None},
    "fio-interim.terse": {"1 read iops": 499, "2 read iops": None},
    "netperf-rr-megabits.txt": {"1 throughput": 0.67e6, "1 transactions": None},
    "iperf3-udp-bidir.txt": {"1 forward jitter": 29e-6, "1 reverse throughput": 100e6},
    "iperf3-bidir.json": {"1 forward throughput": 6e9, "1 reverse throughput": 2e9},
    "runs-iperf3.json": {"1 throughput": 4e9, "2 throughput": 5e9, "3 throughput": 6e9},
    "iperf3-server.json": {"1 throughput": 7.5e9, "1 sent_throughput": None},
    "iperf3-server-reverse.json": {"1 sent_throughput": 3e9, "1 throughput": None},
    "iperf3-stream.jsonl": {"1 throughput": 8e9},
    "iperf3-text.txt": {"1 throughput": 4.98e9, "1 sent_throughput": 5e9, "1 retransmits": 1.2},
    "runs-stream.txt": {"1 threads=1/copy bandwidth": 11e9, "1 threads=8/copy bandwidth": 61e9},
    "cyclictest-ns.txt": {"1 latency_max": 38.5e-6, "1 latency_mean": 4e-6},
    "cyclictest-runs.txt": {
        "1 latency_max": 940e-6,
        "2 latency_max": 71e-6,
        "3 latency_max": 44e-6,
    },
    "cyclictest-json.json": {
        "1 latency_max": 82e-6,
        "1 latency_mean": 5.035e-6,
        "1 latency_p50": 6e-6,
        "1 latency_p99": 7e-6,
        "1 latency_p999": 16e-6,
    },
    "stress-runs.txt": {"1 cpu bogo_ops": 2400, "2 cpu bogo_ops": 2350, "3 cpu bogo_ops": 1550},
    "stress-sweep.txt": {
        "1 workers=1 cpu/cpu bogo_ops": 1250,
        "1 workers=4 cpu/cpu bogo_ops": 4800,
    },
}


@pytest.mark.parametrize("name", RIGHT)
def test_each_format(imported, name):
    tool = name.removeprefix("runs-").replace(".", "-").split("-")[0]
    found = imported("stress-ng" if tool == "stress" else tool, sample(name))
    assert {key: found.get(key) for key in RIGHT[name]} == pytest.approx(RIGHT[name])


BANNER = "MIGRATED TCP STREAM TEST from a port 0 AF_INET to b () port 0 AF_INET\n"


@pytest.mark.parametrize(
    ("tool", "text", "cause"),
    [
        ("stream", sample("stream-table.txt"), "validation line"),
        ("stream", sample("runs-stream.txt") + sample("stream-table.txt"), "run 3 of 3"),
        ("uperf", sample("uperf-blocked.txt"), "Cannot connect to 192.0.2.40:38211"),
        ("netperf", "131072 16384 16384 10.00 9300.00", "0 results"),
        ("netperf", BANNER + "Throughput\n9300.00\n", "no unit"),
        ("netperf", BANNER + "MEAN_LATENCY=5.00\nTRANSACTION_RATE=1.000\n", "no rate"),
        ("netperf", sample("netperf-bytes.txt") + BANNER, "run 2 of 2: there are 0"),
        (
            "netperf",
            "\n".join(map(" ".join, map(str.split, sample("netperf-columns.txt").split("\n")))),
            "-O",
        ),
        ("fio", sample("fio-text.txt").partition("     lat")[0], "cut short"),
        ("fio", sample("fio-text.txt").replace("err= 0", "err= 5"), "error 5"),
        ("fio", "3;fio-3.33;a;0;0;1;2;3", "terse version 3"),
        ("iperf3", sample("iperf3-text.txt").partition("- - -")[0], "did not finish"),
        ("iperf3", sample("runs-iperf3.json")[:-40], "cut short"),
        ("stress-ng", sample("stress-failed.txt"), "the run failed.*12 bit errors"),
        ("stress-ng", sample("stress-zero.txt"), "vm counted no operations"),
        ("stress-ng", sample("stress-runs.txt") + sample("stress-zero.txt"), "run 4 of 4"),
        ("cyclictest", sample("cyclictest-json.json").replace('code": 0', 'code": 1'), "status 1"),
    ],
    ids=range(17),
)
def test_what_is_unsure_is_refused(imported, tool, text, cause):
    with pytest.raises(InputError, match=cause):
        imported(tool, text)


def test_iterations_go_on_from_file_to_file(imported):
    found = imported("iperf3", sample("runs-iperf3.json"), sample("iperf3-text.txt"))
    assert (found["3 throughput"], found["4 throughput"]) == (6e9, 4.98e9)


def test_text_that_was_copied_from_a_page(imported):
    pasted = sample("fio-text.txt").replace(" ", "\N{NO-BREAK SPACE}")
    assert imported("fio", pasted)["1 read iops"] == 12500


def test_netperf_s_tests_add_up_only_if_they_overlapped(imported):
    banner, table = sample("netperf-bytes.txt").split("\n", 1)
    rate = 9227468800
    in_turn = imported("netperf", f"{banner}\n{table}" * 2)
    assert in_turn == {"1 throughput": rate, "2 throughput": rate}
    logged = "netperf -H b &\n" * 2 + f"{banner}\n{table}" * 2
    for together in (f"{banner}\n{banner}\n{table}{table}", logged):
        found = imported("netperf", together * 2)
        assert found == {"1 throughput": 2 * rate, "2 throughput": 2 * rate}


def test_fio_s_interim_reports_are_not_runs(imported):
    def report(second, runtime, iops):
        document = json.loads(sample("fio-sync.json")) | {"timestamp": second}
        document["jobs"][0]["write"].update(runtime=runtime, iops=iops)
        return json.dumps(document)

    found = imported("fio", report(5, 5000, 1) + report(10, 10_000, 2) + report(21, 10_001, 3))
    assert {key: v for key, v in found.items() if "iops" in key} == {
        "1 write iops": 2,
        "2 write iops": 3,
    }


def fio_json(iops, name="test", **options):
    document = json.loads(sample("fio-sync.json"))
    document["jobs"][0].update({"jobname": name, "job options": {"name": name, **options}})
    document["jobs"][0]["write"]["iops"] = iops
    return json.dumps(document)


def iops_of(found):
    return {key.removesuffix("write iops"): v for key, v in found.items() if "write iops" in key}


def test_unlike_files_are_cases_with_their_own_iterations(imported):
    files = fio_json(2610, bs="4k"), fio_json(52, bs="1M"), fio_json(2600, bs="4096")
    assert iops_of(imported("fio", *files)) == {"1 bs=4k/": 2610, "2 bs=4k/": 2600, "1 bs=1m/": 52}


def test_an_option_that_one_file_leaves_at_its_default_sets_it_apart(imported):
    found = imported("fio", fio_json(9, direct="1"), fio_json(900))
    assert iops_of(found) == {"1 direct=1/": 9, "1 direct=/": 900}


def test_names_that_count_the_repeats_make_no_cases(imported):
    found = imported("fio", fio_json(1, "db-run1"), fio_json(2, "db-run2"))
    assert iops_of(found) == {"1 ": 1, "2 ": 2}


def test_a_setting_can_be_ignored(imported):
    files = fio_json(1, filename="/a"), fio_json(2, filename="/b")
    assert iops_of(imported("fio", *files, ignore=["filename"])) == {"1 ": 1, "2 ": 2}
    with pytest.raises(InputError, match="no run has a setting `filenam`"):
        imported("fio", *files, ignore=["filenam"])


@pytest.mark.skipif(not shutil.which("fio"), reason="fio is not installed")
@pytest.mark.parametrize("form", ["json+", "normal", "terse"])
def test_real_fio_s_block_sizes_are_cases_in_every_format(imported, form):
    def output(size):
        argv = ["fio", "--name=a", "--ioengine=null", "--size=64m", f"--bs={size}"]
        argv += [f"--output-format={form}", "--time_based", "--runtime=50ms"]
        return subprocess.run(argv, capture_output=True, text=True, check=True).stdout

    found = imported("fio", output("4k"), output("1m"), output("4k"))
    runs = [key.removesuffix("/read iops") for key in found if key.endswith("iops")]
    assert runs == ["1 bs=4k", "2 bs=4k", "1 bs=1m"]


def fixture(name):
    return (FIXTURES / name).read_text()


QPERF = "tcp_bw:\n    bw        =  60.2 MB/sec\n    msg_size  =    64 bytes\n"


@pytest.mark.parametrize(
    ("tool", "text", "old", "new", "setting"),
    [
        ("fio", sample("fio-text.txt"), "iodepth=", "iodepth=3", "iodepth"),
        ("iperf3", sample("iperf3-server.json"), '"TCP"', '"SCTP"', "protocol"),
        ("netperf", sample("netperf-burst.txt"), "first burst ", "first burst 1", "burst"),
        ("uperf", fixture("uperf-rr.txt"), "Starting ", "Starting 1", "connections"),
        ("qperf", QPERF, "64 bytes", "1 KiB (1,024)", "message"),
        ("iscsi", fixture("iscsi-perf.txt"), "with 32", "with 1", "depth"),
        ("hpcc", fixture("hpcc-summary.txt"), "section.", "section.\nHPL_N=9", "order"),
        ("oslat", "Workload: no\n" + sample("oslat.txt"), ": no", ": memmove", "workload"),
        ("cyclictest", sample("cyclictest-ns.txt"), "I:1000", "I:200", "interval"),
        ("cyclictest", sample("cyclictest-json.json"), "-p 90", "--priority=1", "priority"),
        ("stress-ng", sample("stress-ng.txt"), "using 16M", "using 1G", "memory"),
    ],
    ids=lambda value: value if len(value) < 12 else "",
)
def test_every_tool_s_files_are_compared(imported, tool, text, old, new, setting):
    found = imported(tool, text, text.replace(old, new), text)
    runs = {tuple(key.rpartition(" ")[0].partition("/")[0].split(" ", 1)) for key in found}
    assert sorted(iteration for iteration, _ in runs) == ["1", "1", "2"]
    assert all(label.startswith(f"{setting}=") for _, label in runs)


def test_qperf_s_sweep_that_is_repeated_gives_iterations(imported):
    sweep = QPERF + QPERF.replace("64", "128")
    assert list(imported("qperf", sweep * 2)) == [
        f"{n} tcp_bw/{size}bytes throughput" for n in (1, 2) for size in (64, 128)
    ]


def test_an_older_stress_ng_prints_its_table_after_the_run_s_end(imported):
    def run(rate):
        lines = ["dispatching hogs: 2 cpu", "successful run completed in 20.01s"]
        lines += ["stressor  bogo ops real time", f"cpu  {20 * rate} 20.00 39.6 0.4 {rate}.00 1.0"]
        return "".join(f"stress-ng: info:  [7] {line}\n" for line in lines)

    assert imported("stress-ng", run(5) + run(6)) == {"1 cpu bogo_ops": 5, "2 cpu bogo_ops": 6}


def test_cyclictest_s_histogram_gives_percentiles(imported):
    found = imported("cyclictest", histogram({4: 980, 30: 20}))
    assert (found["1 latency_p50"], found["1 latency_p99"]) == (5e-6, 30e-6)


def test_a_percentile_that_only_the_better_runs_have_is_left_out_of_all(imported):
    found = imported("cyclictest", histogram({4: 1000}), histogram({4: 995}, beyond=[200] * 5))
    assert (found["1 latency_p99"], found["2 latency_p99"]) == (4e-6, 5e-6)
    assert not [key for key in found if "p999" in key]
