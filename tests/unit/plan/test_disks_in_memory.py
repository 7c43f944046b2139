"""A test disk that RAM would answer for is refused, unless somebody has asked for that."""

import os
import shutil
import subprocess
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import Mock

import pytest

from tests.helpers import MINIMAL, machine, plan, trial, vbench, write
from vbench.analysis.summary import summarise
from vbench.api import DiskFile, InputError, StorageContext
from vbench.engine.hosts.disk_state import DiskState, refuse_unplanned_memory
from vbench.model.facts import Device, Probe
from vbench.model.results.run import Run, WindowRecord, samples_of
from vbench.model.settings.knob import Reading
from vbench.scenario.site import Site, SiteHost
from vbench.scenario.source import Source
from vbench.testbed.facts import filesystems
from vbench.testbed.testbed import Testbed
from vbench_plugins.storage.loop import as_device
from vbench_plugins.storage.named import uncache_zvol

EXT4, TMPFS = "ef53 4096 52428800 26214400 ext2/ext3", "1021994 4096 9262144 9262144 tmpfs"
ZFS, OVERLAY = "2fc12fc1 131072 819200 819200 zfs", "794c7630 4096 262144 262144 overlayfs"
GRANTED = Site(default=SiteHost(tune=True))


def answering(answers):
    """A probe. Each key is a program's name and one of its arguments, or a file's path."""

    def probe(knob, value=None):
        words = knob.spec.get("read") or knob.spec.get("paths") or [""]
        for key, text in answers.items():
            if key.split()[0] == words[0] and key.split()[-1] in words:
                return Probe([Reading("", None, text)])
        return Probe(known=False)

    return probe


def site_of(disk):
    return Site.parse(Source.parse(Path("site.toml"), f"hosts.hv.disks.test = {{ {disk} }}"))


def planned(answers, disk=None, text=MINIMAL, sets=(), **facts):
    devices = {"/dev/x": Device(1 << 40, 512, "", "", "")}
    known = machine(probe=answering(answers), devices=devices, spare_folders=["/home/a"], **facts)
    return plan(text, sets=sets, facts=known, site=disk and site_of(disk))


def refusals(made):
    return [obstacle.error.message for obstacle in made.obstacles]


def marks(made):
    return {(one.variant, one.workload, one.kind) for one in made.as_info().shortcuts}


IN_DIR, ON_DEVICE = 'dir = "/srv"', 'path = "/dev/x"'
MOUNTED = "Filesystem 1024-blocks Used Available Capacity Mounted on\n{} 9 1 8 12% /"
CASES = {
    "tmpfs is memory": (IN_DIR, {"stat /srv": TMPFS}),
    "ZFS answers from its cache": (IN_DIR, {"stat /srv": ZFS, "zfs /srv": "all"}),
    "zram1 is memory": (
        IN_DIR,
        {"stat /srv": EXT4, "df /srv": MOUNTED.format("/dev/zram1"), "lsblk /dev/zram1": "zram1"},
    ),
    "it is in /srv, and tmpfs": (
        IN_DIR,
        {
            "stat /srv": OVERLAY,
            "df /srv": MOUNTED.format("overlay"),
            "/proc/mounts": "overlay / overlay rw,lowerdir=/a,upperdir=/run/rw,workdir=/w 0 0",
            "stat /run/rw": TMPFS,
        },
    ),
    "ram0 is memory": (ON_DEVICE, {"lsblk /dev/x": "dm-0\nram0"}),
    "loop3 goes through": (ON_DEVICE, {"lsblk /dev/x": "loop3", "/sys/block/loop3/loop/dio": "0"}),
    "primarycache=metadata": (
        ON_DEVICE,
        {"lsblk /dev/x": "zd16", "sh zd16": "tank/v", "zfs tank/v": "all"},
    ),
    "30 of 40 sampled blocks": (ON_DEVICE, {"sh /dev/x": "4000\n" * 10 + "0\n" * 30}),
}


@pytest.mark.parametrize("cause", CASES)
def test_it_is_refused_even_in_a_rehearsal(cause):
    disk, answers = CASES[cause]
    (refusal,) = refusals(planned(answers, disk, accelerated=False))
    assert "`test` on hv would not measure storage" in refusal and cause in refusal


