"""What planning makes of a host's machine types, firmware and limits."""

import json
import subprocess

import pytest

from tests.definitions import read
from tests.helpers import MINIMAL, domains, machine, plan, write
from vbench.agent.knobs.basic import CommandKnob
from vbench.api import InputError, Value
from vbench.model.facts import Probe
from vbench.model.settings.knob import Reading
from vbench.scenario.site import Site
from vbench_plugins.hypervisors.libvirt import platform

# In the form of `qemu-kvm -machine help`.
LISTING = """Supported machines are:
pc                   A PC (i440FX + PIIX, 1996) (alias of pc-i440fx-{0})
pc-i440fx-{0}  A PC (i440FX + PIIX, 1996) (default){2}
q35                  A PC (Q35 + ICH9, 2009) (alias of pc-q35-{1})
pc-q35-{1}     A PC (Q35 + ICH9, 2009)
none                 empty machine"""
RHEL_9 = LISTING.format("rhel7.6.0", "rhel9.2.0", " (deprecated)")
DEBIAN = LISTING.format("7.2", "7.2", "")


def host(machines=DEBIAN, files=None):
    """The listing of firmware is really run."""

    def probe(knob, value):
        spec = knob.spec
        if spec.get("read", [])[-2:] == ["-machine", "help"]:
            return Probe([Reading("", None, machines)])
        if platform.ONE_TO_A_LINE in spec.get("read", ()):
            return Probe([Reading("", None, CommandKnob().read(spec))])
        if (path := spec.get("paths", [""])[0]) in (files or {}):
            return Probe([Reading(path, value, files[path])])
        return Probe(known=False)

    return machine(probe=probe)


@pytest.mark.parametrize(
    ("machines", "sets", "chosen"),
    [
        (DEBIAN, [], "pc"),
        (LISTING.format("rhel7.6.0", "rhel8.6.0", ""), [], "q35"),
        (RHEL_9, [], "q35"),
        (LISTING.format("rhel10.0.0", "rhel10.0.0", " (deprecated)"), [], "q35"),
        (RHEL_9.replace("\npc ", "\nother "), [], "q35"),
        (RHEL_9, ["guests.vm.machine=pc"], "pc"),
    ],
)
def test_a_guest_gets_q35_where_pc_is_out_of_date(machines, sets, chosen):
    made = plan(MINIMAL, sets=sets, facts=host(machines))
    made.refuse_obstacles()
    assert domains(made)[0].find("os/type").get("machine") == chosen


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("pc", "which the machine type pc-i440fx-rhel7.6.0 hides"),
        ("pc-q35-9.2", "the machine type pc-q35-9.2, which its QEMU doesn't have"),
    ],
)
def test_a_machine_type_that_can_t_serve_is_refused(name, words):
    text = MINIMAL.replace('"16MiB"', '"16MiB", bus = "virtio", discard = true')
    with pytest.raises(InputError, match=words):
        plan(text, sets=[f"guests.vm.machine={name}"], facts=host(RHEL_9)).refuse_obstacles()


def test_the_guest_is_asked_for_its_queues_and_its_discard(tmp_path):
    text = MINIMAL.replace('"16MiB"', '"16MiB", bus = "virtio", discard = true, iothreads = 2')
    settings = plan(text, sets=["guests.vm.vcpus=4"]).trials[0].settings
    proofs = [one for one in settings if one.name.endswith("of disk test in the guest")]
    assert [(one.on, one.value) for one in proofs] == [("vm-0", "on"), ("vm-0", "4")]
    for folder in ("vdb/mq/0", "vdb/queue"):
        (tmp_path / folder).mkdir(parents=True)
    write(tmp_path, "0\n", "vdb/queue/discard_max_bytes")
    (tmp_path / "test").symlink_to("/dev/vdb")
    scripts = (one.knob.spec["read"][2].replace("/sys/block", str(tmp_path)) for one in proofs)
    seen = [subprocess.check_output(["sh", "-c", s, tmp_path / "test"], text=True) for s in scripts]
    assert seen == ["off\n", "1\n"]


@pytest.mark.parametrize(
    ("name", "queues", "discard"),
    [
        ("pc-i440fx-rhel7.6.0", 1, False),
        ("pc-q35-4.2", 1, True),
        ("pc-q35-rhel9.2.0", None, True),
        ("pc-i440fx-10.0", None, True),
    ],
)
def test_a_user_s_disk_is_read_as_its_machine_type_shows_it(name, queues, discard):
    vm = read(
        f"<domain type='kvm'><memory>1048576</memory><os><type machine='{name}'>hvm</type></os>"
        "<devices><disk><driver discard='unmap'/><target dev='vda'/></disk></devices></domain>"
    )
    assert (vm.disks[0].queues, vm.disks[0].discard) == (queues, discard)


def descriptor(architecture, *features):
    targets = [{"architecture": architecture, "machines": ["pc-q35-*"]}]
    described = {"interface-types": ["uefi"], "targets": targets, "features": features}
    return json.dumps(described, indent=4)


def test_uefi_is_refused_until_its_firmware_is_there(tmp_path, monkeypatch):
    monkeypatch.setattr(platform, "DESCRIPTORS", (str(tmp_path), str(tmp_path / "absent")))

    def refuse():
        plan(MINIMAL, sets=["guests.vm.firmware=uefi"], facts=host()).refuse_obstacles()

    useless = ["", descriptor("aarch64"), descriptor("x86_64", "secure-boot")]
    for number, text in enumerate([*useless, descriptor("x86_64", "acpi-s3")]):
        with pytest.raises(InputError, match="can't provide UEFI until the package ovmf"):
            refuse()
        write(tmp_path, text, f"{number}.json")
    refuse()


AIO = {"/proc/sys/fs/aio-max-nr": "65536", "/proc/sys/fs/aio-nr": "2048"}


def crowd(count, keys, site, tunings=""):
    text = MINIMAL.replace('"16MiB"', f'"16MiB", {keys}') + tunings
    made = plan(text, sets=[f"guests.vm.count={count}"], facts=host(files=AIO), site=site)
    made.refuse_obstacles()
    return [(one.name, one.value) for one in made.trials[0].settings if isinstance(one, Value)]


@pytest.mark.parametrize(
    ("keys", "most"), [('aio = "native"', 62), ('aio = "native", iothreads = 1', 31)]
)
def test_the_limit_on_native_aio_is_raised_for_a_crowd(keys, most):
    assert crowd(most, keys, Site()) == []
    assert crowd(most + 1, keys, Site().with_tuning()) == [("fs.aio-max-nr", "1048576")]
    with pytest.raises(InputError, match=r"raising fs\.aio-max-nr .* needs the grant `tune`"):
        crowd(most + 1, keys, Site())


def test_the_limit_on_native_aio_is_otherwise_left_alone():
    assert crowd(100, 'aio = "threads"', Site()) == []
    own = '[tune.sysctl]\non = "hv"\nvalues = { "fs.aio-max-nr" = 200000 }\n'
    settings = crowd(100, 'aio = "native"', Site().with_tuning(), own)
    assert [value for _, value in settings] == ["200000"]
