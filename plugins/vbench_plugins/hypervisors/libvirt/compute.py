"""A domain's CPU and memory."""

from typing import Any

from vbench.api import GuestSpec, HostFacts, format_cpu_list
from vbench_plugins.hypervisors.libvirt.xml import Element, add
from vbench_plugins.hypervisors.qemu.levels import LEVELS

HOST_MODES = ("host-passthrough", "host-model")
VIRTIO = (
    "disk[target/@bus='virtio'] | interface[model/@type='virtio'] | memballoon[@model='virtio']"
    " | controller[@type='virtio-serial' or @model='virtio-scsi']"
)


def needs_x2apic(guest: GuestSpec) -> bool:
    """Whether an APIC id passes 254. Each level of the topology takes whole bits."""
    sockets, cores, threads = guest.cpu.topology or (guest.vcpus, 1, 1)
    thread_bits = (threads - 1).bit_length()
    last_core = (sockets - 1) << (cores - 1).bit_length() | (cores - 1)
    return (last_core << thread_bits | (threads - 1)) > 254


def add_cpu(root: Element, guest: GuestSpec, facts: HostFacts) -> None:
    spec = guest.cpu
    model, features = spec.model, dict(spec.features)
    if model is None and facts.accelerated:
        model = "host-passthrough"
    elif model is None and facts.architecture == "x86_64":
        # Without a source of randomness, the first program to want some waits a second.
        model, features = "qemu64", {"rdrand": True, **features}
    elif model is None and facts.architecture == "aarch64":
        # The machine's default has 32 bits, and `max` is slow to emulate, as it signs pointers.
        model = "cortex-a72"
    elif model in LEVELS:
        model, features = "qemu64", dict.fromkeys(LEVELS[model], True) | features
    if model == "qemu64" and facts.accelerated:
        features.setdefault("svm", False)  # which that model has, and an Intel host lacks
    if model in HOST_MODES:
        cpu = add(root, "cpu", mode=model)
    elif model:
        # Under emulation most models lack a few features, which is no reason to stop.
        check = "partial" if facts.accelerated and not facts.emulated else "none"
        cpu = add(root, "cpu", mode="custom", match="exact", check=check)
        add(cpu, "model", model, fallback="forbid")
    else:
        cpu = add(root, "cpu")
    if spec.topology:
        add(
            cpu,
            "topology",
            **dict(zip(("sockets", "cores", "threads"), spec.topology, strict=True)),
        )
    if spec.cache:
        add(cpu, "cache", mode=spec.cache, level=3 if spec.cache == "emulate" else None)
    for name, is_on in features.items():
        add(cpu, "feature", policy="require" if is_on else "disable", name=name)
    if guest.ram.nodes:
        numa, vcpus = add(cpu, "numa"), guest.ram.node_cpus()
        for number, node in enumerate(guest.ram.nodes):
            cpus = format_cpu_list(vcpus[number])
            cell = add(numa, "cell", id=number, cpus=cpus, memory=node.memory >> 10, unit="KiB")
            distances = add(cell, "distances")
            for other, distance in enumerate(node.distances):
                add(distances, "sibling", id=other, value=distance)
    if not len(cpu) and not cpu.attrib:
        root.remove(cpu)


def add_memory(root: Element, guest: GuestSpec) -> None:
    ram = guest.ram
    if ram.page_size or ram.locked or not ram.mergeable:
        backing = add(root, "memoryBacking")
        if ram.page_size:
            add(add(backing, "hugepages"), "page", size=ram.page_size >> 10, unit="KiB")
        if ram.page_size and not ram.hugetlbfs:
            add(backing, "source", type="memfd")
        if not ram.mergeable:
            add(backing, "nosharepages")
        if ram.locked:
            add(backing, "locked")
    if ram.bound_to:
        tune = add(root, "numatune")
        add(tune, "memory", mode="strict", nodeset=format_cpu_list(ram.bound_to))
        if ram.nodes:
            for cell, node in enumerate(ram.bound_to):
                add(tune, "memnode", cellid=cell, mode="strict", nodeset=node)


def add_sev(root: Element, devices: Element, policy: int) -> None:
    """libvirt fills in the position of the encryption bit from the host's CPU."""
    add(add(root, "launchSecurity", type="sev"), "policy", f"0x{policy:04x}")
    found: Any = devices.xpath(VIRTIO)
    for device in found:
        driver = device.find("driver")
        (add(device, "driver") if driver is None else driver).set("iommu", "on")
