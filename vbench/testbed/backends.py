"""Builds a trial's back ends on the site's devices. The hosts' journals take them down again.

A back end lasts for one trial, while `devices.py` holds its device for the whole run. The journal
erases it by the mark in its signatures, since a reboot may give its path to another disk.
"""

import itertools
import uuid
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from vbench.model.grouping import grouped
from vbench.model.params import validate
from vbench.model.plugins.backend import Backend, BackendContext
from vbench.model.plugins.hypervisor import DiskFile
from vbench.model.plugins.storage import VolumeNeed
from vbench.model.settings.kinds import Observation, directory, kernel_module
from vbench.model.settings.operations import Exists
from vbench.model.spec.devices import Backing
from vbench.model.spec.trial import TrialSpec
from vbench.registry import Registry
from vbench.testbed.devices import own_node
from vbench.testbed.testbed import Testbed


def backend_of(backing: Backing, registry: Registry) -> tuple[Backend[Any], Any]:
    """Its plugin, and that plugin's parameters."""
    plugin: Backend[Any] = registry.get(Backend, backing.backend)
    return plugin, validate(plugin.params, dict(backing.backend_options))


def by_device(trial: TrialSpec) -> Mapping[tuple[str, str], Sequence[Backing]]:
    """The trial's disks that are on a back end, by their host and the site's name for the disk."""
    built = (backing for backing in dict.fromkeys(trial.backings()) if backing.backend)
    return grouped(built, lambda backing: (backing.host, backing.source))


@dataclass(frozen=True)
class BuiltBackend:
    plugin: Backend[Any]
    params: Any
    context: BackendContext


class Backends:
    def __init__(self, testbed: Testbed, registry: Registry, doing: Callable[[str], None]) -> None:
        self._testbed, self._registry, self._doing = testbed, registry, doing
        self._numbers = itertools.count()
        self._lent: list[tuple[str, str]] = []
        self._built: list[BuiltBackend] = []

    def build(self, trial: TrialSpec) -> list[Observation]:
        """Makes and fills the trial's volumes. Returns what proves their settings."""
        self._built = [self._build(backings) for backings in by_device(trial).values()]
        return [
            proof
            for one in self._built
            for proof in one.plugin.observations(one.params, one.context)
        ]

    def settle(self) -> None:
        for one in self._built:
            one.plugin.settle(one.params, one.context)

    def take_back(self) -> list[tuple[str, str]]:
        """Once the trial is undone: holds its devices again, and says which they are."""
        lent, self._lent, self._built = self._lent, [], []
        for role, source in lent:
            self._testbed.disks.devices.take_back(role, source)
        return lent

    def _build(self, backings: Sequence[Backing]) -> BuiltBackend:
        role, source = backings[0].host, backings[0].source
        host, disks = self._testbed.hosts[role], self._testbed.disks
        plugin, params = backend_of(backings[0], self._registry)
        self._doing(f"building {plugin.name} on {role}, and filling it")
        name, unique = f"vbench{host.token}n{next(self._numbers)}", str(uuid.uuid4())
        for module in plugin.modules:
            if not host.holds(Exists.path(f"/sys/module/{module}")):
                host.create(kernel_module(role, module))
        self._lent.append((role, source))
        device = disks.devices.lend(role, source, marks=[name, unique])
        folder = f"{self._testbed.workspaces[role].scratch}/{name}"
        host.create(directory(role, folder, "trial"))
        needs = [VolumeNeed(backing.size, backing.format) for backing in backings]
        context = BackendContext(host, device, name, unique, folder, needs)
        paths = plugin.build(params, context)
        if plugin.holds_files:
            self._testbed.workspaces[role].label_for_guests(folder, *paths)
        for number, (backing, path) in enumerate(zip(backings, paths, strict=True)):
            if plugin.holds_files:
                disks.files[backing] = DiskFile(path)
            else:
                node = own_node(host, path, f"{name}v{number}", "trial")
                disks.files[backing] = DiskFile(node, is_device=True)
            disks.refill(backing)
        return BuiltBackend(plugin, params, context)
