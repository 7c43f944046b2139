"""Reads a finished migration's figures from libvirt's events, and whether its tunings acted."""

import re

from vbench.api import Arrival, Measurement, Metric, MigrationSpec, RunningGuest, format_value

# Clocks that are closer than this count as agreeing, since libvirt's figures are in milliseconds.
SAME_TIME = 0.001
POST_COPY_PAUSE = Metric("post_copy_pause", "s", "lower", "max")
POST_COPY_FAULTS = Metric("post_copy_faults", "", "lower", "sum")
SWITCHED = re.compile(r"^event 'lifecycle' .*: Suspended Post-copy$", re.MULTILINE)
NO_DOWNTIME = (
    "Post-copy has no `downtime`, as nothing times the guest's waits for missing pages. Compare"
    " `dip`, which includes them. `post_copy_pause` is only the pause before those waits."
)
NOT_SWITCHED = (
    "post-copy never began, as the first pass left nothing to fetch. Give the guest a workload"
    " that changes its memory"
)
NOT_THROTTLED = "auto-converge never slowed the guest, as plain pre-copy was enough"


def statistics(events: str) -> dict[str, int]:
    return {k: int(v) for k, v in re.findall(r"^\s+(\w+): (\d+)\n", events, re.MULTILINE)}


def is_complete(events: str, spec: MigrationSpec) -> bool:
    needed = {"time_elapsed", "downtime", "data_processed"}
    if spec.post_copy:
        needed.add("memory_postcopy_requests")
    return needed <= statistics(events).keys()


def arrival(
    guest: RunningGuest, spec: MigrationSpec, events: str, was_throttled: bool, clock_ahead: float
) -> Arrival:
    """`clock_ahead` is how far the destination's clock is ahead of the source's."""
    job, notes, problems, figures = statistics(events), [], [], []
    downtime = true_downtime(job["downtime"] / 1000, clock_ahead)
    if downtime is None:
        notes.append(
            f"The guest's pause is not known, because the clock of {spec.to} is"
            f" {format_value(-clock_ahead, 's')} behind the source's. Synchronise them."
        )
    if spec.post_copy:
        if not SWITCHED.search(events):
            problems.append(NOT_SWITCHED)
        if downtime is not None:
            figures.append(Measurement(POST_COPY_PAUSE, downtime))
        figures.append(Measurement(POST_COPY_FAULTS, job["memory_postcopy_requests"]))
        notes.append(NO_DOWNTIME)
        downtime = None
    if spec.auto_converge and not was_throttled:
        if spec.throttle_if_needed:
            notes.append(f"In at least one window, {NOT_THROTTLED}.")
        else:
            advice = "Change more memory or lower the bandwidth, or accept it with `if_needed`"
            problems.append(f"{NOT_THROTTLED}. {advice}")
    seconds = job["time_elapsed"] / 1000
    return Arrival(guest, seconds, downtime, job["data_processed"], notes, figures, problems)


def true_downtime(reported: float, clock_ahead: float) -> float | None:
    """libvirt takes the source's time of stopping from the destination's time of resuming.

    Where that is below zero it reports another figure, which can't be told from a small one.
    """
    if clock_ahead < -SAME_TIME and reported <= -clock_ahead:
        return None
    return max(reported - clock_ahead, SAME_TIME)
