"""A variant's settings as tuned profiles: one for each host, and one for each group of guests."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace

from vbench.api import (
    Boot,
    Export,
    ExportContext,
    Exporter,
    HostFacts,
    Resource,
    Value,
    describe_setting,
)
from vbench_plugins.exporters.host_settings import KERNEL_ARGUMENT, Change

# A section, the lines that say what it applies to, an option and its value.
Line = tuple[str, Mapping[str, str], str, str]
THP = "/sys/kernel/mm/transparent_hugepage/"
# Options whose values add up, where others replace.
JOINED = ("cmdline_vbench",)
SCRIPT = "script.py"
# Writing one zeroes its twin, which tuned would not put back.
TWINNED = re.compile(r"/proc/sys/vm/(dirty|dirty_background|overcommit)_(ratio|k?bytes)")
# tuned expands ${...}, which can run programs, and takes # for the start of a comment.
SPECIAL = re.compile(r"[\x00-\x08\x0a-\x1f\x7f$`#]")


def _kernel_line(argument: str) -> Line:
    return "bootloader", {}, "cmdline_vbench", argument


def _resource_line(resource: Resource) -> Line | None:
    """tuned has words for two kinds of resource, which the commands that make them show."""
    match [step.get("argv") for step in resource.create]:
        case [["modprobe", module]]:
            return "modules", {}, module, "+r"
        case [*_, ["tuned-adm", "profile", *profiles]]:
            return "main", {}, "include", ",".join(profiles)
    return None


def _line(setting: Change) -> Line | None:
    if isinstance(setting, Boot):
        return _kernel_line(setting.argument)
    if isinstance(setting, Resource):
        return _resource_line(setting)
    spec, value = setting.knob.spec, setting.value
    if spec["kind"] == "daemon":
        return "service", {}, f"service.{spec['name']}", "stop"
    if spec["kind"] == "smc" and spec["field"] in ("receive", "send"):
        return "sysctl", {}, f"net.smc.{'rmem' if spec['field'] == 'receive' else 'wmem'}", value
    if spec.get("files", [""])[0].startswith("/proc/sys/kernel/sched_"):
        return "scheduler", {"runtime": "0"}, spec["files"][0].rpartition("/")[2], value
    return None


def _file_line(path: str, value: str) -> Line | None:
    if TWINNED.fullmatch(path):
        return None
    if path.startswith(THP):
        option = {"enabled": "transparent_hugepages", "defrag": "transparent_hugepage.defrag"}
        name = path.removeprefix(THP)
        return ("vm", {}, option[name], value) if name in option else ("sysfs", {}, path, value)
    if path.startswith("/proc/sys/"):
        # In a sysctl's name, a dot stands for a slash, and a slash for a dot.
        return "sysctl", {}, path.removeprefix("/proc/sys/").translate({47: ".", 46: "/"}), value
    return ("sysfs", {}, path, value) if path.startswith("/sys/") else None


def _lines(setting: Change) -> list[Line | None]:
    if isinstance(setting, Value) and setting.knob.kind == "file":
        return [_file_line(path, setting.value) for path in setting.knob.spec["paths"]]
    return [_line(setting)]


def _is_plain(line: Line | None) -> bool:
    """Whether tuned would take it as it is written."""
    if line is None:
        return False
    section, _, option, value = line
    if section == "bootloader":
        return bool(KERNEL_ARGUMENT.fullmatch(value))
    return "=" not in option and not SPECIAL.search(option + value)


def _is_for_script(setting: Change) -> bool:
    """tuned's net plugin can't read newer versions of ethtool, and none finds a NIC's IRQs."""
    if not isinstance(setting, Value) or not ExportContext.can_script(setting):
        return False
    return all(map(TWINNED.fullmatch, setting.knob.spec.get("paths", ())))


def _included(name: str, facts: HostFacts | None) -> list[Line]:
    """A profile replaces the active one, which was in force when the variant was measured."""
    active = facts.environment.get("tuned profile", "").split() if facts else []
    line: Line = ("main", {}, "include", ",".join(one for one in active if one != name))
    return [line] if line[3] and _is_plain(line) else []


class TunedProfile(Exporter):
    """A tuned profile for each host and group of guests that has settings.

    It includes the profile that was active during the run. Its `script.py` sets what tuned itself
    can't set or put back: NICs' settings, their IRQs, and sysctls such as `vm.dirty_bytes`. tuned
    doesn't escape kernel arguments, so one that a shell would act on is only listed.
    """

    name = "tuned"

    def export(self, context: ExportContext) -> Export:
        trial, omitted = context.trial, context.wrapped()
        profiles: dict[str, list[Line]] = {}
        scripts: dict[str, list[Change]] = {}
        for setting in context.changes():
            lines = _lines(setting)
            owner = trial.guests[setting.on].group if setting.on in trial.guests else setting.on
            if all(map(_is_plain, lines)):
                profiles.setdefault(owner, []).extend(filter(None, lines))
            elif _is_for_script(setting):
                scripts.setdefault(owner, []).append(setting)
                profiles.setdefault(owner, []).append(
                    ("script", {}, "script", "${i:PROFILE_DIR}/" + SCRIPT)
                )
            elif isinstance(setting, Boot):
                omitted.append(f"{setting.on}: the kernel argument {setting.argument}")
            else:
                omitted.append(describe_setting(setting))
        for guest in trial.guests.values():
            for key, value in guest.kernel_args.items():
                word = key if value is None else f"{key}={value}"
                line = _kernel_line(word)
                if _is_plain(line):
                    profiles.setdefault(guest.group, []).append(line)
                else:
                    omitted.append(f"{guest.name}: the kernel argument {word}")
            before = context.before(guest)
            differs = not before or replace(guest, kernel_args=before.kernel_args) != before
            if differs and not context.origin:
                omitted.append(f"{guest.name}: its virtual hardware and pins")
        stem = re.sub(r"[^\w-]+", "-", trial.variant, flags=re.ASCII).strip("-")
        files = {}
        for owner, own_lines in profiles.items():
            name, summary = f"vbench-{stem}-{owner}", f"The vbench variant {stem}, on {owner}"
            base = _included(name, context.facts.get(owner))
            files[f"{name}/tuned.conf"] = _render(summary, [*base, *own_lines])
            if owner in scripts:
                # Not in /run/tuned, which systemd may remove when tuned stops.
                journal = f"/run/vbench-tuned/{name}.jsonl"
                files[f"{name}/{SCRIPT}"] = context.host_script(scripts[owner], journal)
        return Export(files, omitted)


def _render(summary: str, lines: Sequence[Line]) -> str:
    sections: dict[str, dict[str, str]] = {"main": {"summary": summary}}
    for section, scope, option, value in lines:
        options = sections.setdefault(section, dict(scope))
        before = options.get(option, "") if option in JOINED else ""
        options[option] = before if f" {value} " in f" {before} " else f"{before} {value}".strip()
    return "\n".join(
        f"[{section}]\n" + "".join(f"{name}={value}\n" for name, value in options.items())
        for section, options in sections.items()
    )
