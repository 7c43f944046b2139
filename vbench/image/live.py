"""Makes the files that users boot from the built live image and their own data."""

import os
import platform
import shutil
import tarfile
import tempfile
from pathlib import Path

from vbench import __version__, process
from vbench.image.builder import EFI_PARTITION, MEDIUM, program_of
from vbench.image.cache import read_record
from vbench.image.recipe import digest_of
from vbench.model.errors import InputError
from vbench.model.units import format_size

ISO, NETBOOT, MANIFEST, CHECKSUMS = "vbench-live.iso", "netboot", "packages.tsv", "SHA256SUMS"
OUTPUTS = (ISO, *(f"{NETBOOT}/{name}" for name in ("boot.ipxe", "vmlinuz", "initrd")), MANIFEST)
# The folder that the initrd puts into RAM. It has the root filesystem, and the user's data.
PAYLOAD, BAKED_DATA = "payload", "data.tar"
# The initrd looks for this.
LABEL = "VBENCH_LIVE"
# It is in RAM twice on the server, packed and unpacked.
MOST_DATA = 1 << 30
IPXE_SCRIPT = "#!ipxe\nkernel vmlinuz initrd=initrd {arguments}\ninitrd initrd\nboot\n"


def check_request(out: Path, data: Path | None) -> None:
    """Refuses what it can before the minutes of building."""
    if platform.machine() != "x86_64":
        raise InputError("the live image is for x86-64", "Build it on such a machine.")
    if out.exists() and not out.is_dir():
        raise InputError(f"--out {out}: not a directory", "Name a new one.")
    listed = (out / CHECKSUMS).read_bytes() if (out / CHECKSUMS).is_file() else b""
    if f"  {ISO}\n".encode() not in listed:
        for name in (*OUTPUTS, CHECKSUMS):
            if (out / name).exists():
                message = f"--out {out}: its {name} is not from a live image, and would be replaced"
                raise InputError(message, "Name another folder.")
    if data is None:
        return
    if not data.is_dir():
        raise InputError(f"--data {data}: not a folder", "Name the one that has job.toml.")
    if out.resolve().is_relative_to(data.resolve()):
        raise InputError(f"--out {out} is inside the data", "Name a folder outside it.")
    size = 0
    for path in _contents(data):
        size += path.stat().st_size
        if size > MOST_DATA:
            message = f"--data {data}: it has more than {format_size(MOST_DATA)}"
            raise InputError(message, "Put it on a volume labelled VBENCH instead.")


def write_live_files(image: Path, tools: Path, out: Path, data: Path | None) -> None:
    """Earlier files in `out` are replaced only once all the new ones are whole."""
    (out / NETBOOT).mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".vbench-", dir=out.resolve()) as folder:
        made, live = Path(folder), image / MEDIUM / "live"
        (made / PAYLOAD).mkdir()
        for path in (live / PAYLOAD).iterdir():
            (made / PAYLOAD / path.name).symlink_to(path)
        if data:
            _pack(data, made / PAYLOAD / BAKED_DATA)
        _make_iso(image, tools, made)
        (made / NETBOOT).mkdir()
        shutil.copyfile(live / "vmlinuz", made / NETBOOT / "vmlinuz")
        initrd_with_payload(live / "initrd", made / PAYLOAD, made / NETBOOT / "initrd")
        arguments = (live / "kernel-arguments").read_text().strip()
        (made / NETBOOT / "boot.ipxe").write_text(IPXE_SCRIPT.format(arguments=arguments))
        (made / MANIFEST).write_text(_manifest(image))
        (made / CHECKSUMS).write_text("".join(f"{digest_of(made / n)}  {n}\n" for n in OUTPUTS))
        for name in (CHECKSUMS, *OUTPUTS):
            (made / name).replace(out / name)


def initrd_with_payload(initrd: Path, payload: Path, result: Path) -> None:
    """An initrd that needs no boot medium. The kernel unpacks one archive after another."""
    shutil.copyfile(initrd, result)
    # The next archive must begin at a multiple of four bytes.
    os.truncate(result, (result.stat().st_size + 3) // 4 * 4)
    script = 'find "$0" | cpio --create --quiet --format=newc --dereference --owner=0:0 >>"$1"'
    process.run(["sh", "-c", script, payload.name, result], cwd=payload.parent)


def _contents(data: Path) -> list[Path]:
    """Its files and folders. A link stands for the file that it names."""
    paths = sorted(data.rglob("*"))
    for path in paths:
        if not path.is_file() and (path.is_symlink() or not path.is_dir()):
            message = f"--data: {path} is neither a file, a link to one, nor a folder"
            raise InputError(message, "Remove it, or put a copy in its place.")
    return paths


def _pack(data: Path, archive: Path) -> None:
    with tarfile.open(archive, "w", dereference=True) as packed:
        for path in _contents(data):
            packed.add(path, str(path.relative_to(data)), recursive=False)


def _make_iso(image: Path, tools: Path, made: Path) -> None:
    """With an MBR and no GPT, so that any tool can add a partition behind it on a stick."""
    medium = image / MEDIUM
    for_bios = ["-b", "boot/grub/bios.img", "-no-emul-boot", "-boot-load-size", "4"]
    for_bios += ["-boot-info-table", "--grub2-boot-info"]
    for_bios += ["--grub2-mbr", f"{medium}/boot/grub/boot_hybrid.img", "--mbr-force-bootable"]
    for_uefi = ["-append_partition", "2", "0xef", f"{image}/{EFI_PARTITION}", "-eltorito-alt-boot"]
    for_uefi += ["-e", "--interval:appended_partition_2:all::", "-no-emul-boot"]
    layout = ["-r", "-J", "-V", LABEL, "-partition_offset", "16", "-iso_mbr_part_type", "0x83"]
    files = ["-graft-points", str(medium).replace("=", r"\=")]
    if (made / PAYLOAD / BAKED_DATA).exists():
        files.append(f"live/{PAYLOAD}/{BAKED_DATA}={PAYLOAD}/{BAKED_DATA}")
    xorriso = [*program_of(tools, "xorriso"), "-no_rc", "-as", "mkisofs", "-quiet", "-o", ISO]
    process.run([*xorriso, *layout, *for_bios, *for_uefi, *files], cwd=made)


def _manifest(image: Path) -> str:
    record = read_record(image)
    rows = [("image", "package", "version")]
    parts = {"live": {"vbench": __version__, **record.packages}, **record.guests}
    for name, packages in parts.items():
        rows += [(name, package, version) for package, version in sorted(packages.items())]
    return "".join("\t".join(row) + "\n" for row in rows)
