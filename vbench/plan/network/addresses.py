"""Gives every NIC its address, and every machine its routes."""

import ipaddress
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from vbench.model.errors import InputError, Key, choose_from
from vbench.model.spec.devices import NicSpec
from vbench.model.spec.trial import TrialSpec

# From the range that is set aside for benchmarks.
DEFAULT_SUBNETS = list(ipaddress.IPv4Network("198.19.0.0/16").subnets(new_prefix=20))


class Subnet:
    def __init__(
        self, name: str, index: int, network: ipaddress.IPv4Network, mtu: int, port_type: str
    ) -> None:
        self.name = name
        self.bridge = f"vbench{index}"
        self.network = network
        self.mtu = mtu
        self._port_type = port_type
        self._taken: set[ipaddress.IPv4Address] = set()
        self._supply = iter(network.hosts())

    def join(self, address: ipaddress.IPv4Address | None, key: Key) -> NicSpec:
        if address is None:
            address = next((free for free in self._supply if free not in self._taken), None)
        if address is None or address not in self.network or address in self._taken:
            problem = (
                f"{address} is taken, or outside" if address else "there is no address left in"
            )
            raise InputError(
                f"{problem} {self.network}", "Change it, or the network's `subnet`.", key
            )
        self._taken.add(address)
        mac = "52:54:" + address.packed.hex(":")
        with_prefix = f"{address}/{self.network.prefixlen}"
        return NicSpec(
            self.name, self.bridge, mac, with_prefix, self.mtu, port_type=self._port_type
        )


class Routing:
    """Shortest paths through the guests that forward."""

    def __init__(self, trial: TrialSpec) -> None:
        self._trial = trial
        self._routers = {
            guest.name: {nic.network: nic.ip for nic in guest.nics.values()}
            for guest in trial.guests.values()
            if guest.forwards
        }

    def paths(self, machine: str) -> Iterator[tuple[str, str, Sequence[str]]]:
        """Each network that a machine reaches, its NIC towards it, and the routers on the way."""
        nics = self._trial.nics_of(machine)
        queue = [(nic.network, name, list[str]()) for name, nic in nics.items()]
        seen = {network for network, _, _ in queue}
        for network, nic, via in queue:
            yield network, nic, via
            for router, networks in self._routers.items():
                onward = [name for name in networks if name not in seen and network in networks]
                seen.update(onward)
                queue += [(name, nic, [*via, router]) for name in onward]

    def routed(self, machine: str, subnets: Mapping[str, Subnet]) -> dict[str, NicSpec]:
        nics = dict(self._trial.nics_of(machine))
        for network, name, via in self.paths(machine):
            if via:
                route = {str(subnets[network].network): self._routers[via[0]][nics[name].network]}
                nics[name] = replace(nics[name], routes=route | dict(nics[name].routes))
        return nics

    def reach(self, client: str, server: str, network: str | None) -> tuple[str, Sequence[str]]:
        """The server's address, and the routers that lie between."""
        addresses = {nic.network: nic.ip for nic in self._trial.nics_of(server).values()}
        if network is not None and network not in addresses:
            message = f"{server} is not on a network `{network}`"
            raise InputError(message, choose_from(network, addresses), ("network",))
        if client == server:
            return addresses.get(network or "", "127.0.0.1"), ()
        if self._trial.is_existing(client) and self._trial.is_existing(server):
            # The routes between them are their owner's.
            near = (nic.network for nic in self._trial.nics_of(client).values())
            for choice in (network, *near, *addresses):
                if choice in addresses:
                    return addresses[choice], ()
            hint = 'Name an interface that has one in the site, as in nics.data = "eth1".'
            raise InputError(f"{server} has no IPv4 address that vbench knows", hint, ("server",))
        for reached, _, via in self.paths(client):
            if reached in addresses and network in (None, reached):
                return addresses[reached], via
        hint = "Put both on one network, or join their networks by a guest with `forward = true`."
        raise InputError(f"{client} has no route to {server}", hint, ("server",))
