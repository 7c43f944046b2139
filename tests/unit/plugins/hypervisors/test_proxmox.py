"""Proxmox: what a VM is given, what is made and removed, and how a node is recognised."""

import os
import re
import shutil
import subprocess
from dataclasses import replace
from pathlib import Path

import pytest

from tests.helpers import (
    MINIMAL,
    builtin_plugins,
    machine,
    plan,
    trial,
    wait_until,
    write,
)
from vbench.api import Probe, Reading
from vbench.model.errors import InputError
from vbench.model.plugins.host import Completed
from vbench.model.plugins.hypervisor import stand_in_files
from vbench.model.spec.guest import GuestSpec
from vbench.scenario.site import Site
from vbench.testing import RecordedHost
from vbench_plugins.hypervisors.proxmox import Proxmox
from vbench_plugins.hypervisors.proxmox.driver import QmDriver
from vbench_plugins.hypervisors.proxmox.node import IDS
from vbench_plugins.hypervisors.qemu.threads import (
    ASK_FOR_IOTHREADS,
    pinning_script,
    thread_pattern,
)

TUNED = """\
[hosts.hv]
hypervisor = "proxmox"
[networks.lan]
[guests.my_vm]
vcpus = 4
memory = "8GiB"
disks.test = {}
nics.data = { network = "lan", queues = 2 }
[workloads.io]
use = "fio"
[variants.plain]
[variants.tuned]
tune.iothread = { aio = "native" }
tune.pin = {}
tune.topology = {}
tune.bind-memory = {}
tune.hugepages = { size = "1GiB" }
tune.memory = { balloon = false }
tune.renice = { nice = -5 }
"""
GRANTED = Site().with_tuning()
TWO_NODES = machine(2, 1, 3, 1)


def conf(made, variant):
    (guest,) = trial(made, variant).guests.values()
    text = Proxmox().render(guest, stand_in_files(guest, "/image", "/disks"), TWO_NODES)
    return dict(line.split(": ", 1) for line in text.splitlines())


def test_a_proxmox_vm_s_configuration():
    made = plan(TUNED, site=GRANTED, facts=TWO_NODES)
    made.refuse_obstacles()
    assert (
        conf(made, "plain")["scsi0"]
        == "/disks/my_vm-0.test.raw,cache=none,discard=ignore,iothread=0,format=raw,serial=vbench-disk000"
    )
    assert (
        conf(made, "tuned").items()
        >= {
            "name": "vbench-my-vm-0",
            "scsihw": "virtio-scsi-single",
            "sockets": "2",
            "cores": "2",
            "hugepages": "1024",
            "keephugepages": "1",
            "cpu": "x86-64-v2-AES",
            "numa": "1",
            "numa1": "cpus=2-3,memory=4096,hostnodes=1,policy=bind",
            "balloon": "0",
            "net0": "virtio=52:54:c6:13:00:01,bridge=vbench0,mtu=1500,queues=2",
        }.items()
    )


def test_its_values_are_spelt_as_in_proxmox_s_own_files(corpus):
    def theirs(name):
        lines = (corpus / f"proxmox-conf/{name}.conf").read_text().splitlines()
        return dict(line.split(": ", 1) for line in lines if line[:1].isalpha())

    ours = conf(plan(TUNED, site=GRANTED, facts=TWO_NODES), "tuned")
    pages = theirs("memory-hugepages-1g")
    assert all(
        ours[key] == pages[key]
        for key in ("cores", "sockets", "memory", "numa", "hugepages", "ostype")
    )
    assert ours["scsihw"] == theirs("scsihw-virtio-scsi-single")["scsihw"]
    nics = (
        re.sub("=[^,]*", "", text)
        for text in (ours["net0"], theirs("netdev-7.1-multiqueues")["net0"])
    )
    assert len(set(nics)) == 1


def test_what_proxmox_lacks_is_refused():
    with pytest.raises(InputError, match="proxmox on hv can't provide SMT siblings"):
        plan(TUNED, site=GRANTED).refuse_obstacles()


def node_facts(version="8.4.10", programs=("qm", "pvesm"), storages="", **fields):
    def probe(knob, value):
        command = knob.spec.get("read", [""])
        if command[0] == "pveversion":
            return Probe([Reading("", None, version)])
        if command[0] == "pvesm":
            return Probe([Reading("", None, storages)])
        if command[-1] in ("qm", "pvesm", "libvirtd"):
            return Probe(
                [Reading("", None, f"/bin/{command[-1]}" if command[-1] in programs else "")]
            )
        return Probe(known=False)

    return machine(1, 1, 8, 1, probe=probe, **{"privileged": True, **fields})


