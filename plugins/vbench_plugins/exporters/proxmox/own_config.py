"""A variant's changes to the configuration of the user's own VM, as one `qm set`."""

import itertools
import re
import shlex
from collections.abc import Mapping

from vbench.api import DiskSpec, GuestSpec, HostFacts, NicSpec, Origin, format_cpu_list
from vbench_plugins.exporters.own_vm import changed_disks, changed_nics
from vbench_plugins.exporters.proxmox import vm
from vbench_plugins.hypervisors.proxmox import definitions, options

# The properties of a disk that only some buses take.
ONLY_ON = {
    "iothread": ("scsi", "virtio"),
    "ro": ("scsi", "virtio"),
    "queues": ("scsi",),
    "scsiblock": ("scsi",),
    "vendor": ("scsi",),
    "product": ("scsi",),
    "ssd": ("scsi", "sata"),
    "wwn": ("scsi", "sata"),
    "model": (),
}
GUARD = (
    '[ "$(value_of {name})" = {value} ]'
    ' || fail "The {name} of VM $vmid is not as it was when this was exported."'
)


def changed(
    origin: Origin, before: GuestSpec, after: GuestSpec, facts: HostFacts
) -> dict[str, str]:
    """The whole configuration, with the changes."""
    config = definitions.current(origin.text)
    for slot, old, new in changed_disks(origin, before, after):
        _change_disk(config, slot, old, new)
    for slot, was, now in changed_nics(origin, before, after):
        config[slot] = _changed_nic(config[slot], was, now)
    old_options, new_options = (options.machine_options(g, facts) for g in (before, after))
    for name, value in vm.differences(new_options, old_options).items():
        if name == "cpu":
            model, _, flags = value.partition(",flags=")
            given = definitions.properties(config.get("cpu", ""), "cputype")
            if before.cpu.model == after.cpu.model:
                model = given.get("cputype", "kvm64")
            rest = [f"{key}={text}" for key, text in given.items() if key != "cputype"]
            own_flags = {"flags": flags} if before.cpu.features != after.cpu.features else {}
            config[name] = _amended(",".join([model, *rest]), own_flags)
        elif name != "scsihw":
            config[name] = value
    if before.pins != after.pins:
        # The hook script has the pins of single threads.
        config["affinity"] = format_cpu_list(after.pins.get("all", ()))
    return {name: value for name, value in config.items() if value}


def _amended(value: str, properties: Mapping[str, str]) -> str:
    """A property without a value is removed."""
    kept = [part for part in value.split(",") if part.partition("=")[0] not in properties]
    return ",".join([*kept, *(f"{name}={text}" for name, text in properties.items() if text)])


def _change_disk(config: dict[str, str], slot: str, old: DiskSpec, new: DiskSpec) -> None:
    properties = vm.differences(options.disk_properties(new), options.disk_properties(old))
    if old.bus != new.bus and new.bus in options.MOST_DISKS:
        properties |= {name: "" for name, buses in ONLY_ON.items() if new.bus not in buses}
        if not slot.startswith(new.bus):
            slot = _move(config, slot, new.bus)
    if properties.get("iothread") == "0":
        properties["iothread"] = ""
    config[slot] = _amended(config[slot], properties)
    is_emulated = not config.get("scsihw", "").startswith("virtio-scsi")
    if new.bus == "scsi" and (is_emulated or new.iothreads or new.queues):
        config["scsihw"] = "virtio-scsi-single"


def _move(config: dict[str, str], slot: str, bus: str) -> str:
    free = next(name for n in itertools.count() if (name := f"{bus}{n}") not in config)
    config[free] = config.pop(slot)
    for name in config.keys() & {"boot", "bootdisk"}:
        config[name] = re.sub(rf"\b{slot}\b", free, config[name])
    return free


def _changed_nic(value: str, old: NicSpec, new: NicSpec) -> str:
    if old.model != new.model:
        model = definitions.nic_model(definitions.properties(value, "model"))
        value = re.sub(rf"(?<![^,=]){re.escape(model)}(?![^,=])", new.model, value, count=1)
    properties = {}
    if old.queues != new.queues:
        properties["queues"] = str(new.queues) if new.queues > 1 else ""
    if old.mtu != new.mtu:
        properties["mtu"] = str(new.mtu)
    return _amended(value, properties)


def as_text(config: Mapping[str, str]) -> str:
    return "".join(f"{name}: {value}\n" for name, value in sorted(config.items()))


def script(old: Mapping[str, str], new: Mapping[str, str], hook: str | None) -> str:
    """It names the VM's own volumes, so it first makes sure that it has been given that VM."""
    changes = vm.differences(new, old)
    lines = [GUARD.format(name=name, value=shlex.quote(old.get(name, ""))) for name in changes]
    if deleted := [name for name, value in changes.items() if not value]:
        lines.append(vm.setting("delete", ",".join(deleted)))
    for name, value in changes.items():
        if value:
            lines.append(vm.ALLOW_KSM if name == "allow-ksm" else vm.setting(name, value))
    if hook:
        lines.append(vm.HOOK.format(file=hook))
    return vm.HEAD + "\n".join(lines) + vm.TAIL if lines else ""
