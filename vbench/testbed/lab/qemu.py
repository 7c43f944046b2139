"""The command line of a lab host's QEMU."""

import gzip
from pathlib import Path

from vbench.image.builder import INITRD, KERNEL, ROOT, TREE, program_of
from vbench.image.cache import Image
from vbench.model.plugins.hypervisor import HASTY_BOOT, ROOT_SERIAL
from vbench.testbed.lab.site import CORES_PER_NODE, NODES, LabHost

OWN_MEMORY = 2 << 30
# With these, the emulated CPU can itself run guests.
CPU = "EPYC,+svm,+npt"
ARM_MACHINE, ARM_CPU = "virt,virtualization=on,gic-version=3", "neoverse-n1"
ARM_FIRMWARE = "usr/share/qemu-efi-aarch64/QEMU_EFI.fd"
ARGUMENTS = f"quiet net.ifnames=0 panic=-1 {HASTY_BOOT}"
X86_ARGUMENTS = f"{ARGUMENTS} tsc=reliable"
# Its idle driver faults on an emulated MWAIT.
XEN_ARGUMENTS = "console=com1 dom0_mem=1280M,max:1280M dom0_max_vcpus=1 cpuidle=0 noreboot"


def _qemu(image: Image, architecture: str) -> list[str]:
    """An image's own. Debian 12's often crashes a kernel that patches its code on several CPUs."""
    usr = image.path / TREE / "usr"
    firmware = ["-L", f"{usr}/share/qemu", "-L", f"{usr}/share/seabios"]
    modules = f"QEMU_MODULE_DIR={usr}/lib/x86_64-linux-gnu/qemu"
    qemu = program_of(image.path, f"qemu-system-{architecture}")
    return ["env", modules, *qemu, "-no-user-config", *firmware]


def _linux(host: LabHost, image: Image, arguments: str) -> list[tuple[str, str]]:
    # The image brings the other CPUs up later, as waiting on them would slow the boot.
    arguments += " maxcpus=1"
    if host.has_selinux:
        arguments += " security=selinux"
    kernel, initrd = str(image.path / KERNEL), str(image.path / INITRD)
    return [("-kernel", kernel), ("-initrd", initrd), ("-append", arguments)]


def _arm_boot(host: LabHost, image: Image, emulator: Image) -> list[tuple[str, str]]:
    """Through UEFI, so that the kernel learns of the machine from ACPI, as on a server."""
    return [
        ("-machine", ARM_MACHINE),
        ("-cpu", ARM_CPU),
        ("-bios", str(emulator.path / TREE / ARM_FIRMWARE)),
        *_linux(host, image, f"console=ttyAMA0 {ARGUMENTS}"),
    ]


def _x86_boot(host: LabHost, image: Image, copy: Path) -> list[tuple[str, str]]:
    kernel, initrd = str(image.path / KERNEL), str(image.path / INITRD)
    xen = next((image.path / TREE / "boot").glob("xen-*.gz"), None)
    if xen is None:
        arguments = f"console=ttyS0 {X86_ARGUMENTS}"
        if host.has_spare:
            arguments += " intel_iommu=on iommu=pt"
        return [("-machine", "q35"), ("-cpu", CPU), *_linux(host, image, arguments)]
    # A lab that has Xen among its packages boots that, and the image as its dom0.
    copy.write_bytes(gzip.decompress(xen.read_bytes()))
    # Debian 13's profile keeps libvirt from starting Xen's QEMU.
    dom0 = f"{kernel} console=hvc0 {X86_ARGUMENTS} apparmor=0"
    return [
        ("-machine", "q35"),
        # The emulator reports a guest's RDTSCP as RDTSC, and Xen then faults the guest.
        ("-cpu", f"{CPU},-rdtscp"),
        ("-kernel", str(copy)),
        ("-append", XEN_ARGUMENTS),
        ("-initrd", ",".join(module.replace(",", ",,") for module in (dom0, initrd))),
    ]


