"""What a guest is told of its CPUs, and the host's nodes that its memory comes from."""

import re
from collections.abc import Iterator
from typing import Annotated, Any, Literal

from pydantic import Field

from vbench.api import (
    Caveat,
    Count,
    CpuSpec,
    Draft,
    GuestNode,
    GuestSpec,
    HostFacts,
    InputError,
    Knob,
    Observation,
    Params,
    Size,
    TrialSpec,
    Tuning,
    TuningContext,
    Unavailable,
    counted,
    format_cpu_list,
)

NODE = "/sys/devices/system/node/node"
FIRST_CPU = "/sys/devices/system/cpu/cpu0/topology"
# vbench's image needs a 64-bit CPU.
OLD_MODELS = r"486|pentium\d?|coreduo|athlon|n270|qemu32|kvm32"
WORD = r"\w[\w.-]*"


class NodeParams(Params):
    vcpus: Annotated[Count, Field(ge=1)]
    """How many vCPUs it has. They follow those of the node before."""
    memory: Annotated[Size, Field(ge=1 << 20)]
    """Its memory."""


class TopologyParams(Params):
    numa: bool = True
    """Gives a guest that spans nodes a node of its own for each, with the host's distances."""
    sockets: Annotated[Count, Field(ge=1)] | None = None
    """With this, `threads` or `nodes`, the guest has what you give, wherever it is placed."""
    threads: Annotated[Count, Field(ge=1)] | None = None
    """Threads in each core. The cores follow from the guest's vCPUs."""
    nodes: list[NodeParams] = []
    """The guest's NUMA nodes, each with its `vcpus` and `memory`."""


