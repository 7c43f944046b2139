"""The tuning domain-xml."""

import json
from dataclasses import replace

import libvirt
import pytest

from tests.helpers import MINIMAL, domains, machine, plan
from vbench.agent.knobs.table import kind_of
from vbench.api import InputError, Probe, Reading
from vbench.scenario.site import Site

GRANTED = Site().with_tuning()
DISK = "<devices><disk type='file'><source file='/srv/my.qcow2'/><target dev='{}' bus='virtio'/>{}</disk></devices>"


def patched(xml, more="", **options):
    text = f"{MINIMAL}[tune.domain-xml]\nxml = {json.dumps(xml)}\n{more}"
    return plan(text, site=GRANTED, **options)


@pytest.mark.parametrize(
    ("xml", "more", "cause"),
    [
        (DISK.format("vda", "<readonly/>"), "", "two disks `vda`"),
        (DISK.format("vdz", ""), "", "could write to /srv/my.qcow2"),
        (
            "<disk><source file='/srv/my.raw'/></disk>",
            "at = \"devices/disk[target/@bus='scsi']\"",
            "could write to /srv/my.raw",
        ),
        ("", 'remove = "devices/disk/readonly"', "could write to"),
        ("<name>production</name>", "", "changes the domain's <name>"),
        ("<uuid>6695eb01-f6a4-8304-79aa-97f2502e193f</uuid>", "", "changes the domain's <uuid>"),
        (
            "<disk><driver discrad='unmap'/></disk>",
            "at = \"devices/disk[target/@bus='scsi']\"",
            '`discrad="unmap"` in <driver>',
        ),
        ("<features><hyprev/></features>", "", "<hyprev> as it stands in <features>"),
        ("<memory unit='GiB'>2</memory>", "[tune.pin]", "gives it 2 GiB, and not 256 MiB"),
        ("<vcpu>2</vcpu>", 'at = "vcpu"', "gives it 2 vCPUs, and not 1"),
        ("<memory unit='furlongs'>2</memory>", "", "not an amount of memory"),
    ],
)
def test_a_patch_that_is_unsafe_or_invalid_is_refused_when_planning(xml, more, cause):
    with pytest.raises(InputError, match=cause):
        patched(xml, more)


@pytest.mark.parametrize(
    "xml",
    [
        "<clock><timer name='hpet' present='no'/></clock>",
        "<cpu mode='host-passthrough'><feature name='avx'/></cpu>",
        "<devices><serial/></devices>",
        "<devices><parallel/></devices>",
        "<devices><channel><target type='virtio' name='mine'/></channel></devices>",
        "<devices><video><model/></video></devices>",
    ],
)
def test_a_patch_may_leave_out_what_libvirt_supplies(xml):
    bare = "<name>a</name><memory>1024</memory><os><type>hvm</type></os>"
    with libvirt.open("test:///default") as parser:
        parser.defineXML(f"<domain type='test'>{bare}{xml}</domain>").undefine()
    assert not patched(xml).obstacles


def test_a_refusal_points_at_the_patch_among_a_variant_s_tunings():
    variant = '[variants.a]\ntune.domain-xml.xml = "<clcok/>"\ntune.cpu.model = "Nehalem"\n'
    with pytest.raises(InputError, match=r"variants\.a\.tune\.domain-xml: libvirt's schema"):
        plan(MINIMAL + variant, site=GRANTED)


def test_a_disk_of_the_user_s_may_be_read():
    (domain,) = domains(patched(DISK.format("vdz", "<readonly/>")))
    assert len(domain.findall("devices/disk")) == 3


def test_the_plan_counts_the_patched_size():
    made = patched("<memory unit='GiB'>200</memory><vcpu>3</vcpu>")
    guest = made.trials[0].guests["vm-0"]
    assert (guest.memory, guest.vcpus) == (200 << 30, 3)
    with pytest.raises(InputError, match=r"need 200\.1 GiB of memory"):
        made.refuse_obstacles()


def test_repeated_elements_all_survive():
    features = "".join(
        f"<feature policy='disable' name='{name}'/>" for name in ("hle", "rtm", "avx")
    )
    timers = "<timer name='hpet' present='no'/><timer name='pit' tickpolicy='delay'/>"
    pins = "<emulatorpin cpuset='5'/><vcpupin vcpu='0' cpuset='6'/>"
    xml = f"<cpu>{features}</cpu><clock offset='utc'>{timers}</clock><cputune>{pins}</cputune><devices><memballoon model='none'/></devices>"
    (domain,) = domains(
        patched(xml, "[tune.cpu]\nfeatures = { topoext = true, avx = true }\n[tune.pin]")
    )
    policies = {feature.get("name"): feature.get("policy") for feature in domain.iter("feature")}
    assert policies == {"topoext": "require", "avx": "disable", "hle": "disable", "rtm": "disable"}
    assert domain.xpath("clock/timer/@name") == ["hpet", "pit"]
    assert sorted(domain.xpath("cputune/*/@cpuset")) == ["5", "6"]
    assert domain.xpath("devices/memballoon/@model") == ["none"]


def test_the_schema_is_read_from_the_host():
    def probe(knob, value=None):
        if "libvirt/schemas" not in knob.key:
            return Probe(known=False)
        kind = kind_of(knob.spec)
        return Probe([Reading(n, None, kind.read(t)) for n, t, _ in kind.targets(knob.spec, None)])

    with pytest.raises(InputError, match="<clcok>"):
        patched("<clcok/>", facts=replace(machine(), probe=probe))
    without = replace(machine(), probe=lambda knob, value=None: Probe(error="no such folder"))
    assert patched("<clcok/>", facts=without)
