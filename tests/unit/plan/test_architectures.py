"""Guests and hosts of other architectures, as far as a plan shows them."""

from dataclasses import replace

import pytest

from tests.helpers import domains, load, machine, plan
from vbench.image import emulation
from vbench.model.errors import InputError, Unavailable, VbenchError
from vbench.model.facts import Probe, Reading
from vbench.plan.lab import lab_hosts

GUEST = """
[guests.vm]
disks.test.size = "8MiB"
[workloads.fio]
on = "vm"
"""
ARM = replace(machine(), architecture="aarch64")


def refusal(text, sets=(), facts=None):
    with pytest.raises((InputError, Unavailable)) as raised:
        plan(text, sets=sets, facts=facts).refuse_obstacles()
    return f"{raised.value.message} {raised.value.hint}"


def answering(word, answer):
    def probe(knob, value=None):
        words = " ".join(knob.spec.get("read") or knob.spec.get("paths", ()))
        return answer if word in words else Probe(known=False)

    return probe


def printing(text):
    return Probe([Reading("", None, text)])


@pytest.fixture(autouse=True)
def can_build(monkeypatch):
    monkeypatch.setattr(emulation, "require", lambda architecture: None)


@pytest.mark.parametrize(
    ("arch", "machine_type"), [("aarch64", "virt"), ("s390x", "s390-ccw-virtio")]
)
def test_another_architecture_is_emulated_though_the_host_has_kvm(arch, machine_type):
    made = plan(GUEST, sets=[f"guests.vm.arch={arch}"])
    (domain,) = domains(made)
    assert domain.get("type") == "qemu"
    assert dict(domain.find("os/type").attrib) == {"arch": arch, "machine": machine_type}
    assert domain.find("cpu[@mode='host-passthrough']") is None
    assert "emulated" in made.flags
    assert {label: r.architecture for label, r in made.images.items()} == {f"guest-{arch}": arch}


@pytest.mark.parametrize(
    ("arch", "has_kvm", "is_avoided"),
    [("x86_64", False, True), ("x86_64", True, False), ("aarch64", False, False)],
)
def test_only_an_emulated_x86_kernel_avoids_cmpxchg16b(arch, has_kvm, is_avoided):
    facts = machine(accelerated=has_kvm)
    made = plan(GUEST, sets=[f"guests.vm.arch={arch}"], facts=facts)
    (domain,) = domains(made)
    assert ("clearcpuid=cx16" in domain.findtext("os/cmdline").split()) == is_avoided


def test_naming_the_host_s_own_architecture_changes_nothing():
    named, unnamed = plan(GUEST, sets=["guests.vm.arch=x86_64"]), plan(GUEST)
    assert named.trials[0].guests == unnamed.trials[0].guests
    assert named.images == unnamed.images and "emulated" not in named.flags


def test_a_host_of_another_architecture_than_the_controller_gets_its_own_images():
    made = plan(GUEST + '[workloads.bare]\nuse = "stream"\non = "hv"', facts=ARM)
    made.refuse_obstacles()
    assert [recipe.architecture for recipe in made.images.values()] == ["aarch64"]
    assert domains(made)[0].get("type") == "kvm" and "emulated" not in made.flags


def test_a_release_makes_another_image_and_is_inherited():
    text = GUEST + '[images.old]\nrelease = "bookworm"\n[images.mine]\nextends = "old"'
    (old,) = plan(text, sets=["guests.vm.image=mine"]).images.values()
    assert old.release == "bookworm" and old.key() != replace(old, release="trixie").key()
    sets = ["guests.vm.image=old", "images.old.extends=fedora"]
    assert "the image is Fedora" in refusal(text, sets)


@pytest.mark.parametrize(
    "answer", [Probe(error="not found"), printing("Supported machines are:\nq35  RHEL-9.4.0 PC")]
)
def test_planning_names_the_package_of_a_missing_emulator(answer):
    facts = machine(probe=answering("-machine", answer))
    assert "until the package qemu-system-s390x" in refusal(GUEST, ["guests.vm.arch=s390x"], facts)


