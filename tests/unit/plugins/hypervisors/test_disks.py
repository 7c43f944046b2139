"""A disk's keys and a NIC's model: what libvirt is given, what is refused, and how each is proved."""

import json

import pytest

from tests.helpers import MINIMAL, builtin_plugins, domains, machine, plan, write
from vbench.api import Observation, Probe, Reading
from vbench.model.errors import InputError
from vbench.scenario.site import Site
from vbench_plugins.hypervisors.qemu.devices import Devices

SCENARIO = MINIMAL.replace(
    "[guests.vm]", '[networks.lan]\n[guests.vm]\nvcpus = 4\nnics.data.network = "lan"'
)


def with_keys(keys, **options):
    """`keys` are the disk's, but for those that start with `nic.`."""
    sets = [
        f"guests.vm.nics.data.{key[4:]}"
        if key.startswith("nic.")
        else f"guests.vm.disks.test.{key}"
        for key in keys.split()
    ]
    return plan(SCENARIO, sets=[*sets, *options.pop("sets", ())], **options)


def answering(**answers):
    """A host on which a command that has one of these words gives that answer."""

    def probe(knob, value):
        words = knob.spec.get("read") or knob.spec.get("paths", ())
        for word, answer in answers.items():
            if any(word.replace("_", "-") in own.replace("_", "-") for own in words):
                return Probe([Reading("", None, answer)])
        return Probe(known=False)

    return machine(probe=probe, privileged=True, isolated=True)


@pytest.mark.parametrize(
    ("keys", "path", "expected"),
    [
        ("cache=unsafe", "devices/disk[2]/driver/@cache", ["unsafe"]),
        ("aio=io_uring", "devices/disk[2]/driver/@io | iothreads", ["io_uring"]),
        ("format=qcow2", "devices/disk[2]/driver/@type", ["qcow2"]),
        ("discard=true", "devices/disk[2]/driver/@discard", ["unmap"]),
        ("queues=2", "devices/controller[@type='scsi']/driver/@queues", ["2"]),
        ("iothreads=1", "devices/controller[@type='scsi']/driver/@iothread", ["1"]),
        ("bus=virtio queues=3", "devices/disk[2]/driver/@queues", ["3"]),
        ("block_size=4k", "devices/disk[2]/blockio/@*", ["4096", "4096"]),
        ("bus=sata", "devices/disk[2]/target/@bus", ["sata"]),
        ("bus=nvme queues=2", "//*[local-name()='property']/@value", ["nvme", "2"]),
        ("nic.model=e1000e", "devices/interface/model/@type", ["e1000e"]),
    ],
)
def test_a_key_reaches_the_domain_needs_no_grant_and_is_proved(keys, path, expected):
    made = with_keys(keys, facts=machine(isolated=True))
    made.refuse_obstacles()
    (domain,) = domains(made)
    assert domain.xpath(path) == expected
    proofs = [s.name for s in made.trials[0].settings if isinstance(s, Observation)]
    for key in keys.split():
        name = key.removeprefix("nic.").partition("=")[0]
        assert any(proof.startswith(f"{name} of ") for proof in proofs)


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ("aio=native cache=writeback", "aio = native with cache = writeback"),
        ("bus=sata iothreads=1", "an IOThread with bus = sata"),
        ("bus=nvme iothreads=1", "an IOThread with bus = nvme"),
        ("bus=sata queues=2", "several queues with bus = sata"),
        ("bus=sata block_size=4096", "block_size = 4096 with bus = sata"),
        ("block_size=1024", "1024 is not valid"),
        ("queues=5", "5 queues, since the guest would use only one for each of its vCPUs"),
        ("bus=virtio queues=2 iothreads=3", "3 IOThreads, since each needs a queue"),
        ("nic.model=e1000e nic.queues=2", "several queues with model = e1000e"),
    ],
)
def test_what_qemu_refuses_is_refused_when_planning(keys, cause):
    with pytest.raises(InputError, match=cause):
        with_keys(keys).refuse_obstacles()


def test_a_sweep_skips_only_the_combinations_that_are_refused():
    sweeps = """
[run]
unavailable = "skip"
[sweep.cache]
key = "guests.vm.disks.test.cache"
values = ["none", "writeback"]
[sweep.aio]
key = "guests.vm.disks.test.aio"
values = ["threads", "native"]
"""
    made = plan(MINIMAL + sweeps)
    made.refuse_obstacles()
    kept = {(trial.point["cache"], trial.point["aio"]) for trial in made.trials}
    assert kept == {("none", "threads"), ("none", "native"), ("writeback", "threads")}


@pytest.mark.parametrize(
    ("keys", "answers", "cause"),
    [
        ("bus=virtio iothreads=2", {"virsh": "9.0.0"}, "needs libvirt 10.0 where it has 9.0.0"),
        ("bus=virtio iothreads=2", {"version": "10.0.0"}, None),
        ("iothreads=2", {"virsh": "11.3.0", "version": "9.2.1"}, "needs QEMU 10.0"),
        ("bus=nvme", {"help": 'name "ich9-ahci"'}, "the device nvme, which its QEMU doesn't have"),
        ("bus=sata", {"help": 'name "ich9-ahci"'}, None),
        ("aio=io_uring", {"io_uring_disabled": "2"}, "kernel.io_uring_disabled forbids"),
    ],
)
def test_the_host_s_versions_and_builds_are_asked(keys, answers, cause):
    made = with_keys(keys, facts=answering(**answers))
    if cause is None:
        made.refuse_obstacles()
        return
    with pytest.raises(InputError, match=cause):
        made.refuse_obstacles()


