import json

import pytest

from tests.helpers import FIXTURES, MINIMAL, machine, plan, write
from vbench.api import InputError, ToolError, combine
from vbench.model.facts import Device
from vbench.scenario.site import Site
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
        "ioengine=aio:/x.so",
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


def sample_job(folder, name, extra=""):
    return job_of(folder, (FIXTURES / f"tools/job-{name}.fio").read_text(), extra)


@pytest.mark.parametrize(
    ("name", "extra", "line"),
    [
        ("override", 'bs = "8k"\niodepth = 4', "bs=8192"),
        ("size-expr", "", "size=16777216"),
        ("engine-alias", "", "ioengine=libaio"),
    ],
)
def test_what_fio_accepts_plans(tmp_path, name, extra, line):
    assert line in sample_job(tmp_path, name, extra).files["job.fio"].splitlines()


@pytest.mark.parametrize(
    ("options", "size"),
    [
        ("size=5MiB", 5_000_000),
        ("size=5MB", 5 << 20),
        ("kb_base=1000\nsize=5MiB", 5 << 20),
        ("kb_base=1000\nsize=5m", 5_000_000),
        ("size=(2^20*3)", 3 << 20),
        ("size=$mb_memory*4096", 1 << 20),
        ("size=0x100000", 1 << 20),
        ("fileoffset=75%", 4 << 20),
    ],
)
def test_sizes_mean_what_they_mean_to_fio(tmp_path, options, size):
    assert f"size={size}" in job_of(tmp_path, f"[a]\n{options}").files["job.fio"].splitlines()


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("[a]\niodeph=16", r"my\.fio:2: `iodeph` is not a fio option"),
        ("[a]\nbs=${BLOCK}", r"my\.fio:2: `bs=.* can't be passed"),
        ("[a]\nioengine=libaio\nhipri", r"my\.fio:3: the engine libaio has no `hipri`"),
        ("[a]\nwait_for=b\n[b]", r"my\.fio:2: `wait_for=b` must name one job"),
        ("[a]\nsize=9^9^9*$ncpus", "can't be worked out"),
    ],
)
def test_what_fio_would_reject_after_the_boot(tmp_path, text, cause):
    with pytest.raises(InputError, match=cause):
        job_of(tmp_path, text)


def test_verification_that_is_off_writes_nothing(tmp_path):
    assert sample_job(tmp_path, "readonly").read_only
    assert not job_of(tmp_path, "[a]\nreadwrite=write\nverify=0").read_only


def test_jobs_that_wait_keep_their_names(tmp_path):
    job = job_of(tmp_path, "[a]\nname=my first\n[b]\nwait_for=my first\n[c]\nwait_for=my first\n")
    assert {"[my_first]", "wait_for=my_first"} <= set(job.files["job.fio"].splitlines())
    assert job.phases == 2


def test_clones_share_blocks_only_where_fio_s_would(tmp_path):
    apart = job_of(tmp_path, "[a]\nnumjobs=4\nsize=1g")
    assert {"size=4194304", "offset_increment=4194304"} <= set(apart.files["job.fio"].splitlines())
    together = job_of(tmp_path, "[a]\nnumjobs=4\nfilename=/dev/sdb")
    assert "offset_increment" not in together.files["job.fio"]
    assert any("use the same blocks" in note for note in together.notes)
    assert any("use the same blocks" in note for note in job_of(tmp_path, "[a]\n[b]").notes)


def test_a_block_below_the_device_s_sector_is_refused(tmp_path):
    site = Site.read(write(tmp_path, 'hosts.hv.disks.test.path = "/dev/x"', "site.toml"))
    facts = machine(devices={"/dev/x": Device(1 << 30, 4096, "s", "m", "")})
    write(tmp_path, "[a]\ndirect=1\nbssplit=4k/90:512/10", "my.fio")
    for extra in ("bs = 512", 'options.bsrange = "2k-8k"', 'job_file = "my.fio"'):
        with pytest.raises(InputError, match="sectors have 4096"):
            plan(MINIMAL + extra, site=site, facts=facts, folder=tmp_path)
    assert plan(MINIMAL + "bs = 512\ndirect = false", site=site, facts=facts).trials
    assert plan(MINIMAL + "bs = 512", facts=facts).trials


def test_flush_times_merge_across_guests():
    def guest(nanoseconds, count):
        document = json.loads((FIXTURES / "tools/fio-sync.json").read_text())
        flushes = {"mean": nanoseconds, "N": count, "bins": {str(nanoseconds): count}}
        document["jobs"][0]["sync"]["lat_ns"] = flushes
        return parser.parse(json.dumps(document))

    found = values(combine([guest(1000, 4900), guest(51_000, 100)]))
    assert {name: value for (case, name), value in found.items() if case == "sync"} == {
        "sync_latency_mean": pytest.approx(2e-6),
        "sync_latency_p99": 51e-6,
    }
    assert guest(1000, 2500).measurements[0].metric.name == "sync_latency_mean"
    assert guest(1000, 25).measurements[0].metric.name == "latency_mean"
