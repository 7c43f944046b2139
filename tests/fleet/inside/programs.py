"""The host's programs. Each takes its arguments, and returns its exit status or its complaint."""

import configparser
import glob
import json
import os
import shutil

from . import adapters, kernel
from .files import get, put

# What each module that isn't loaded at boot brings.
MODULES = {
    "vfio_pci": {
        "/sys/bus/pci/drivers/vfio-pci/bind": "",
        "/sys/bus/pci/drivers/vfio-pci/unbind": "",
    },
    "smc": {"/proc/sys/net/smc/rmem": 65536, "/proc/sys/net/smc/wmem": 65536},
    "vhost_net": {"/sys/module/vhost_net/parameters/experimental_zcopytx": 0},
    "nf_conntrack": {"/sys/module/nf_conntrack/parameters/hashsize": 262144},
}
ACTIVE, RUNNING = "/etc/tuned/active_profile", "/run/tuned/running"
ORIGINALS, GRUB = "/run/tuned/originals", "/boot/grub/grub.cfg"


def modprobe(*words):
    name = words[-1].replace("-", "_")
    if name not in MODULES:
        return f"modprobe: FATAL: Module {name} not found"
    files = {f"/sys/module/{name}/initstate": "live", **MODULES[name]}
    if words[0] == "--remove":
        drivers = map(os.path.realpath, glob.glob("/sys/bus/pci/devices/*/driver"))
        if name == "vfio_pci" and "/sys/bus/pci/drivers/vfio-pci" in drivers:
            return "modprobe: FATAL: Module vfio_pci is in use."
        for path in files:
            shutil.rmtree(os.path.dirname(path), ignore_errors=True)
    elif not os.path.exists(f"/sys/module/{name}"):
        for path, text in files.items():
            put(path, text)
    return 0


def ip(*words):
    identity = json.loads(get("/fleet/identity.json"))
    if "route" in words:
        print(f"{words[-1]} dev {identity['control']} src 192.0.2.1")
    elif "link" not in words:
        for nic, address in ((identity["control"], "192.0.2.1"), (identity["data"], "203.0.113.1")):
            if "dev" not in words or nic in words:
                print(f"2: {nic}    inet {address}/24 scope global {nic}")
    return 0


def ethtool(option, nic, *change):
    state = adapters.load(nic)
    features, group = state["features"], "tcp-segmentation-offload"
    if option == "-k":
        is_on = any(features[name] == "on" for name in adapters.SEGMENTATION)
        print(f"Features for {nic}:\n{group}: {'on' if is_on else 'off'}")
        for name, value in features.items():
            indent = "\t" if name in adapters.SEGMENTATION else ""
            print(f"{indent}{name}: {value}")
        return 0
    name, value = change
    if name != group and "fixed" in features.get(name, "fixed"):
        return "Could not change any device features"
    features.update(dict.fromkeys(adapters.SEGMENTATION if name == group else [name], value))
    adapters.save(nic, state)
    return 0


def _profile(name, seen=()):
    folders = ("/etc/tuned/profiles", "/usr/lib/tuned/profiles")
    paths = (f"{folder}/{name}/tuned.conf" for folder in folders)
    path = next(path for path in paths if os.path.exists(path) and path not in seen)
    config = configparser.ConfigParser(inline_comment_prefixes="#")
    config.read(path)
    include = config.get("main", "include", fallback="")
    merged = _profile(include, (*seen, path)) if include else {}
    for section in config.sections():
        merged[section] = {**merged.get(section, {}), "enabled": "true", **config[section]}
    return merged


def _switch_to(names):
    """tuned rolls the old profile back in full, boot loader included, and applies the new one."""
    if os.path.exists(ORIGINALS):
        for path, value in json.loads(get(ORIGINALS)).items():
            kernel.store(path, value)
        os.unlink(ORIGINALS)
    originals, arguments = {}, ""
    for profile in map(_profile, names):
        for key, value in profile.get("sysctl", {}).items():
            if key != "enabled":
                path = "/proc/sys/" + key.replace(".", "/")
                originals.setdefault(path, get(path))
                kernel.store(path, value)
        if profile.get("bootloader", {}).get("enabled") == "true":
            arguments = profile["bootloader"]["cmdline"]
    if originals:
        put(ORIGINALS, json.dumps(originals))
    put(GRUB, f"linux /vmlinuz {arguments}".strip())
    put("/etc/tuned/bootcmdline", f'TUNED_BOOT_CMDLINE="{arguments}"')


def tuned_adm(command, *names):
    if not os.path.exists(RUNNING):
        return "Cannot talk to TuneD daemon via DBus. Is TuneD daemon running?"
    if command == "active":
        print(f"Current active profile: {get(ACTIVE)}")
        return 0
    _switch_to(names)
    put(ACTIVE, " ".join(names))
    put("/etc/tuned/profile_mode", "manual")
    return 0


def systemctl(command, unit=""):
    if command == "is-active":
        is_active = unit == "tuned" and os.path.exists(RUNNING)
        print("active" if is_active else "inactive")
        return 0 if is_active else 3
    if command == "start":
        put(RUNNING, 1)
        _switch_to(get(ACTIVE).split())
    elif command == "stop":
        _switch_to([])
        shutil.rmtree("/run/tuned")
    return 0


def kexec(*words):
    if "--kexec-file-syscall" not in words and "[none]" not in get("/sys/kernel/security/lockdown"):
        return "kexec_load failed: Operation not permitted"
    put("/fleet/loaded", words[-1].removeprefix("--command-line="))
    return 0


def stat(*words):
    """Only `stat -f -c '%t %S %b %a %T' PATH`."""
    mounts = [line.split() for line in get("/proc/mounts").splitlines()]
    above = (m for m in mounts if f"{words[-1]}/".startswith(m[1].rstrip("/") + "/"))
    kind = max(above, key=lambda mount: len(mount[1]))[2]
    magic = {"tmpfs": "1021994", "zfs": "2fc12fc1", "xfs": "58465342"}.get(kind, "ef53")
    print(magic, 4096, 1 << 31, 1 << 30, "ext2/ext3" if kind == "ext4" else kind)
    return 0


def iptables(*words):
    """Only `iptables -S FORWARD`. Docker sets that chain's policy to drop."""
    print("-P FORWARD", "DROP" if os.path.exists("/sys/class/net/docker0") else "ACCEPT")
    return 0


PROGRAMS = {
    "stat": stat,
    "iptables": iptables,
    "modprobe": modprobe,
    "ip": ip,
    "ethtool": ethtool,
    "tuned-adm": tuned_adm,
    "systemctl": systemctl,
    "kexec": kexec,
}
