"""Calls that do in a guest what udev would, had the image one."""

import glob
import os
import time
from typing import Callable, Mapping, Optional, Sequence

from vbench.agent.calls.window import DISKS
from vbench.agent.errors import AgentError
from vbench.agent.message import Message
from vbench.agent.session import Session
from vbench.agent.system import processes
from vbench.agent.system.files import read_text

DEVICE_WAIT = 30.0
IFF_UP, IFF_LOOPBACK = 0x1, 0x8
SERIALS = ("vd*/serial", "sd*/device/vpd_pg80", "nvme*/device/serial")


def set_up(
    session: Session,
    name: str,
    disks: Mapping[str, str],
    nics: Mapping[str, Message],
    pci: bool,
    modules: Sequence[str] = (),
) -> None:
    """Names the guest and its NICs, and links each disk where workloads expect it."""
    with open("/proc/sys/kernel/hostname", "w") as file:
        file.write(name)
    _load_drivers(pci, modules)
    os.makedirs(DISKS, exist_ok=True)
    for disk, serial in disks.items():
        os.symlink(_wait_for("disk " + disk, _disk_with, serial), os.path.join(DISKS, disk))
    # By way of other names, in case the scenario's are the kernel's in another order.
    found = [_wait_for("NIC " + nic, _nic_with, spec["mac"]) for nic, spec in nics.items()]
    orders = [f"link set {nic} name new.{n}" for n, nic in enumerate(found)]
    wired = []
    for number, (nic, spec) in enumerate(nics.items()):
        if spec["attach"] in ("vf", "pci") or spec["model"] != "virtio":
            wired.append(nic)
        orders.append("link set new.{} name {} mtu {} up".format(number, nic, spec["mtu"]))
        orders.append("address add {} dev {}".format(spec["address"], nic))
    for nic, spec in nics.items():
        orders += [f"route add {to} via {via} dev {nic}" for to, via in spec["routes"].items()]
    _raise_loopback()
    if orders:
        processes.check(["ip", "-batch", "-"], "\n".join(orders) + "\n")
    for nic in wired:
        _wait_for("a link on " + nic, _linked, nic)


def expect_move(session: Session, until: float) -> None:
    """Moving closes the guest's channel, and the controller comes back after the window."""
    session.unattended_until = until


def _raise_loopback() -> None:
    """Starting `ip` for this alone would take an emulated guest a tenth of a second."""
    with open("/sys/class/net/lo/flags", "w") as flags:
        flags.write(hex(IFF_UP | IFF_LOOPBACK))


def _linked(nic: str) -> Optional[str]:
    return nic if read_text(f"/sys/class/net/{nic}/operstate") == "up" else None


def _load_drivers(pci: bool, modules: Sequence[str]) -> None:
    devices = glob.glob("/sys/bus/virtio/devices/*") + glob.glob("/sys/bus/xen/devices/vif-*")
    if pci:
        devices += glob.glob("/sys/bus/pci/devices/*")
    aliases = {read_text(d + "/modalias") for d in devices if not os.path.exists(d + "/driver")}
    if any(alias.startswith("virtio:d00000008") for alias in aliases):
        aliases.add("sd_mod")  # the disks behind a SCSI controller
    aliases.update(modules)
    if aliases:
        processes.capture(["modprobe", "--all", "--quiet", *sorted(aliases)])


def _disk_with(serial: str) -> Optional[str]:
    if os.path.exists("/dev/xvde"):  # Xen's have no serials, and follow the root disk in order
        node = "/dev/xvd" + chr(ord("f") + int(serial[-3:]))
        return node if os.path.exists(node) else None
    for path in (path for pattern in SERIALS for path in glob.glob("/sys/block/" + pattern)):
        node = "/dev/" + path.split("/")[3]
        if read_text(path).endswith(serial) and os.path.exists(node):
            return node
    return None


def _nic_with(mac: str) -> Optional[str]:
    paths = glob.glob("/sys/class/net/*/address")
    return next((path.split("/")[4] for path in paths if read_text(path) == mac), None)


def _wait_for(what: str, find: Callable[[str], Optional[str]], key: str) -> str:
    deadline = time.monotonic() + DEVICE_WAIT
    while time.monotonic() < deadline:
        found = find(key)
        if found:
            return found
        time.sleep(0.05)
    raise AgentError(what + " did not appear in the guest")
