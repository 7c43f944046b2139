"""What `make setup` asks of each system's package manager. The managers here only print."""

import os
import re
import subprocess
import tomllib

import pytest

from tests.helpers import ROOT, appliance_libraries, write
from vbench.image import debian
from vbench.image.bundled import WHEELS

NOTHING_INSTALLED = {"dpkg-query": "exit 1", "rpm": "exit 1", "sudo": '"$@"'}
MANAGERS = {"apt-get": 'echo apt-get "$@"', "dnf": 'echo dnf "$@"'}
ROCKY = 'ID="rocky"\nID_LIKE="rhel centos fedora"\n'


def set_up(tmp_path, release, *arguments, **programs):
    for program, body in {**NOTHING_INSTALLED, **MANAGERS, **programs}.items():
        write(tmp_path, f"#!/bin/sh\n{body}\n", program).chmod(0o755)
    script = (ROOT / "tools/install-packages.sh").read_text()
    script = script.replace("/etc/os-release", str(write(tmp_path, release, "os-release")))
    return subprocess.run(
        ["sh", write(tmp_path, script, "script"), *arguments],
        env={"PATH": f"{tmp_path}:{os.environ['PATH']}"},
        text=True,
        capture_output=True,
    )


def installation(done):
    (line,) = re.findall(r"^(?:apt-get|dnf) install .*", done.stdout, re.MULTILINE)
    return set(line.split())


@pytest.mark.parametrize(
    ("release", "wanted", "unwanted"),
    [
        ("ID=debian", "apt-get --no-remove libvirt-dev linux-perf", "debootstrap"),
        ("ID=ubuntu\nID_LIKE=debian", "apt-get debootstrap linux-tools-generic", "linux-perf"),
        ('ID=linuxmint\nID_LIKE="ubuntu debian"', "apt-get linux-tools-generic", "linux-perf"),
        ("ID=fedora", "dnf libvirt-devel python3-devel qemu-kvm", "libvirt-dev --allowerasing"),
        ('ID="rhel"\nID_LIKE="fedora"', "dnf python3.12 python3.12-devel", "python3-devel"),
        (ROCKY, "dnf python3.12-devel debian-keyring", "python3-devel"),
    ],
)
def test_each_system_gets_its_own_packages(tmp_path, release, wanted, unwanted):
    words = installation(set_up(tmp_path, release, "full"))
    assert set(wanted.split()) <= words
    assert not set(unwanted.split()) & words


@pytest.mark.parametrize("release", ["ID=debian", "ID=fedora"])
def test_only_the_tests_put_fio_on_the_machine(tmp_path, release):
    assert "fio" in installation(set_up(tmp_path, release, "test"))
    assert "fio" not in installation(set_up(tmp_path, release))


def test_a_proxmox_node_keeps_its_own_qemu(tmp_path):
    words = installation(set_up(tmp_path, "ID=debian", "full", pveversion=""))
    assert {"--no-remove", "python3-venv"} <= words
    assert not re.search("qemu|libvirt-daemon|ovmf", " ".join(words))


def test_nothing_is_asked_for_twice(tmp_path):
    done = set_up(tmp_path, "ID=fedora", rpm="")
    assert (done.returncode, done.stdout) == (0, "")


def test_rhel_is_told_which_repositories_it_lacks(tmp_path):
    done = set_up(tmp_path, ROCKY, dnf="exit 1")
    assert done.returncode == 1
    assert "CRB" in done.stderr and "EPEL" in done.stderr


def test_another_system_is_told_what_is_missing(tmp_path):
    done = set_up(tmp_path, "ID=arch", **{"pkg-config": "exit 1"})
    assert done.returncode == 1 and not done.stdout
    assert "libvirt's headers" in done.stderr


def test_without_a_debian_mirror_in_apt_debootstrap_s_is_used(tmp_path, monkeypatch):
    script = '#!/bin/sh\nDEF_MIRROR="http://mirror.example/debian"\n'
    write(tmp_path, script, "debootstrap").chmod(0o755)
    write(tmp_path, "#!/bin/sh\n", "apt-get").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.delenv("VBENCH_DEBIAN_MIRROR", raising=False)
    assert debian.mirror() == "http://mirror.example/debian"


def test_the_appliance_has_every_library_that_debian_packages():
    needs = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    names = {re.match(r"[\w-]+", need)[0] for need in needs} - set(WHEELS)
    in_debian = {
        "python-dateutil": "dateutil",
        "libvirt-python": "libvirt",
        "markdown-it-py": "markdown-it",
    }
    assert set(appliance_libraries()) == {f"python3-{in_debian.get(name, name)}" for name in names}
