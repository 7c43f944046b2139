"""The script that Proxmox runs once a VM has started, for what concerns its threads."""

from collections.abc import Sequence
from dataclasses import replace

from vbench.api import ExportContext, GuestSpec, Knob, Value
from vbench_plugins.exporters.host_settings import Change
from vbench_plugins.hypervisors.qemu.threads import pinning_script, thread_pattern

HEAD = """#!/bin/sh
set -eu
[ "$2" = post-start ] || exit 0
pid=$(cat "/var/run/qemu-server/$1.pid")
qmp="/var/run/qemu-server/$1.qmp"
status=0
"""
PINS = """# A thread that refuses keeps no other from its pin. A worker may also just have ended.
taskset() { command taskset "$@" || [ ! -e "/proc/$3" ] || status=1; }
"""
VALUES = """python3 - start "$pid" <<'END OF THE SCRIPT' || status=1
{script}END OF THE SCRIPT
"""
# Nothing is written to it, since a thread's values end with its VM.
JOURNAL = "/var/run/qemu-server/vbench.jsonl"
# Proxmox's IOThreads have no names, so neither they nor the emulator's threads can be told by one.
ROLES = ("all", "vcpu", "vhost")


def expresses(setting: Change) -> bool:
    if not isinstance(setting, Value) or setting.knob.kind != "thread":
        return False
    return setting.knob.spec["role"] in ROLES


def script(guest: GuestSpec, settings: Sequence[Change]) -> str:
    text = HEAD
    if guest.pins:
        text += PINS + pinning_script(guest)
    if values := [_with_names(setting) for setting in settings if isinstance(setting, Value)]:
        text += VALUES.format(script=ExportContext.host_script(values, JOURNAL))
    return text + "exit $status\n"


def _with_names(value: Value) -> Value:
    names = thread_pattern(value.knob.spec["role"])
    return replace(value, knob=Knob({**value.knob.spec, "names": names}))
