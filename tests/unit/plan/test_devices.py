"""macvtap, virtual functions, pass-through, SMC and s390x, as far as a plan shows them."""

from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import pytest

from tests.helpers import ROOT, domains, machine, plan
from vbench.model.errors import InputError
from vbench.model.facts import Device, Nic, Probe
from vbench.model.settings.knob import Reading
from vbench.scenario.site import Site
from vbench.scenario.source import Source
from vbench_plugins.checks.platform import Pcie
from vbench_plugins.checks.usage import Usage
from vbench_plugins.tunings.smc.on_agent import buffer_target

DIRECT = """\
[networks.wire]
kind = "direct"
[guests.vm]
count = 2
vcpus = 2
nics.data = { network = "wire" }
[workloads.net]
use = "qperf"
on = "vm-0"
server = "vm-1"
"""


def nic(name, pci, **details):
    return Nic(
        [name],
        [name],
        True,
        [],
        [],
        {"mtu": "1500", **details},
        "",
        "02:00:00:00:00:" + pci[5:7],
        pci,
    )


NICS = {"a": nic("a", "0000:3b:00.0", sriov_totalvfs="7"), "b": nic("b", "0000:5e:00.0")}


def planned(*sets, uplinks='["a", "b"]', **facts):
    site = Site.parse(Source.parse(Path("site"), f"[hosts.hv]\ntune = true\nnics.data = {uplinks}"))
    return plan(DIRECT, sets=sets, site=site, facts=machine(nics=NICS, **facts))


@pytest.mark.parametrize(
    ("setting", "path", "expected"),
    [
        ("queues=2", "interface[@type='direct']/driver/@queues", ["2", "2"]),
        ("vhost=false", "interface/driver/@name", ["qemu", "qemu"]),
        ("attach=vf", "interface[@type='hostdev']/source/address/@function", ["0x0", "0x1"]),
        ("attach=pci", "hostdev/source/address/@bus", ["0x3b", "0x5e"]),
    ],
)
def test_each_attachment(setting, path, expected):
    made = planned(f"guests.vm.nics.data.{setting}")
    made.refuse_obstacles()
    assert [x for domain in domains(made) for x in domain.xpath(f"devices/{path}")] == expected


@pytest.mark.parametrize("attach", ["vf", "pci"])
def test_the_control_connection_s_nic_is_refused(attach):
    with pytest.raises(InputError, match="control connection, which runs over a"):
        planned(f"guests.vm.nics.data.attach={attach}", control_nics=["a"]).refuse_obstacles()


@pytest.mark.parametrize(
    ("setting", "uplinks", "cause"),
    [
        ("attach=vf", '"b"', "has 0 virtual functions"),
        ("attach=pci", '"a"', "2 guests need a NIC of hv each"),
        ("attach=tap", '"a"', "takes no tap"),
        ("queues=3", '"a"', "only 2, one for each vCPU"),
    ],
)
def test_what_cannot_be_attached(setting, uplinks, cause):
    with pytest.raises(InputError, match=cause):
        planned(f"guests.vm.nics.data.{setting}", uplinks=uplinks).refuse_obstacles()


def test_the_s390x_domains_are_the_paper_s():
    site = Site.read(ROOT / "scenarios/sites/s390x.toml")
    made = plan("ibm-smc-d", "full", site=site, facts=replace(machine(), architecture="s390x"))
    assert [len(trial.windows) for trial in made.trials] == [8, 8, 8]
    macvtap, smc = domains(made)
    for domain in (macvtap, smc):
        assert domain.xpath("os/type/@machine") == ["s390-ccw-virtio"]
        assert domain.xpath("devices/interface[@type='direct']/source/@dev") == ["hs32k_0"]
        assert domain.xpath("devices/interface/driver/@name") == ["vhost"]
    assert not macvtap.xpath("devices/hostdev")
    assert smc.xpath("devices/hostdev/source/address/@domain") == ["0x0605"]
    assert dict(smc.find("devices/hostdev/address/zpci").attrib) == {
        "uid": "0x0605",
        "fid": "0x00000605",
    }


def test_qeth_goes_offline_to_change_and_is_put_back():
    found = {"layer2": "0", "buffer_count": "64", "cdev0": "0.0.8200"}

    def probe(knob, value):
        name = knob.spec.get("paths", [""])[0].rpartition("/")[2]
        return Probe([Reading(name, value, found[name])]) if name in found else Probe(known=False)

    facts = replace(machine(probe=probe), architecture="s390x")
    made = plan(
        "ibm-smc-d", "full", site=Site.read(ROOT / "scenarios/sites/s390x.toml"), facts=facts
    )
    first = made.trials[0].settings[0]

    def writes(steps):
        return [
            (s["path"].removeprefix("/sys/devices/qeth/0.0.8200/"), s["text"]) for s in steps[:4]
        ]

    assert writes(first.create) == [
        ("online", "0"),
        ("layer2", "1"),
        ("buffer_count", "128"),
        ("online", "1"),
    ]
    assert writes(first.remove) == [
        ("online", "0"),
        ("layer2", "0"),
        ("buffer_count", "64"),
        ("online", "1"),
    ]


def test_smc_buffers_on_old_and_new_kernels(tmp_path):
    (tmp_path / "ipv4").mkdir()
    (tmp_path / "ipv4/tcp_rmem").write_text("4096\t87380\t6291456\n")
    # The paper's own setting for 128 KiB.
    assert buffer_target("rmem", "131072", tmp_path)[2] == "4096 262144 6291456"
    (tmp_path / "smc").mkdir()
    (tmp_path / "smc/rmem").touch()
    assert buffer_target("rmem", "131072", tmp_path)[::2] == (f"{tmp_path}/smc/rmem", "131072")


@pytest.mark.parametrize(
    ("speed", "width", "ports", "level"),
    [
        ("2.5", 8, 1, "ok"),
        ("5.0", 4, 1, "ok"),
        ("5.0", 8, 2, "ok"),
        ("2.5", 4, 1, "warn"),
        ("2.5", 8, 2, "warn"),
    ],
)
def test_pcie_slots_as_the_vmdq_paper_advises(speed, width, ports, level):
    link = {
        "current_link_speed": f"{speed} GT/s PCIe",
        "current_link_width": str(width),
        "speed": "10000",
    }
    nics = {f"p{n}": nic(f"p{n}", f"0000:3b:00.{n}", **link) for n in range(ports)}
    (finding,) = Pcie().examine(SimpleNamespace(facts=machine(nics=nics)))
    assert finding.level == level


def test_doctor_says_what_is_in_use():
    devices = {"/dev/a": Device(1 << 30, 512, "S1", "Disk", "it has partitions"), "/dev/b": "gone"}
    facts = machine(devices=devices, other_guests=["theirs"], no_reboot="it has no kexec")
    found = [(one.level, one.topic) for one in Usage().examine(SimpleNamespace(facts=facts))]
    assert found == [
        ("warn", "disk"),
        ("missing", "disk"),
        ("warn", "other guests"),
        ("warn", "reboot"),
    ]
