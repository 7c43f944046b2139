"""The script that Proxmox runs once a VM has started, for what concerns its threads."""

import shlex
from collections.abc import Sequence

from vbench.api import GuestSpec, Value
from vbench_plugins.exporters.host_settings import Change
from vbench_plugins.hypervisors.qemu.threads import pinning_script

HEAD = """#!/bin/sh
set -eu
[ "$2" = post-start ] || exit 0
pid=$(cat "/var/run/qemu-server/$1.pid")
qmp="/var/run/qemu-server/$1.qmp"
status=0
# A thread that refuses keeps no other from its settings. A worker may also just have ended.
on_thread() {
    for last; do :; done
    command "$@" >/dev/null || [ ! -e "/proc/$last" ] || status=1
}
taskset() { on_thread taskset "$@"; }
"""
TAIL = "exit $status\n"
THREADS = {
    "all": '$(ls "/proc/$pid/task")',
    "vhost": '$(pgrep -wx "vhost-$pid")',
    "vcpu": """$(grep -ls '^CPU [0-9]*/' "/proc/$pid/task/"*/comm | cut -d/ -f5)""",
}


def command(setting: Change) -> str | None:
    if not isinstance(setting, Value) or setting.knob.kind != "thread":
        return None
    spec = setting.knob.spec
    kind, _, level = setting.value.partition(":")
    class_data = [] if kind == "idle" else ["--classdata", level]
    commands = {
        "nice": ["renice", setting.value, "--pid"],
        "io_priority": ["ionice", "--class", kind, *class_data, "--pid"],
        "policy": ["chrt", f"--{kind}", "--pid", level or "0"],
        "affinity": ["taskset", "-pc", setting.value],
    }
    if spec["role"] not in THREADS or spec["attribute"] not in commands:
        return None
    words = shlex.join(commands[spec["attribute"]])
    each = f'on_thread {words} "$tid"'
    return f"for tid in {THREADS[spec['role']]}; do {each}; done\n"


def script(guest: GuestSpec, settings: Sequence[Change]) -> str:
    pins = pinning_script(guest) if guest.pins else ""
    return HEAD + pins + "".join(command(setting) or "" for setting in settings) + TAIL
