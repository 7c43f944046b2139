import csv
import io
import json
from xml.etree import ElementTree

import lxml.html
import pytest

from tests.helpers import FIXTURES, vbench, write
from tests.unit.analysis.test_statistics import rows
from vbench.analysis.summary import summarise
from vbench.api import InputError, MonitorContext, Span
from vbench.results import samples_csv
from vbench.testing import plan_trial
from vbench_plugins.importers.csv import read_csv
from vbench_plugins.monitors import cost, proc
from vbench_plugins.monitors.warmup import WarmUp, WarmUpParams

SAMPLES = rows("a", 1234.5, bs="4k") + rows("b", 1000.25, 1, bs="4k")
PLAIN = samples_csv.render(SAMPLES, ["bs"], ["emulated"]).decode()
SEMICOLONS = PLAIN.replace(",", ";").replace(".", ",")


@pytest.mark.parametrize(
    "saved",
    [
        (
            "Results;;\r\n;;\r\n" + SEMICOLONS.replace("\n", ";\r\n;;;\r\n").replace("true", "WAHR")
        ).encode("utf-8-sig"),
        ("sep=;\n" + SEMICOLONS.replace(";1234,", ";1.234,")).encode("cp1252"),
        PLAIN.replace(",", "\t").replace("variant", " Variant ").encode("utf-16"),
        PLAIN.replace(",1234.5,", ',"1,234.5",').replace("true", "TRUE").encode(),
    ],
)
def test_a_spreadsheets_csv_gives_the_same_summary(tmp_path, saved):
    (tmp_path / "saved.csv").write_bytes(saved)
    expected = summarise(read_csv(write(tmp_path, PLAIN, "plain.csv")))
    assert (expected.comparisons[0].baseline_value, expected.flags) == (
        pytest.approx(1234.5, rel=1e-4),
        ["emulated"],
    )
    assert summarise(read_csv(tmp_path / "saved.csv")) == expected


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ('a,1,m,"1,234"', "s.csv:2: the comma in 1,234 could mark"),
        ("a,1,m,1,5", "s.csv:2: more cells"),
        ("a,1,m,n/a", "s.csv:2: value is `n/a`"),
        ("a,1,m,nan", "s.csv:2: value is `nan`"),
        ("a,1,m,1\n\na,1,m,2", "s.csv:4: the same sample as on line 2"),
        ("", "no samples"),
    ],
)
def test_a_csv_that_is_unclear_is_refused(tmp_path, body, cause):
    with pytest.raises(InputError, match=cause):
        read_csv(write(tmp_path, "variant,iteration,metric,value\n" + body, "s.csv"))


def test_a_column_of_remarks_is_no_axis(tmp_path):
    text = "variant,iteration,metric,value,note\n" + "".join(
        f"{v},{i},iops,{i + n},{v}{i}\n" for n, v in enumerate("ab") for i in (1, 2, 3)
    )
    assert summarise(read_csv(write(tmp_path, text, "s.csv"))).comparisons[0].n == 3


def test_names_stay_text_in_every_format(tmp_path):
    name = '=1+<script>"x"</script>|$a$'
    path = tmp_path / "samples.csv"
    path.write_bytes(samples_csv.render(rows("a", 10) + rows(name, 5, 1), [], []))
    vbench("report", path, "--format", "html,markdown,junit,svg,png")
    assert json.loads((tmp_path / "summary.json").read_text())["comparisons"][0]["variant"] == name
    page = lxml.html.parse(tmp_path / "report.html").getroot()
    assert not page.xpath("//script | //link | //img")
    assert f"The best is {name}, with" in page.xpath("//section")[0].text_content()
    assert name in ElementTree.parse(tmp_path / "junit.xml").find(".//testcase").get("name")
    assert name[:24] in "".join(
        ElementTree.parse(next(tmp_path.glob("charts/*.svg"))).getroot().itertext()
    )
    assert next(tmp_path.glob("charts/*.png")).read_bytes().startswith(b"\x89PNG")
    assert "<script" not in (tmp_path / "report.md").read_text()


@pytest.mark.parametrize(
    ("level", "n", "status"), [(12, 5, 3), (10.3, 5, 0), (8, 5, 0), (12, 2, 1)]
)
def test_the_regression_gate(tmp_path, level, n, status):
    for name, samples, flags in (
        ("a", rows("v", 10), []),
        ("b", rows("v", level, n=n), ["emulated"]),
    ):
        (tmp_path / name).write_bytes(samples_csv.render(samples, [], flags))
    done = vbench("compare", tmp_path / "a", tmp_path / "b", "--fail-over", "5%", status=status)
    assert done.stdout.split()[-3:] == ["flags", "-", "emulated"]


