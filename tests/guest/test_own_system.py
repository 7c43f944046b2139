"""The user's application, shards, detached runs, searches and exports, with real guests."""

import hashlib
import json
import re
import signal
import subprocess
from pathlib import Path

import pytest
from lxml import etree

from tests.helpers import (
    BRIEF,
    MINIMAL,
    info,
    samples,
    start_vbench,
    vbench,
    wait_until,
    windows,
    write,
)
from vbench.scenario.site import Site
from vbench.testbed.testbed import Testbed
from vbench.testbed.transport import calls
from vbench_plugins.hypervisors.libvirt.daemon import find_or_start, virsh

pytestmark = pytest.mark.guest
SLOWED = 'variants.candidate.set.workloads.pgbench.settings={ commit_delay = 100000, commit_siblings = 0, debug_parallel_query = "on" }'
ON_THE_HOST = """
[run]
iterations = 5
warmup = 0
measure = "0.2s"
[workloads.stream]
array = "1MiB"
[variants.one]
[variants.two]
set."workloads.stream.array" = "2MiB"
[variants.three]
set."workloads.stream.array" = "3MiB"
"""
SEARCH = """
[run]
warmup = 0
measure = "0.5s"
[guests.vm]
memory = "192MiB"
[workloads.writes]
use = "command"
# As fast as one sysctl says, so that the right answer is known.
run = 'sleep 0.5; echo rate $(cat /proc/sys/vm/swappiness)$(shuf -i 10-99 -n 1)'
metrics.rate = { pattern = 'rate (.*)', better = "higher" }
[search]
trials = 20
tunings.useful = { use = "sysctl", on = "vm", values."vm.swappiness" = 90 }
tunings.useless = { use = "memory", balloon = false }
"""


@pytest.mark.full
@pytest.mark.parametrize(
    ("sets", "status", "verdict"), [([], 0, "reproduced"), (["--set", SLOWED], 3, "contradicted")]
)
def test_the_database_gate(tmp_path, sets, status, verdict):
    # Four short, emulated iterations can rule out only a gross loss.
    sets = [*sets, "--set", "claims.no-regression.change.min=-60%"]
    vbench("run", "database-regression", *sets, "--out", tmp_path, status=status)
    assert [
        c["verdict"] for c in json.loads((tmp_path / "summary.json").read_text())["claims"]
    ] == [verdict]
    assert len(samples(tmp_path, metric="transactions", machine="all", valid="true")) == 8


@pytest.mark.full
def test_set_up_files_readiness_and_a_disk_that_outlives_the_trial(tmp_path):
    write(
        tmp_path,
        "#!/bin/sh\r\necho boots $(wc -l </data/boots) for $VBENCH_MEASURE\r\n",
        "count.sh",
    )
    text = """
[run]
iterations = 2
warmup = 0
measure = "1s"
[guests.vm]
memory = "192MiB"
disks.kept = { size = "16MiB", mount = "/data", keep = true }
disks.fresh = { size = "16MiB", mount = "/new" }
[workloads.app]
use = "command"
server = "vm"
files = "count.sh"
serve_setup = "echo >>/data/boots; test ! -e /new/seen; touch /new/seen"
serve = "sleep 1; touch /tmp/up; sleep 100"
ready = "test -e /tmp/up"
setup = "cp /tmp/up here"
run = "test -e here; sleep $VBENCH_SECONDS; ./count.sh"
metrics.boots = { pattern = 'boots (.) for 1', better = "higher" }
"""
    vbench("run", write(tmp_path, text), "--out", tmp_path / "out")
    assert [
        float(row["value"]) for row in samples(tmp_path / "out", metric="boots", machine="all")
    ] == [1, 2]


def test_a_server_that_dies_before_it_is_ready_says_why(tmp_path):
    text = '[workloads.app]\nuse = "command"\nserver = "hv"\nserve = "echo no licence; exit 1"\nready = "false"\nrun = "true"\nmeasure = "completion"\n'
    done = vbench(
        "run",
        write(tmp_path, text),
        "--tune-host",
        "--set",
        "run.iterations=1",
        "--out",
        tmp_path / "out",
        status=1,
    )
    assert "readiness test of app on hv failed" in done.stdout and "no licence" in done.stdout