@pytest.mark.parametrize(
    ("disk", "answers"),
    [
        (
            IN_DIR,
            {"stat /srv": EXT4, "df /srv": MOUNTED.format("/dev/sda"), "lsblk /dev/sda": "sda"},
        ),
        (IN_DIR, {"stat /srv": ZFS, "zfs /srv": "metadata"}),
        (ON_DEVICE, {"lsblk /dev/x": "zd16", "sh zd16": "tank/v", "zfs tank/v": "none"}),
        (ON_DEVICE, {"sh /dev/x": "4000\n" * 38 + "0\n" * 2}),
        (f"{ON_DEVICE}, destroy_data = true", {"sh /dev/x": "0\n" * 40}),
        (None, {"stat /var/tmp": TMPFS, "stat /home/a": EXT4}),
    ],
)
def test_storage_is_neither_refused_nor_marked(disk, answers):
    made = planned(answers, disk)
    assert (refusals(made), marks(made), made.flags) == ([], set(), [])


@pytest.mark.parametrize(
    ("disk", "sets"),
    [
        (f"{IN_DIR}, allow_ram = true", []),
        (IN_DIR, ["run.allow_ram=true"]),
        (IN_DIR, ["guests.vm.disks.test.cache=writeback"]),
    ],
)
def test_whoever_asks_for_it_is_reminded_in_the_answer(disk, sets):
    made = planned({"stat /srv": TMPFS}, disk, sets=sets)
    assert not made.obstacles and made.flags == ["in-memory"]
    assert "since it is in /srv, and tmpfs is memory" in made.variants[0].notes[0]
    sample = {"workload": "io", "case": "", "machine": "all", "metric": "iops", "value": 9.0}
    samples = [sample | {"unit": "1/s", "better": "higher"}]
    windows = [WindowRecord("default", n, "io", {}, True, samples=samples) for n in (1, 2)]
    (answer,) = summarise(Run(made.as_info(), windows, samples_of(windows))).answers
    assert answer.lines[-1] == "default measures the host's RAM as well as its storage."


def test_the_demo_runs_where_all_is_ram_and_says_so_but_a_real_run_does_not():
    everywhere = {"stat /var/tmp": TMPFS, "stat /home/a": TMPFS}
    demo = planned(everywhere, text="proxmox-qd1")
    assert not demo.obstacles and "in-memory" in demo.flags
    assert marks(demo) == {(one.variant, "qd1", "ram") for one in demo.trials}
    assert "/var/tmp, and tmpfs is memory" in refusals(planned(everywhere))[0]


def test_a_disk_that_no_workload_uses_may_be_anywhere():
    made = planned(
        {"stat /srv": TMPFS}, IN_DIR, sets=["workloads.io.use=qperf", "workloads.io.server=vm"]
    )
    assert (refusals(made), made.flags) == ([], [])


def test_a_volume_that_turns_out_to_be_in_ram_is_refused():
    disks = SimpleNamespace(in_memory={("hv", "test"): "it is a RAM disk"})
    with pytest.raises(InputError, match="would not measure storage: it is a RAM disk"):
        refuse_unplanned_memory(planned({}, 'pool = "p"').trials[0], disks)
    allowed = planned({}, 'pool = "p", allow_ram = true')
    refuse_unplanned_memory(allowed.trials[0], disks)
    assert allowed.flags == ["in-memory"]


@pytest.mark.parametrize("allow_ram", [False, True])
def test_zfs_keeps_none_of_a_test_volume_s_data_in_its_cache(allow_ram):
    host = Mock()
    uncache_zvol(
        "/dev/zvol/rpool/data/vm-9-disk-0", StorageContext(host, 1, 0, allow_ram=allow_ram)
    )
    wanted = "zfs set primarycache=metadata secondarycache=none rpool/data/vm-9-disk-0"
    assert [" ".join(call.args) for call in host.run.mock_calls] == ([] if allow_ram else [wanted])


def test_all_the_scratch_files_together_must_have_room():
    sets = ["guests.vm.disks.test.size=40GiB"]
    assert not refusals(planned({"stat /var/tmp": EXT4}, sets=[*sets, "guests.vm.count=2"]))
    assert refusals(planned({"stat /var/tmp": EXT4}, sets=[*sets, "guests.vm.count=3"])) == [
        "the test disks need 120 GiB in /var/tmp on hv, which has 100 GiB free"
    ]


def test_plan_refuses_70_tib_on_this_machine(tmp_path):
    done = vbench("plan", write(tmp_path, MINIMAL.replace("16MiB", "70TiB")), status=2)
    assert "the test disks need 70 TiB in" in done.stderr


@pytest.fixture
def here():
    with Testbed(Site(), ["hv"], print) as testbed:
        yield testbed


def test_a_real_tmpfs_is_known_and_passed_over(here):
    host = here.hosts["hv"]
    assert filesystems.filesystem_of(host, "/dev/shm").in_memory == "tmpfs is memory"
    chosen = filesystems.scratch_folder(host.facts.probe, "/dev/shm", ["/nowhere", "/usr"])
    assert chosen == "/usr"


