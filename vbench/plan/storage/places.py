"""Looks at where a plan's test disks will be: whether that is storage, and whether it has room."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace

from vbench.model.errors import InputError
from vbench.model.facts import Device, HostFacts
from vbench.model.plugins.hypervisor import Hypervisor
from vbench.model.spec.devices import DIRECT_CACHES, Backing
from vbench.model.spec.trial import ScratchNeed, TrialSpec
from vbench.model.units import format_size
from vbench.plan.context import Obstacle
from vbench.plan.storage.uses import disk_uses
from vbench.registry import Registry
from vbench.scenario.site import ExistingGuest, Site
from vbench.testbed.disks import memory_refusal
from vbench.testbed.facts import filesystems
from vbench.testbed.workspace import SCRATCH


class Places:
    """The directories and devices behind the test disks of these trials."""

    def __init__(
        self,
        trials: Sequence[TrialSpec],
        site: Site,
        facts: Mapping[str, HostFacts],
        registry: Registry,
    ) -> None:
        self._site, self._facts = site, facts
        self._backings = dict.fromkeys(b for trial in trials for b in trial.backings())
        self._rooms = {tuple(trial.room) for trial in trials}
        users = {b.host for b in self._backings} | {r.host for own in self._rooms for r in own}
        hypervisors = {
            guest.host: trial.hosts[guest.host].hypervisor
            for trial in trials
            for guest in trial.placed_guests()
        }
        # For each host with a scratch file, where its hypervisor needs that to be, if anywhere.
        self._required = {
            host: registry.get(Hypervisor, hypervisors[host]).storage(facts[host])
            for host in users & hypervisors.keys()
        }
        self._causes: dict[tuple[str, str, int], str] = {}
        # By host: the bytes of its test files that take its memory.
        self.in_ram: Counter[str] = Counter()
        self.obstacles = list(self._lacks_of_room())

    def marked(self, trial: TrialSpec, allows_ram: bool, is_rehearsal: bool) -> TrialSpec:
        """The trial, with its disks that are no storage. Unless that was asked for, it is refused.

        A rehearsal makes do with a host that has no other place for a scratch file.
        """
        found: dict[str, dict[str, str]] = {}
        for use in disk_uses(trial):
            backing = use.backing
            key = (backing.host, backing.source, backing.size)
            if key not in self._causes:
                self._causes[key] = self._memory_behind(backing)
            if not self._causes[key]:
                continue
            found.setdefault(backing.host, {})[backing.source] = self._causes[key]
            own = self._site.host(backing.host).disks.get(backing.source)
            _, origin = self._site.origin_of(backing.host, backing.source)
            is_asked_for = allows_ram or any(disk and disk.allow_ram for disk in (own, origin))
            if is_asked_for or use.cache not in DIRECT_CACHES or (is_rehearsal and not origin):
                continue
            refusal = memory_refusal(backing, self._causes[key])
            if all(refusal.message != one.error.message for one in self.obstacles):
                self.obstacles.append(Obstacle(refusal, spoils_plan=True))
        return replace(trial, in_memory=found) if found else trial

    def _folder(self, backing: Backing | ScratchNeed) -> tuple[str, str | None]:
        """The host that holds its data, and the directory there, unless it is no scratch file."""
        host, disk = self._site.origin_of(backing.host, backing.source)
        granted = self._site.host(host)
        if host not in self._facts:
            return host, None
        if disk:
            return host, disk.dir
        if isinstance(granted, ExistingGuest):
            return host, granted.scratch
        facts, required = self._facts[host], self._required.get(host)
        return host, required or filesystems.scratch_folder(
            facts.probe, SCRATCH, facts.spare_folders
        )

    def _memory_behind(self, backing: Backing) -> str:
        host, folder = self._folder(backing)
        _, disk = self._site.origin_of(backing.host, backing.source)
        if folder:
            cause = filesystems.filesystem_at(self._facts[host].probe, folder).in_memory
            return cause and f"it is in {folder}, and {cause}"
        if disk and disk.path and host in self._facts:
            read, device = self._facts[host].probe, self._facts[host].devices.get(disk.path)
            if not isinstance(device, Device) or device.size < backing.size:
                return ""  # which is refused for another reason
            cause = filesystems.device_in_memory(read, disk.path)
            is_filled = disk.destroy_data and not device.hazard
            if cause or is_filled:
                return cause
            return filesystems.unwritten_blocks(read, disk.path, backing.size)
        # A plugin's volume can be looked at only once it is there, and is refused then.
        return "the site lets it be read from RAM" if disk and disk.allow_ram else ""

    def _sizes(self, files: Collection[Backing | ScratchNeed]) -> Counter[tuple[str, str | None]]:
        """Their bytes, by host and directory."""
        examples = {(one.host, one.source): one for one in files}
        places = {key: self._folder(one) for key, one in examples.items()}
        sizes: Counter[tuple[str, str | None]] = Counter()
        for one in files:
            sizes[places[one.host, one.source]] += one.size
        return sizes

    def _lacks_of_room(self) -> Iterator[Obstacle]:
        """A test disk lasts for the whole run, and an action's files for one trial."""
        of_actions: Counter[tuple[str, str | None]] = Counter()
        for room in self._rooms:
            of_actions |= self._sizes(room)
        for (host, folder), size in (self._sizes(self._backings) + of_actions).items():
            if not folder:
                continue
            filesystem = filesystems.filesystem_at(self._facts[host].probe, folder)
            if filesystem.is_ram:
                self.in_ram[host] += size
            if filesystem.size and filesystem.free < size:
                what = "test disks"
                if extra := of_actions[host, folder]:
                    what += f", with {format_size(extra)} for the files of an action,"
                message = (
                    f"the {what} need {format_size(size)} in {folder} on {host}, which has"
                    f" {format_size(filesystem.free)} free"
                )
                hint = "Make them smaller, or give the site's disk a `dir` or a `path` with room."
                # Undoing what an earlier run has left may make room, but not so much.
                yield Obstacle(InputError(message, hint), spoils_plan=size > filesystem.size)
