"""The names that QEMU gives its threads, which both libvirt and Proxmox ask it to."""

from vbench.api import GuestSpec, format_cpu_list

THREADS = {
    "all": r"",
    "vcpu": r"^CPU \d+/",
    "iothread": r"^IO iothread",
    "vhost": r"^vhost-",
    # Workers inherit the affinity of their maker, which may be an IOThread. Thread contexts,
    # which touch a node's memory first, keep to that node.
    "emulator": r"^(?!CPU \d+/|IO iothread|TC |worker|iou-|kvm-|vhost-)",
}


def thread_pattern(role: str) -> str:
    kind, _, number = role.partition(":")
    return rf"^CPU {number}/" if number else THREADS[kind]


def pinning_script(guest: GuestSpec) -> str:
    """Shell that pins each thread of the QEMU in $pid. Proxmox's `affinity` is one mask for all."""
    rest = guest.pins.get("emulator") or guest.pins.get("all")
    patterns = {f"vcpu:{n}": f'"CPU {n}/"*' for n in range(guest.vcpus)} | {"iothread": '"IO "*'}
    cases = {
        pattern: guest.pins.get(role) or guest.pins.get("all") for role, pattern in patterns.items()
    }
    lines = "".join(
        f"    {pattern}) cpus={format_cpu_list(cpus or ())} ;;\n"
        for pattern, cpus in {**cases, "*": rest}.items()
    )
    return (
        'for task in "/proc/$pid/task/"*; do\n    case $(cat "$task/comm" 2>/dev/null) in\n'
        f"{lines}    esac\n"
        '    [ -z "$cpus" ] || taskset -pc "$cpus" "${task##*/}" >/dev/null || [ ! -e "$task" ]\n'
        "done\n"
    )
