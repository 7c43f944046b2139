"""What an emulated guest skips as it boots."""

import struct
import subprocess
from dataclasses import replace
from unittest.mock import MagicMock, patch

import pytest
from lxml import etree

from tests.helpers import MINIMAL, builtin_plugins, machine, plan
from vbench.api import Hypervisor
from vbench.engine.hosts.provision import Provisioner
from vbench.image.initrd import fast_initrd
from vbench.image.kernel import PVH_NOTE, unpacked_kernel
from vbench.image.recipe import Recipe
from vbench.model.plugins.hypervisor import stand_in_files
from vbench.testbed.fast_boot import FastBoot

ELF = b"\x7fELF" + bytes(300) + PVH_NOTE


def write_kernel(folder, elf=ELF, magic=b"HdrS"):
    """With two sectors of set-up code, and the payload 16 bytes after them."""
    payload = subprocess.check_output(["zstd", "-c"], input=elf) + struct.pack("<I", len(elf))
    head = bytearray(3 * 512 + 16)
    head[0x1F1], head[0x202:0x206] = 2, magic
    head[0x248:0x250] = struct.pack("<II", 16, len(payload))
    (folder / "kernel").write_bytes(head + payload + b"the unpacker")


def test_the_kernel_is_unpacked_once_and_again_if_it_is_cut_short(tmp_path):
    write_kernel(tmp_path)
    unpacked = unpacked_kernel(tmp_path)
    first = unpacked.stat().st_ino
    assert unpacked.read_bytes() == ELF and unpacked_kernel(tmp_path).stat().st_ino == first
    unpacked.write_bytes(ELF[:100])
    assert unpacked_kernel(tmp_path).read_bytes() == ELF


@pytest.mark.parametrize("kind", [{"elf": b"\x7fELF" + bytes(300)}, {"magic": b"ARMd"}])
def test_a_kernel_that_qemu_could_not_boot_so_stays_packed(tmp_path, kind):
    write_kernel(tmp_path, **kind)
    assert unpacked_kernel(tmp_path) is None
    assert [path.name for path in tmp_path.iterdir()] == ["kernel"]


@pytest.mark.parametrize(
    ("change", "is_taken"),
    [
        (None, True),
        ("vcpus=2", True),
        ("vcpus=9", False),
        ("machine=q35", False),
        ("firmware=uefi", False),
    ],
)
def test_only_the_plain_machine_boots_fast(change, is_taken):
    facts = machine(accelerated=False)
    made = plan(MINIMAL, sets=[f"guests.vm.{change}"] if change else [], facts=facts)
    guest = made.trials[0].guests["vm-0"]
    files = replace(stand_in_files(guest, "/i", "/d"), unpacked_kernel="/i/kernel.elf")
    xml = builtin_plugins().get(Hypervisor, "libvirt").render(guest, files, facts)
    system = etree.fromstring(xml).find("os")
    assert system.findtext("kernel") == ("/i/kernel.elf" if is_taken else "/i/kernel")
    assert ("acpi=noirq" in system.findtext("cmdline")) == is_taken
    assert ("nolapic_timer" in system.findtext("cmdline")) == (change is None)


def test_the_initrd_gains_each_driver_after_what_it_needs(tmp_path):
    modules = tmp_path / "tree/usr/lib/modules/6.12"
    modules.mkdir(parents=True)
    index = "scsi.ko: common.ko\nsd.ko: scsi.ko common.ko\ncommon.ko:\npacked.ko.xz:\nunasked.ko:\n"
    (modules / "modules.dep").write_text(index)
    for name in ("scsi", "sd", "common"):
        (modules / f"{name}.ko").write_text(f"{name}\0__mcount_loc\0")
    (tmp_path / "initrd").touch()
    initrd = fast_initrd(tmp_path, ["sd", "scsi", "packed"])
    subprocess.run(["cpio", "-id", "--quiet"], input=initrd, cwd=tmp_path, check=True)
    loaded = [path.read_text().split("\0") for path in sorted(tmp_path.glob("modules/*.ko"))]
    assert loaded == [[name, "__MCOUNT_LOC", ""] for name in ("common", "scsi", "sd")]


def test_a_host_with_kvm_prepares_no_fast_boot():
    for has_kvm in (True, False):
        made = plan(MINIMAL, facts=machine(accelerated=has_kvm))
        testbed = MagicMock(hosts={"hv": MagicMock()}, workspaces={}, drivers={})
        testbed.disks.in_memory = {}
        with patch("vbench.engine.hosts.provision.Workspace"):
            Provisioner(made, testbed, MagicMock()).start({"guest": None})
        assert testbed.workspaces["hv"].prepare_fast_boot.called is not has_kvm


def test_an_image_with_a_scenario_s_files_is_neither_run_nor_read_on_the_controller(tmp_path):
    write_kernel(tmp_path)
    (tmp_path / "tree/usr/lib/x86_64-linux-gnu").mkdir(parents=True)
    fast_boot = FastBoot(tmp_path, Recipe("guest", files=(("/usr/bin/python3", tmp_path),)), "")
    guest = plan(MINIMAL).trials[0].guests["vm-0"]
    files = fast_boot.applied_to(stand_in_files(guest, "/i", "/d"), guest)
    assert (fast_boot.agent, files.initrd) == (b"", "/i/initrd") and files.unpacked_kernel
