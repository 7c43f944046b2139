"""Without a grant, no workload's parameters or files make a host run a scenario's code."""

import json
import shutil
import subprocess

import pytest

from tests.helpers import plan, write
from vbench.api import InputError
from vbench.scenario.site import Site
from vbench_plugins.workloads.transfer import copier

ON_HOST = """\
[run]
warmup = "0s"
measure = "0.1s"
[hosts.hv]
disks.test.size = "1MiB"
[workloads.io]
use = "fio"
ioengine = "null"
"""
FROM_FILE = 'job_file = "my.fio"\n'
needs_fio = pytest.mark.skipif(not shutil.which("fio"), reason="fio is not installed")


def run_fio(folder, text):
    (folder / "job.fio").write_text(text.replace("/run/vbench/disks/test", "scratch"))
    (folder / "scratch").write_bytes(bytes(1 << 20))
    return subprocess.run(["fio", "job.fio"], cwd=folder, capture_output=True, timeout=60)


@pytest.fixture
def marker(tmp_path):
    (tmp_path / "inner").write_text("exec_prerun=touch marker\n")
    return tmp_path / "marker"


@needs_fio
def test_fio_itself_would_leave_the_marker(tmp_path, marker):
    run_fio(tmp_path, "[a]\nioengine=null\nsize=4k\ninclude=inner\n")
    assert marker.exists()


@pytest.mark.parametrize(
    ("parameters", "job_file"),
    [
        ('options.include = "inner"', ""),
        ('options.includes = "../HERE/inner"', ""),
        (FROM_FILE, "[a]\ninclude=inner\n"),
        (FROM_FILE, "[a]\ninclude_inner\n"),
        (FROM_FILE, "[a]\ninclude inner\n"),
        (FROM_FILE, "[global-too]\ninclude=inner\n[a]\n"),
        # fio cuts a line after 8191 characters, and reads the rest as another.
        (f'options.loops = "{1:<8185}include inner"', ""),
        (FROM_FILE, f"[a]\nloops={1:<8185}include inner\n"),
    ],
    ids=range(8),
)
def test_no_included_file_reaches_fio(tmp_path, marker, parameters, job_file):
    (tmp_path / "my.fio").write_text(job_file)
    with pytest.raises(InputError):
        made = plan(ON_HOST + parameters.replace("HERE", tmp_path.name), folder=tmp_path)
        made.refuse_obstacles()
        run_fio(tmp_path, made.trials[0].tasks()[0].job.files["job.fio"])
        assert not marker.exists()


@needs_fio
@pytest.mark.parametrize("name", ["a" * 8190 + "include_inner", "a]\x0binclude inner", ""], ids=len)
def test_a_job_s_name_is_only_a_name(tmp_path, marker, name):
    (tmp_path / "inner]").write_text((tmp_path / "inner").read_text())
    (tmp_path / "my.fio").write_text(f"[{name}]\n[b]\nname=global\n")
    text = plan(ON_HOST + FROM_FILE, folder=tmp_path).trials[0].tasks()[0].job.files["job.fio"]
    done = run_fio(tmp_path, text)
    assert not marker.exists()
    assert done.stdout.count(b"(groupid=0") == 2


@pytest.mark.parametrize(
    "option",
    [
        'include = "x"',
        'exec_pre = "id"',
        'EXEC_PRERUN = "id"',
        'dp_scheme = "/etc/passwd"',
        'iomem = "mmap:/x"',
        'mem = "mmapshared:x"',
        "file_append = 1",
        "fill_fs = 1",
        "an_option_of_the_future = 1",
    ],
)
def test_only_known_options_pass(option):
    with pytest.raises(InputError, match=r"options\."):
        plan(f"{ON_HOST}options.{option}")


def profile_of(folder, flowop, variables=""):
    (folder / "uperf").touch()
    site = Site.read(write(folder, 'tools.uperf = "uperf"', "site.toml"))
    body = f'<group nthreads="1"><transaction duration="1s">{flowop}</transaction></group>'
    write(folder, f"<profile>{body}</profile>", "p.xml")
    text = f'[hosts.hv]\n[workloads.uperf]\nserver = "hv"\nprofile = "p.xml"\n{variables}'
    return plan(text, site=site, folder=folder).trials[0].tasks()[0].job.files["profile.xml"]


@pytest.mark.parametrize(
    ("options", "variables", "cause"),
    [
        ("DIR=/etc", "", "`dir`"),
        ("protocol=ssl engine=/tmp/x.so", "", "`engine`"),
        ("size=$s", 'variables.s = "1 dir=/etc"', "`dir`"),
        ("size=1 " * 101, "", "more than 50"),
        ("cc=" + "x" * 200, "", "can't be passed"),
    ],
    ids=range(5),
)
def test_a_uperf_profile_names_no_file(tmp_path, options, variables, cause):
    with pytest.raises(InputError, match=cause):
        profile_of(tmp_path, f'<flowop type="write" options="{options}"/>', variables)


def test_text_between_a_profile_s_tags_never_reaches_uperf(tmp_path):
    flowop = '<flowop xmlns:a="b" type="write"/> type="sendfile" options="dir=/etc" '
    text = profile_of(tmp_path, flowop)
    assert '<flowop type="write"/>' in text
    assert "sendfile" not in text and "dir=" not in text


@pytest.mark.parametrize(
    "workload",
    [
        'use = "stream"\nmeasure = "completion"\ntool = "sh"',
        'use = "stream"\nmeasure = "completion"\ntool = "../../bin/sh"',
        'use = "npb"\nmeasure = "completion"\nkernel = "ep"\nbuild = "../.."',
        'use = "transfer"\nserver = "hv"\ncipher = "aes128-ctr\\nProxyCommand id"',
        'use = "iscsi"\nserver = "hv"\nsize = "1MiB; id"',
        'use = "fio"\njob_file = "/etc/passwd"',
        'use = "command"\non = "vm"\nserver = "hv"\nmeasure = "completion"\nrun = "a"\nserve = "id"',
    ],
    ids=range(7),
)
def test_other_parameters_choose_no_program_or_path(tmp_path, workload):
    machines = "[guests.vm]\n[networks.lan]\n" if '"vm"' in workload else ""
    machines = machines.replace("[networks", 'nics.a.network = "lan"\n[networks')
    text = f'{machines}[hosts.hv]\ndisks.test.size = "1MiB"\n[workloads.w]\n{workload}'
    with pytest.raises(InputError, match=r"has no sh|w\.(tool|build|cipher|size|job_file)|`tune`"):
        plan(text, folder=tmp_path).refuse_obstacles()


@pytest.mark.parametrize(("tool", "forced"), [("scp", "internal-sftp -R"), ("rsync", "--sender")])
def test_a_host_that_serves_copies_gives_its_client_no_shell(tool, forced):
    text = f'[hosts.hv]\n[workloads.transfer]\nserver = "hv"\ntool = "{tool}"'
    order = json.loads(plan(text).trials[0].tasks()[0].job.files["order.json"])
    lines = copier.sshd_config(order, "/work").splitlines()
    assert any(line.startswith("ForceCommand") and forced in line for line in lines)
