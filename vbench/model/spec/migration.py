"""A live migration, as it is planned."""

from dataclasses import dataclass
from typing import Literal

Compression = Literal["xbzrle", "zlib", "zstd"]


@dataclass(frozen=True)
class MigrationSpec:
    """Guests that move to another host in each window, all at once."""

    guests: tuple[str, ...]
    to: str
    # The destination's address that they are sent to.
    address: str
    # The seconds into the measurement at which it starts.
    after: float
    # Parallel connections for the memory. 0: the one plain stream.
    channels: int = 0
    compression: Compression | None = None
    # Slows the vCPUs until the memory is sent faster than they change it.
    auto_converge: bool = False
    # After one pass the guest runs on the destination, and fetches what it still lacks.
    post_copy: bool = False
    # Bits a second. None: no limit.
    bandwidth: float | None = None
    # The longest pause that the hypervisor aims for. None: its own default.
    max_downtime: float | None = None
    # A window counts even if auto-converge never had to slow the vCPUs.
    throttle_if_needed: bool = False
