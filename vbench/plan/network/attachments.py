"""Has each network's plugin join its guests' NICs to their hosts."""

import itertools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from vbench.model.errors import InputError, Key, Unavailable, choose_from
from vbench.model.plugins.network import AttachContext, Attachment, Network, Uplink
from vbench.model.settings.kinds import Observation
from vbench.model.settings.knob import Knob
from vbench.model.spec.devices import NicSpec
from vbench.model.spec.options import with_options
from vbench.model.spec.trial import TrialSpec
from vbench.plan.context import Resolution
from vbench.plan.tunings import check_on_hosts
from vbench.scenario.tables.plugins import NetworkTable


@dataclass
class PlannedNetwork:
    name: str
    table: NetworkTable
    plugin: Network[Any]
    params: Any
    # Empty if it has been refused.
    hosts: list[str]
    largest_mtu: int
    # Only where the network uses them.
    uplinks: dict[str, Uplink] = field(default_factory=dict)


@dataclass
class NicGroup:
    """NICs that are attached together, since they share what an uplink has to give."""

    network: PlannedNetwork
    host: str
    kind: str
    # Each a guest's name and the NIC's.
    members: list[tuple[str, str]] = field(default_factory=list)


def attach_nics(
    trial: TrialSpec, networks: Mapping[str, PlannedNetwork], resolution: Resolution
) -> TrialSpec:
    next_number = itertools.count().__next__
    for group in _groups(trial, networks, resolution):
        usual = group.network.plugin.attachments[0]
        try:
            attached = _attach(group, trial, resolution, next_number)
            if group.kind != usual:
                purpose = f"attaching to {group.network.table.uplink} as {group.kind}"
                check_on_hosts(purpose, attached.settings, trial, resolution)
        except Unavailable as error:
            guest, nic = group.members[0]
            key = (*_key(trial, guest, nic), "attach")
            if group.kind == usual:
                resolution.rule_out(error, key)
                continue
            resolution.go_without(f"{trial.guests[guest].group}.{nic} as {group.kind}", error, key)
            attached = _attach(replace(group, kind=usual), trial, resolution, next_number)
        for (guest, nic), spec in zip(group.members, attached.nics, strict=True):
            trial = _with_nic(trial, guest, nic, spec)
        trial = trial.with_settings(*attached.settings)
    for guest, own in trial.guests.items():
        for nic in own.nics:
            trial = _with_its_options(trial, guest, nic, resolution)
    return trial


def _groups(
    trial: TrialSpec, networks: Mapping[str, PlannedNetwork], resolution: Resolution
) -> list[NicGroup]:
    groups: dict[object, NicGroup] = {}
    for guest in trial.guests.values():
        for name, nic in guest.nics.items():
            network, table = networks[nic.network], resolution.cell.file.guests[guest.group]
            offered = network.plugin.attachments
            kind = table.nics[name].attach or offered[0]
            if kind not in offered:
                message = f"a network of kind {network.table.kind} takes no {kind}"
                key = (*_key(trial, guest.name, name), "attach")
                raise InputError(message, choose_from(kind, offered), key)
            if network.hosts:
                source = network.table.uplink if guest.host in network.uplinks else network.name
                shared = guest.host, source, kind, network.table.kind, repr(network.params)
                group = groups.setdefault(shared, NicGroup(network, guest.host, kind))
                group.members.append((guest.name, name))
    return list(groups.values())


def _attach(
    group: NicGroup, trial: TrialSpec, resolution: Resolution, next_number: Callable[[], int]
) -> Attachment:
    network, host = group.network, group.host
    uplinks: Sequence[str] = ()
    if host in network.uplinks:
        uplinks = resolution.nics(network.table.uplink, host)
    context = AttachContext(
        kind=group.kind,
        host=host,
        facts=resolution.facts[host],
        nics=[trial.guests[guest].nics[nic] for guest, nic in group.members],
        uplinks=uplinks,
        host_networks=trial.hosts[host].nics.keys(),
        next_number=next_number,
    )
    return network.plugin.attach(network.params, context)


def _key(trial: TrialSpec, guest: str, nic: str) -> Key:
    return "guests", trial.guests[guest].group, "nics", nic


def _with_nic(trial: TrialSpec, guest: str, name: str, nic: NicSpec) -> TrialSpec:
    own = trial.guests[guest]
    return (
        trial
        if own.nics[name] == nic
        else trial.with_guests(replace(own, nics={**own.nics, name: nic}))
    )


def _with_its_options(trial: TrialSpec, owner: str, name: str, resolution: Resolution) -> TrialSpec:
    guest, key = trial.guests[owner], _key(trial, owner, name)
    nic: NicSpec = with_options(
        guest.nics[name], resolution.cell.file.guests[guest.group].nics[name]
    )
    if nic.is_passed_through:
        if nic.model != "virtio":
            message = "a NIC that is passed through is the host's own model"
            raise InputError(message, "Leave `model` out.", (*key, "model"))
        return trial
    if nic.queues > guest.vcpus:
        message = f"the guest would use only {guest.vcpus}, one for each vCPU"
        raise InputError(message, "Ask for fewer queues, or more vCPUs.", (*key, "queues"))
    if nic.queues > 1:
        knob = Knob.command(["ethtool", "-l", name], r"Current[\s\S]*Combined:\s*(\d+)")
        trial = trial.with_settings(Observation(f"queues of {name}", owner, knob, str(nic.queues)))
    if nic.vhost and not resolution.facts[guest.host].for_guest(guest).accelerated:
        missing = Unavailable(f"vhost-net needs KVM, {guest.why_emulated()}")
        resolution.go_without("vhost", missing, (*key, "vhost"))
        nic = replace(nic, vhost=None)
    elif nic.vhost is not None:
        knob, backend = Knob.hypervisor(f"nic.{name}.backend"), "vhost" if nic.vhost else "QEMU"
        trial = trial.with_settings(Observation(f"backend of {name}", owner, knob, backend))
    return _with_nic(trial, owner, name, nic)
