"""Sees to it that no trial finds its test disks in a state that another has left."""

from collections.abc import Sequence

from vbench.model.settings.kinds import Observation
from vbench.model.spec.devices import DIRECT_CACHES, Backing
from vbench.model.spec.trial import TrialSpec
from vbench.model.spec.window import WindowSpec
from vbench.plan.storage.uses import disk_uses, uses_of
from vbench.testbed.backends import Backends
from vbench.testbed.disks import Disks, memory_refusal


def _cached(trial: TrialSpec) -> list[Backing]:
    return [
        disk.backing
        for guest in trial.placed_guests()
        for name, disk in guest.disks.items()
        if trial.cache_of(guest.name, name) not in DIRECT_CACHES
    ]


def _used_bare(trial: TrialSpec) -> set[Backing]:
    """The disks whose blocks a workload uses as it finds them."""
    mounted = {disk.backing for disk in trial.disks() if disk.mount}
    bare = (one for one in trial.workloads() if not one.tasks[0].job.data)
    return {use.backing for one in bare for use in uses_of(one, trial)} - mounted


def in_safe_order(windows: Sequence[WindowSpec]) -> list[WindowSpec]:
    """Those that format a disk come last, as it can't be filled again under a running guest."""
    return sorted(windows, key=lambda window: any(task.job.data for task in window.tasks()))


def refuse_unplanned_memory(trial: TrialSpec, disks: Disks) -> None:
    """For what planning couldn't look at, such as a volume that has only now been made."""
    for use in disk_uses(trial):
        cause = disks.in_memory.get((use.backing.host, use.backing.source))
        if cause and use.cache in DIRECT_CACHES and not trial.memory_behind(use.backing):
            raise memory_refusal(use.backing, cause)


class DiskState:
    def __init__(self, disks: Disks, backends: Backends) -> None:
        self._disks, self._backends = disks, backends
        # A discard leaves a hole, which reads back faster than any device.
        self._holed: set[Backing] = set()
        # A filesystem leaves zeros and data that compresses, which some storage reads faster too.
        self._formatted: set[Backing] = set()

    def before_trial(self, trial: TrialSpec) -> list[Observation]:
        """Returns the proofs of the trial's back ends."""
        stale = self._holed.intersection(trial.backings()) | (self._formatted & _used_bare(trial))
        for backing in stale:
            self._disks.refill(backing)
        self._holed -= stale
        self._formatted -= stale
        on_hosts = (task for task in trial.tasks() if task.machine in trial.hosts)
        for backing in {backing for task in on_hosts for backing in task.disks.values()}:
            self._disks.reopen(backing)
        return self._backends.build(trial)

    def before_window(self, trial: TrialSpec) -> None:
        for backing in _cached(trial):
            self._disks.evict(backing)
        self._backends.settle()

    def after_trial(self, trial: TrialSpec) -> None:
        """Pages that are still dirty would be written out during the next trial's windows."""
        for backing in (backing for backing in _cached(trial) if not backing.backend):
            self._disks.evict(backing)
        discarding = {disk.backing for disk in trial.disks() if disk.discard and not disk.keep}
        lent = self._backends.take_back()
        overwritten = {b for b in self._disks.files if (b.host, b.source) in lent}
        spoilt = (discarding & trial.written()) | overwritten
        self._holed |= {backing for backing in spoilt if not backing.backend}
        kept = {disk.backing for disk in trial.disks() if disk.keep}
        self._formatted |= {backing for backing in trial.formatted() - kept if not backing.backend}
