"""Xen as far as it can be checked without it, the user's own guests, and patches to a domain."""

import subprocess

import pytest
from lxml import etree

from tests.helpers import MINIMAL, domains, machine, plan, trial
from vbench.api import Probe
from vbench.model.errors import InputError
from vbench.scenario.site import Site

GRANTED = Site().with_tuning()


def test_xen_s_domains_validate():
    made = plan("xen", "full", site=GRANTED, facts=machine(2, 16, 4, memory=256 << 30))
    made.refuse_obstacles()
    plain, tuned = domains(made)
    assert (plain.findtext("os/type"), tuned.findtext("os/type")) == ("xenpvh", "hvm")
    assert [driver.get("name") for driver in plain.iterfind("devices/disk/driver")] == ["phy"]
    assert len(tuned.findall("cputune/vcpupin")) == 240 and len(tuned.findall("cpu/numa/cell")) == 2
    assert tuned.find("vcpu").get("cpuset") == "4-63,68-127,132-191,196-255"
    wanted = {s.name: s.value for s in trial(made, "plain").settings}
    assert wanted == {
        "dom0_mem": "12288M,max:12288M",
        "dom0_max_vcpus": "16",
        "Xen's governor": "performance",
    }


def test_a_host_without_xen_is_told_so():
    facts = machine(probe=lambda knob, value: Probe(error="xl is not installed"))
    with pytest.raises(InputError, match="Xen doesn't answer on hv: xl is not installed"):
        plan("xen", site=GRANTED, facts=facts).refuse_obstacles()


OWN = '[images.mine]\ndisk = "d"\n' + MINIMAL.replace("[guests.vm]", '[guests.vm]\nimage = "mine"')


def test_an_own_disk_s_domain_has_no_way_out(tmp_path):
    (tmp_path / "d").write_bytes(bytes(512))
    (domain,) = domains(plan(OWN, folder=tmp_path))
    assert domain.find("os/kernel") is None and not domain.findall("devices/interface")
    assert "restrict=on,hostfwd=tcp:127.0.0.1:" in etree.tostring(domain, encoding="unicode")
    with pytest.raises(InputError, match="never changed"):
        plan(OWN, sets=['images.mine.packages=["fio"]'], folder=tmp_path)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("-f qcow2 -u -F raw -b /etc/passwd", "in another file"),
        ("-f qcow2 -o data_file=data", "in another file"),
        ("-f vmdk", "is VMDK"),
    ],
)
def test_a_disk_that_reaches_for_other_files_is_refused(tmp_path, options, cause):
    subprocess.run(
        ["qemu-img", "create", "-q", *options.split(), "d", "1M"], cwd=tmp_path, check=True
    )
    with pytest.raises(InputError, match=f"images.mine.disk.*{cause}"):
        plan(OWN, folder=tmp_path)


def test_a_patch_merges_edits_and_removes_but_only_with_the_grant():
    text = (
        MINIMAL
        + """
[tune.clock]
use = "domain-xml"
xml = '<clock offset="utc"><timer name="hpet" present="no"/></clock><!-- a -->'
remove = "devices/memballoon"
[tune.discard]
use = "domain-xml"
at = "devices/disk[target/@bus='scsi']"
xml = '<disk><driver discard="unmap"/></disk>'
"""
    )
    (domain,) = domains(plan(text, site=GRANTED))
    assert (
        domain.xpath("clock/timer/@name") == ["hpet"] and domain.find("devices/memballoon") is None
    )
    assert domain.xpath("devices/disk/driver/@discard") == ["unmap"]
    with pytest.raises(InputError, match="needs the grant"):
        plan(text).refuse_obstacles()
    for change, cause in (
        ("tune.discard.at=devices/tape", "nothing at"),
        ("tune.clock.xml=<a", "not XML"),
    ):
        with pytest.raises(InputError, match=cause):
            plan(text, site=GRANTED, sets=[change])
