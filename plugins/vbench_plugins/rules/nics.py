"""Mistakes in a VM's NICs."""

from collections.abc import Iterator
from dataclasses import replace

from vbench.api import Advice, Definition, Rule, RuleContext
from vbench_plugins.rules.advice import MANY_VCPUS, of_devices

PARAVIRTUAL_NICS = ("virtio", "netfront", "spapr-vlan")
# Cards of the 1990s, without any offload.
OLDEST_NICS = ("rtl8139", "ne2k", "pcnet", "i8255")
MOST_QUEUES = 8


class NicRule(Rule):
    """User-mode, emulated and mistyped NICs, one queue, no vhost-net, and unused hardware.

    - `emulated-nic`: QEMU emulates the NIC, as with an e1000e.
    - `user-nic`, `mistyped-nic`, `no-vhost`: a program moves its packets, where the host's kernel
      could.
    - `one-nic-queue`: four or more vCPUs share one queue.
    - `shared-queue`: a macvtap's NIC offers virtual functions.
    - `no-ism`: an s390x guest has no device for SMC-D.
    """

    name = "nics"

    def examine(self, context: RuleContext) -> Iterator[Advice]:
        vm = context.vm
        yield from _user_mode(vm)
        emulated = [nic for nic in vm.nics if nic.model not in PARAVIRTUAL_NICS]
        driver = (
            "Windows needs the virtio-win drivers" if vm.windows else "The guest needs that driver"
        )
        yield from of_devices(
            "emulated-nic",
            emulated,
            ("high", 0.6)
            if any(n.model.startswith(OLDEST_NICS) for n in emulated)
            else ("medium", 0.8),
            "QEMU emulates {}, and copies each packet itself.",
            f"Use the model virtio. {driver}, and may name the NIC anew.",
            model="virtio",
        )
        yield from _of_virtio(vm)
        yield from _hardware(context)


def _user_mode(vm: Definition) -> Iterator[Advice]:
    nics = [nic for nic in vm.nics if nic.user_mode]
    is_slirp = any(nic.user_mode == "slirp" for nic in nics)
    remedy = "Attach it to a bridge"
    if vm.manager == "libvirt":
        remedy += ", or to a libvirt network."
        remedy += " Without root, the back end passt is the faster one." if is_slirp else ""
    else:
        remedy += ", as with `bridge=vmbr0`."
    for advice in of_devices(
        "user-nic",
        nics,
        ("high", 0.75) if is_slirp else ("low", 0.8),
        f"{{}} has user-mode networking ({'SLIRP' if is_slirp else 'passt'}), so one thread of a"
        " program carries all its traffic.",
        remedy,
    ):
        yield replace(advice, unmeasurable="A copy's NIC is on a bridge already.")


def _of_virtio(vm: Definition) -> Iterator[Advice]:
    tapped = [nic for nic in vm.nics if nic.model == "virtio" and not nic.user_mode]
    misspelt = [nic for nic in tapped if nic.misspelt_model]
    words = ", ".join(dict.fromkeys(nic.misspelt_model for nic in misspelt))
    for advice in of_devices(
        "mistyped-nic",
        misspelt,
        ("high", 0.5),
        f"libvirt doesn't take the model {words} for virtio, so {{}} gets no vhost-net.",
        "Use the model virtio. The guest sees the same device.",
        vhost=True,
    ):
        nics = [replace(n, vhost=None) if n.misspelt_model else n for n in vm.nics]
        yield replace(advice, corrected=replace(vm, nics=nics))
    virtio = [nic for nic in tapped if not nic.misspelt_model]
    queues = min(vm.vcpus, MOST_QUEUES)
    if "nics.queues" not in vm.overridden and vm.vcpus >= MANY_VCPUS:
        yield from of_devices(
            "one-nic-queue",
            [nic for nic in virtio if nic.queues == 1],
            ("low", 0.65),
            f"One of {vm.vcpus} vCPUs handles all the packets of {{}}.",
            f"Give it {queues} queues, if the guest has many connections at once. A FreeBSD"
            " firewall may then lose packets, so test one first.",
            queues=queues,
        )
    if "nics.vhost" not in vm.overridden:
        yield from of_devices(
            "no-vhost",
            [nic for nic in virtio if nic.vhost is False],
            ("medium", 0.75),
            "QEMU moves the packets of {}, where the host's kernel could.",
            "Use vhost-net.",
            vhost=True,
        )


def _hardware(context: RuleContext) -> Iterator[Advice]:
    vm, known = context.vm, context.facts.nics or {}
    for nic in (nic for nic in vm.nics if nic.uplink in known):
        if functions := int(known[nic.uplink].details.get("sriov_totalvfs", 0)):
            yield Advice(
                "shared-queue",
                f"The host sorts the packets of {nic.name}, where {nic.uplink} could.",
                f"it is a macvtap, and {nic.uplink} offers {functions} virtual functions",
                "Give the guest a virtual function, if it need not migrate. The scenario"
                " intel-vmdq measures that.",
                severity="low",
            )
    if vm.architecture == "s390x" and vm.nics and not vm.host_devices:
        yield Advice(
            "no-ism",
            "Its traffic to other guests of this machine goes through TCP.",
            "it is an s390x guest, and is given no PCI device",
            "Pass an ISM device through, for SMC-D. The scenario ibm-smc-d measures that.",
            severity="low",
        )