@pytest.mark.parametrize(
    ("programs", "privileged", "chosen"),
    [
        (["qm", "pvesm"], True, "proxmox"),
        (["qm", "pvesm", "libvirtd"], True, "proxmox"),
        (["qm", "pvesm", "libvirtd"], False, "libvirt"),
        (["qm", "pvesm"], False, "proxmox"),
        (["qm", "libvirtd"], True, "libvirt"),
    ],
)
def test_a_node_is_recognised(programs, privileged, chosen):
    facts = node_facts(programs=programs, privileged=privileged)
    assert plan(MINIMAL, facts=facts).trials[0].hosts["hv"].hypervisor == chosen
    named = plan(MINIMAL, facts=facts, sets=["hosts.hv.hypervisor=libvirt"])
    assert named.trials[0].hosts["hv"].hypervisor == "libvirt"


@pytest.mark.parametrize(
    ("version", "cpu", "has_option"),
    [
        ("7.4-6", "kvm64", False),
        ("9.0.26", "x86-64-v2-AES", False),
        ("9.0.27", "x86-64-v2-AES", True),
    ],
)
def test_options_follow_the_node_s_version(version, cpu, has_option):
    facts = node_facts(version)
    (guest,) = (
        plan(MINIMAL + "[tune.memory]\nshared = false\n", facts=facts).trials[0].guests.values()
    )
    text = Proxmox().render(guest, stand_in_files(guest, "/image", "/disks"), facts)
    assert f"cpu: {cpu}\n" in text and "aio=" not in text
    assert ("allow-ksm: 0" in text, "mem-merge=off" in text) == (has_option, not has_option)
    sev = replace(guest, ram=replace(guest.ram, sev=3))
    too_old = ["SEV before qemu-server 8.2.7"] if version == "7.4-6" else []
    assert Proxmox().unsupported(sev, facts) == too_old


def test_raw_options_need_the_grant_and_cannot_rename_the_vm():
    text = (
        MINIMAL + '[tune.qm-options]\noptions = { scsi0 = "ssd=1,cache=unsafe", tablet = true }\n'
    )
    with pytest.raises(InputError, match="needs the grant"):
        plan(text, facts=node_facts()).refuse_obstacles()
    made = plan(text, facts=node_facts(), site=GRANTED)
    made.refuse_obstacles()
    given = conf(made, "default")
    assert given["tablet"] == "1" and given["scsi0"].endswith("disk000,ssd=1,cache=unsafe")
    assert "cache=none" not in given["scsi0"]
    with pytest.raises(InputError, match="removing this VM"):
        plan(text.replace("tablet", "name"), facts=node_facts(), site=GRANTED)


STORAGES = """\
Name Type Status Total Used Available %
local-lvm lvmthin active 4194304 0 4194304 0.00%
small dir active 4096 0 4096 0.00%
nas nfs inactive 0 0 0 0.00%
san iscsi active 0 0 0 0.00%
"""


@pytest.mark.parametrize(
    ("storage", "image_format", "cause"),
    [
        ("local-lvm", "raw", None),
        ("local-lvm", "qcow2", "lvmthin is only used with raw"),
        ("local", "raw", "no storage `local` that allows disk images"),
        ("small", "raw", "has 4 MiB free, and the disks need 16 MiB"),
        ("nas", "raw", "not active"),
        ("san", "raw", "no volume can be made"),
    ],
)
def test_a_storage_is_examined_when_planning(tmp_path, storage, image_format, cause):
    path = write(tmp_path, f'[hosts.hv]\ndisks.test.storage = "{storage}"\n', "site.toml")
    sets = [f"guests.vm.disks.test.format={image_format}"]
    site = Site.read(path, builtin_plugins())
    made = plan(MINIMAL, sets=sets, site=site, facts=node_facts(storages=STORAGES))
    if cause is None:
        made.refuse_obstacles()
        return
    with pytest.raises(InputError, match=f"site.toml.*{cause}"):
        made.refuse_obstacles()


