"""How a guest's memory is sent in a live migration."""

from dataclasses import replace
from typing import Annotated, Any, Literal

from pydantic import Field

from vbench.api import BitRate, Count, InputError, Params, TrialSpec, Tuning, TuningContext


def _migrating_with(trial: TrialSpec, **changes: Any) -> TrialSpec:
    if trial.migration is None:
        raise InputError("this tuning acts on a migration", "Add a [migration] table.")
    return replace(trial, migration=replace(trial.migration, **changes))


class MultifdParams(Params):
    channels: Annotated[Count, Field(ge=1, le=255)] = 4
    """How many connections, each with a thread at either end."""


class Multifd(Tuning[MultifdParams]):
    """Sends a migrating guest's memory over several connections at once."""

    name = "multifd"
    params = MultifdParams

    def apply(self, trial: TrialSpec, params: MultifdParams, context: TuningContext) -> TrialSpec:
        return _migrating_with(trial, channels=params.channels)


class CompressionParams(Params):
    method: Literal["zstd", "zlib", "xbzrle"] | None = None
    """zstd and zlib need `multifd`. xbzrle sends only what has changed in a page, and can't be used
    with `multifd`. By default zstd with that tuning, and xbzrle without."""


class Compression(Tuning[CompressionParams]):
    """Compresses a migrating guest's memory, which spends CPU time to save bandwidth."""

    name = "compression"
    params = CompressionParams
    order = 60

    def apply(
        self, trial: TrialSpec, params: CompressionParams, context: TuningContext
    ) -> TrialSpec:
        usual = "zstd" if trial.migration and trial.migration.channels else "xbzrle"
        return _migrating_with(trial, compression=params.method or usual)


class AutoConvergeParams(Params):
    if_needed: bool = False
    """Counts a window even if the migration ended before the vCPUs had to be slowed. By default
    that window is invalid, since it has measured plain pre-copy."""


class AutoConverge(Tuning[AutoConvergeParams]):
    """Slows a migrating guest's vCPUs until its memory is sent faster than it changes."""

    name = "auto-converge"
    params = AutoConvergeParams

    def apply(
        self, trial: TrialSpec, params: AutoConvergeParams, context: TuningContext
    ) -> TrialSpec:
        return _migrating_with(trial, auto_converge=True, throttle_if_needed=params.if_needed)


class PostCopy(Tuning[Params]):
    """Resumes a migrating guest on the destination after one pass, where it fetches the rest.

    It gives `post_copy_pause`, and `post_copy_faults` for the pages that the guest had to ask for.
    `max_downtime` becomes 1 ms, since pre-copy could otherwise finish first.
    """

    name = "post-copy"

    def apply(self, trial: TrialSpec, params: Params, context: TuningContext) -> TrialSpec:
        return _migrating_with(trial, post_copy=True)


class BandwidthParams(Params):
    rate: Annotated[BitRate, Field(ge=8 << 20)]
    """The most to send, such as "2Gbit/s". libvirt takes it in whole MiB a second."""


class Bandwidth(Tuning[BandwidthParams]):
    """Limits the rate at which a migrating guest is sent."""

    name = "bandwidth"
    params = BandwidthParams

    def apply(self, trial: TrialSpec, params: BandwidthParams, context: TuningContext) -> TrialSpec:
        return _migrating_with(trial, bandwidth=params.rate)