class VirtualTopology(Tuning[TopologyParams]):
    """Shows a guest the sockets, cores, threads and NUMA nodes of its place on the host.

    On AMD, it adds the CPU feature `topoext`, without which a guest sees no SMT siblings.
    """

    name = "topology"
    params = TopologyParams
    order = 60
    draft_order = 40

    def apply(self, trial: TrialSpec, params: TopologyParams, context: TuningContext) -> TrialSpec:
        for guest in context.guest_specs(trial):
            if params.sockets or params.threads or params.nodes:
                trial = _as_given(trial, guest, params)
                continue
            shares = context.seat(guest.name).shares
            facts = context.facts[guest.host].for_guest(guest)
            threads = len(shares[0].cores[0])
            # A hypervisor's sockets are all alike.
            sockets = len(shares) if len({len(share.cores) for share in shares}) == 1 else 1
            shaped = guest.with_cpu(topology=(sockets, guest.vcpus // sockets // threads, threads))
            trial = trial.with_settings(_first_socket(guest.name, guest.vcpus // sockets))
            is_on_kvm = facts.accelerated and trial.hosts[guest.host].hypervisor != "xen"
            if threads > 1 and is_on_kvm and facts.architecture == "x86_64":
                shaped = _with_topoext(shaped, facts)
                if "nosmt" not in guest.kernel_args:
                    siblings = format_cpu_list(range(threads))
                    knob = Knob.file(f"{FIRST_CPU}/thread_siblings_list")
                    trial = trial.with_settings(Observation("siblings", guest.name, knob, siblings))
            if params.numa and len(shares) > 1 and facts.architecture != "s390x":
                nodes = tuple(
                    GuestNode(
                        len(a.cpus), a.memory, tuple(facts.distance(a.node, b.node) for b in shares)
                    )
                    for a in shares
                )
                shaped = shaped.with_ram(nodes=nodes)
                trial = trial.with_settings(*_seen(shaped))
            trial = trial.with_guests(shaped)
        return trial

    def add_to_draft(self, draft: Draft) -> None:
        vm, nodes = draft.vm, draft.vm.nodes
        table: dict[str, Any] = {}
        # Not every hypervisor could give a copy what raw arguments do.
        if vm.cpu.topology and vm.vcpus > 1 and "topology" not in vm.overridden:
            table = {"sockets": vm.cpu.topology[0], "threads": vm.cpu.threads}
        in_order = [vcpu for node in nodes for vcpu in node.vcpus] == list(range(vm.vcpus))
        is_plain = all(n.vcpus and n.memory and n.memory % (2 << 20) == 0 for n in nodes)
        adds_up = draft.memory == sum(node.memory for node in nodes)
        if len(nodes) > 1 and in_order and is_plain and adds_up:
            table["nodes"] = [
                {"vcpus": len(node.vcpus), "memory": draft.size_text(node.memory)} for node in nodes
            ]
        elif len(nodes) > 1:
            draft.left_out.append(
                "its NUMA nodes, which don't divide its vCPUs and memory in order"
            )
        if table:
            draft.tunings[self.name] = table


def copies_nodes(draft: Draft) -> bool:
    """Whether the copy of a user's VM has that VM's NUMA nodes."""
    return "nodes" in draft.tunings.get(VirtualTopology.name, ())


def lacks_topoext(cpu: CpuSpec, facts: HostFacts) -> bool:
    """An AMD guest sees siblings only with this feature, which QEMU leaves out of `-cpu host`."""
    is_in_model = (cpu.model or "").startswith(("EPYC", "Dhyana"))
    return facts.vendor in ("AMD", "Hygon") and not cpu.features.get("topoext", is_in_model)


def _with_topoext(guest: GuestSpec, facts: HostFacts) -> GuestSpec:
    if not lacks_topoext(guest.cpu, facts):
        return guest
    return guest.with_cpu(features={"topoext": True, **guest.cpu.features})


def _as_given(trial: TrialSpec, guest: GuestSpec, params: TopologyParams) -> TrialSpec:
    sockets, threads = params.sockets or 1, params.threads or 1
    cores, rest = divmod(guest.vcpus, sockets * threads)
    if rest:
        message = (
            f"{guest.vcpus} vCPUs don't fill {sockets} sockets with cores of {threads} threads"
        )
        raise InputError(message, "Change one of them.")
    shaped = guest.with_cpu(topology=(sockets, cores, threads))
    trial = trial.with_settings(_first_socket(guest.name, cores * threads))
    if params.nodes:
        totals = sum(n.vcpus for n in params.nodes), sum(n.memory for n in params.nodes)
        if totals != (guest.vcpus, guest.memory):
            message = f"they don't add up to the vCPUs and the memory of {guest.name}"
            raise InputError(message, "Change them too.", ("nodes",))
        numbers = range(len(params.nodes))
        nodes = tuple(
            GuestNode(node.vcpus, node.memory, tuple(10 if n == own else 20 for n in numbers))
            for own, node in enumerate(params.nodes)
        )
        shaped = shaped.with_ram(nodes=nodes)
        trial = trial.with_settings(*_seen(shaped))
    return trial.with_guests(shaped)


def _first_socket(guest: str, vcpus: int) -> Caveat:
    """Only a caveat, since Xen and some architectures make up the sockets themselves."""
    knob = Knob.file(f"{FIRST_CPU}/core_siblings_list")
    wanted = format_cpu_list(range(vcpus))
    warning = f"The guest's first socket was to have the vCPUs {wanted}, and has {{}}."
    return Caveat("first socket", guest, knob, f"^{wanted}$", warning)


def _seen(guest: GuestSpec) -> Iterator[Observation]:
    for n, (node, vcpus) in enumerate(zip(guest.ram.nodes, guest.ram.node_cpus(), strict=True)):
        cpus, distances = (Knob.file(f"{NODE}{n}/{name}") for name in ("cpulist", "distance"))
        yield Observation(f"CPUs of node {n}", guest.name, cpus, format_cpu_list(vcpus))
        wanted = " ".join(map(str, node.distances))
        yield Observation(f"distances of node {n}", guest.name, distances, wanted)


class BindParams(Params):
    nodes: list[Annotated[Count, Field(ge=0)]] = []
    """The host's node for each of the guest's. By default, those of its place on the host."""


class BindMemory(Tuning[BindParams]):
    """Takes a guest's memory strictly from the nodes of its place on the host."""

    name = "bind-memory"
    params = BindParams
    order = 65

    def apply(self, trial: TrialSpec, params: BindParams, context: TuningContext) -> TrialSpec:
        for guest in context.guest_specs(trial):
            if context.facts[guest.host].probe(Knob.file(f"{NODE}[0-9]*/distance"), None).error:
                raise Unavailable(f"the kernel of {guest.host} has no NUMA support")
            if params.nodes:
                nodes = _given_nodes(params, guest, context.facts[guest.host])
            else:
                nodes = tuple(share.memory_node for share in context.seat(guest.name).shares)
            knob = Knob.hypervisor("memory.nodes")
            proof = Observation(
                "host nodes of the memory", guest.name, knob, format_cpu_list(nodes)
            )
            trial = trial.with_guests(guest.with_ram(bound_to=nodes)).with_settings(proof)
        return trial

    def add_to_draft(self, draft: Draft) -> None:
        vm, facts = draft.vm, draft.facts
        bindings = (
            [node.host_nodes for node in vm.nodes] if copies_nodes(draft) else [vm.host_nodes]
        )
        known = {core.node for core in facts.cores} | facts.nodes.keys()
        if all(len(nodes) == 1 and nodes[0] in known for nodes in bindings):
            draft.tunings[self.name] = {"nodes": [nodes[0] for nodes in bindings]}
        elif any(bindings):
            named = format_cpu_list({node for nodes in bindings for node in nodes})
            draft.left_out.append(f"the binding of its memory to the host's node {named}")


def _given_nodes(params: BindParams, guest: GuestSpec, facts: HostFacts) -> tuple[int, ...]:
    if len(params.nodes) != max(1, len(guest.ram.nodes)):
        message = f"{guest.name} has {counted(max(1, len(guest.ram.nodes)), 'NUMA node')}"
        raise InputError(message, "Give one of the host's for each.", ("nodes",))
    if missing := set(params.nodes) - {core.node for core in facts.cores} - facts.nodes.keys():
        raise Unavailable(f"{guest.host} has no NUMA node {format_cpu_list(missing)}")
    return tuple(params.nodes)


class CpuParams(Params):
    model: Annotated[str, Field(pattern=f"^{WORD}$")] | None = None
    """A named model such as "EPYC", one of Proxmox's such as "x86-64-v3", or "host-model" or
    "host-passthrough"."""
    features: dict[Annotated[str, Field(pattern=f"^{WORD}$")], bool] = {}
    """CPU features to require or to hide, such as topoext."""
    cache: Literal["passthrough", "emulate", "disable"] | None = None
    """What the guest is told of the caches. Only host-passthrough can pass the host's through."""


class CpuModel(Tuning[CpuParams]):
    """Chooses a guest's CPU model, features and view of the caches."""

    name = "cpu"
    params = CpuParams
    draft_order = 30

    def apply(self, trial: TrialSpec, params: CpuParams, context: TuningContext) -> TrialSpec:
        if not params.model_fields_set:
            raise InputError("nothing to set", "Give `model`, `features` or `cache`.")
        if params.cache == "passthrough" and params.model not in (None, "host-passthrough"):
            raise InputError("it needs the host's own CPU", "Leave `model` out.", ("cache",))
        is_hosts = params.model == "host-passthrough" or params.cache == "passthrough"
        for guest in context.guest_specs(trial):
            if is_hosts and not context.facts[guest.host].for_guest(guest).accelerated:
                raise Unavailable(f"the host's own CPU needs KVM, {guest.why_emulated()}")
            trial = trial.with_guests(guest.with_cpu(**params.model_dump(exclude_unset=True)))
            if params.model and params.model != "host-model":
                knob = Knob.hypervisor("cpu.model")
                trial = trial.with_settings(
                    Observation("CPU model", guest.name, knob, params.model)
                )
        return trial

    def add_to_draft(self, draft: Draft) -> None:
        if draft.vm.architecture not in ("", draft.facts.architecture):
            return
        cpu, model = draft.vm.cpu, draft.vm.cpu.model
        if model and (re.fullmatch(OLD_MODELS, model) or not re.fullmatch(WORD, model)):
            draft.substituted.append(f"Its CPU model is qemu64, for {model}.")
            model = "qemu64"
        if model in ("host-passthrough", "host-model") and not draft.facts.accelerated:
            draft.left_out.append(f"its CPU model {model}, which needs KVM")
            return
        features = {} if "cpu" in draft.vm.overridden else cpu.features
        if odd := [name for name in features if not re.fullmatch(WORD, name)]:
            draft.left_out.append(f"the CPU features {', '.join(odd)}")
        if cpu.cache == "passthrough" and model != "host-passthrough":
            draft.left_out.append("its view of the host's caches, which needs the host's own CPU")
        table = {
            "model": model,
            "features": {name: on for name, on in features.items() if name not in odd},
            "cache": cpu.cache
            if model == "host-passthrough" or cpu.cache != "passthrough"
            else None,
        }
        if given := {key: value for key, value in table.items() if value}:
            draft.tunings[self.name] = given
