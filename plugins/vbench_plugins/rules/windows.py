"""What Windows needs of its hypervisor. The rule `cpu` judges its CPU model."""

from collections.abc import Iterator
from dataclasses import replace

from vbench.api import Advice, DefinedWindows, Definition, Rule, RuleContext
from vbench_plugins.hypervisors.qemu.windows import USUAL
from vbench_plugins.rules.advice import ONLY_WINDOWS, where, with_features

# QEMU refuses stimer without the others.
TIMERS = ("time", "vpindex", "synic", "stimer")


class Windows(Rule):
    """Missing enlightenments, slow timers, and more sockets than Windows uses.

    - `no-enlightenments`, `no-stimer`, `few-enlightenments`: it lacks all of Hyper-V's interfaces,
      its timers, or others.
    - `hidden-hypervisor`, `hpet`: it can't use them, or may use the HPET.
    - `windows-sockets`: it has more sockets than a desktop's Windows may use.

    Windows is known by Proxmox's `ostype` or libosinfo's id, or else by a name such as `win10`, its
    drivers' CD or its enlightenments.
    """

    name = "windows"

    def examine(self, context: RuleContext) -> Iterator[Advice]:
        vm, system = context.vm, context.vm.windows
        if not system or not vm.is_accelerated or vm.architecture not in ("", "x86_64", "i686"):
            return
        found = list(_sockets(vm, system))
        # Older releases use few enlightenments, and Windows 7 hangs with them under UEFI.
        if (system.release or 10) >= (8 if vm.firmware == "uefi" else 7):
            found += _enlightenments(vm, system)
        yield from (replace(advice, unmeasurable=ONLY_WINDOWS) for advice in found)


def _names(vm: Definition, enlightenments: list[str]) -> str:
    """As its definition would spell them."""
    if "cpu" in vm.overridden:
        return ", ".join(f"hv-{name}" for name in enlightenments)
    return ", ".join("the timer hypervclock" if name == "time" else name for name in enlightenments)


def _enlightenments(vm: Definition, system: DefinedWindows) -> Iterator[Advice]:
    given = vm.enlightenments
    missing = [] if "passthrough" in given else [name for name in USUAL if name not in given]
    corrected = replace(vm, enlightenments=given.union(missing))
    remedy = f"Add {_names(vm, missing)}.{where(vm, 'cpu')}"
    if vm.manager == "proxmox" and "cpu" not in vm.overridden:
        remedy = "Set `ostype` to its release of Windows, for which Proxmox adds them."
    if given and vm.cpu.features.get("hypervisor") is False:
        yield Advice(
            "hidden-hypervisor",
            "Windows isn't told that it is a guest, so it uses none of its enlightenments.",
            f"the CPU feature hypervisor is off, and {system.sign}",
            f"Turn that feature on, unless a program refuses to run in a VM.{where(vm, 'cpu')}",
            severity="high",
            likelihood=0.8,
            corrected=with_features(vm, {"hypervisor": True}),
        )
    if not given:
        cause = f", and the -cpu of its {vm.overridden['cpu']} has none" if where(vm, "cpu") else ""
        yield Advice(
            "no-enlightenments",
            "It runs Windows without Hyper-V's enlightenments, so its clock, timers and interrupts"
            " are all emulated.",
            system.sign + cause,
            remedy,
            severity="high",
            likelihood=0.8,
            corrected=corrected,
        )
    elif lacking := [name for name in TIMERS if name in missing]:
        clock = "reads an emulated clock, and " if "time" in lacking else ""
        yield Advice(
            "no-stimer",
            f"Windows {clock}ticks on an emulated timer, which keeps the host busy even when it is"
            " idle.",
            f"it lacks {_names(vm, lacking)}, and {system.sign}",
            f"{remedy} stimer needs {_names(vm, list(TIMERS[:-1]))}.",
            severity="high",
            likelihood=0.75 if clock else 0.5,
            corrected=corrected,
        )
    elif missing:
        yield Advice(
            "few-enlightenments",
            "Windows lacks some of the enlightenments that save it exits.",
            f"it lacks {_names(vm, missing)}, and {system.sign}",
            remedy,
            severity="low",
            corrected=corrected,
        )
    # Without stimer it would then tick on the RTC, which costs more.
    if vm.manager == "libvirt" and vm.timers.get("hpet", True) and "stimer" not in missing:
        yield Advice(
            "hpet",
            "Windows may use its HPET, of which each reading is an exit to QEMU.",
            f"the timer hpet isn't turned off, and {system.sign}",
            "Give it <timer name='hpet' present='no'/>.",
            severity="low",
            corrected=replace(vm, timers={**vm.timers, "hpet": False}),
        )


def _sockets(vm: Definition, system: DefinedWindows) -> Iterator[Advice]:
    """Two sockets are usual on purpose, and only the Home editions waste one of them."""
    if system.is_desktop is False or vm.sockets < (2 if system.is_desktop else 3):
        return
    threads = vm.cpu.threads
    cause = "" if vm.cpu.topology or vm.manager != "libvirt" else ", since it has no <topology>"
    # Each NUMA node keeps a socket, as far as Windows takes them.
    sockets = 2 if len(vm.nodes) == 2 and vm.sockets > 2 and vm.vcpus % (2 * threads) == 0 else 1
    shape = (sockets, vm.vcpus // sockets // threads, threads)
    corrected = replace(vm, sockets=sockets, cpu=replace(vm.cpu, topology=shape))
    yield Advice(
        "windows-sockets",
        "A desktop's Windows uses only 1 socket (Home), 2 (Pro) or at most 4, and ignores the"
        " vCPUs of the others.",
        f"its {vm.vcpus} vCPUs are {vm.sockets} sockets{cause}, and {system.sign}",
        f"Give it {'one socket' if sockets == 1 else 'two sockets'} of {shape[1]} cores. The Task"
        f" Manager shows how many it uses.{where(vm, 'topology')}",
        severity="high" if vm.sockets > 2 else "low",
        likelihood=0.85 if system.is_desktop else 0.5,
        corrected=None if "topology" in vm.overridden else corrected,
    )
