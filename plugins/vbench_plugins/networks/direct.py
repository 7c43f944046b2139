"""The uplink itself as the network, with no bridge."""

from collections.abc import Iterator

from vbench.api import (
    AttachContext,
    Attachment,
    Exists,
    Network,
    NetworkContext,
    Op,
    Params,
    Resource,
    Unavailable,
    Uplink,
)
from vbench_plugins.networks.passthrough import virtual_functions, whole_nics

HAS_ADDRESS = 'found=$(ip -oneline address show to "$0") && [ -n "$found" ]'


class Direct(Network[Params]):
    """No bridge: guests get a macvtap on the uplink, a virtual function of it, or all of it."""

    name = "direct"
    has_bridge = False
    attachments = ("macvtap", "vf", "pci")

    def attach(self, params: Params, context: AttachContext) -> Attachment:
        if context.kind == "vf":
            return virtual_functions(context)
        if context.kind == "pci":
            return whole_nics(context)
        return super().attach(params, context)

    def check_uplink(self, params: Params, uplink: Uplink) -> None:
        if uplink.nic and uplink.nic.master:
            message = f"{uplink.name} on {uplink.host} belongs to {uplink.nic.master}"
            raise Unavailable(message, "Name that instead.")

    def build(self, params: Params, context: NetworkContext) -> Iterator[Resource]:
        own = context.own
        if own is None or context.uplink is None:
            return
        uplink = context.uplink.name
        if any(nic.attach == "macvtap" for nic in context.guest_nics):
            # A macvtap's guest can't reach the uplink itself, only another interface of its kind.
            add = Op.run(
                *("ip", "link", "add", context.bridge, "link", uplink, "address", own.mac, "up"),
                *("type", "macvlan", "mode", "bridge"),
            )
            steps = [add, *context.addressing(context.bridge)]
            yield context.link("macvlan", context.bridge, steps)
        else:
            yield Resource(
                f"the address {own.ip}",
                context.host,
                Exists.succeeds("sh", "-c", HAS_ADDRESS, own.ip),
                context.addressing(uplink),
                [Op.run("ip", "address", "delete", own.address, "dev", uplink)],
            )