@pytest.mark.skipif(not shutil.which("busybox"), reason="it needs BusyBox")
def test_busybox_s_stat_tells_it_too():
    def probe(knob, value=None):
        said = subprocess.run(["busybox", *knob.spec["read"]], capture_output=True, text=True)
        return Probe([Reading("", None, said.stdout.strip())])

    assert filesystems.filesystem_at(probe, "/dev/shm").in_memory == "tmpfs is memory"


@pytest.fixture
def image(tmp_path):
    """Its first half has data."""
    if os.geteuid() or not os.path.exists("/dev/loop-control"):
        pytest.skip("it needs loop devices")
    path = tmp_path / "image"
    path.write_bytes(os.urandom(1 << 20) + bytes(1 << 20))
    return str(path)


def test_a_real_device_s_cache_and_blank_blocks_are_found(here, image):
    read = here.facts["hv"].probe
    device = subprocess.check_output(["losetup", "--find", "--show", image], text=True).strip()
    try:
        assert "goes through the page cache" in filesystems.device_in_memory(read, device)
        assert filesystems.unwritten_blocks(read, device, 1 << 20) == ""
        assert filesystems.unwritten_blocks(read, device, 2 << 20).startswith("20 of 40")
    finally:
        subprocess.run(["losetup", "--detach", device], check=True)


def test_a_file_for_xen_becomes_a_device_with_direct_io_for_one_trial(here, image, tmp_path):
    host = here.hosts["hv"]
    if filesystems.filesystem_of(host, image).in_memory:
        pytest.skip("the tests' files are in RAM")
    here.reserve("a test")
    device = as_device(host, DiskFile(image), f"{tmp_path}/link")
    listing = ["losetup", "--noheadings", "--output", "NAME,DIO", "--associated", image]
    assert host.run(*listing).stdout.split() == [os.readlink(device.path), "1"]
    host.unwind("trial")
    assert not host.run(*listing).stdout


def patched(tuning, text=MINIMAL, **options):
    return plan(f"{text}[variants.a]\n[variants.b]\n{tuning}\n", site=GRANTED, **options)


def xml(keys):
    return f"tune.domain-xml = {{ {keys} }}"


UNSAFE = {("b", "io", "ram"), ("b", "io", "durability")}
DRIVER = "devices/disk[target/@dev='sda']/driver"


@pytest.mark.parametrize(
    ("tuning", "expected"),
    [
        (xml(f"""at = "{DRIVER}", xml = '<driver cache="unsafe"/>'"""), UNSAFE),
        (xml("""at = "//driver[@cache='none']", xml = '<driver cache="unsafe"/>'"""), UNSAFE),
        (xml(f'remove = "{DRIVER}"'), {("b", "io", "ram")}),
        (xml(f"""at = "{DRIVER}", xml = '<driver cache="directsync"/>'"""), set()),
    ],
)
def test_a_cache_mode_in_a_patch_counts_as_any_other(tuning, expected):
    made = patched(tuning)
    assert marks(made) == expected
    disks = Mock()
    DiskState(disks, Mock()).before_window(trial(made, "b"))
    assert disks.evict.called == bool(expected)


def test_so_does_one_in_an_option_of_qm():
    text = f'[hosts.hv]\nhypervisor = "proxmox"\n{MINIMAL}'
    assert marks(patched('tune.qm-options.options.scsi0 = "ssd=1,cache=unsafe"', text)) == UNSAFE


def test_and_one_on_the_root_of_your_own_image(tmp_path):
    (tmp_path / "own.raw").write_bytes(bytes(1 << 20))
    text = """
    images.own.disk = "own.raw"
    guests.vm.image = "own"
    workloads.io = { use = "command", run = "true", measure = "completion" }
    """
    tuning = xml("""at = "devices/disk/driver", xml = '<driver cache="unsafe"/>'""")
    assert marks(patched(tuning, text, folder=tmp_path)) == {("b", "io", "durability")}


@pytest.mark.parametrize("spare", ["", 'mount = "/data", '])
def test_an_unsafe_disk_marks_only_the_workloads_that_may_use_it(spare):
    text = f"""
    guests.vm.disks = {{ test = {{}}, test2 = {{ {spare}cache = "unsafe" }} }}
    workloads.io = {{ use = "fio", disk = "test" }}
    workloads.memory = {{ use = "stream" }}
    workloads.own = {{ use = "command", run = "true", measure = "completion" }}
    """
    assert {workload for _, workload, _ in marks(plan(text))} == {"own"}
