"""The tables that name a plugin, and hold its parameters."""

from ipaddress import IPv4Network
from typing import Annotated

from pydantic import ConfigDict, Field

from vbench.model.params import Count, CpuRef, Duration, Name, Params, Strings
from vbench.scenario.tables.run import Measure


class PluginTable(Params):
    """Keys that vbench doesn't reserve are the plugin's parameters."""

    model_config = ConfigDict(extra="allow")

    use: str | None = None
    """The plugin. By default, the table's own name."""
    enabled: bool = True
    """False switches it off."""


class TuningTable(PluginTable):
    on: Strings = ()
    """Guest groups, single guests or hosts. By default, all of them."""


class WorkloadTable(PluginTable):
    on: str | None = None
    """The guest group or host that runs it, and owns the samples. By default, the only group."""
    warmup: Duration | None = None
    """In place of `run.warmup`."""
    measure: Measure | None = None
    """In place of `run.measure`."""
    timeout: Duration | None = None
    """When to give up on the tool. By default, a margin after the window, or 1 h to completion."""
    cpus: CpuRef | None = None
    """Where the tool runs: vCPU numbers in a guest; a CPU set or CPU numbers on a host."""

    server: str | None = None
    """The group or host at the far end: one machine for all, or members that are paired with those
    of `on` by index."""
    network: str | None = None
    """The server's network to reach it on. By default, the nearest."""
    shares: str | None = Field(None, alias="with")
    """Another workload, whose window this one shares."""
    background: bool = False
    """Only makes load, through every window or that of `with`, and isn't compared."""

    def machines(self) -> list[str]:
        return [name for name in (self.on, self.server) if name]


class NetworkTable(Params):
    """Keys that vbench doesn't reserve are the parameters of the plugin that `kind` names."""

    model_config = ConfigDict(extra="allow")

    kind: str = "bridge"
    """A network plugin, such as "bridge", "vxlan", "direct" or "ovs"."""
    hosts: Strings = ()
    """By default, those of its guests. Name a host to let a workload on it use the network."""
    uplink: Name = "data"
    """The site's NIC between the hosts."""
    mtu: Annotated[Count, Field(ge=576, le=65000)] | None = None
    """By default 1500, or the most that every uplink can carry if that is less."""
    subnet: IPv4Network | None = None
    """Where addresses come from. By default, a part of 198.19.0.0/16."""