def test_two_shards_hold_the_trials_of_one_run(tmp_path):
    scenario = write(tmp_path, ON_THE_HOST)
    whole, first, second, merged, other = (tmp_path / name for name in "abcde")
    vbench("run", scenario, "--seed", 7, "--out", whole)
    vbench("run", scenario, "--seed", 7, "--shard", "1/2", "--out", first)
    assert vbench(
        "run", scenario, "--seed", 7, "--shard", "2/2", "--out", second, "--detach"
    ).stdout.strip() == str(second)
    assert "running" in vbench("status", second).stdout
    wait_until(lambda: "running" not in vbench("status", second, status=None).stdout)
    assert re.search(r"done +6", vbench("status", second).stdout)
    vbench("report", second, first, "--out", merged)

    def trials(out):
        return [
            (w["iteration"], w["variant"], w["window"], w["valid"], (out / w["raw"]).is_dir())
            for w in windows(out)
        ]

    assert trials(merged) == trials(whole) and len(trials(whole)) == 15
    flags = [set(info(out)["flags"]) - {"busy"} for out in (first, merged)]
    assert (flags, info(merged)["status"]) == ([{"partial"}, set()], "done")
    vbench("run", scenario, "--seed", 8, "--shard", "2/2", "--out", other)
    for pair, cause in (
        ((first, other), "the seed differs"),
        ((first, first), "both shard 1"),
        ((first, whole), "not a shard"),
    ):
        assert cause in vbench("report", *pair, "--out", tmp_path / "f", status=2).stderr
    adaptive = ["--set", "run.iterations={min = 5, max = 9}", "--seed", 1]
    assert "when to stop" in vbench("run", scenario, *adaptive, "--shard", "1/2", status=2).stderr
    assert "one seed" in vbench("run", scenario, "--shard", "1/2", status=2).stderr


@pytest.mark.full
def test_a_search_is_resumed_and_finds_the_one_that_helps(tmp_path):
    out = tmp_path / "out"
    with start_vbench("tune", write(tmp_path, SEARCH), "--out", out) as process:
        wait_until(lambda: len(windows(out)) >= 3)
        process.send_signal(signal.SIGINT)
        assert process.wait() == 130
    before = windows(out)
    assert "The best combination is useful," in vbench("resume", out).stdout
    assert windows(out)[: len(before)] == before and len(windows(out)) <= 20
    found = info(out)["search"]
    assert [(one["tuning"], one["share"]) for one in found["kept"]] == [("useful", 1)]
    assert found["change"][0] == pytest.approx(0.5, abs=0.03) and list(found["dropped"]) == [
        "useless"
    ]
    assert {row["variant"] for row in samples(out)} == {"default", "winner"}
    assert "share of the gain" in (out / "report.html").read_text()
    vbench("export", out, "winner")
    assert (
        "vm.swappiness=90" in (out / "export/winner/tuned/vbench-winner-vm/tuned.conf").read_text()
    )


@pytest.mark.full
def test_the_exported_xml_boots(tmp_path):
    out = tmp_path / "out"
    text = (
        MINIMAL
        + '[variants.plain]\n[variants.fast]\ntune.iothread = { aio = "native" }\ntune.pin = { vcpus = 0 }\ntune.renice = { nice = 5 }\n'
    )
    vbench("run", write(tmp_path, text), *BRIEF, "--out", out)
    assert "not expressed: vm-0: " in vbench("export", out, "fast", "--format", "libvirt").stdout
    diff = (out / "export/fast/libvirt/vm-0.diff").read_text()
    assert '+    <vcpupin vcpu="0" cpuset="0"/>' in diff and 'io="native"' in diff
    with (tmp_path / "vm-0.test.raw").open("wb") as disk:
        disk.truncate(1 << 24)
    xml = (
        (out / "export/fast/libvirt/vm-0.xml")
        .read_text()
        .replace("/var/lib/libvirt/images", str(tmp_path))
    )
    with Testbed(Site(), ["hv"], print) as testbed:
        testbed.reserve("a test")
        host = testbed.hosts["hv"]
        uri = find_or_start(host).uri
        host.run(*virsh(uri, "create", str(write(tmp_path, xml, "domain.xml"))))
        try:
            live = etree.fromstring(host.run(*virsh(uri, "dumpxml", "vbench-vm-0")).stdout)
            root = f"/proc/{host.find_processes(['-uuid', live.findtext('uuid')])[0]}/root"
            guest = host.link.attach("vm-0", root + live.find("devices/channel/source").get("path"))
            assert guest.heard.wait(120) and guest.call(calls.machine.describe)["kernel"]
        finally:
            host.run(*virsh(uri, "destroy", "vbench-vm-0"))


