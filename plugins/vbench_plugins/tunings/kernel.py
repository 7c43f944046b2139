"""Kernel arguments, sysctl and sysfs, on hosts and in guests."""

import fnmatch
import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from pydantic import Field

from vbench.api import (
    Boot,
    InputError,
    Knob,
    Observation,
    Params,
    Strings,
    TrialSpec,
    Tuning,
    TuningContext,
    Value,
    format_cpu_list,
)
from vbench_plugins.tunings.lockdown import DEBUGFS, refuse_if_locked_down

# The kernel never lets these be set back, or acts on the write instead of storing it.
ONE_WAY = re.compile(
    r"/(modules_disabled|kexec_load_disabled|unprivileged_bpf_disabled|ptrace_scope|lockdown"
    r"|drop_caches|uevent|power/state)$"
)
# The arguments that take a list of CPUs, and the words of their own that each allows among them.
CPU_LISTS = {
    "isolcpus": ("nohz", "domain", "managed_irq"),
    **dict.fromkeys(
        ("nohz_full", "rcu_nocbs", "irqaffinity", "kthread_cpus", "workqueue.unbound_cpus"), ()
    ),
}
# One item of a list as the kernel reads it. N is the last CPU, and 0-7:1/2 is every other one.
CPU_RANGE = re.compile(r"(all|(\d+|N)(-(\d+|N))?)(:(\d+|N)/(\d+|N))?")


class ArgumentParams(Params):
    args: Strings = Field(min_length=1)
    """Words to add, such as "mitigations=off". On a host, a CPU set can stand in `isolcpus`,
    `nohz_full`, `rcu_nocbs`, `irqaffinity`, `kthread_cpus` and `workqueue.unbound_cpus`."""


class KernelArguments(Tuning[ArgumentParams]):
    """Adds kernel arguments. On a host they take a reboot, and last for that one boot."""

    name = "kernel-args"
    params = ArgumentParams

    def apply(self, trial: TrialSpec, params: ArgumentParams, context: TuningContext) -> TrialSpec:
        words = [word for text in params.args for word in text.split()]
        for word in words:
            if not re.fullmatch(r"\w[\w.-]*(=[!#-~]*)?", word, re.ASCII):
                raise InputError(
                    f"`{word}` is not a kernel argument", "Write NAME=VALUE.", ("args",)
                )
        for machine in context.machines():
            for written in words:
                word = _with_cpu_numbers(written, machine, trial, context)
                trial = with_kernel_argument(trial, machine, word)
        return trial


def with_kernel_argument(trial: TrialSpec, machine: str, word: str) -> TrialSpec:
    name = f"kernel argument {word}"
    if machine in trial.hosts:
        return trial.with_settings(Boot(name, machine, word))
    guest, (key, equals, value) = trial.guests[machine], word.partition("=")
    arguments = {**guest.kernel_args, key: value if equals else None}
    proof = Observation(name, machine, Knob.kernel_argument(word), "present")
    return trial.with_guests(replace(guest, kernel_args=arguments)).with_settings(proof)


def _with_cpu_numbers(word: str, machine: str, trial: TrialSpec, context: TuningContext) -> str:
    """The kernel would ignore a list that it can't read, and still show it in /proc/cmdline."""
    key, _, value = word.partition("=")
    # To the kernel, a dash in an argument's name is an underscore.
    flags = CPU_LISTS.get(key.replace("-", "_"))
    if flags is None or not value:
        return word
    items = []
    for item in value.split(","):
        if not item or item in flags or CPU_RANGE.fullmatch(item):
            items.append(item)
        elif machine in trial.hosts:
            items.append(format_cpu_list(context.cpus(item, machine).cpus))
        else:
            hint = "Give the guest's own CPU numbers. CPU sets are the host's."
            raise InputError(f"`{item}` in `{word}` is no CPU of {machine}", hint, ("args",))
    return f"{key}={','.join(items)}"


class ValuesParams(Params):
    values: dict[str, Any] = Field(min_length=1)
    """What to write, by name (sysctl) or by path or pattern (sysfs). It must read back as it was
    written."""


def _leaves(table: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, str]]:
    """A dotted name arrives as nested tables unless it was quoted."""
    for key, value in table.items():
        if isinstance(value, Mapping):
            yield from _leaves(value, f"{prefix}{key}.")
        else:
            items = value if isinstance(value, list) else [value]
            yield prefix + key, " ".join(str(int(v) if isinstance(v, bool) else v) for v in items)


class _Files(Tuning[ValuesParams]):
    params = ValuesParams
    root = ""

    def path(self, name: str) -> str:
        return name

    def apply(self, trial: TrialSpec, params: ValuesParams, context: TuningContext) -> TrialSpec:
        for name, value in _leaves(params.values):
            path = self.path(name)
            if not path.startswith(self.root) or ".." in path.split("/"):
                raise InputError(
                    f"`{name}` is not below {self.root}", "Check it.", ("values", name)
                )
            for machine in context.machines():
                facts = context.facts.get(machine)
                matches = (
                    [r.target for r in facts.probe(Knob.file(path), None).readings] if facts else []
                )
                if facts and any(map(ONE_WAY.search, (path, *matches))):
                    message = f"`{name}` could not be put back afterwards"
                    raise InputError(message, "Set it yourself, outside vbench.", ("values", name))
                if facts and path.startswith(DEBUGFS):
                    refuse_if_locked_down(name, machine, Knob.file(path), facts)
                nics = _nics_in(path, list(facts.nics or ())) if facts else []
                trial = trial.with_settings(Value(name, machine, Knob.file(path), value, nics))
        return trial


def _nics_in(path: str, nics: list[str]) -> list[str]:
    """The interfaces whose own settings lie at this path."""
    named = re.search(r"/(?:class/net|\d+[^/]*/net|virtual/net|net/ipv[46]/conf)/([^/]+)/", path)
    return fnmatch.filter(nics, named[1]) if named else []


class Sysctl(_Files):
    """Sets sysctl values on a host or in guests."""

    name = "sysctl"
    root = "/proc/sys/"

    def path(self, name: str) -> str:
        return self.root + (name if "/" in name else name.replace(".", "/"))


class Sysfs(_Files):
    """Writes files under /sys on a host or in guests."""

    name = "sysfs"
    root = "/sys/"
