#!/usr/bin/env python3
"""Keeps a host's guests tuned for the number of them that are running.

`service.py run` looks again whenever it gets SIGHUP, and `service.py undo` puts everything back.
It needs only Python 3.6 and virsh. Each value is noted before it is changed. libvirt sets the pins,
and knobs.py, beside this file, sets the rest with the code with which vbench measured it.
"""

import contextlib
import fnmatch
import importlib
import json
import os
import re
import signal
import subprocess
import sys
from typing import Any

POLICY = "/etc/vbench-policy.json"
STATE = "/run/vbench-policy/state.json"
PID_FILES = "/run/libvirt/qemu"
# In case libvirt has not called the hook.
LOOK_AGAIN = 300
PRIORITIES = ("nice", "io_priority")


def run(*argv: str) -> str:
    environment = dict(os.environ, LC_ALL="C")
    return subprocess.check_output(argv, env=environment, timeout=120).decode()


def virsh(*arguments: str) -> str:
    return run("virsh", "--quiet", "--connect", "qemu:///system", *arguments)


def running_guests() -> "dict[str, Any]":
    """By the process id, so that a guest that was restarted is a new one."""
    guests = {}
    for name in filter(None, virsh("list", "--name").splitlines()):
        with contextlib.suppress(OSError, ValueError):  # it is just starting or stopping
            with open(f"{PID_FILES}/{name}.pid") as file:
                pid = file.read().strip()
            uuid = uuid_of(pid)
            if uuid:
                guests[pid] = {"name": name, "uuid": uuid}
    return guests


def uuid_of(pid: str) -> "str | None":
    """None if the process has ended, or is no guest's."""
    try:
        with open(f"/proc/{pid}/cmdline", "rb") as arguments:
            words = arguments.read().split(b"\0")
    except (FileNotFoundError, ProcessLookupError):
        return None
    return words[words.index(b"-uuid") + 1].decode() if b"-uuid" in words else None


def attempt(subject: str, work: Any, *arguments: Any) -> bool:
    """Says whether it went well. What is refused must not keep the rest from being done."""
    try:
        return work(*arguments) is not False
    except Exception as error:
        print(f"{subject}: {error}", file=sys.stderr)
        return False


def knobs() -> Any:
    return importlib.import_module("knobs")


def knob_of(pid: str, part: str, threads: str = "") -> "dict[str, Any]":
    """`threads` is a pattern for their names and ids. By default it takes all."""
    kind, _, tap = part.partition(":")
    if kind == "rx_frames":
        return {"kind": "coalesce", "nics": [tap], "field": "rx-frames"}
    return {"kind": "thread", "pid": int(pid), "names": threads, "attribute": kind}


def present_values(pid: str, uuid: str, settings: "dict[str, str]") -> "dict[str, str]":
    """Of each part of the guest that the settings may be about."""
    found = {}
    if settings.keys() - {*PRIORITIES, "rx_frames"}:
        for kind, command in (("vcpu", "vcpupin"), ("iothread", "iothreadinfo")):
            rows = re.findall(r"^ *(\d+):? +(\S+)", virsh(command, uuid, "--live"), re.MULTILINE)
            found.update({f"{kind}:{number}": cpus for number, cpus in rows})
        found["emulator"] = virsh("emulatorpin", uuid, "--live").split()[-1]
    parts = [part for part in PRIORITIES if part in settings]
    if "rx_frames" in settings:
        taps = re.findall(r"^ *(\S+) +(?:bridge|network) ", virsh("domiflist", uuid), re.MULTILINE)
        parts += [f"rx_frames:{tap}" for tap in taps]
    for part in parts:
        found[part] = knobs().read(knob_of(pid, part, rf"\({pid}\)$"))
    return found


def wanted_value(part: str, settings: "dict[str, str]") -> "str | None":
    """`all` stands for the threads that have no pin of their own."""
    kind = part.partition(":")[0]
    rest = settings.get("all") if kind in ("vcpu", "iothread", "emulator") else None
    return settings.get(part) or settings.get(kind) or rest


def write(pid: str, uuid: str, part: str, value: str) -> None:
    kind, _, which = part.partition(":")
    if kind in ("vcpu", "iothread"):
        virsh(f"{kind}pin", uuid, which, value, "--live")
    elif kind == "emulator":
        virsh("emulatorpin", uuid, value, "--live")
    elif kind in PRIORITIES or os.path.exists(f"/sys/class/net/{which}"):  # it may be unplugged
        knobs().write(knob_of(pid, part), value)


