"""A user's VM in a scenario's keys, with what had to be substituted or left out."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar, get_args

from vbench.model.definition import DefinedDisk, DefinedNic, Definition
from vbench.model.errors import InputError
from vbench.model.facts import HostFacts
from vbench.model.params import validate
from vbench.model.spec.devices import Aio, Bus, Cache, DiskFormat, NicModel
from vbench.model.units import format_cpu_list, format_size
from vbench.scenario.tables.devices import GuestDisk

Device = TypeVar("Device", DefinedDisk, DefinedNic)
Table = dict[str, Any]
MIB = 1 << 20
LEAST_MEMORY = 256 * MIB
# Of kinds that differ in a setting. Proxmox has six SATA ports.
MOST_DISKS, MOST_NICS = 6, 4
# vbench's image needs a 64-bit CPU.
OLD_MODELS = r"486|pentium\d?|coreduo|athlon|n270|qemu32|kvm32"
WORD = r"\w[\w.-]*"


@dataclass
class Shape:
    """The keys of the group `vm`, and the tunings that every variant starts with."""

    guest: Table = field(default_factory=dict)
    disks: dict[str, Table] = field(default_factory=dict)
    nics: dict[str, Table] = field(default_factory=dict)
    networks: dict[str, Table] = field(default_factory=dict)
    tunings: dict[str, Table] = field(default_factory=dict)
    substituted: list[str] = field(default_factory=list)
    left_out: list[str] = field(default_factory=list)


def shape_of(vm: Definition, facts: HostFacts, without_nics: str = "") -> Shape:
    """`without_nics` is why this host can't give the guest a network, if it can't."""
    shape = Shape(left_out=list(vm.left_out))
    memory = max(LEAST_MEMORY, vm.memory // (2 * MIB) * 2 * MIB)
    shape.guest = {"vcpus": vm.vcpus, "memory": _size(memory)}
    if memory != vm.memory:
        shape.substituted.append(f"It has {format_size(memory)} for {format_size(vm.memory)}.")
    if vm.architecture in ("", facts.architecture):
        _add_platform(shape, vm, facts)
    else:
        shape.substituted.append(
            f"It is {facts.architecture}, as the host is, for {vm.architecture}. So it has the"
            " usual machine, firmware and CPU model."
        )
    _add_topology(shape, vm, memory)
    _add_memory(shape, vm, facts, memory)
    for disk in _kinds(vm.disks, MOST_DISKS, shape):
        shape.disks[disk.name] = _disk(disk, vm, shape)
    if vm.nics and without_nics:
        shape.left_out.append(f"its NICs, since {without_nics}")
    for nic in [] if without_nics else _kinds(vm.nics, MOST_NICS, shape):
        shape.nics[nic.name] = _nic(nic, shape)
        shape.networks[nic.name] = {"mtu": nic.mtu} if 576 <= (nic.mtu or 0) <= 65000 else {}
    _add_pins(shape, vm, facts)
    shape.left_out += [f"the host's device {address}" for address in vm.host_devices]
    return shape


def _size(size: int) -> str:
    return f"{size >> 30}GiB" if size % (1 << 30) == 0 else f"{size >> 20}MiB"


def _add_platform(shape: Shape, vm: Definition, facts: HostFacts) -> None:
    if vm.firmware == "uefi":
        shape.guest["firmware"] = "uefi"
    if facts.architecture == "x86_64":
        family = "q35" if "q35" in (vm.machine or "") else "pc"
        shape.guest["machine"] = family
        if vm.machine not in (None, family):
            shape.substituted.append(
                f"Its machine is the host's newest {family}, for {vm.machine}."
            )
    if facts.accelerated and not vm.is_accelerated:
        shape.substituted.append("It runs under KVM, where yours is emulated.")
    model = vm.cpu.model
    if model and (re.fullmatch(OLD_MODELS, model) or not re.fullmatch(WORD, model)):
        shape.substituted.append(f"Its CPU model is qemu64, for {model}.")
        model = "qemu64"
    if model in ("host-passthrough", "host-model") and not facts.accelerated:
        shape.left_out.append(f"its CPU model {model}, which needs KVM")
        return
    cpu = {
        "model": model,
        "features": {name: on for name, on in vm.cpu.features.items() if re.fullmatch(WORD, name)},
        "cache": vm.cpu.cache
        if model == "host-passthrough" or vm.cpu.cache != "passthrough"
        else None,
    }
    if given := {key: value for key, value in cpu.items() if value}:
        shape.tunings["cpu"] = given


def _add_topology(shape: Shape, vm: Definition, memory: int) -> None:
    topology: Table = {}
    if vm.cpu.topology and vm.vcpus > 1:
        topology = {"sockets": vm.cpu.topology[0], "threads": vm.cpu.topology[2]}
    in_order = [vcpu for node in vm.nodes for vcpu in node.vcpus] == list(range(vm.vcpus))
    is_plain = all(node.vcpus and node.memory and node.memory % (2 * MIB) == 0 for node in vm.nodes)
    if len(vm.nodes) > 1 and in_order and is_plain and memory == sum(n.memory for n in vm.nodes):
        topology["nodes"] = [{"vcpus": len(n.vcpus), "memory": _size(n.memory)} for n in vm.nodes]
    elif len(vm.nodes) > 1:
        shape.left_out.append("its NUMA nodes, which don't divide its vCPUs and memory in order")
    if topology:
        shape.tunings["topology"] = topology


def _add_memory(shape: Shape, vm: Definition, facts: HostFacts, memory: int) -> None:
    has_nodes = "nodes" in shape.tunings.get("topology", ())
    bindings = [node.host_nodes for node in vm.nodes] if has_nodes else [vm.host_nodes]
    known = {core.node for core in facts.cores} | facts.nodes.keys()
    if all(len(nodes) == 1 and nodes[0] in known for nodes in bindings):
        shape.tunings["bind-memory"] = {"nodes": [nodes[0] for nodes in bindings]}
    elif any(bindings):
        named = format_cpu_list({node for nodes in bindings for node in nodes})
        shape.left_out.append(f"the binding of its memory to the host's node {named}")
    if vm.page_size:
        sizes = [node.memory for node in vm.nodes] if has_nodes else [memory]
        if vm.page_size >= MIB and all(size % vm.page_size == 0 for size in sizes):
            shape.tunings["hugepages"] = {"size": _size(vm.page_size)}
        else:
            shape.left_out.append(f"its pages of {format_size(vm.page_size)}")
    if vm.locked or not vm.mergeable or not vm.balloon:
        shape.tunings["memory"] = {
            "locked": vm.locked,
            "shared": vm.mergeable,
            "balloon": vm.balloon,
        }
    if vm.sev is not None and "firmware" in shape.guest:
        shape.tunings["sev"] = {"policy": vm.sev}
    elif vm.sev is not None:
        shape.left_out.append("SEV, which needs UEFI")


def _add_pins(shape: Shape, vm: Definition, facts: HostFacts) -> None:
    if missing := {cpu for cpus in vm.pins.values() for cpu in cpus} - set(facts.cpus):
        shape.left_out.append(f"its pins, since the host has no CPU {format_cpu_list(missing)}")
        return
    pin: Table = {}
    if any(role.startswith("vcpu") for role in vm.pins):
        each = [cpus or facts.cpus for cpus in vm.vcpu_cpus()]
        pin["each_vcpu"] = [cpus[0] if len(cpus) == 1 else format_cpu_list(cpus) for cpus in each]
    has_iothread = any("iothreads" in disk for disk in shape.disks.values())
    for role, key in (("emulator", "emulator"), ("iothread", "iothread"), ("all", "rest")):
        if role in vm.pins and (role != "iothread" or has_iothread):
            pin[key] = format_cpu_list(vm.pins[role])
    if pin:
        shape.tunings["pin"] = pin


def _kinds(devices: Sequence[Device], most: int, shape: Shape) -> Iterator[Device]:
    """The first of each kind, since devices that are set up alike measure alike."""
    alike: dict[Device, list[str]] = {}
    for device in devices:
        alike.setdefault(device, []).append(device.name)
    for number, (device, names) in enumerate(alike.items()):
        if number >= most or not re.fullmatch(r"[a-z]+[0-9]*", device.name):
            shape.left_out.append(f"{', '.join(names)}, to keep the run short")
            continue
        if names[1:]:
            shape.substituted.append(f"{names[0]} also stands for {', '.join(names[1:])}.")
        yield device


def _known(
    device: DefinedDisk | DefinedNic, key: str, choices: object, other: str, shape: Shape
) -> str:
    value: str = getattr(device, key)
    if value in get_args(choices):
        return value
    shape.substituted.append(f"{device.name} has the {key} {other}, for {value}.")
    return other


def _disk(disk: DefinedDisk, vm: Definition, shape: Shape) -> Table:
    is_paravirtual = disk.bus in ("xen", "ibmvscsi")
    table: Table = {
        "bus": _known(disk, "bus", Bus, "virtio" if is_paravirtual else "sata", shape),
        "cache": _known(disk, "cache", Cache, "none", shape),
        "format": _known(disk, "format", DiskFormat, "qcow2", shape),
    }
    if disk.aio == "native" and table["cache"] not in ("none", "directsync"):
        shape.left_out.append(f"the aio of {disk.name}, which QEMU refuses with its cache mode")
    elif disk.aio:
        table["aio"] = _known(disk, "aio", Aio, "threads", shape)
    else:
        shape.substituted.append(f"{disk.name} has the aio that is usual for a file on this host.")
    if disk.discard:
        table["discard"] = True
    if table["bus"] in ("scsi", "virtio"):
        # A guest uses no more queues than it has vCPUs.
        queues = max(1, min(disk.queues or vm.vcpus, vm.vcpus, 256))
        if disk.queues:
            table["queues"] = queues
        if disk.iothreads:
            table["iothreads"] = min(disk.iothreads, queues, 64)
    for key, value in disk.other_options:
        try:
            table[key] = getattr(validate(GuestDisk, {key: value}), key)
        except InputError:
            shape.left_out.append(f"the {key} of {disk.name}, which is {value}")
    return table


def _nic(nic: DefinedNic, shape: Shape) -> Table:
    is_paravirtual = nic.model in ("netfront", "spapr-vlan")
    model = _known(nic, "model", NicModel, "virtio" if is_paravirtual else "e1000", shape)
    table: Table = {"network": nic.name, "model": model}
    if model == "virtio" and nic.queues > 1:
        table["queues"] = min(nic.queues, 256)
    if model == "virtio" and nic.vhost is not None:
        table["vhost"] = nic.vhost
    if nic.uplink:
        shape.substituted.append(f"{nic.name} is on a bridge, for a macvtap.")
    return table
