"""The lab: an emulated machine for each host role, with nested KVM, reached like any site."""

import contextlib
import gzip
import platform
import re
import socket
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from vbench import process
from vbench.image.builder import INITRD, KERNEL, ROOT, TREE
from vbench.image.cache import Image, ImageCache
from vbench.image.recipe import bundled_recipes
from vbench.model.errors import ConnectionLost, VbenchError
from vbench.model.facts import Core, HostFacts
from vbench.model.hypervisor import HASTY_BOOT, ROOT_SERIAL
from vbench.model.settings import Exists, Op, Resource, directory, owned_by
from vbench.scenario.site import Site
from vbench.scenario.source import Source
from vbench.testbed.host import Host
from vbench.testbed.link import Link
from vbench.testbed.route import route_to
from vbench.testbed.testbed import Testbed

NODES, CORES_PER_NODE = 2, 2
OWN_MEMORY = 2 << 30
BOOT_TIMEOUT = 400.0
ARGUMENTS = f"quiet net.ifnames=0 tsc=reliable panic=-1 {HASTY_BOOT}"
# Its idle driver faults on an emulated MWAIT.
XEN_ARGUMENTS = "console=com1 dom0_mem=1280M,max:1280M dom0_max_vcpus=1 cpuidle=0 noreboot"
NVME_SIZE = 256 << 20
SPARE_ADDRESS = "0000:01:00.0"


@dataclass(frozen=True)
class LabHost:
    # What its guests need.
    memory: int = 0
    # The names by which the scenario knows NICs. They all mean the one data NIC.
    nics: frozenset[str] = frozenset()
    # For each disk, the role that serves it.
    targets: tuple[tuple[str, str], ...] = ()
    # The names of NICs and of devices to pass through. They all mean a spare NIC behind an IOMMU.
    spare_nics: frozenset[str] = frozenset()
    devices: frozenset[str] = frozenset()
    packages: frozenset[str] = frozenset()

    @property
    def has_spare(self) -> bool:
        return bool(self.spare_nics or self.devices)


def _site_text(hosts: Mapping[str, LabHost]) -> str:
    lines = ["emulated = true"]
    for role, host in hosts.items():
        lines += [f"\n[hosts.{role}]", f'ssh = "lab-{role}"', "tune = true", "reboot = true"]
        for name in sorted({"data", "storage", *host.nics}):
            lines.append(f'nics.{name} = "{"spare0" if name in host.spare_nics else "data0"}"')
        lines += [f'devices.{name} = "{SPARE_ADDRESS}"' for name in sorted(host.devices)]
        lines += [f'disks.{disk}.nvme_tcp.host = "{server}"' for disk, server in host.targets]
    return "\n".join(lines) + "\n"


def imagined(hosts: Mapping[str, LabHost]) -> tuple[Site, dict[str, HostFacts]]:
    """The lab as far as it is known without booting it."""
    nodes = [node for node in range(NODES) for _ in range(CORES_PER_NODE)]
    cores = [Core((cpu,), node, node, node) for cpu, node in enumerate(nodes)]
    site = Site.parse(Source.parse(Path("the lab"), _site_text(hosts)))
    facts = {role: HostFacts("x86_64", cores, None, True, emulated=True) for role in hosts}
    return site, facts


@dataclass(frozen=True)
class Lab:
    site_file: Path
    # This machine, whose agent owns the lab's VMs.
    owner: Testbed

    @property
    def site(self) -> Site:
        return Site.read(self.site_file)


@contextlib.contextmanager
def lab(hosts: Mapping[str, LabHost], say: Callable[[str], None]) -> Iterator[Lab]:
    if platform.machine() != "x86_64":
        raise VbenchError("the lab needs an x86-64 machine", "Use --site instead.")
    with ImageCache() as cache, Testbed(Site(), ["lab"], say) as owner:
        owner.reserve("a lab")
        local = owner.hosts["lab"]
        packages = (package for host in hosts.values() for package in host.packages)
        image = cache.obtain("lab", bundled_recipes()["lab"].with_packages(packages), say)
        home = Path(f"/tmp/vbench-{local.token}")
        local.create(directory("lab", str(home), "run"))
        ports = {role: _free_port() for role in hosts}
        _write_access(home, ports)
        site_file = home / "site.toml"
        site_file.write_text('ssh_config = "ssh_config"\n' + _site_text(hosts))
        say(f"Booting the lab: {', '.join(hosts)}")
        for index, (role, host) in enumerate(hosts.items()):
            argv = _machine(role, host, image, home) + _network(
                index, len(hosts), ports[role], home
            )
            _spawn(local, role, argv + _spare(index) * host.has_spare, home)
        made = Lab(site_file, owner)
        for role in hosts:
            _await_ssh(role, made.site, local, home)
        try:
            yield made
        finally:
            for role in hosts:
                if not local.agent.lost and not _is_running(role, local, home):
                    say(f"The lab host {role} has crashed: {_last_words(role, home)}")


def _free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


def _write_access(home: Path, ports: Mapping[str, int]) -> None:
    """Keys for this lab alone. The hosts' is ours too, so ssh can check it from the start."""
    for name in ("host-key", "user-key"):
        process.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-C", "lab", "-f", home / name])
    (home / "known_hosts").write_text("lab " + (home / "host-key.pub").read_text())
    (home / "ssh_config").write_text(
        "".join(f"Host lab-{role}\n  Port {port}\n" for role, port in ports.items())
        + "Host lab-*\n  HostName 127.0.0.1\n  User root\n  HostKeyAlias lab\n"
        + "  IdentitiesOnly yes\n"
        + f"  IdentityFile {home}/user-key\n  UserKnownHostsFile {home}/known_hosts\n"
    )


