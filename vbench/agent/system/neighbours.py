"""Other people's virtual machines and containers, which tuning would affect and a reboot end."""

import contextlib
import glob
import json
import os
import re
from typing import Dict, List, Optional, Set

from vbench.agent.errors import AgentError
from vbench.agent.system import processes
from vbench.agent.system.files import expand_cpus, read_text

PROC = "/proc"
XEN = "/sys/hypervisor"
DOCKER = "/var/lib/docker/containers"
MONITORS = (
    r"qemu-system.*|qemu-kvm|kvm|firecracker|cloud-hypervis.*|crosvm|lkvm"
    r"|VBoxHeadless|VirtualBoxVM|vmware-vmx"
)
# The program that stays beside each container, and its options that name the container.
SUPERVISORS = {
    "lxc-start": ("-n", "--name"),  # Proxmox's run in the foreground, under systemd
    "lxc-execute": ("-n", "--name"),
    "libvirt_lxc": ("--name",),
    "systemd-nspawn": ("-M", "--machine", "-D", "--directory", "-i", "--image"),
    "conmon": ("-n", "--name", "-c", "--cid"),  # Podman and CRI-O
    "containerd-shim": ("-id",),  # Docker and Kubernetes
}
# What LXC, LXD and Incus call the supervisor of a container in the background.
LXC_TITLE = "[lxc monitor] "
VCPU = re.compile(r"CPU \d+/")
OWN_GUEST = re.compile(r"vbench-.+-[0-9a-f]{6}")


def guests() -> List[str]:
    """Every running guest that isn't vbench's, containers too."""
    machines = dict.fromkeys([*_virtual_machines().values(), *_xen_domains()])
    names = [name for name in machines if not OWN_GUEST.fullmatch(name)]
    return names + ["the container " + name for name in containers()]


def pinned_cpus() -> Dict[str, List[int]]:
    """For each QEMU that isn't vbench's, the CPUs of its vCPUs' pins. A wide set is no pin."""
    found = {}
    for pid, name in _virtual_machines().items():
        if OWN_GUEST.fullmatch(name):
            continue
        with contextlib.suppress(OSError):
            threads = glob.glob(f"{PROC}/{pid}/task/*")
            vcpus = [_allowed(one) for one in threads if VCPU.match(read_text(one + "/comm"))]
            anywhere = _allowed(f"{PROC}/1")
            pins = [cpus for cpus in vcpus if len(cpus) <= 2 * len(vcpus) and not cpus >= anywhere]
            found[name] = sorted({cpu for cpus in pins for cpu in cpus})
    return found


def _allowed(task: str) -> Set[int]:
    line = re.findall(r"^Cpus_allowed_list:(.*)", read_text(task + "/status"), re.MULTILINE)
    return set(expand_cpus("".join(line)))


def containers() -> List[str]:
    """The names of the running containers, but for one that the agent itself is in."""
    ancestors, names = _ancestors(), set()
    for pid, arguments in _command_lines().items():
        if pid in ancestors:
            continue
        program = re.sub(r"^(containerd-shim)-.*", r"\1", os.path.basename(arguments[0]))
        if arguments[0].startswith(LXC_TITLE):
            names.add(arguments[0].split()[-1])
        elif program in SUPERVISORS:
            given = (_option(arguments, option) for option in SUPERVISORS[program])
            names.add(_readable(next(filter(None, given), f"of process {pid}")))
    return sorted(names)


def _command_lines() -> Dict[int, List[str]]:
    found = {}
    for pid in filter(str.isdigit, os.listdir(PROC)):
        with contextlib.suppress(OSError):
            text = read_text(f"{PROC}/{pid}/cmdline")
            if text:  # which kernel threads and zombies lack
                found[int(pid)] = text.split("\0")
    return found


def _ancestors() -> Set[int]:
    found, pid = set(), os.getpid()
    with contextlib.suppress(OSError):
        while pid:
            found.add(pid)
            pid = int(read_text(f"{PROC}/{pid}/stat").rpartition(")")[2].split()[1])
    return found


def _option(arguments: List[str], option: str) -> Optional[str]:
    for index, word in enumerate(arguments):
        if word == option:
            return "".join(arguments[index + 1 : index + 2])
        if word.startswith(option + "="):
            return word.partition("=")[2]
    return None


def _readable(name: str) -> str:
    """For a long id, Docker's name for it, or else its usual short form."""
    if not re.fullmatch(r"[0-9a-f]{64}", name):
        return name
    with contextlib.suppress(OSError, ValueError, KeyError):
        return str(json.loads(read_text(f"{DOCKER}/{name}/config.v2.json"))["Name"]).lstrip("/")
    return name[:12]


def _virtual_machines() -> Dict[int, str]:
    """Their names, by process."""
    names = {}
    for pid, arguments in _command_lines().items():
        with contextlib.suppress(OSError):
            if not re.fullmatch(MONITORS, read_text(f"{PROC}/{pid}/comm")):
                continue
            is_libvirts_probe = any(word.startswith("none,accel=") for word in arguments)
            serves_dom0 = _option(arguments, "-xen-domid") == "0"
            if not is_libvirts_probe and not serves_dom0:
                name = re.sub(r"^guest=|,.*", "", _option(arguments, "-name") or "")
                names[pid] = name or f"process {pid}"
    return names


def _is_dom0() -> bool:
    with contextlib.suppress(OSError):
        if "control_d" in read_text(PROC + "/xen/capabilities"):
            return True
    # Where xenfs isn't mounted: dom0's UUID is all zeros.
    with contextlib.suppress(OSError):
        return read_text(XEN + "/type") == "xen" and not read_text(XEN + "/uuid").strip("0-")
    return False


def _xen_domains() -> List[str]:
    """A PV or PVH guest may have no process in dom0, so only Xen knows of it."""
    if not _is_dom0():
        return []
    try:
        listing = processes.check(["xl", "list"], timeout=30)
    except (AgentError, OSError) as error:
        return [f"whatever Xen runs ({error})"]
    # Name, id, memory, vCPUs, state and time.
    rows = re.findall(r"^(.+?) +(\d+) +\d+ +\d+ +[-a-z]{6} +[\d.]+$", listing, re.MULTILINE)
    # Xen's own service domain, and what is left of one that is being destroyed, are no guests.
    return [name for name, number in rows if number != "0" and name not in ("Xenstore", "(null)")]