def test_planning_says_what_keeps_the_image_from_being_built(monkeypatch, tmp_path):
    def refuse(architecture):
        raise VbenchError(f"no {architecture}", "Install it.")

    monkeypatch.setenv("VBENCH_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(emulation, "require", refuse)
    assert "no s390x Install it." in refusal(GUEST, ["guests.vm.arch=s390x"])


@pytest.mark.parametrize(
    ("tuning", "reason"),
    [
        ("haltpoll={}", "only x86 guests have the haltpoll driver, and vm-0 is aarch64"),
        ('cpu={model="EPYC"}', "KVM on Arm gives a guest only the host's own CPU"),
        ('cpu={cache="passthrough"}', "only x86 has it"),
        ("sev={}", "has no SEV"),
    ],
)
def test_what_only_x86_has_is_unavailable_on_arm(tuning, reason):
    assert reason in refusal(GUEST, [f"guests.vm.tune.{tuning}"], ARM)


@pytest.mark.parametrize(
    ("tuning", "reason"),
    [
        ('guests.vm.tune.cpu={model="host-passthrough"}', "vm-0 is an emulated s390x guest"),
        ('guests.vm.tune.cpu={model="x86-64-v3"}', "QEMU doesn't have for s390x"),
        ("guests.vm.tune.sev={}", "vm-0 is an emulated s390x guest"),
        ('hosts.hv.tune.host-haltpoll={poll="50us"}', "vm-0 is an emulated s390x guest"),
        ("guests.vm.disks.test.bus=sata", "bus = sata on s390x"),
        ("guests.vm.firmware=uefi", "UEFI other than on x86 and aarch64"),
    ],
)
def test_what_an_emulated_s390x_guest_cannot_have_is_unavailable(tuning, reason):
    assert reason in refusal(GUEST, ["guests.vm.arch=s390x", tuning])


def test_a_host_without_pages_of_2_mib_names_those_that_it_has():
    pools = [
        f"/sys/kernel/mm/hugepages/hugepages-{size}kB/nr_hugepages" for size in (2097152, 1024)
    ]

    def probe(knob, value=None):
        paths = " ".join(knob.spec.get("paths", ()))
        if "hugepages/*/" in paths:
            return Probe([Reading(pool, None, "0") for pool in pools])
        return Probe(error="no such file") if "2048kB" in paths else Probe(known=False)

    facts = replace(machine(probe=probe), architecture="s390x")
    said = refusal(GUEST, ["guests.vm.tune.hugepages={}"], facts)
    assert "Set `size` to one of 1 MiB, 2 GiB." in said


def test_a_job_file_reckons_with_the_page_size_of_its_machine(tmp_path):
    (tmp_path / "job.fio").write_text("[one]\nbs=2*$pagesize\n")
    text = GUEST + 'job_file = "job.fio"\n[workloads.bare]\nuse = "fio"\non = "hv"\n'
    facts = replace(ARM, probe=answering("PAGESIZE", printing("65536")))
    made = plan(text + 'job_file = "job.fio"', facts=facts, folder=tmp_path)
    jobs = {task.machines[0]: repr(task.job) for task in made.trials[0].tasks()}
    assert "bs=8192" in jobs["vm-0"] and "bs=131072" in jobs["hv"]


def test_a_lab_host_on_arm_has_no_device_to_pass_through():
    assert (
        lab_hosts(load(GUEST, sets=["hosts.hv.lab_arch=aarch64"]))["hv"].architecture == "aarch64"
    )
    with pytest.raises(InputError, match="only a lab host on x86"):
        lab_hosts(load(GUEST, sets=["hosts.hv.lab_arch=aarch64", "guests.vm.devices.nic={}"]))
