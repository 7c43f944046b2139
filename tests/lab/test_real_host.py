"""logind, AppArmor, btrfs, the fair server and a running VM, as Debian 13 has them."""

import contextlib
import json
import shlex
import subprocess
import tomllib

import pytest

from tests.helpers import ROOT, plan, trial, vbench, wait_until, write
from tests.lab.conftest import running_lab
from vbench.api import Caveat, Value, parse_cpu_list
from vbench.image.user_namespaces import INSTALL, profile_for
from vbench.scenario.site import Site
from vbench.testbed.testbed import Testbed
from vbench.testbed.transport import calls

pytestmark = pytest.mark.full
PACKAGES = ["btrfs-progs", "dbus-user-session", "e2fsprogs", "libpam-systemd"]
SCENARIO = f"[hosts.hv]\nlab_packages = {json.dumps(PACKAGES)}\n[guests.vm]\n[workloads.stream]\n"
# The lab boots without logind and without sessions.
WITH_SESSIONS = """set -e
useradd --create-home --password '*' ada
cp -r /root/.ssh /home/ada && chown -R ada /home/ada
printf '[Login]\\nKillUserProcesses=yes\\nKillExcludeUsers=nobody\\nUserStopDelaySec=0\\n' >/etc/systemd/logind.conf
systemctl unmask systemd-logind && systemctl start systemd-logind systemd-user-sessions
sed -i 's/UsePAM no/UsePAM yes/' /etc/ssh/sshd_config.d/lab.conf && systemctl restart ssh
"""
DETACH = """
import os, sys
from vbench.cli.logout import outlive_logout
if sys.argv[1] != "plain":
    outlive_logout()
if pid := os.fork():
    sys.exit(print(pid))
os.setsid()
os.closerange(0, 3)
os.execvp("sleep", ["sleep", "900"])
"""


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    with running_lab(write(tmp_path_factory.mktemp("lab"), SCENARIO)) as running:
        running.ssh(WITH_SESSIONS)
        yield running


@contextlib.contextmanager
def reserved(lab):
    said = []
    with Testbed(Site.read(lab.site), ["hv"], said.append) as testbed:
        testbed.reserve("a test")
        assert not [line for line in said if line.startswith("hv may suspend")]
        yield testbed.hosts["hv"]


def test_a_host_can_t_suspend_while_it_is_held(lab):
    with reserved(lab):
        assert "A benchmark is running" in lab.ssh("systemd-inhibit --list | cat")
    wait_until(lambda: "vbench" not in lab.ssh("systemd-inhibit --list | cat"), 30)


def test_a_detached_process_outlives_its_login(lab):
    for name in ("process.py", "model/errors.py", "cli/logout.py"):
        path = f"/opt/vbench/{name}"
        lab.ssh(
            f"mkdir -p $(dirname {path}); cat >{path}", input=(ROOT / "vbench" / name).read_text()
        )

    def detach(user, how):
        command = f"cd /opt && python3 -c {shlex.quote(DETACH)} {how}"
        argv = ["ssh", "-F", lab.config, "-l", user, "lab-hv", command]
        return subprocess.run(argv, capture_output=True, text=True, timeout=200)

    def is_alive(done):
        assert done.returncode == 0, done.stderr
        return "sleep" in lab.ssh(f"cat /proc/{done.stdout.strip()}/cmdline", check=False)

    assert "would end the run when you log out" in detach("ada", "scope").stderr
    lab.ssh("loginctl enable-linger ada")
    for user in ("root", "ada"):
        kept, plain = detach(user, "scope"), detach(user, "plain")
        wait_until(lambda plain=plain: not is_alive(plain), 60)
        assert is_alive(kept)


def test_apparmor_gives_the_profile_to_vbench_s_children_alone(lab):
    folder = '/opt/a b*"{é/bin'
    name, text = profile_for(folder)
    lab.ssh(shlex.join(["sh", "-c", INSTALL, f"/etc/apparmor.d/{name}"]), input=text)
    script = "#!/bin/sh\nunshare --map-root-user --mount cat /proc/self/attr/current\n"
    for program, profile in (("vbench", f"{name} (unconfined)"), ("other", "unconfined")):
        path = shlex.quote(f"{folder}/{program}")
        lab.ssh(f"mkdir -p {shlex.quote(folder)}; cat >{path}; chmod 755 {path}", input=script)
        assert lab.ssh(f"runuser -u ada {path}").strip() == profile


def test_a_test_file_on_btrfs_is_written_in_place(lab):
    lab.ssh(
        "truncate -s 256M /var/tmp/btrfs && mkfs.btrfs -q /var/tmp/btrfs"
        " && mount /var/tmp/btrfs /mnt && mkdir /mnt/packed && chattr +c /mnt/packed"
    )
    files = {"/mnt/raw": "raw", "/mnt/packed/raw": "raw", "/mnt/qcow2": "qcow2"}
    with reserved(lab) as host:
        for path, kind in files.items():
            host.agent.call(calls.files.fill, path=path, size=4 << 20, image_format=kind)
    assert lab.ssh(f"lsattr {' '.join(files)}").replace("-", "").split()[::2] == ["C"] * 3


def test_the_fair_server_is_turned_off_and_on_again(lab):
    """The lab's other CPUs come online late, and this kernel then gives them no server."""
    text = (
        "[guests.vm]\n[workloads.cyclictest]\n[tune]\npin.vcpus = '0'\nfifo = {}\nunthrottle = {}"
    )
    with reserved(lab) as host:
        made = plan(text + "\n[variants.rt]", facts=host.facts, site=Site().with_tuning())
        made.refuse_obstacles()
        settings = [one for one in trial(made, "rt").settings if one.on == "hv"]
        (caveat,) = (one for one in settings if isinstance(one, Caveat))
        seen = [host.read(caveat.knob)[0].observed]
        for one in (one for one in settings if isinstance(one, Value)):
            terms = {"name": one.name, "knob": one.knob.spec, "value": one.value}
            host.agent.call(calls.settings.apply, scope="trial", **terms)
        seen.append(host.read(caveat.knob)[0].observed)
        host.unwind("trial")
        seen.append(host.read(caveat.knob)[0].observed)
    assert seen == ["50000000", "0", "50000000"]


PINNED = """<domain type='kvm'><name>db</name><memory unit='MiB'>256</memory><vcpu>1</vcpu>
<cputune><vcpupin vcpu='0' cpuset='2'/></cputune><os><type>hvm</type></os></domain>"""


def test_the_copy_of_a_running_vm_keeps_off_its_cpu(lab, tmp_path):
    site = ["--site", lab.site_with(tmp_path)]
    lab.ssh("cat >/root/db.xml && virsh define /root/db.xml", input=PINNED)
    early = write(tmp_path, vbench("init", "--from", "db", *site).stdout)
    lab.ssh("virsh start db --paused")
    try:
        pin = tomllib.loads(vbench("init", "--from", "db", *site).stdout)["tune"]["pin"]
        done = vbench("plan", early, *site, status=None)
    finally:
        lab.ssh("virsh destroy db; virsh undefine db")
    assert 2 not in {*pin["each_vcpu"], *parse_cpu_list(pin["rest"])}
    assert "CPU 2, as the running db is" in " ".join((done.stdout + done.stderr).split())