class NodeHost(RecordedHost):
    """Makes its resources on the tests' node, but starts no VM."""

    facts = replace(node_facts(accelerated=False), environment={"hostname": "pve.example.org"})

    def __init__(self, node):
        super().__init__()
        self.node, self.token = node, node.name

    def which(self, program):
        return program

    def run(self, *argv, check=True):
        if argv[0] in ("qm", "pveversion"):
            return Completed(0, self.node.run(argv).stdout, "")
        return Completed(0, "4321\n", "")

    def create(self, resource):
        self.created.append(resource)
        self.perform(resource.create)

    def perform(self, steps):
        for step in steps:
            if step["op"] == "mkdir":
                Path(step["path"]).mkdir(parents=True)
            elif step["op"] == "symlink":
                Path(step["path"]).symlink_to(step["target"])
            elif step["op"] == "remove":
                shutil.rmtree(step["path"])
            elif step["argv"][:2] not in (["qm", "start"], ["sh", "-ec"]):
                self.node.run(step["argv"])


EVERY_KIND = """
[networks.lan]
[guests.my_vm]
vcpus = 2
disks.a = { size = "1MiB", queues = 2, iothreads = 1, aio = "native" }
disks.b = { size = "1MiB", bus = "virtio", cache = "writeback", format = "qcow2", discard = true }
disks.c = { size = "1MiB", bus = "sata", cache = "unsafe" }
nics.data = { network = "lan", model = "e1000e" }
[workloads.io]
use = "fio"
disk = "a"
[tune.memory]
shared = false
"""


def test_qm_accepts_a_guest_and_its_files_outlive_it(node, tmp_path):
    host = NodeHost(node)
    made = plan(EVERY_KIND, facts=host.facts, site=GRANTED)
    made.refuse_obstacles()
    guest = replace(made.trials[0].guests["my_vm-0"], boot_timeout=900)
    files = stand_in_files(guest, str(tmp_path), str(tmp_path))
    paths = [files.root, *(file.path for file in files.disks.values())]
    for path in paths:
        image_format = "qcow2" if path.endswith("qcow2") else "raw"
        subprocess.run(["qemu-img", "create", "-qf", image_format, path, "1M"], check=True)
    try:
        running = QmDriver(host).start(guest, files)
    finally:
        for resource in reversed(host.created):
            host.perform(resource.remove)
    assert running.pid == 4321 and "cache=unsafe" in running.definition
    assert all(Path(path).exists() for path in paths)
    vm = host.created[-1]
    create, start = (step["argv"] for step in vm.create)
    vmid, name = create[2], create[create.index("--name") + 1]
    assert int(vmid) in IDS and start == ["qm", "start", vmid, "--timeout", "900"]
    # Only a VM with our id and our name is destroyed.
    assert vm.exists["argv"][2:] == [f"name: {name}", f"/etc/pve/qemu-server/{vmid}.conf"]
    assert node.run(["qm", "config", vmid], check=False).returncode
    assert f"vbench-{host.token}" not in node.run("pvesm status --content images").stdout


@pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="it takes two CPUs")
def test_the_hook_script_pins_a_real_qemu_s_threads_one_by_one(tmp_path):
    first, second = sorted(os.sched_getaffinity(0))[:2]
    pins = {"vcpu:0": (first,), "vcpu:1": (second,), "iothread": (second,), "emulator": (first,)}
    guest = GuestSpec("vm-0", "vm", 0, "hv", "guest", 2, 1 << 27, pins=pins)
    qmp = tmp_path / "qmp"
    options = "-S -nodefaults -display none -accel tcg,thread=multi -smp 2 -name t,debug-threads=on -object iothread,id=iothread-virtioscsi0"
    with subprocess.Popen(
        ["qemu-system-x86_64", *options.split(), "-qmp", f"unix:{qmp},server=on,wait=off"]
    ) as qemu:
        try:

            def threads():
                return {
                    f"{p.read_text().strip()} ({p.parent.name})": int(p.parent.name)
                    for p in Path(f"/proc/{qemu.pid}/task").glob("*/comm")
                }

            wait_until(lambda: "CPU 1/TCG" in str(threads()) and qmp.exists(), 30)
            script = f"pid={qemu.pid} qmp={qmp}\n{pinning_script(guest)}"
            subprocess.run(["sh", "-ec", script], check=True)
            ids = subprocess.check_output(["perl", "-e", ASK_FOR_IOTHREADS, qmp], text=True).split()
            assert len(ids) == 1 and os.sched_getaffinity(int(ids[0])) == {second}
            for role, cpus in pins.items():
                own = [t for n, t in threads().items() if re.search(thread_pattern(role, ids), n)]
                assert {tuple(os.sched_getaffinity(tid)) for tid in own} == {cpus}, role
        finally:
            qemu.kill()
