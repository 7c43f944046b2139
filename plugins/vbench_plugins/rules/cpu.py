"""Mistakes in the CPU that a VM is shown."""

from collections.abc import Iterator
from dataclasses import replace

from vbench.api import Advice, Definition, HostFacts, Knob, Rule, RuleContext
from vbench_plugins.hypervisors.libvirt.compute import HOST_MODES
from vbench_plugins.hypervisors.qemu.levels import LEVELS
from vbench_plugins.rules.advice import ONLY_WINDOWS, where, with_features
from vbench_plugins.tunings.topology import lacks_topoext

# These have neither SSE4 nor AES.
OLDEST_MODELS = (
    *("qemu64", "qemu32", "kvm64", "kvm32", "core2duo", "coreduo", "athlon", "phenom", "pentium"),
    *("Conroe", "Opteron_G1", "Opteron_G2", "Opteron_G3"),
)
# None of these has AVX. A newer named model is usually chosen for migration, and is no mistake.
PLAIN_MODELS = (*OLDEST_MODELS, "x86-64-v2", "Penryn", "Nehalem", "Westmere")
# A host runs these guests under KVM too.
NARROWER = {"i686": "x86_64", "armv7l": "aarch64", "ppc64": "ppc64le"}
FLAGS = Knob.command(["grep", "-m1", "^flags", "/proc/cpuinfo"])


class Cpu(Rule):
    """Emulation, a CPU model that doesn't suit the guest, and features that it misses.

    - `no-kvm`, `other-architecture`: QEMU emulates its CPUs.
    - `cpu-model`, `no-pcid`: its model lacks AVX, or lacks PCID on a host with Meltdown.
    - `no-topoext`, `no-cpu-cache`: it can't see its AMD siblings, or its caches.
    - `hidden-kvm`: Linux can't find KVM's clock.
    - `windows-host-cpu`: Windows has the host's own CPU, and may start VBS or costly mitigations.

    The last `-cpu` among QEMU's raw arguments replaces the model and all enlightenments.
    """

    name = "cpu"

    def examine(self, context: RuleContext) -> Iterator[Advice]:
        vm, facts = context.vm, context.facts
        is_native = vm.architecture in ("", facts.architecture)
        if not vm.is_accelerated:
            yield from _emulation(vm, facts)
        if not vm.is_accelerated or not is_native:
            return
        yield from _model(vm, facts)
        yield from _features(vm, facts)
        if not vm.windows:
            yield from _hidden_kvm(vm)


def _emulation(vm: Definition, facts: HostFacts) -> Iterator[Advice]:
    if "kvm" in vm.overridden:
        return
    if NARROWER.get(vm.architecture, vm.architecture) not in ("", facts.architecture):
        yield Advice(
            "other-architecture",
            "QEMU has to translate every instruction of the guest.",
            f"it is {vm.architecture}, and the host is {facts.architecture}",
            "Run it on a host of its own architecture, or audit it for the host that it has.",
            severity="high",
            likelihood=1,
        )
        return
    remedy = "Set `kvm: 1`." if vm.manager == "proxmox" else "Use the domain type kvm."
    if not facts.accelerated:
        remedy = f"Give the host KVM first, as `vbench doctor` explains. {remedy}"
    yield Advice(
        "no-kvm",
        "QEMU emulates its CPUs" + (", though the host has KVM." if facts.accelerated else "."),
        "its definition turns KVM off",
        remedy,
        severity="high",
        likelihood=1,
    )


def _level(facts: HostFacts) -> str:
    """The best model that says nothing of its maker. A host that can't be asked is a recent one."""
    flags = facts.probe(FLAGS, None).value
    if not flags or "avx2" in flags.split():
        return "x86-64-v3"
    return "x86-64-v2-AES" if "aes" in flags.split() else "x86-64-v2"


def _needs_pcid(vm: Definition, facts: HostFacts) -> bool:
    is_isolating = "PTI" in facts.environment.get("vulnerability meltdown", "")
    has_it = "pcid" in (facts.probe(FLAGS, None).value or "").split()
    return is_isolating and has_it and not vm.cpu.features.get("pcid")


def _with_level(vm: Definition, facts: HostFacts) -> Definition:
    cache = None if vm.cpu.cache == "passthrough" else vm.cpu.cache
    named = replace(vm, cpu=replace(vm.cpu, model=_level(facts), cache=cache))
    return with_features(named, {"pcid": True} if _needs_pcid(vm, facts) else {})


