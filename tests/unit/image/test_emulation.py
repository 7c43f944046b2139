"""The emulator that runs a foreign image's programs while it is built."""

import platform
import struct
import subprocess

import pytest

from vbench.image import debian, emulation
from vbench.model.errors import VbenchError

FOREIGN = "s390x" if platform.machine() != "s390x" else "aarch64"
ENTRY = "enabled\ninterpreter /usr/bin/qemu\nflags: {}\noffset 0\n"


def elf_header(order, kind, machine):
    ident = b"\x7fELF\x02" + {"<": b"\x01", ">": b"\x02"}[order] + b"\x01\x03" + bytes(8)
    return (ident + struct.pack(f"{order}HH", kind, machine)).ljust(64, b"\0")


def matches(architecture, header):
    magic, mask = emulation.ARCHITECTURES[architecture].signature()
    return all(
        (own ^ wanted) & bits == 0 for own, wanted, bits in zip(header, magic, mask, strict=False)
    )


@pytest.mark.parametrize(
    ("architecture", "order", "machine"),
    [("x86_64", "<", 62), ("aarch64", "<", 183), ("s390x", ">", 22), ("ppc64le", "<", 21)],
)
def test_a_signature_fits_the_programs_of_one_architecture(architecture, order, machine):
    for kind in (2, 3):
        header = elf_header(order, kind, machine)
        assert [name for name in emulation.ARCHITECTURES if matches(name, header)] == [architecture]
    assert not matches(architecture, elf_header(order, 1, machine))


@pytest.fixture
def bare(monkeypatch, tmp_path):
    """A machine with no emulator."""
    monkeypatch.setenv("VBENCH_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(emulation, "BINFMT", tmp_path)
    monkeypatch.setattr(emulation.shutil, "which", lambda name: None)
    monkeypatch.setattr(debian, "mirror_to_unpack_from", lambda: None)
    return tmp_path


def test_the_emulator_is_registered_for_the_command_alone(bare, monkeypatch):
    if subprocess.run([*emulation.NAMESPACE, *emulation.MOUNT], capture_output=True).returncode:
        pytest.skip("it needs Linux 6.7")
    program = bare / "program"
    order, machine = (">", 22) if FOREIGN == "s390x" else ("<", 183)
    program.write_bytes(elf_header(order, 2, machine))
    program.chmod(0o755)
    # In the emulator's place, this prints the name of the program that it is to run.
    (bare / "emulators").mkdir()
    (bare / f"emulators/qemu-{FOREIGN}").symlink_to("/bin/echo")
    prefix = emulation.prefix_for(FOREIGN, bare)
    assert subprocess.check_output([*prefix, program], text=True) == f"{program}\n"
    with pytest.raises(OSError, match="Exec format error"):
        subprocess.run([program])


def test_an_older_kernel_needs_an_emulator_that_its_owner_has_registered(bare, monkeypatch):
    monkeypatch.setattr(emulation, "MOUNT", ["false"])
    # Without the flag F, the kernel would look for the emulator inside the image.
    (bare / f"qemu-{FOREIGN}").write_text(ENTRY.format("PO"))
    with pytest.raises(VbenchError, match="binfmt_misc") as raised:
        emulation.require(FOREIGN)
    assert "Linux 6.7" in raised.value.hint and "install qemu-user-static" in raised.value.hint
    (bare / f"qemu-{FOREIGN}").write_text(ENTRY.format("POF"))
    emulation.require(FOREIGN)
    assert emulation.prefix_for(FOREIGN, bare) == []


def test_an_emulator_that_cannot_be_fetched_is_named(bare, monkeypatch):
    monkeypatch.setattr(emulation, "NAMESPACE", ["true"])
    with pytest.raises(VbenchError, match=f"qemu-{FOREIGN}-static") as raised:
        emulation.require(FOREIGN)
    assert "Install qemu-user-static" in raised.value.hint
