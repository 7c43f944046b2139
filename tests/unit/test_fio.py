import json

import pytest

from tests.helpers import FIXTURES, MINIMAL, plan
from vbench.api import InputError, ToolError, combine
from vbench_plugins.workloads.fio import parser

REAL = (FIXTURES / "fio-3.39-read.json").read_text()


def values(result):
    return {(m.case, m.metric.name): m.value for m in result.measurements}


def job_of(folder, text, extra=""):
    (folder / "my.fio").write_text(text)
    made = plan(MINIMAL + 'job_file = "my.fio"\n' + extra, folder=folder)
    return made.trials[0].windows[0].workloads[0].tasks[0].job


def test_real_output_in_base_units():
    side = json.loads(REAL)["jobs"][0]["read"]
    found = values(parser.parse("note: text before the JSON {\n" + REAL))
    assert found["read", "iops"] == side["iops"]
    assert found["read", "bandwidth"] == side["bw_bytes"]
    assert found["read", "latency_mean"] == side["lat_ns"]["mean"] / 1e9
    for metric, rank in (("latency_p50", "50.000000"), ("latency_p99", "99.000000")):
        assert found["read", metric] == side["lat_ns"]["percentile"][rank] / 1e9


def synthetic(*bins):
    document = json.loads(REAL)
    template, document["jobs"] = json.dumps(document["jobs"][0]), []
    for nanoseconds, count in bins:
        job = json.loads(template)
        job["read"].update(iops=count, total_ios=count)
        job["read"]["lat_ns"].update(mean=nanoseconds, bins={str(nanoseconds): count})
        document["jobs"].append(job)
    return parser.parse(json.dumps(document))


def test_histograms_merge_across_jobs_and_guests():
    fast, slow = (900, 980), (10_000, 20)
    for result in (synthetic(fast, slow), combine([synthetic(fast), synthetic(slow)])):
        found = values(result)
        assert found["read", "iops"] == 1000
        assert found["read", "latency_mean"] == pytest.approx(1082e-9)
        assert (found["read", "latency_p50"], found["read", "latency_p99"]) == (900e-9, 10e-6)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "no JSON"),
        (REAL[:900], "cut short"),
        (REAL.replace('"error" : 0', '"error" : 5'), "error 5"),
        ('{"fio version": "x", "jobs": []}', "no I/O"),
    ],
)
def test_untrustworthy_output_is_refused(text, cause):
    with pytest.raises(ToolError, match=cause):
        parser.parse(text)


def test_a_job_files_paths_and_timing_are_replaced(tmp_path):
    text = "[global]\nruntime=600 ; long\ndirectory=/srv\nbs=8k\n[a]\nfilename=/dev/sdb\nsize=1G\n"
    job = job_of(tmp_path, text + "write_lat_log=/etc/x\n", 'bs = "16k"')
    lines = job.files["job.fio"].splitlines()
    assert [line for line in lines if "/" in line] == ["filename=/run/vbench/disks/test"]
    assert {"runtime=30000ms", "ramp_time=10000ms", "size=16777216", "bs=16384"} <= set(lines)
    assert "bs=8k" not in lines
    assert job.read_only
    assert "--readonly" in job.measure.argv


@pytest.mark.parametrize(
    "line",
    [
        "exec_prerun=reboot",
        "ioengine=external:/x.so",
        "ioengine=net",
        "read_iolog=/etc/passwd",
        "bs=$pagesize*2' | id '",
        "buffer_pattern='/etc/shadow'",
        "mem=mmap:/x",
    ],
)
def test_options_that_reach_further_are_refused(tmp_path, line):
    with pytest.raises(InputError, match=r"job_file: my\.fio:2: "):
        job_of(tmp_path, f"[a]\n{line}\n")


def test_options_cannot_smuggle_a_line():
    with pytest.raises(InputError, match="can't be passed"):
        plan(MINIMAL + 'options.rate = "1m\\nexec_prerun=id"')


def test_includes_stonewalls_and_writes(tmp_path):
    (tmp_path / "common.inc").write_text("iodepth=7\n")
    job = job_of(tmp_path, "[global]\ninclude common.inc\n[a]\n[b]\nstonewall\nrw=write\n")
    assert job.files["job.fio"].count("iodepth=7") == job.phases == 2
    assert not job.read_only


def test_a_depth_that_the_engine_would_ignore_is_refused():
    with pytest.raises(InputError, match="never has more than one"):
        plan(MINIMAL + 'ioengine = "psync"\niodepth = 8')


def test_public_job_files_plan(corpus, tmp_path):
    paths = list(corpus.glob("fio-jobs/*.fio"))
    assert paths
    for path in paths:
        text = job_of(tmp_path, path.read_text()).files["job.fio"]
        assert "/dev/" not in text
        assert "directory" not in text