def test_a_hypervisor_that_knows_no_such_key_is_not_given_it():
    with pytest.raises(InputError, match="xen on hv can't provide cache = writeback"):
        with_keys("cache=writeback", sets=["hosts.hv.hypervisor=xen"]).refuse_obstacles()
    with pytest.raises(InputError, match="proxmox on hv can't provide block_size = 4 KiB"):
        with_keys("block_size=4096", sets=["hosts.hv.hypervisor=proxmox"]).refuse_obstacles()


@pytest.mark.parametrize(
    ("cache", "kinds"),
    [
        ("none", []),
        ("directsync", []),
        ("writethrough", ["ram"]),
        ("writeback", ["ram"]),
        ("unsafe", ["ram", "durability"]),
    ],
)
def test_cache_modes_that_flatter_a_disk_are_noted(cache, kinds):
    made = with_keys(f"cache={cache}")
    notes = " ".join(made.variants[0].notes)
    assert ("RAM is being measured" in notes) == ("ram" in kinds)
    assert ("gives up durability" in notes) == ("durability" in kinds)


def test_preconditioning_adds_a_step_and_its_time():
    plain, steady = with_keys(""), with_keys("precondition=steady")
    assert "a steady state of test" in [setting.name for setting in steady.trials[0].settings]
    assert steady.seconds >= plain.seconds + 40
    with pytest.raises(InputError, match="could never settle"):
        with_keys('precondition={use="steady",limit=30}')


POOL = "<pool type='{}'><available>{}</available></pool>"


@pytest.mark.parametrize(
    ("name", "xml", "keys", "cause"),
    [
        ("vg0", POOL.format("logical", 16 << 20), "", None),
        ("vg0", POOL.format("dir", 1 << 30), "format=qcow2", None),
        ("vg0", POOL.format("logical", 1 << 30), "format=qcow2", "has only raw volumes"),
        ("vg0", POOL.format("logical", 4 << 20), "", "has 4 MiB free, and the disks need 16 MiB"),
        ("vg0", POOL.format("disk", 1 << 30), "", "no volumes in a pool of the type disk"),
        ("vg1", "", "", "no active pool `vg1`"),
    ],
)
def test_a_pool_is_examined_when_planning(tmp_path, name, xml, keys, cause):
    path = write(tmp_path, f'[hosts.hv]\ndisks.test.pool = "{name}"\n', "site.toml")
    facts = answering(pool_list="default\nvg0\n", pool_dumpxml=xml)
    made = with_keys(keys, site=Site.read(path, builtin_plugins()), facts=facts)
    if cause is None:
        made.refuse_obstacles()
        return
    with pytest.raises(InputError, match=f"site.toml.*{cause}"):
        made.refuse_obstacles()


def test_a_disk_is_read_from_a_command_line_in_libvirt_s_form():
    file = {"driver": "file", "node-name": "file", "aio": "io_uring", "discard": "unmap"}
    file["cache"] = {"direct": False, "no-flush": True}
    disk = {"driver": "virtio-blk-pci", "drive": "image", "serial": "a", "num-queues": 4}
    disk["iothread-vq-mapping"] = [{"iothread": "one"}, {"iothread": "two"}]
    image = {"driver": "qcow2", "node-name": "image", "file": "file"}
    arguments = ["-blockdev", json.dumps(file), "-blockdev", json.dumps(image)]
    assert Devices([*arguments, "-device", json.dumps(disk)]).disk("a") == {
        "bus": "virtio",
        "cache": "unsafe",
        "aio": "io_uring",
        "format": "qcow2",
        "discard": "on",
        "queues": "4",
        "iothreads": "2",
        "limits": "none",
    }


def test_a_disk_is_read_from_a_command_line_in_proxmox_s_form():
    arguments = [
        *("-device", "virtio-scsi-pci,id=virtioscsi0,iothread=iothread-virtioscsi0,num_queues=2"),
        *(
            "-drive",
            "file=/a,,aio=threads,id=drive-scsi0,throttling.iops-read=300,format=raw,cache=none,aio=native",
        ),
        *("-device", "scsi-hd,bus=virtioscsi0.0,drive=drive-scsi0,serial=a"),
    ]
    assert Devices(arguments).disk("a") == {
        "bus": "scsi",
        "cache": "none",
        "aio": "native",
        "format": "raw",
        "discard": "off",
        "queues": "2",
        "iothreads": "1",
        "limits": "300 IOPS of reads",
    }


def test_a_limit_is_read_from_the_throttle_group_of_proxmox_9():
    limits = {"bps-total": 30 << 20, "iops-write": 5}
    group = {"id": "throttle-drive-scsi0", "limits": limits, "qom-type": "throttle-group"}
    node = {"driver": "throttle", "node-name": "drive-scsi0", "throttle-group": group["id"]}
    node["file"] = {"driver": "raw", "file": {"driver": "file"}}
    arguments = ["-object", json.dumps(group), "-blockdev", json.dumps(node)]
    arguments += [
        "-object",
        "iothread,id=one",
        "-device",
        "virtio-blk-pci,drive=drive-scsi0,serial=a",
    ]
    assert Devices(arguments).disk("a")["limits"] == "5 IOPS of writes, 30 MiB/s"
