"""What a scenario needs of the lab."""

import contextlib
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from vbench.model.errors import InputError
from vbench.model.plugins.action import Action, ActionParams
from vbench.model.plugins.backend import Backend
from vbench.model.plugins.network import Network
from vbench.plan.machines import layout
from vbench.scenario.loader import Scenario
from vbench.scenario.plugins import configure
from vbench.scenario.tables.devices import HostDisk
from vbench.scenario.tables.machines import GuestTable
from vbench.testbed.lab.site import LabHost

# For a group that fits itself to its host.
FITTED_MEMORY = 2 << 30


def _memory(group: GuestTable) -> int:
    memory = group.memory // group.parts
    return min(memory, FITTED_MEMORY // group.count) if "memory" in group.fit else memory


def _members_on(role: str, group: GuestTable, do_guests_move: bool) -> int:
    """Where guests move, any host may come to have all of them."""
    if do_guests_move or not group.host:
        return group.count
    return group.host.count(role) * (1 if group.host[1:] else group.count)


def _takes_a_nic(attach: str | None, network: Network[Any] | None) -> bool:
    """Any attachment but a network's usual one may take the uplink away from its host."""
    return network is not None and attach not in (None, network.attachments[0])


def _with_backends(host: LabHost, role: str, scenario: Scenario) -> LabHost:
    """Its one spare device stands for the first disk that has a back end."""
    for file in (cell.file for cell in scenario.all_cells()):
        tables: list[tuple[Mapping[str, HostDisk], int]] = [
            (group.disks, _members_on(role, group, False)) for group in file.guests.values()
        ]
        tables += [(table.disks, 1) for name, table in file.hosts.items() if name == role]
        disks = [(name, disk, n) for own, n in tables for name, disk in own.items() if n]
        total = sum(disk.size * count for _, disk, count in disks if disk.backend)
        for name, disk, _ in disks:
            if not disk.backend:
                continue
            # Planning refuses a bad table, and says where it is.
            with contextlib.suppress(InputError):
                plugin, params = configure(scenario.registry, Backend, "", disk.backend)
                size = plugin.least_device(params, total)
                host = replace(
                    host,
                    packages=host.packages | {*plugin.programs.values(), *plugin.lab_packages},
                    device=host.device or disk.source or name,
                    device_size=max(host.device_size, size + -size % (1 << 20)),
                )
    return host


def lab_hosts(scenario: Scenario) -> dict[str, LabHost]:
    files = [cell.file for cell in scenario.all_cells()]
    tables = {role: table for file in files for role, table in layout.hosts_of(file).items()}
    nics = frozenset(t.near.removeprefix("nics.") for f in files for t in f.cpus.values() if t.near)
    nics |= {network.uplink for file in files for network in file.networks.values()}
    actions: list[tuple[Action[Any], ActionParams]] = [
        (scenario.registry.get(Action, name), table)
        for file in files
        for name, table in file.actions().items()
    ]
    nics |= {nic for action, table in actions for nic in action.lab_nics(table)}
    do_guests_move = any(action.moves_guests for action, _ in actions)
    kinds: dict[str, Network[Any]] = scenario.registry.all(Network)
    names = {network.kind for file in files for network in file.networks.values()}
    used = [kind for name, kind in kinds.items() if name in names]
    packages = frozenset(package for kind in used for package in kind.lab_packages)
    services = frozenset(service for kind in used for service in kind.lab_services)
    hosts = {}
    for role, table in tables.items():
        memory = max(
            sum(
                (_memory(group) + layout.GUEST_OVERHEAD) * _members_on(role, group, do_guests_move)
                for group in layout.groups_of(file).values()
            )
            for file in files
        )
        groups = [
            (f, g)
            for f in files
            for g in layout.groups_of(f).values()
            if role in (g.host or (role,))
        ]
        hosts[role] = LabHost(
            memory,
            nics,
            (*table.lab_targets.items(),),
            spare_nics=frozenset(
                file.networks[name].uplink
                for file, group in groups
                for nic in group.nics.values()
                for name in nic.network
                if name in file.networks
                and _takes_a_nic(nic.attach, kinds.get(file.networks[name].kind))
            ),
            devices=frozenset(
                device.source or name
                for _, group in groups
                for name, device in group.devices.items()
                if device.enabled
            ),
            packages=packages | frozenset(table.lab_packages),
            services=services,
            architecture=table.lab_arch,
            has_selinux=table.lab_selinux,
        )
        if hosts[role].has_spare and table.lab_arch != "x86_64":
            message = "only a lab host on x86 has a device to pass through"
            key = ("hosts", role, "lab_arch")
            raise scenario.document.locate(InputError(message, "Leave it out.", key))
        hosts[role] = _with_backends(hosts[role], role, scenario)
    servers = {
        server: LabHost(has_selinux=table.lab_selinux)
        for table in tables.values()
        for server in table.lab_targets.values()
        if server not in hosts
    }
    return hosts | servers
