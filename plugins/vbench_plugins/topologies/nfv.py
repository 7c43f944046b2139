"""Clients and servers on two virtual networks, each behind a router guest."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal

from pydantic import Field

from vbench.api import Count, InputError, Params, Topology

FIRST, SECOND, THIRD = "hv", "peer", "edge"


class NfvParams(Params):
    layout: Literal["A", "B", "C", "D"] = "A"
    """Routers are with their own guests (A), the others' (B), on one host (C) or a third (D)."""
    vms: Annotated[Count, Field(ge=2, le=2000, multiple_of=2)] = 2
    """Clients and servers together."""
    routers_on: Literal["hv", "peer"] | None = None
    """In layout C, the routers' host. By default hv, which has the clients."""
    spread: bool = False
    """In layout C, clients and servers take turns on both hosts. A pair is never on one."""


class Nfv(Topology[NfvParams]):
    """The groups client, server and router, on the hosts hv, peer and, for layout D, edge."""

    name = "nfv"
    params = NfvParams

    def expand(self, params: NfvParams) -> Mapping[str, Any]:
        if params.layout != "C" and (params.routers_on or params.spread):
            key = "spread" if params.spread else "routers_on"
            raise InputError("only layout C has variants", 'Set layout = "C".', (key,))
        routers = {
            "A": [FIRST, SECOND],
            "B": [SECOND, FIRST],
            "C": [params.routers_on or FIRST] * 2,
            "D": [THIRD] * 2,
        }[params.layout]
        pairs = params.vms // 2

        def group(network: str, own: str, other: str) -> dict[str, Any]:
            hosts = [other if params.spread and n % 2 else own for n in range(pairs)]
            return {"count": pairs, "host": hosts, "nics": {"data": {"network": network}}}

        nics = {"inside": {"network": ["clients", "servers"]}, "outside": {"network": "transit"}}
        return {
            "hosts": {host: {} for host in (FIRST, SECOND, *routers)},
            "networks": {name: {"kind": "vxlan"} for name in ("clients", "servers", "transit")},
            "guests": {
                "router": {"count": 2, "host": routers, "forward": True, "nics": nics},
                "client": group("clients", FIRST, SECOND),
                "server": group("servers", SECOND, FIRST),
            },
        }