def settings_by_guest(policy: Any, level: Any, guests: "dict[str, Any]") -> "dict[str, Any]":
    """A guest is of the first group whose pattern fits its name."""
    wanted, unclaimed = {}, sorted(guests, key=lambda pid: guests[pid]["name"])
    for group, pattern in policy["names"].items():
        members = [pid for pid in unclaimed if fnmatch.fnmatchcase(guests[pid]["name"], pattern)]
        unclaimed = [pid for pid in unclaimed if pid not in members]
        each = level["groups"].get(group, [])
        for number, pid in enumerate(members):
            # Where the members differed, those beyond the measured number are left alone.
            if len(each) == 1 or number < len(each):
                wanted[pid] = each[number % len(each)]
    return wanted


class PolicyHost:
    def __init__(self) -> None:
        self.state: dict[str, Any] = {"level": None, "script": None, "guests": {}}
        with contextlib.suppress(FileNotFoundError), open(STATE) as file:
            self.state = json.load(file)

    def save(self) -> None:
        os.makedirs(os.path.dirname(STATE), exist_ok=True)
        with open(STATE + ".new", "w") as file:
            json.dump(self.state, file)
        os.replace(STATE + ".new", STATE)

    def follow(self, policy: Any) -> bool:
        """Without a policy, it undoes everything. Returns whether all went well."""
        # Undoing needs no list, so the host's values come back even while libvirt is down.
        guests, wanted = running_guests() if policy else {}, {}
        level = {"name": None, "host": None}
        if policy:
            level = [one for one in policy["levels"] if one["from_guests"] <= len(guests)][-1]
            wanted = settings_by_guest(policy, level, guests)
        if level["name"] != self.state["level"]:
            print(f"{len(guests)} guests: the level is {level['name'] or 'none'}", flush=True)
            self.state["level"] = level["name"]
        known = self.state["guests"].items()
        self.state["guests"] = {pid: own for pid, own in known if uuid_of(pid) == own["uuid"]}
        for pid, guest in guests.items():
            fresh = {"uuid": guest["uuid"], "settings": {}, "before": {}}
            self.state["guests"].setdefault(pid, fresh)
        outcomes = [attempt("the host", self.switch, level["host"])]
        for pid, own in self.state["guests"].items():
            name = guests[pid]["name"] if pid in guests else own["uuid"]
            outcomes.append(attempt(name, self.tune, name, pid, wanted.get(pid, {})))
        self.save()
        return all(outcomes)

    def switch(self, script: "str | None") -> None:
        """To the script with a level's settings of the host itself."""
        folder = os.path.dirname(os.path.abspath(__file__))
        if script == self.state["script"] and self.state.get("is_started"):
            return
        self.state["is_started"] = False
        if self.state["script"] not in (None, script):
            run(sys.executable, os.path.join(folder, self.state["script"]), "stop")
        self.state["script"] = script
        self.save()
        if script:
            run(sys.executable, os.path.join(folder, script), "start")
        self.state["is_started"] = True

    def tune(self, name: str, pid: str, settings: "dict[str, str]") -> bool:
        own = self.state["guests"][pid]
        if own["settings"] == settings:
            return True
        own["settings"] = None  # until all of it is done
        uuid, before = own["uuid"], own["before"]
        for part in list(before):
            if attempt(name, write, pid, uuid, part, before[part]):
                del before[part]
        all_well = not before
        for part, present in present_values(pid, uuid, settings).items():
            value = wanted_value(part, settings)
            if value and value != present:
                before.setdefault(part, present)
                self.save()
                all_well = attempt(name, write, pid, uuid, part, value) and all_well
        if all_well:
            own["settings"] = settings
        return all_well


def main(action: str) -> bool:
    if action == "undo":
        return PolicyHost().follow(None)
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGHUP])
    while True:
        with open(POLICY) as file:
            attempt("the policy", PolicyHost().follow, json.load(file))
        signal.sigtimedwait([signal.SIGHUP], LOOK_AGAIN)


if __name__ == "__main__":
    if sys.argv[1:] not in (["run"], ["undo"]):
        sys.exit(__doc__)
    sys.exit(not main(sys.argv[1]))
