"""Other people's guests, on a made-up /proc with each manager's real command line."""

import json
import os

import pytest

from tests.helpers import machine, plan
from vbench.agent.system import neighbours
from vbench.api import InputError

ID = "5530d2f97118" + "0" * 52
XL_LIST = """\
Name                                        ID   Mem VCPUs\tState\tTime(s)
Domain-0                                     0  2048     4     r-----     312.4
Xenstore                                     1    31     1     -b----       0.3
mail server                                  3  1024     2     -b----      20.1
windows                                      4  4096     2     --p---    1700.0
vbench-vm-0-0a1b2c                           9   256     1     r-----       3.0
"""


@pytest.fixture
def start(tmp_path, monkeypatch):
    for name in ("PROC", "XEN", "DOCKER"):
        (tmp_path / name).mkdir()
        monkeypatch.setattr(neighbours, name, str(tmp_path / name))

    def process(*argv, pid=None, parent=0):
        pid = pid or 10_000_000 + len(os.listdir(tmp_path / "PROC"))
        folder, name = tmp_path / f"PROC/{pid}", os.path.basename(argv[0])[:15]
        folder.mkdir()
        (folder / "cmdline").write_text("".join(word + "\0" for word in argv))
        (folder / "comm").write_text(name + "\n")
        (folder / "stat").write_text(f"{pid} ({name}) S {parent} 0")
        return pid

    return process


@pytest.mark.parametrize(
    ("argv", "name"),
    [
        (["/usr/bin/lxc-start", "-F", "-n", "101"], "101"),
        (["[lxc monitor] /var/lib/incus/containers web"], "web"),
        (["/usr/lib/libvirt/libvirt_lxc", "--name", "http1", "--console", "23"], "http1"),
        (["systemd-nspawn", "--quiet", "--boot", "--machine=build"], "build"),
        (["/usr/bin/conmon", "--api-version", "1", "-c", ID, "-u", ID, "-n", "db"], "db"),
        (["/usr/bin/containerd-shim-runc-v2", "-namespace", "k8s.io", "-id", ID], ID[:12]),
    ],
)
def test_a_container_is_a_guest(start, argv, name):
    start(*argv)
    assert neighbours.containers() == [name]
    assert neighbours.guests() == [f"the container {name}"]


def test_docker_s_own_name_is_used(start, tmp_path):
    start("/usr/bin/containerd-shim-runc-v2", "-namespace", "moby", "-id", ID)
    (tmp_path / "DOCKER" / ID).mkdir()
    (tmp_path / "DOCKER" / ID / "config.v2.json").write_text(json.dumps({"Name": "/registry"}))
    assert neighbours.containers() == ["registry"]


def test_idle_managers_our_own_guests_and_our_own_container_are_not(start):
    for daemon in ("dockerd", "containerd", "lxcfs", "lxc-monitord"):
        start(f"/usr/bin/{daemon}")
    start("less", "lxc-start", "-n", "1")
    start("/usr/bin/qemu-system-x86_64", "-name", "guest=vbench-vm-0-0a1b2c,debug-threads=on")
    start("/usr/bin/qemu-system-x86_64", "-S", "-machine", "none,accel=kvm:tcg")
    start("python3", pid=os.getpid(), parent=start("containerd-shim-runc-v2", "-id", ID))
    assert neighbours.guests() == []
    start("/usr/bin/kvm", "-id", "100", "-name", "theirs,debug-threads=on")
    assert neighbours.guests() == ["theirs"]


@pytest.fixture
def xl(start, tmp_path, monkeypatch):
    (tmp_path / "XEN/type").write_text("xen\n")
    (tmp_path / "XEN/uuid").write_text("00000000-0000-0000-0000-000000000000\n")
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")

    def install(script):
        (tmp_path / "xl").write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / "xl").chmod(0o755)

    return install


def test_xen_s_guests_need_no_qemu(start, xl, tmp_path):
    xl(f"cat <<END\n{XL_LIST}END")
    start("/usr/libexec/qemu-system-i386", "-xen-domid", "0", "-xen-attach", "-name", "dom0")
    start("/usr/libexec/qemu-system-i386", "-xen-domid", "4", "-name", "windows")
    assert sorted(neighbours.guests()) == ["mail server", "windows"]
    # Inside a guest, Xen's other guests are none of our business.
    (tmp_path / "XEN/uuid").write_text("ec2a1b00-0000-0000-0000-000000000000\n")
    assert neighbours.guests() == ["windows"]


def test_a_dom0_that_cannot_list_its_guests_has_some(xl):
    xl("echo cannot init xl context >&2; exit 1")
    (guest,) = neighbours.guests()
    assert "cannot init xl context" in guest


def test_a_guest_s_pins_are_found(start, tmp_path):
    def thread(folder, name, cpus):
        folder.mkdir(parents=True)
        (folder / "comm").write_text(name + "\n")
        (folder / "status").write_text(f"Name:\t{name}\nCpus_allowed_list:\t{cpus}\n")

    # The scheduler keeps off the CPUs from 4 on, which are isolated.
    thread(tmp_path / "PROC/1", "systemd", "0-3")
    guests = {"db": ["4", "5,13"], "loose": ["0-3"] * 2, "node": ["8-15"], "vbench-a-0a1b2c": ["6"]}
    for name, pins in guests.items():
        pid = start("/usr/bin/qemu-system-x86_64", "-name", f"guest={name},debug-threads=on")
        thread(tmp_path / f"PROC/{pid}/task/{pid}", "qemu-system-x86", "1")
        for number, cpus in enumerate(pins):
            thread(tmp_path / f"PROC/{pid}/task/{number}", f"CPU {number}/KVM", cpus)
    assert neighbours.pinned_cpus() == {"db": [4, 5, 13], "loose": [], "node": []}


@pytest.mark.parametrize("tables", ["[tune.pin]", '[cpus.a]\ncores.b = 2\n[tune.pin]\nvcpus = "a"'])
def test_derived_pins_keep_off_another_guest_s_cores(tables):
    text = f"[guests.vm]\nvcpus = 2\n[workloads.stream]\n{tables}"
    usual = plan(text).trials[0].guests["vm-0"].vcpu_pins()
    made = plan(text, facts=machine(pinned_by_others={min(usual): "db"}))
    made.refuse_obstacles()
    pins = made.trials[0].guests["vm-0"].pins
    assert min(usual) not in {cpu % 16 for cpus in pins.values() for cpu in cpus}


def test_a_pin_on_another_guest_s_cpu_is_refused():
    text = "[guests.vm]\nvcpus = 2\n[workloads.stream]\n[tune.pin]\neach_vcpu = [3, 4]"
    with pytest.raises(InputError, match="pinned to CPU 4, as the running db is"):
        plan(text, facts=machine(pinned_by_others={4: "db"})).refuse_obstacles()
