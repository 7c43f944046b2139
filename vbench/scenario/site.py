"""A site: the machine behind each host role, and what vbench may do there."""

from dataclasses import dataclass, field
from pathlib import Path

from vbench.model.params import CpuList, Params


class SiteHost(Params):
    tune: bool = False
    """Allows host-wide settings and commands on the host."""
    reserve: CpuList = ()
    """CPUs that vbench leaves to the host."""


@dataclass(frozen=True)
class Site:
    hosts: dict[str, SiteHost] = field(default_factory=dict)
    # Fills the roles that `hosts` doesn't.
    default: SiteHost = field(default_factory=SiteHost)
    # Where a scenario may read files, besides its own folder.
    readable: tuple[Path, ...] = ()

    def host(self, role: str) -> SiteHost:
        return self.hosts.get(role, self.default)
