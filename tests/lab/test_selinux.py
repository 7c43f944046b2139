"""Lab hosts that enforce SELinux, under the system's libvirt."""

import pytest

from tests.helpers import BRIEF, info, samples, vbench, windows, write
from tests.lab.conftest import running_lab, steadied

pytestmark = pytest.mark.full
HOSTS = ("hv", "storage")
LOG = "/var/log/audit/audit.log"
DEMO = ["run", "proxmox-qd1", "--set", "run.iterations=1", "--set", 'sweep.bs.values=["4k"]']
GUEST = """
[guests.vm]
memory = "256MiB"
boot_timeout = "5min"
disks.test.size = "16MiB"
[workloads.fio]
on = "vm"
rw = "randwrite"
"""
PLACES = """
[networks.lan]
[workloads.net]
use = "qperf"
on = "vm"
server = "hv"
[variants.folder]
set."guests.vm.disks.test.from" = "folder"
[variants.ext4]
set."guests.vm.disks.test.from" = "device"
set."guests.vm.disks.test.backend" = "ext4"
[variants.huge]
tune.hugepages = { on = "vm" }
tune.memory = { on = "vm", locked = true }
"""
SITE = """
tune = true
disks.folder.dir = "/srv"
disks.device = { path = "/dev/nvme0n1", destroy_data = true }
"""
ADD_USER = """set -e; id admin || useradd --create-home --password '*' admin
cp -r /root/.ssh /home/admin; chown -R admin /home/admin; restorecon -RF /home/admin
echo 'admin ALL=(ALL) NOPASSWD: ALL' >/etc/sudoers.d/admin"""


@pytest.fixture(scope="module")
def lab():
    settings = [
        "--set",
        "hosts.hv.lab_selinux=true",
        "--set",
        'hosts.hv.lab_packages=["e2fsprogs"]',
    ]
    with running_lab("proxmox-qd1", *settings) as running:
        yield steadied(running)


def denials(lab, host):
    """Those since the last call."""
    return lab.ssh(f"sleep 2; grep -aE 'avc: +denied|SELINUX_ERR' {LOG}; : >{LOG}", host)


@pytest.fixture(autouse=True)
def is_never_denied(lab):
    for host in HOSTS:
        denials(lab, host)
    yield
    for host in HOSTS:
        assert lab.ssh("getenforce", host) == "Enforcing\n"
        assert denials(lab, host) == ""


def test_the_policy_confines_libvirt_and_the_log_shows_it(lab):
    domain = """<domain type='kvm'><name>stray</name><memory unit='MiB'>64</memory>
        <os><type>hvm</type></os><devices><disk type='file'><source file='/srv/stray.img'/>
        <target dev='vda'/></disk></devices></domain>"""
    script = "truncate -s 1M /srv/stray.img; virsh create /dev/stdin 2>&1; rm /srv/stray.img"
    assert "Permission denied" in lab.ssh(script, input=domain)
    assert "stray.img" in denials(lab, "hv")


def test_the_demo_runs(lab, tmp_path):
    vbench(*DEMO, "--site", lab.site, "--out", tmp_path)
    assert all(window["valid"] for window in windows(tmp_path))
    ran = {variant["name"] for variant in info(tmp_path)["variants"] if not variant["skipped"]}
    assert {row["variant"] for row in samples(tmp_path, metric="iops")} == ran and len(ran) == 8
    host = info(tmp_path)["hosts"]["hv"]
    assert host["SELinux"] == "enforcing" and "the system's daemon" in host["libvirt"]


def test_the_demo_runs_as_a_user_with_sudo(lab, tmp_path):
    for host in HOSTS:
        lab.ssh(ADD_USER, host)
        denials(lab, host)
    before = lab.dump()
    text = lab.site.read_text().replace('ssh = "', 'sudo = true\nssh = "admin@')
    site = write(tmp_path, text.replace('"ssh_config"', f'"{lab.config}"'), "site.toml")
    out = tmp_path / "out"
    only = ["--only", "untuned", "--only", "pinned", "--only", "haltpoll"]
    vbench(*DEMO, *only, "--site", site, "--out", out)
    assert [window["valid"] for window in windows(out)] == [True] * 3
    assert "the system's daemon" in info(out)["hosts"]["hv"]["libvirt"]
    assert "USER_CMD" in lab.ssh(f"cat {LOG}")
    assert lab.dump() == before


@pytest.fixture
def without_the_system_s_daemon(lab):
    lab.ssh(f"{ADD_USER}; chmod 666 /dev/kvm; systemctl stop 'libvirtd*'")
    lab.ssh("rm -f /run/libvirt/libvirt-sock")
    yield
    lab.ssh("setsebool allow_execmem off; chmod 660 /dev/kvm; systemctl start libvirtd.socket")


@pytest.mark.parametrize("login", ["root", "admin"])
def test_a_private_daemon_needs_executable_memory(
    lab, without_the_system_s_daemon, tmp_path, login
):
    site = lab.site_with(tmp_path)
    site.write_text(site.read_text().replace('"lab-hv"', f'"{login}@lab-hv"'))
    run = ["run", write(tmp_path, GUEST), "--site", site, *BRIEF, "--out"]
    refused = vbench(*run, tmp_path / "refused", status=None)
    assert refused.returncode and "only the system's libvirt" in refused.stderr
    assert "execmem" in denials(lab, "hv")
    lab.ssh("setsebool allow_execmem on")
    vbench(*run, tmp_path / "out")
    assert "a private daemon" in info(tmp_path / "out")["hosts"]["hv"]["libvirt"]


def test_disks_in_other_places_a_network_and_huge_pages(lab, tmp_path):
    label = lab.ssh("ls -dZ /srv")
    scenario = write(tmp_path, GUEST + PLACES)
    arguments = ["--set", "guests.vm.nics.data.network=lan", "--out", tmp_path / "out"]
    vbench("run", scenario, "--site", lab.site_with(tmp_path, SITE), *BRIEF, *arguments)
    assert [window["valid"] for window in windows(tmp_path / "out")] == [True] * 6
    assert lab.ssh("ls -dZ /srv") == label


@pytest.mark.parametrize("action", ["backup", "snapshot"])
def test_an_action_s_files_are_labelled_too(lab, tmp_path, action):
    scenario = write(tmp_path, f'{GUEST}[{action}]\nafter = "2s"\n')
    longer = ["--set", "run.measure=15s", "--set", "guests.vm.disks.test.from=folder"]
    site = lab.site_with(tmp_path, SITE)
    vbench("run", scenario, "--site", site, *BRIEF, *longer, "--out", tmp_path / "out")
    assert samples(tmp_path / "out", metric=f"{action}_time", valid="true")
