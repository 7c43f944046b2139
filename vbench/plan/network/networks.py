"""Adds a cell's networks to its trial: what their plugins build, and the NICs on them."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from vbench.model.errors import InputError, Unavailable, choose_from, under
from vbench.model.plugins.network import NetworkContext, Uplink
from vbench.model.settings.kinds import Value
from vbench.model.settings.knob import Knob
from vbench.model.spec.devices import NicSpec
from vbench.model.spec.trial import TrialSpec
from vbench.plan.context import NotGranted, Resolution
from vbench.plan.machines import layout
from vbench.plan.network.addresses import DEFAULT_SUBNETS, Routing, Subnet
from vbench.plan.network.attachments import PlannedNetwork, attach_nics
from vbench.scenario.plugins import configure_network
from vbench.scenario.tables.file import ScenarioFile

STANDARD_MTU = 1500


def connect(trial: TrialSpec, resolution: Resolution) -> TrialSpec:
    file = resolution.cell.file
    if len(file.networks) > len(DEFAULT_SUBNETS):
        raise InputError(f"more than {len(DEFAULT_SUBNETS)} networks", "Use fewer.", ("networks",))
    wanted = list(_guest_nics(trial, file))
    planned = []
    for name in file.networks:
        on_it = [guest for guest, _, network in wanted if network == name]
        members = [trial.guests[guest].host for guest in on_it]
        members += [guest.host for guest in trial.arrivals() if guest.name in on_it]
        planned.append(_plan_network(name, members, resolution))
    # One for all networks, so that no router has to fragment.
    default_mtu = min([STANDARD_MTU, *(network.largest_mtu for network in planned)])
    subnets: dict[str, Subnet] = {}
    for index, network in enumerate(planned):
        name, table = network.name, network.table
        addresses, mtu = table.subnet or DEFAULT_SUBNETS[index], table.mtu or default_mtu
        subnet = Subnet(name, index, addresses, mtu, network.plugin.port_type)
        if any(subnet.network.overlaps(other.network) for other in subnets.values()):
            raise InputError(
                "it overlaps another network's", "Change it.", ("networks", name, "subnet")
            )
        subnets[name] = subnet
    by_name = {network.name: network for network in planned}
    trial = attach_nics(_address(trial, file, wanted, subnets), by_name, resolution)
    for index, network in enumerate(planned):
        for host in network.hosts:
            context = _context(network, index, subnets[network.name], host, trial)
            trial = trial.with_settings(*network.plugin.build(network.params, context))
    forwarding = Knob.file("/proc/sys/net/ipv4/ip_forward")
    routers = (guest.name for guest in trial.guests.values() if guest.forwards)
    return trial.with_settings(*(Value("forwarding", name, forwarding, "1") for name in routers))


def _guest_nics(trial: TrialSpec, file: ScenarioFile) -> Iterator[tuple[str, str, str]]:
    """Each guest, NIC and network."""
    for guest in trial.guests.values():
        table = file.guests[guest.group]
        for name, nic in table.nics.items():
            key = ("guests", guest.group, "nics", name, "network")
            if len(nic.network) not in (1, table.count):
                message = f"{len(nic.network)} networks for {table.count} guests"
                raise InputError(message, "Name one network, or one for each member.", key)
            network = nic.network[guest.index % len(nic.network)]
            if network not in file.networks:
                raise InputError(
                    f"there is no network `{network}`", choose_from(network, file.networks), key
                )
            yield guest.name, name, network


def _address(
    trial: TrialSpec,
    file: ScenarioFile,
    wanted: Sequence[tuple[str, str, str]],
    subnets: dict[str, Subnet],
) -> TrialSpec:
    joined: dict[tuple[str, str], NicSpec] = {}
    tables = {(g, nic): file.guests[trial.guests[g].group].nics[nic] for g, nic, _ in wanted}
    # Fixed addresses first, so that none is handed to another guest.
    for name, nic, network in sorted(wanted, key=lambda w: tables[w[:2]].address is None):
        guest, table = trial.guests[name], tables[name, nic]
        address = table.address + guest.index if table.address else None
        spec = subnets[network].join(address, ("guests", guest.group, "nics", nic))
        joined[name, nic] = replace(
            spec, routes={str(to): str(via) for to, via in table.routes.items()}
        )
    tasks = (table for table in file.workloads.values() if table.enabled)
    working = {name for table in tasks for name in table.machines()}
    hosts = {
        role: replace(
            host,
            nics={
                name: subnets[name].join(None, ("networks", name))
                for name, table in file.networks.items()
                if role in working
                and (
                    role in table.hosts
                    or any(n == name and trial.guests[g].host == role for g, _, n in wanted)
                )
            },
        )
        for role, host in trial.hosts.items()
    }
    guests = {
        name: replace(guest, nics={nic: joined[name, nic] for nic in file.guests[guest.group].nics})
        for name, guest in trial.guests.items()
    }
    routing = Routing(replace(trial, hosts=hosts, guests=guests))
    return replace(
        trial,
        hosts={name: replace(h, nics=routing.routed(name, subnets)) for name, h in hosts.items()},
        guests={name: replace(g, nics=routing.routed(name, subnets)) for name, g in guests.items()},
    )


def _plan_network(name: str, guests_hosts: Sequence[str], resolution: Resolution) -> PlannedNetwork:
    file, key = resolution.cell.file, ("networks", name)
    table = file.networks[name]
    named = [layout.host_named(host, file, (*key, "hosts")) for host in table.hosts]
    with under(*key):
        plugin, params = configure_network(resolution.registry, table)
    hosts = list(dict.fromkeys([*named, *guests_hosts]))
    network = PlannedNetwork(name, table, plugin, params, hosts, STANDARD_MTU)
    try:
        _check(network, resolution)
    except Unavailable as error:
        resolution.refuse(error, key)
        # The rest of the trial is still planned, with what needs no uplink.
        return replace(network, hosts=hosts[:1] if plugin.has_bridge else [], uplinks={})
    except InputError as error:
        raise error.under(*key) from None
    return network


def _check(network: PlannedNetwork, resolution: Resolution) -> None:
    """Finds the network's uplinks, and the largest MTU that they allow."""
    table, plugin, limits = network.table, network.plugin, []
    for host in network.hosts:
        facts = resolution.facts[host]
        try:
            if not facts.privileged:
                raise NotGranted("networks need root", "Run as root, or use --lab.")
            if not facts.isolated:
                resolution.require(host, "tune", f"the network `{network.name}`")
        except NotGranted as error:
            resolution.refuse(error, ("networks", network.name))
        plugin.check_host(network.params, host, facts)
        if len(network.hosts) == 1 and plugin.has_bridge:
            continue
        name = resolution.nics(table.uplink, host)[0]
        nic = (facts.nics or {}).get(name)
        carries_control = bool(nic and set(nic.beneath) & set(facts.control_nics))
        network.uplinks[host] = Uplink(host, name, nic, carries_control)
        plugin.check_uplink(network.params, network.uplinks[host])
        if nic:
            limits.append(int(nic.details["mtu"]) - plugin.overhead(network.params))
    if table.mtu and limits and table.mtu > min(limits):
        raise Unavailable(
            f"the uplink carries an MTU of at most {min(limits)}",
            "Raise the uplink's, or lower this.",
        )
    network.largest_mtu = min(limits, default=STANDARD_MTU)


def _context(
    network: PlannedNetwork, index: int, subnet: Subnet, host: str, trial: TrialSpec
) -> NetworkContext:
    guests = (guest for guest in trial.guests.values() if guest.host == host)
    nics = (nic for guest in guests for nic in guest.nics.values())
    return NetworkContext(
        name=network.name,
        index=index,
        host=host,
        bridge=subnet.bridge,
        mtu=subnet.mtu,
        uplink=network.uplinks.get(host),
        peers=[uplink for other, uplink in network.uplinks.items() if other != host],
        own=trial.hosts[host].nics.get(network.name),
        guest_nics=[nic for nic in nics if nic.network == network.name],
    )