@pytest.mark.full
def test_two_qemus_in_one_run(tmp_path):
    usr = Path(vbench("image", "build", "lab").stdout.strip()) / "tree/usr"
    libraries = usr / "lib/x86_64-linux-gnu"
    qemu = write(
        tmp_path,
        # It would look among this machine's modules too, and abort at those.
        '#!/bin/sh\n[ "$INSIDE" ] || INSIDE=1 exec unshare --mount "$0" "$@"\n'
        f"mount --bind {libraries}/qemu /usr/lib/x86_64-linux-gnu/qemu\n"
        f"exec {libraries}/ld-linux-x86-64.so.2 --library-path {libraries}"
        f' {usr}/bin/qemu-system-x86_64 -L {usr}/share/qemu -L {usr}/share/seabios "$@"\n',
        "qemu",
    )
    qemu.chmod(0o755)
    versions = [
        subprocess.check_output([q, "--version"], text=True).split()[3]
        for q in ("qemu-system-x86_64", qemu)
    ]
    site = write(tmp_path, f'hosts.hv.stacks.new.qemu = "{qemu}"', "site.toml")
    text = MINIMAL + '[variants.old]\n[variants.new]\nset."hosts.hv.stack" = "new"\n'
    vbench("run", write(tmp_path, text), "--site", site, *BRIEF, "--out", tmp_path / "out")
    report = (tmp_path / "out/report.html").read_text()
    assert (
        f"old ran on QEMU {versions[0]}." in report and f"new ran on QEMU {versions[1]}." in report
    )


@pytest.mark.full
@pytest.mark.parametrize(
    "login", ["", 'user = "cloud-user"\nidentity = "key"\n'], ids=["root", "user"]
)
def test_an_image_that_vbench_did_not_make_runs_fio_and_is_unchanged(tmp_path, own_disk, login):
    def state():
        return hashlib.sha256(own_disk.read_bytes()).digest(), own_disk.stat().st_ctime_ns

    before = state()
    text = f'[images.mine]\ndisk = "{own_disk.name}"\n{login}' + MINIMAL.replace(
        '"256MiB"', '"1GiB"\nimage = "mine"\nfirmware = "uefi"\nboot_timeout = "6min"'
    )
    vbench("run", write(own_disk.parent, text), *BRIEF, "--out", tmp_path)
    assert samples(tmp_path, metric="iops", machine="vm-0", valid="true")
    assert state() == before


@pytest.mark.full
def test_a_guest_has_the_machine_cpu_filesystem_and_patch_that_were_asked_for(tmp_path):
    text = """
[guests.vm]
memory = "256MiB"
machine = "q35"
disks.data = { size = "320MiB", mount = "/data", filesystem = "xfs" }
[workloads.look]
use = "command"
measure = "completion"
run = '''
grep -q Q35 /sys/class/dmi/id/product_name
grep -q '/data xfs' /proc/mounts
echo hpet $(grep -c hpet /sys/devices/system/clocksource/*/available_clocksource)
echo nehalem $(grep -c Nehalem /proc/cpuinfo)
'''
metrics.hpet = { pattern = 'hpet (.)', better = "lower" }
metrics.nehalem = { pattern = 'nehalem (.)', better = "higher" }
[variants.plain]
[variants.changed]
tune.domain-xml.xml = '<clock><timer name="hpet" present="no"/></clock>'
tune.cpu.model = "Nehalem"
"""
    out = tmp_path / "out"
    vbench(
        "run",
        write(tmp_path, text),
        "--tune-host",
        *BRIEF[:2],
        "--set",
        "run.warmup=0",
        "--out",
        out,
    )
    for metric, values in (("hpet", [1, 0]), ("nehalem", [0, 1])):
        assert [float(r["value"]) for r in samples(out, metric=metric, machine="all")] == values


@pytest.mark.full
def test_a_search_takes_the_best_value_that_keeps_to_its_limit(tmp_path):
    text = SEARCH.partition("[search]")[0].replace(
        "-n 1)'", "-n 1); echo heat $(cat /proc/sys/vm/swappiness)'"
    )
    text += """
metrics.heat = { pattern = 'heat (.*)', better = "lower" }
[search]
trials = 24
limits = [{ metric = "heat", value = { max = 95 } }]
[search.tunings.sysctl]
on = "vm"
ranges.values = [{ "vm.swappiness" = 70 }, { "vm.swappiness" = 90 }, { "vm.swappiness" = 120 }]
"""
    vbench("tune", write(tmp_path, text), "--out", tmp_path / "out")
    found = info(tmp_path / "out")["search"]
    assert found["confirmed"] and found["change"][0] == pytest.approx(0.5, abs=0.03)
    assert found["kept"][0]["params"]["values"] == {"vm.swappiness": 90}
