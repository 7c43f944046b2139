"""The names that QEMU gives its threads, which both libvirt and Proxmox ask it to."""

import json
import shlex
from collections import Counter
from collections.abc import Sequence

from vbench.api import GuestSpec, HostFacts, format_cpu_list

THREADS = {
    "all": r"",
    "vcpu": r"^CPU \d+/",
    "iothread": r"^IO iothread",
    "vhost": r"^vhost-",
    # Workers inherit the affinity of their maker, which may be an IOThread. Thread contexts,
    # which touch a node's memory first, keep to that node.
    "emulator": r"^(?!CPU \d+/|IO iothread|TC |worker|iou-|kvm-|vhost-)",
}


# Prints the IOThreads' ids, from the QMP socket that is its argument. QEMU can't name a thread
# with over 15 characters, and Proxmox's ids are longer. Every Proxmox host has Perl.
ASK_FOR_IOTHREADS = (
    "use IO::Socket::UNIX; alarm 30; $s = IO::Socket::UNIX->new(shift) or die qq(QMP: $!);"
    ' print $s qq({"execute":"qmp_capabilities"}{"execute":"query-iothreads"}\\n);'
    ' while (<$s>) { next unless /"return": \\[/; print join(" ", /"thread-id": (\\d+)/g); exit }'
    " die qq(QMP gave no answer)"
)


KVM_STATISTICS = '{"execute":"query-stats","arguments":{"target":"vcpu"}}'
# Prints the answer to its second argument. The first answer is to the handshake.
ASK_QMP = (
    "use IO::Socket::UNIX; alarm 20; $s = IO::Socket::UNIX->new(shift) or die qq(QMP: $!);"
    ' print $s qq({"execute":"qmp_capabilities"}), shift, qq(\\n);'
    ' while (<$s>) { next unless /^\\{"(return|error)"/; next unless $n++; print; exit }'
)


def kvm_statistics(reply: str) -> dict[str, int]:
    """The sums over all vCPUs in QMP's answer to `query-stats`. Empty if it is a refusal."""
    sums: Counter[str] = Counter()
    try:
        vcpus = json.loads(reply).get("return", ())
    except ValueError:
        return {}
    for vcpu in vcpus:
        sums.update({s["name"]: s["value"] for s in vcpu["stats"] if type(s["value"]) is int})
    return dict(sums)


def may_use_vhost(guest: GuestSpec, facts: HostFacts) -> bool:
    """Whether the host's kernel serves any of its NICs, if it has vhost-net at all."""
    taps = (nic for nic in guest.nics.values() if nic.attach in ("tap", "macvtap"))
    is_kvm = facts.for_guest(guest).accelerated and facts.guests_are_processes
    return is_kvm and any(nic.vhost is not False and nic.model == "virtio" for nic in taps)


def thread_pattern(role: str, iothreads: Sequence[str] = ()) -> str:
    """`iothreads` are the ids of those that have no name."""
    kind, _, number = role.partition(":")
    if iothreads and kind in ("iothread", "emulator"):
        ids = rf"\(({'|'.join(iothreads)})\)$"
        return ids if kind == "iothread" else f"^(?!.*{ids}){THREADS[kind]}"
    return rf"^CPU {number}/" if number else THREADS[kind]


def pinning_script(guest: GuestSpec) -> str:
    """Shell that pins each thread of the QEMU with $pid and $qmp. Proxmox has one mask for all."""
    rest = guest.pins.get("emulator") or guest.pins.get("all")
    patterns = {f"vcpu:{n}": f'"CPU {n}/"*' for n in range(guest.vcpus)} | {
        "iothread": '"IO iothread"*'
    }
    cases = {
        pattern: guest.pins.get(role) or guest.pins.get("all") for role, pattern in patterns.items()
    }
    lines = "".join(
        f"    {pattern}) cpus={format_cpu_list(cpus or ())} ;;\n"
        for pattern, cpus in {**cases, "*": rest}.items()
    )
    return (
        f'iothreads=$(perl -e {shlex.quote(ASK_FOR_IOTHREADS)} "$qmp")\n'
        'for task in "/proc/$pid/task/"*; do\n'
        '    name=$(cat "$task/comm" 2>/dev/null) || continue\n'
        '    case " $iothreads " in *" ${task##*/} "*) name="IO iothread" ;; esac\n'
        "    case $name in\n"
        f"{lines}    esac\n"
        '    [ -z "$cpus" ] || taskset -pc "$cpus" "${task##*/}" >/dev/null || [ ! -e "$task" ]\n'
        "done\n"
    )
