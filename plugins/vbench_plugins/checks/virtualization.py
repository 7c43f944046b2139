"""Whether a host can run guests, and how."""

from collections.abc import Iterator

from vbench.api import Check, Exists, Finding, HostAccess, HostFacts, VbenchError, format_size
from vbench_plugins.hypervisors.libvirt.connection import load_binding
from vbench_plugins.hypervisors.proxmox import Proxmox, node
from vbench_plugins.hypervisors.proxmox.driver import versions
from vbench_plugins.storage.proxmox import LIST, storages

QEMUS = ("qemu-system-{}", "/usr/libexec/qemu-kvm", "qemu-system-ppc64")


class Virtualization(Check):
    """KVM, and either QEMU and libvirt or Proxmox VE."""

    name = "virtualization"

    def examine(self, host: HostAccess) -> Iterator[Finding]:
        facts = host.facts
        if facts.accelerated:
            yield Finding("ok", "KVM", "guests run on the CPU")
        else:
            advice = _how_to_get_kvm(facts)
            yield Finding(
                "warn", "KVM", f"guests are {facts.environment['guests']}", advice, "guests"
            )
        if facts.hypervisor == "proxmox" or (not facts.hypervisor and Proxmox().is_found(facts)):
            yield from _proxmox(host)
        else:
            yield from _libvirt(host)
        if not facts.privileged:
            advice = "Run as root, or set `sudo = true` in the site."
            yield Finding("warn", "root", "no host tunings, devices or networks without it", advice)


def _how_to_get_kvm(facts: HostFacts) -> str:
    if facts.architecture == "aarch64":
        return (
            "Join the group that owns /dev/kvm. If there is no such device, the firmware must start"
            " the kernel at EL2, which most VMs can't."
        )
    if "/dev/kvm" in facts.environment["guests"]:
        return "Load the kvm module, and join the group that owns /dev/kvm."
    return "Turn on VT-x or AMD-V in the firmware, or nested virtualization for a VM."


def _libvirt(host: HostAccess) -> Iterator[Finding]:
    needs = {
        "QEMU": ([name.format(host.facts.architecture) for name in QEMUS], "qemu-system"),
        "libvirt": (["libvirtd", "virtqemud"], "libvirt-daemon libvirt-daemon-driver-qemu"),
        "virsh": (["virsh"], "libvirt-clients"),
    }
    for topic, (programs, packages) in needs.items():
        if path := next(filter(None, map(host.which, programs)), None):
            version = host.run(path, "--version", check=False).stdout.partition("\n")[0]
            yield Finding("ok", topic, version)
        else:
            yield Finding(
                "missing", topic, "not installed", f"apt-get install --no-remove {packages}"
            )
    try:
        load_binding()
    except VbenchError as error:
        yield Finding("missing", "libvirt-python", error.message, error.hint)


def _proxmox(host: HostAccess) -> Iterator[Finding]:
    if not node.is_node(host.facts):
        advice = "Check `hypervisor` in the site, and reach the node as root."
        yield Finding("missing", "Proxmox VE", "qm and pvesm are not found", advice)
        return
    for topic, version in versions(host).items():
        yield Finding("ok", topic, version)
    if not node.has(host.facts, node.READ_ONLY_DISKS):
        yield Finding("missing", "qm", "it can't make a disk read-only", "Upgrade to 7.1 or later.")
    if not host.holds(Exists.path(node.CONFIGURATIONS)):
        advice = "Run as root, and see `systemctl status pve-cluster`."
        yield Finding("missing", "/etc/pve", "the cluster's filesystem can't be read", advice)
        return
    known = storages(host.run(*LIST, check=False).stdout)
    usable = [
        f"{name} ({status.kind}, {format_size(status.free)} free)"
        for name, status in known.items()
        if status.is_active
    ]
    yield Finding(
        "ok",
        "storages",
        ", ".join(usable) or "none allows disk images",
        'A test disk is a scratch file, unless the site has disks.NAME = { storage = "..." }.',
    )