def test_import_numbers_files_as_iterations():
    printed = vbench(
        "import", "fio", *[FIXTURES / "fio-3.39-read.json"] * 2, "--variant", "x"
    ).stdout
    assert {(row["variant"], row["iteration"]) for row in csv.DictReader(io.StringIO(printed))} == {
        ("x", "1"),
        ("x", "2"),
    }


BASE_UNITS = {"IO/s": 1, "ns": 1e-9, "us": 1e-6, "ms": 1e-3, "MB/sec": 8e6, "bit/s": 1}
OUR_NAMES = {"iops": "iops", "mean": "clat_mean", "bw": "throughput", "latency": "latency_mean"}


def test_the_corpus(corpus):
    with (corpus / "EXPECTED.tsv").open() as file:
        expected = [
            row
            for row in csv.DictReader(file, delimiter="\t")
            if row["file"].split("-")[0] in ("fio", "qperf", "iperf3", "proc")
        ]
    printed = {}
    for row in expected:
        tool, path = row["file"].split("-")[0], corpus / row["file"]
        if row["file"].startswith("proc-stat"):
            assert proc.cpu_seconds(path.read_text())[row["metric"].split()[1]] == pytest.approx(
                float(row["value"]) / 100
            )
        elif "refused" in row["value"]:
            assert "no JSON result; it says" in vbench("import", tool, path, status=2).stderr
        elif tool != "proc":
            printed[path] = printed.get(path) or vbench("import", tool, path).stdout
            key = row["metric"].replace(" ", ".").split(".")
            metric = OUR_NAMES.get(key[-1]) or (
                "sent_throughput" if "sum_sent" in key else "throughput"
            )
            values = [
                float(r["value"])
                for r in csv.DictReader(io.StringIO(printed[path]))
                if r["metric"] == metric
            ]
            assert (
                pytest.approx(float(row["value"]) * BASE_UNITS[row["unit"]], rel=1e-6) in values
            ), row
    assert len(printed) == 11


class Qemu:
    pid, helpers = 7, (9,)

    def thread_pattern(self, role):
        return {"vcpu": "^CPU", "iothread": "^IO", "vhost": "^vhost"}[role]


def test_host_cpu_is_split_and_guest_time_counted_once():
    def files(n):
        tasks = {
            "7/task/1": ("CPU 0/KVM", 100),
            "7/task/2": ("IO io) x", 30),
            "7": ("qemu", 150),
            "9": ("vhost-7", 20),
        }
        stat = {
            f"/proc/{path}/stat": f"1 ({name}) S{' 0' * 10} {ticks * n} 0 0"
            for path, (name, ticks) in tasks.items()
        }
        return {
            "/proc/stat": f"cpu {150 * n} 0 {60 * n} 999 0 {4 * n} {6 * n} 0 {100 * n} 0",
            **stat,
        }

    parts = cost.split(Span(2, files(1), files(2)), [Qemu()])
    assert parts == pytest.approx(
        {"vcpu": 1, "iothread": 0.3, "vhost": 0.2, "emulator": 0.2, "interrupts": 0.1, "other": 0.4}
    )


@pytest.mark.parametrize(("early", "warns"), [(1000, True), (2000, False)])
def test_a_slow_start_is_noticed(early, warns):
    class Context:
        class window:
            name = "w"

    before, middle, after = (
        {"/proc/diskstats": f"8 0 sda {n} 0 0 0 0"} for n in (0, early, early + 8000)
    )
    assert (
        bool(
            list(
                WarmUp().derive(
                    WarmUpParams(), Context, {"vm": Span(10, before, after, (2, middle))}, ()
                )
            )
        )
        == warns
    )


@pytest.mark.parametrize(
    ("load", "witness"), [({"use": "fio"}, "hv"), ({"use": "qperf", "server": "vm"}, "vm-0")]
)
def test_a_guest_is_woken_in_mid_window_only_if_its_host_sees_nothing(load, witness):
    trial = plan_trial(workloads={"load": load})
    context = MonitorContext(trial, trial.windows[0], {}, {})
    assert list(WarmUp().counters(WarmUpParams(), context)) == [witness]


def test_rows_that_are_no_samples_and_likely_slips_are_named(tmp_path):
    text = "variant,iteration,metric,value\n,-,,[1/s]\na,1,m,1\n\x1b[32ma\x1b[0m,2,m,2\nA,3,m,3\nTotal,6,,6\n"
    run = read_csv(write(tmp_path, text, "s.csv"))
    assert [(sample.variant, sample.value) for sample in run.samples] == [
        ("a", 1),
        ("a", 2),
        ("A", 3),
    ]
    assert [note[:6] for note in run.info.notes] == ["Line 2", "Line 6", "`a` an"]