def _qemu(image: Image) -> list[str]:
    """The image's own. Debian 12's often crashes a kernel that patches its code on several CPUs."""
    usr = image.path / TREE / "usr"
    libraries = usr / "lib/x86_64-linux-gnu"
    loader = [f"{libraries}/ld-linux-x86-64.so.2", "--library-path", str(libraries)]
    firmware = ["-L", f"{usr}/share/qemu", "-L", f"{usr}/share/seabios"]
    modules = f"QEMU_MODULE_DIR={libraries}/qemu"
    return ["env", modules, *loader, f"{usr}/bin/qemu-system-x86_64", "-no-user-config", *firmware]


def _boot(host: LabHost, image: Image, copy: Path) -> list[tuple[str, str]]:
    kernel, initrd = str(image.path / KERNEL), str(image.path / INITRD)
    xen = next((image.path / TREE / "boot").glob("xen-*.gz"), None)
    if xen is None:
        # The image brings the other CPUs up later, as waiting on them would slow the boot.
        more = "maxcpus=1" + " intel_iommu=on iommu=pt" * host.has_spare
        return [
            ("-kernel", kernel),
            ("-initrd", initrd),
            ("-append", f"console=ttyS0 {ARGUMENTS} {more}"),
        ]
    # A lab that has Xen among its packages boots that, and the image as its dom0.
    copy.write_bytes(gzip.decompress(xen.read_bytes()))
    modules = (
        module.replace(",", ",,") for module in (f"{kernel} console=hvc0 {ARGUMENTS}", initrd)
    )
    return [("-kernel", str(copy)), ("-append", XEN_ARGUMENTS), ("-initrd", ",".join(modules))]


def _machine(role: str, host: LabHost, image: Image, home: Path) -> list[str]:
    per_node = (OWN_MEMORY + host.memory) // NODES >> 20
    root = str(image.path / ROOT).replace(",", ",,")
    with (home / f"{role}.nvme").open("w") as disk:
        disk.truncate(NVME_SIZE)
    options = [
        ("-name", f"vbench-lab-{role}-{home.name[-6:]}"),
        ("-machine", "q35"),
        ("-accel", "tcg"),
        *[("-device", "intel-iommu,intremap=on,caching-mode=on")] * host.has_spare,
        # With these, the emulated CPU can itself run KVM guests.
        ("-cpu", "EPYC,+svm,+npt"),
        ("-smp", f"sockets={NODES},cores={CORES_PER_NODE},threads=1"),
        ("-m", f"{per_node * NODES}M"),
        ("-display", "none"),
        ("-serial", f"file:{home}/{role}.console"),
        *_boot(host, image, home / f"{role}.xen"),
        ("-drive", f"file={root},format=raw,if=none,id=root,snapshot=on"),
        ("-device", f"virtio-blk-pci,drive=root,serial={ROOT_SERIAL}"),
        ("-drive", f"file={home}/{role}.nvme,format=raw,if=none,id=spare"),
        ("-device", f"nvme,drive=spare,serial=lab-{role:.16}"),
        ("-fw_cfg", f"name=opt/vbench/host-key,file={home}/host-key"),
        ("-fw_cfg", f"name=opt/vbench/user-key,file={home}/user-key.pub"),
        ("-fw_cfg", f"name=opt/vbench/hostname,string=lab-{role}"),
    ]
    for node in range(NODES):
        options += [
            ("-object", f"memory-backend-ram,id=node{node},size={per_node}M"),
            ("-numa", f"node,nodeid={node},memdev=node{node}"),
            ("-numa", f"cpu,node-id={node},socket-id={node}"),
        ]
    return [
        *_qemu(image),
        "-nodefaults",
        "-no-reboot",
        *(word for option in options for word in option),
    ]


def _network(index: int, count: int, port: int, home: Path) -> list[str]:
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
    for wire in [index] if index else range(1, count):
        end = f"server={'off' if index else 'on'},addr.type=unix,addr.path={home}/wire{wire}"
        options += [
            ("-netdev", f"stream,id=wire{wire},{end}"),
            ("-netdev", f"hubport,id=port{wire},hubid=0,netdev=wire{wire}"),
        ]
    return [word for option in options for word in option]


def _spare(index: int) -> list[str]:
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


def _spawn(local: Host, role: str, argv: list[str], home: Path) -> None:
    owner = f"{home.name}-{role}"
    # The other hosts would not wait for the first one's sockets.
    ready = Exists.path(
        f"{home}/wire1" if "server=on" in " ".join(argv) else f"{home}/{role}.console"
    )
    spawn = Op.spawn(argv, owner, f"{home}/{role}.log", ready)
    marker = owned_by(owner)
    name = f"the lab host {role}"
    local.create(Resource(name, "lab", Exists.process(marker), [spawn], [Op.kill(marker)], "run"))


def _is_running(role: str, local: Host, home: Path) -> bool:
    return bool(local.find_processes(owned_by(f"{home.name}-{role}")))


def _last_words(role: str, home: Path) -> str:
    files = (home / f"{role}.{kind}" for kind in ("log", "console"))
    said = "".join(file.read_text(errors="replace") for file in files if file.exists())
    cause = re.search(r"Oops.*|Kernel panic.*", said)
    return cause[0].strip() if cause else said[-300:].strip()


def _await_ssh(role: str, site: Site, local: Host, home: Path) -> None:
    deadline = time.monotonic() + BOOT_TIMEOUT
    while time.monotonic() < deadline and _is_running(role, local, home):
        with contextlib.suppress(ConnectionLost):
            Link(role, route_to(role, site).argv).close()
            return
        time.sleep(1)
    raise VbenchError(f"the lab host {role} did not come up: {_last_words(role, home)}")
