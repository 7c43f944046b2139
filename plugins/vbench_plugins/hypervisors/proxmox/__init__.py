"""Proxmox VE, through its own `qm`."""

from collections.abc import Sequence

from vbench.api import Driver, GuestFiles, GuestSpec, HostAccess, HostFacts, Hypervisor
from vbench_plugins.hypervisors.proxmox import options
from vbench_plugins.hypervisors.proxmox.driver import QmDriver, configuration


class Proxmox(Hypervisor):
    """Guests on a Proxmox VE node, which has no libvirt. It has never run on a live node."""

    name = "proxmox"
    suffix = ".conf"

    def unsupported(self, guest: GuestSpec, facts: HostFacts) -> Sequence[str]:
        lacking = {
            f"guests on {facts.architecture}": facts.architecture != "x86_64",
            "kernel arguments for your own image": bool(guest.login and guest.kernel_args),
            "guests for a user other than root": not facts.privileged,
            "guests in a namespace; name the host in a site file": facts.isolated,
        }
        return options.unsupported(guest) + [what for what, is_asked in lacking.items() if is_asked]

    def render(self, guest: GuestSpec, files: GuestFiles, facts: HostFacts) -> str:
        settings = configuration(guest, files, facts, f"vbench-{guest.name}", "/tmp/FOLDER")
        return "".join(f"{name}: {value}\n" for name, value in sorted(settings.items()))

    def connect(self, host: HostAccess) -> Driver:
        return QmDriver(host)