def machine_options(
    role: str, host: LabHost, image: Image, emulator: Image, home: Path
) -> list[str]:
    """The host boots `image`, and `emulator` has the QEMU for that."""
    if host.architecture == "x86_64":
        boot = _x86_boot(host, image, home / f"{role}.xen")
    else:
        boot = _arm_boot(host, image, emulator)
    per_node = (OWN_MEMORY + host.memory) // NODES >> 20
    root = str(image.path / ROOT).replace(",", ",,")
    with (home / f"{role}.nvme").open("w") as disk:
        disk.truncate(host.device_size)
    iommu = [("-device", "intel-iommu,intremap=on,caching-mode=on")] if host.has_spare else []
    options = [
        ("-name", f"vbench-lab-{role}-{home.name[-6:]}"),
        *boot,
        ("-accel", "tcg"),
        *iommu,
        ("-smp", f"sockets={NODES},cores={CORES_PER_NODE},threads=1"),
        ("-m", f"{per_node * NODES}M"),
        ("-display", "none"),
        ("-serial", f"file:{home}/{role}.console"),
        ("-drive", f"file={root},format=raw,if=none,id=root,snapshot=on"),
        ("-device", f"virtio-blk-pci,drive=root,serial={ROOT_SERIAL}"),
        ("-drive", f"file={home}/{role}.nvme,format=raw,if=none,id=spare"),
        ("-device", f"nvme,drive=spare,serial=lab-{role:.16}"),
        ("-fw_cfg", f"name=opt/vbench/host-key,file={home}/host-key"),
        ("-fw_cfg", f"name=opt/vbench/user-key,file={home}/user-key.pub"),
        ("-fw_cfg", f"name=opt/vbench/hostname,string=lab-{role}"),
    ]
    if host.services:
        services = " ".join(sorted(host.services))
        options.append(("-fw_cfg", f"name=opt/vbench/services,string={services}"))
    for node in range(NODES):
        options += [
            ("-object", f"memory-backend-ram,id=node{node},size={per_node}M"),
            ("-numa", f"node,nodeid={node},memdev=node{node}"),
            ("-numa", f"cpu,node-id={node},socket-id={node}"),
        ]
    return [
        *_qemu(emulator, host.architecture),
        "-nodefaults",
        "-no-reboot",
        *(word for option in options for word in option),
    ]


def network_options(index: int, count: int, port: int, home: Path) -> list[str]:
    """A control NIC that reaches nothing, and a data NIC on node 1, wired to the other hosts."""
    options = [
        ("-netdev", f"user,id=control,restrict=on,hostfwd=tcp:127.0.0.1:{port}-:22"),
        ("-device", "virtio-net-pci,netdev=control,romfile="),
        ("-device", "pxb-pcie,id=far,bus_nr=128,numa_node=1"),
        ("-device", "pcie-root-port,id=bridge,bus=far,chassis=1"),
        ("-netdev", "hubport,id=data,hubid=0"),
        ("-device", f"e1000e,netdev=data,bus=bridge,romfile=,mac=52:54:00:1a:b0:{index + 1:02x}"),
        ("-fw_cfg", f"name=opt/vbench/address,string=198.18.0.{index + 1}/24"),
    ]
    # The first host's QEMU is the switch.
    is_switch = index == 0
    wires = range(1, count) if is_switch else [index]
    for wire in wires:
        end = f"server={'on' if is_switch else 'off'},addr.type=unix,addr.path={home}/wire{wire}"
        options += [
            ("-netdev", f"stream,id=wire{wire},{end}"),
            ("-netdev", f"hubport,id=port{wire},hubid=0,netdev=wire{wire}"),
        ]
    return [word for option in options for word in option]


def spare_options(index: int) -> list[str]:
    """An Intel 82576, which has virtual functions, on the same wire as the data NIC."""
    return [
        *("-device", "pcie-root-port,id=spare-port,bus=pcie.0,chassis=2"),
        *("-netdev", "hubport,id=spare-nic,hubid=0"),
        *(
            "-device",
            f"igb,netdev=spare-nic,bus=spare-port,romfile=,mac=52:54:00:1a:b1:{index + 1:02x}",
        ),
        *("-fw_cfg", "name=opt/vbench/spare,string=igb"),
    ]
