"""How a guest differs from the baseline's, as one `qm set` that leaves the rest of a VM alone."""

import re
import shlex
from collections.abc import Iterator, Mapping

from vbench.api import DiskSpec, GuestSpec, HostFacts, NicSpec
from vbench_plugins.hypervisors.proxmox import options

HEAD = r"""#!/bin/sh
# Usage: this-script VMID. The changes take effect when the VM next starts.
set -euf
vmid=${1:?give the id of the VM}
config=$(qm config "$vmid")
set --

fail() { echo "$1" >&2; exit 1; }
value_of() { printf '%s\n' "$config" | sed -n "s/^$1: //p"; }
"""
AMENDED = r"""
# Prints an option's value with some properties replaced. One without a value is removed.
amended() {
    now=$(value_of "$1")
    [ "$1" != cpu ] || now=${now:-kvm64}
    [ -n "$now" ] || fail "VM $vmid has no $1. This script shows the variable that names another."
    for property in $(echo "$2" | tr , ' '); do
        now=$(printf '%s\n' "$now" | sed "s/,${property%%=*}=[^,]*//")
        case $property in *=) ;; *) now="$now,$property" ;; esac
    done
    case "$now," in *,aio=native,*)
        case "$now," in *,cache=write* | *,cache=unsafe,*)
            fail "$1 would be $now, but aio=native needs cache=none or directsync."
        esac
    esac
    printf '%s\n' "$now"
}

"""
ALLOW_KSM = """if qm help set --verbose | grep -q -e --allow-ksm; then
    set -- "$@" --allow-ksm 0
else
    echo "This node has no allow-ksm. Add '-machine mem-merge=off' to the VM's args instead." >&2
fi"""
HOOK = """case $(value_of hookscript) in "" | *":snippets/vbench-$vmid.sh") ;; *)
    fail "VM $vmid has a hook script, and can have only one. Delete that option, or merge the two."
esac
storage=$(pvesm status --content snippets | awk '$3 == "active" {{ print $1; exit }}')
[ -n "$storage" ] || fail "No storage allows snippets. Allow them on one, such as local."
install -D -m 755 "$(dirname "$0")/{file}" "$(pvesm path "$storage:snippets/vbench-$vmid.sh")"
set -- "$@" --hookscript "$storage:snippets/vbench-$vmid.sh\""""
TAIL = '\n[ $# = 0 ] || qm set "$vmid" "$@"\n'


def script(guest: GuestSpec, before: GuestSpec | None, facts: HostFacts, hook: str | None) -> str:
    """Empty if there is nothing to set."""
    known = options.raw_options(before) if before else []
    raw = [option for option in options.raw_options(guest) if option not in known]
    # qm takes each option once, so raw properties of a device join those that vbench has for it.
    amendments = {name: value for name, value in raw if options.is_amendment(name, value)}
    whole = {name: value for name, value in raw if name not in amendments}
    lines = [
        *_machine(guest, before, facts, whole),
        *_disks(guest, before, amendments),
        *_nics(guest, before, amendments),
    ]
    slots = [*options.disk_slots(guest).values(), *(f"net{n}" for n in range(len(_taps(guest))))]
    lines += [_amend(name, value) for name, value in amendments.items() if name not in slots]
    if hook:
        lines.append(HOOK.format(file=hook))
    return HEAD + AMENDED + "\n".join(lines) + TAIL if lines else ""


def omitted(guest: GuestSpec, before: GuestSpec | None) -> Iterator[str]:
    yield from options.inexpressible(guest)
    yield from (f"the kernel argument {word}" for word in guest.kernel_args)
    for name, disk in guest.disks.items():
        was = before.disks.get(name) if before else None
        if was and was.bus != disk.bus:
            yield f"the disk `{name}` on the bus {disk.bus}: detach it and attach it there first"
        if was and was.backing.format != disk.backing.format:
            yield f"the disk `{name}` as {disk.backing.format}: `qm disk move` converts it"


def setting(name: str, value: str) -> str:
    return f'set -- "$@" --{name} {shlex.quote(value)}'


def _amend(option: str, properties: str, then: str = "") -> str:
    """`option` and `then` are shell."""
    lines = [f"option={option}", f'value=$(amended "$option" {shlex.quote(properties)})']
    return "\n".join([*lines, *filter(None, [then]), 'set -- "$@" "--$option" "$value"'])


def _variable(kind: str, name: str, default: str) -> str:
    """The user's VM may have the device in another slot."""
    return f"${{{kind}_{re.sub('[^A-Z0-9]', '_', name.upper())}:-{default}}}"


def _joined(properties: Mapping[str, str], raw: str | None) -> str:
    return ",".join(filter(None, [options.property_string(properties), raw]))


def differences(new: Mapping[str, str], old: Mapping[str, str]) -> dict[str, str]:
    return {key: new.get(key, "") for key in {**old, **new} if new.get(key) != old.get(key)}


def _machine(
    guest: GuestSpec, before: GuestSpec | None, facts: HostFacts, raw: Mapping[str, str]
) -> Iterator[str]:
    new = options.machine_options(guest, facts)
    old = options.machine_options(before, facts) if before else {}
    if any(disk.iothreads for disk in guest.disks.values()):
        old.pop("scsihw", None)  # which the VM at hand may well lack
    else:
        new.pop("scsihw", None)
        old.pop("scsihw", None)
    changed = {**differences(new, old), **raw}
    if deleted := [name for name, value in changed.items() if not value]:
        yield setting("delete", ",".join(deleted))
    for name, value in changed.items():
        if not value:
            continue
        if name == "args":
            yield f'set -- "$@" --args "$(value_of args) "{shlex.quote(value)}'
        elif name in raw:
            yield setting(name, value)
        elif name == "allow-ksm":
            yield ALLOW_KSM
        elif name == "cpu" and guest.cpu.model == (before.cpu.model if before else None):
            if before or guest.cpu.features:
                yield _amend("cpu", f"flags={value.partition(',flags=')[2]}")
        else:
            yield setting(name, value)


def _disks(guest: GuestSpec, before: GuestSpec | None, raw: Mapping[str, str]) -> Iterator[str]:
    for name, slot in options.disk_slots(guest).items():
        disk = guest.disks[name]
        was = (before.disks.get(name) if before else None) or DiskSpec(disk.backing, disk.bus)
        changed = differences(options.disk_properties(disk), options.disk_properties(was))
        properties = _joined(changed, raw.get(slot))
        if properties and disk.bus in options.MOST_DISKS:
            yield _amend(_variable("DISK", name, slot), properties)


def _taps(guest: GuestSpec) -> dict[str, NicSpec]:
    return {name: nic for name, nic in guest.nics.items() if nic.attach == "tap"}


def _nics(guest: GuestSpec, before: GuestSpec | None, raw: Mapping[str, str]) -> Iterator[str]:
    for number, (name, nic) in enumerate(_taps(guest).items()):
        was = before.nics.get(name) if before else None
        old = options.nic_properties(was) if was else {}
        slot = f"net{number}"
        properties = _joined(differences(options.nic_properties(nic), old), raw.get(slot))
        # A NIC's value begins with MODEL=MAC.
        model = f'value="{nic.model}=${{value#*=}}"' if was and was.model != nic.model else ""
        if properties or model:
            yield _amend(_variable("NIC", name, slot), properties, model)
