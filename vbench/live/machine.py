"""What the consoles say about the server: how to reach it, its disks and its NICs."""

import json
import socket
from dataclasses import dataclass

from vbench import __version__, locations, process
from vbench.live import keys
from vbench.live.boot import DATA_PROBLEM
from vbench.live.volume import LABEL
from vbench.model.facts import Device
from vbench.model.text_layout import text_table
from vbench.model.units import format_cpu_list, format_size
from vbench.testbed.host import Host
from vbench.testbed.transport import calls


@dataclass(frozen=True)
class ServerDisk:
    name: str
    # By its id where it has one, since a reboot may number the disks anew.
    path: str
    device: Device


def addresses() -> str:
    """Those of the hardware, without those of a run's own networks."""
    links = json.loads(
        process.run(["ip", "-json", "-details", "address", "show", "scope", "global"])
    )
    found = [
        f"{address['local']} ({link['ifname']})"
        for link in links
        if "parentbus" in link
        for address in link["addr_info"]
        if "local" in address
    ]
    return ", ".join(found) or "none"


def summary() -> str:
    if locations.has_live_volume():
        data = f"the volume {LABEL} ({locations.carried('volume').read_text()})"
    elif DATA_PROBLEM.exists():
        data = f"in RAM. {DATA_PROBLEM.read_text().splitlines()[0]}"
    else:
        data = f"in RAM, and lost at power-off, since no volume is labelled {LABEL}"
    login = (
        "root, with a key" if keys.AUTHORIZED.exists() else "nobody: there is no authorized_keys"
    )
    rows = [
        ["Address:", addresses()],
        ["Host key:", keys.fingerprint(keys.HOST_KEY)],
        ["SSH login:", login],
        [f"{locations.LIVE_DATA}:", data],
    ]
    return f"vbench {__version__} on {socket.gethostname()}\n{text_table(rows, indent='  ')}"


def disks(host: Host) -> list[ServerDisk]:
    columns = ["--output", "NAME,PATH,ID-LINK,TYPE,SIZE"]
    listing = process.run(["lsblk", "--json", "--nodeps", "--bytes", *columns])
    found = []
    for row in json.loads(listing)["blockdevices"]:
        # An empty card reader or virtual drive has no size.
        if row["type"] == "disk" and row["size"] and not row["name"].startswith("fd"):
            path = f"/dev/disk/by-id/{row['id-link']}" if row["id-link"] else row["path"]
            device = Device(**host.agent.call(calls.devices.inspect, path=path))
            found.append(ServerDisk(row["name"], path, device))
    return found


def describe_disks(found: list[ServerDisk]) -> str:
    lines = []
    for disk in found:
        device = disk.device
        use = f"only read, because {device.hazard}" if device.hazard else "blank"
        lines += [
            f"{disk.name}: {format_size(device.size)} {device.model}; {use}",
            f"  {disk.path}",
        ]
    return "\n".join(lines) or "This machine has no disk."


def describe_nics(host: Host) -> str:
    lines = []
    for name, nic in (host.facts.nics or {}).items():
        if nic.is_hardware:
            details = [f"{key.replace('_', ' ')} {value}" for key, value in nic.details.items()]
            if nic.local_cpus:
                details.append(f"near CPUs {format_cpu_list(nic.local_cpus)}")
            lines += [" ".join([f"{name}:", nic.mac, *nic.addresses]), f"  {', '.join(details)}"]
    return "\n".join(lines) or "This machine has no NIC."
