"""The facts of a host that is only described: by libvirt's capabilities, or a copy of its /sys."""

import contextlib
import fnmatch
import re
import tarfile
from collections.abc import Mapping
from pathlib import Path
from typing import IO

from lxml import etree

from vbench.model.errors import InputError
from vbench.model.facts import Core, HostFacts, Node
from vbench.model.units import format_size, parse_cpu_list
from vbench.testbed.facts import topology
from vbench.textfile import read_text

HINT = "Give what `virsh capabilities` prints, or a copy of /sys as a folder or a tar archive."
MAX_XML, MAX_FILE, MAX_ARCHIVE = 16 << 20, 16 << 20, 1 << 30
# How each architecture's /proc/cpuinfo gives itself away.
SIGNS = {"s390x": "IBM/S390", "ppc64le": "POWER", "aarch64": "CPU implementer"}
# What people take for the host's capabilities, by its root element.
OTHER_XML = {
    "topology": "lstopo's (hwloc) XML",
    "domainCapabilities": "the output of `virsh domcapabilities`",
    "domain": "a guest's domain XML",
    "sysinfo": "the output of `virsh sysinfo`",
}
UNITS = {"b": 0, "bytes": 0, "kib": 10, "mib": 20, "gib": 30}


def described(path: Path) -> HostFacts:
    try:
        if path.is_dir():
            facts = _from_sysfs(_folder(path))
        elif path.is_file() and tarfile.is_tarfile(path):
            facts = _from_sysfs(_archive(path))
        else:
            facts = from_capabilities(read_text(path, MAX_XML))
    except (
        ValueError,
        KeyError,
        EOFError,
        OSError,
        tarfile.TarError,
        etree.XMLSyntaxError,
    ) as error:
        raise InputError(f"--host-topology {path}: it can't be read: {error}", HINT) from None
    if not facts.cores:
        raise InputError(f"--host-topology {path}: it describes no CPU", HINT)
    return facts


def _folder(top: Path) -> dict[str, str]:
    """`top` holds `sys`, or is it."""
    prefix = "/" if (top / "sys").is_dir() else "/sys/"
    files = {}
    for pattern in (*topology.PATTERNS, "/proc/cpuinfo"):
        if not pattern.startswith(prefix):
            continue
        for file in top.glob(pattern.removeprefix(prefix)):
            with contextlib.suppress(OSError), file.open("rb") as opened:
                files[f"{prefix}{file.relative_to(top)}"] = _kernel_text(opened)
    return files


def _archive(path: Path) -> dict[str, str]:
    wanted = re.compile("|".join(map(fnmatch.translate, (*topology.PATTERNS, "/proc/cpuinfo"))))
    files = {}
    with tarfile.open(path) as archive:
        for member in archive:
            if member.offset_data + member.size > MAX_ARCHIVE:
                raise ValueError(f"it holds more than {format_size(MAX_ARCHIVE)}")
            name = re.sub(r"^.*?(?=/(sys|proc)/)", "", f"/{member.name}", count=1)
            if member.isfile() and wanted.match(name) and (file := archive.extractfile(member)):
                files[name] = _kernel_text(file)
    return files


def _kernel_text(file: IO[bytes]) -> str:
    """A file of /sys claims to be a page long, so tar pads what it has read with NULs."""
    data = file.read(MAX_FILE + 1)
    if len(data) > MAX_FILE:
        raise ValueError(f"a file in it is larger than {format_size(MAX_FILE)}")
    return data.rstrip(b"\0").decode("ascii", errors="replace")


def _facts(
    architecture: str, cores: list[Core], nodes: dict[int, Node], l3: int | None
) -> HostFacts:
    memory = sum(node.memory or 0 for node in nodes.values()) or None
    return HostFacts(architecture, cores, memory, accelerated=True, nodes=nodes, l3_size=l3)


def _from_sysfs(files: Mapping[str, str]) -> HostFacts:
    cpuinfo = files.get("/proc/cpuinfo", "")
    architecture = next((name for name, sign in SIGNS.items() if sign in cpuinfo), "x86_64")
    cores, nodes = topology.read_cores(files), topology.read_nodes(files)
    return _facts(architecture, cores, nodes, topology.read_l3_size(files))


def from_capabilities(text: str) -> HostFacts:
    parser = etree.XMLParser(resolve_entities=False)
    root = etree.fromstring(re.sub(r"<\?xml.*?\?>", "", text, count=1).encode(), parser)
    if root.tag != "capabilities":
        what = OTHER_XML.get(root.tag, f"XML whose root is <{root.tag}>")
        raise ValueError(f"it is {what}, and not libvirt's <capabilities>")
    banks = root.findall("host/cache/bank[@level='3']")
    caches = {
        cpu: n for n, bank in enumerate(banks) for cpu in parse_cpu_list(bank.get("cpus", ""))
    }
    cores: list[Core] = []
    nodes, domains, seen = {}, dict[tuple[int, int, int], int](), set[int]()
    for cell in root.iterfind("host/topology/cells/cell"):
        node, memory = int(cell.get("id", "")), cell.find("memory")
        nodes[node] = Node(
            None if memory is None else _bytes(memory.text, memory.get("unit")),
            {
                int(s.get("id", "")): int(s.get("value", ""))
                for s in cell.iterfind("distances/sibling")
            },
        )
        cpus = {int(cpu.get("id", "")): cpu for cpu in cell.iterfind("cpus/cpu")}
        # An offline CPU is listed with its number alone.
        online = {n: cpu for n, cpu in cpus.items() if cpu.get("socket_id")} or cpus
        for number, cpu in online.items():
            if number in seen:
                continue
            threads = ({number, *parse_cpu_list(cpu.get("siblings", ""))} & online.keys()) - seen
            seen |= threads
            socket = max(0, int(cpu.get("socket_id", 0)))
            l3 = domains.setdefault((socket, node, caches.get(number, -1)), len(domains))
            cores.append(Core(tuple(sorted(threads)), socket, node, l3))
    size = max((_bytes(bank.get("size"), bank.get("unit")) for bank in banks), default=None)
    architecture = (root.findtext("host/cpu/arch") or "x86_64").strip()
    return _facts("ppc64le" if architecture == "ppc64" else architecture, cores, nodes, size)


def _bytes(number: str | None, unit: str | None) -> int:
    return int(number or "") << UNITS[(unit or "KiB").lower()]