def _model(vm: Definition, facts: HostFacts) -> Iterator[Advice]:
    model, level = vm.cpu.model or "", _level(facts)
    evidence = f"its model is {model}"
    if "cpu" in vm.overridden:
        evidence += f", by its {vm.overridden['cpu']}"
    is_plain = model.startswith(PLAIN_MODELS) and not vm.cpu.features.get("avx")
    if is_plain and not (vm.windows and model == level):
        wanted = level if vm.windows else "host-passthrough"
        remedy = (
            "Pass the host's CPU through. If it must migrate, name the newest model that all your"
            " hosts have."
        )
        if vm.windows:
            remedy = f"Use a named model that the host can provide, such as {level}."
            remedy += " With the host's own CPU, Windows may turn on VBS or costly mitigations."
        is_oldest = model.startswith(OLDEST_MODELS) and not vm.cpu.features.get("aes")
        yield Advice(
            "cpu-model",
            "Its CPU model hides the host's newer instructions, such as AVX.",
            evidence,
            remedy + where(vm, "cpu"),
            {"tune.cpu.model": wanted} if facts.accelerated else {},
            *(("high", 0.55) if is_oldest else ("medium", 0.4)),
            corrected=replace(vm, cpu=replace(vm.cpu, model=wanted)),
        )
    elif model in LEVELS and _needs_pcid(vm, facts):
        yield Advice(
            "no-pcid",
            "Without PCID, its defence against Meltdown empties the TLB at each system call.",
            f"{evidence}, and the host's CPU needs that defence",
            f"Give its CPU the feature pcid.{where(vm, 'cpu')}",
            {"tune.cpu.features.pcid": True},
            corrected=with_features(vm, {"pcid": True}),
        )
    elif vm.windows and model in HOST_MODES and (vm.windows.release or 10) >= 10:
        is_nested = vm.cpu.features.get("svm" if facts.vendor == "AMD" else "vmx", True)
        yield Advice(
            "windows-host-cpu",
            "With the host's own CPU, Windows may start VBS on a nested Hyper-V, or turn its"
            " mitigations on. A named model can then be much faster.",
            f"{evidence}, and {vm.windows.sign}",
            f"Measure your application with a named model, such as {level}. msinfo32 shows whether"
            f" VBS runs. Keep this model if it needs WSL 2 or Hyper-V.{where(vm, 'cpu')}",
            severity="medium" if is_nested else "low",
            likelihood=0.7,
            corrected=_with_level(vm, facts),
            unmeasurable=ONLY_WINDOWS,
        )


def _features(vm: Definition, facts: HostFacts) -> Iterator[Advice]:
    threads = vm.cpu.threads
    if threads > 1 and needs_topoext(vm, facts):
        yield Advice(
            "no-topoext",
            "On an AMD host, the guest can't tell which of its vCPUs share a core.",
            f"it has {threads} threads for each core, and its model {vm.cpu.model} lacks topoext",
            f"Require the CPU feature topoext.{where(vm, 'cpu')}",
            {} if "topology" in vm.overridden else {"tune.cpu.features.topoext": True},
            likelihood=0.65,
            corrected=with_features(vm, {"topoext": True}),
        )
    if vm.cpu.cache == "disable":
        yield Advice(
            "no-cpu-cache",
            "The guest is told that its CPUs have no caches, which misleads its scheduler.",
            "<cache mode='disable'/>",
            "Remove that element.",
            {"tune.cpu.cache": None},
        )


def needs_topoext(vm: Definition, facts: HostFacts) -> bool:
    """If it is to have siblings. On such a host, host-model becomes an EPYC, which has it."""
    is_chosen = vm.cpu.model != "host-model" or "topoext" in vm.cpu.features
    return is_chosen and lacks_topoext(vm.cpu, facts)


def _hidden_kvm(vm: Definition) -> Iterator[Advice]:
    signs = {
        "KVM's signature is hidden": vm.hides_kvm,
        "the CPU feature hypervisor is off": vm.cpu.features.get("hypervisor") is False,
        "the timer kvmclock is off": vm.timers.get("kvmclock") is False,
    }
    if not any(signs.values()):
        return
    shown = replace(vm, hides_kvm=False, timers={**vm.timers, "kvmclock": True})
    if vm.cpu.features.get("hypervisor") is False:
        shown = with_features(shown, {"hypervisor": True})
    yield Advice(
        "hidden-kvm",
        "A Linux guest can't find KVM's clock, and may fall back to a slow one.",
        ", and ".join(sign for sign, is_there in signs.items() if is_there),
        f"Let it see KVM, unless a driver refuses to run in a VM.{where(vm, 'cpu')}",
        likelihood=0.7,
        corrected=shown,
    )
