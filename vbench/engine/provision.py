"""Gets hosts ready for a plan: images, hypervisors and test disks."""

from collections.abc import Mapping

from vbench.image.cache import Image
from vbench.model.hypervisor import Hypervisor
from vbench.plan.planner import Plan
from vbench.registry import Registry
from vbench.testbed.storage import Storage
from vbench.testbed.testbed import Testbed


def provision(
    plan: Plan, testbed: Testbed, registry: Registry, images: Mapping[str, Image]
) -> None:
    hypervisors = {
        guest.host: trial.hosts[guest.host].hypervisor
        for trial in plan.trials
        for guest in trial.guests.values()
    }
    for role, host in testbed.hosts.items():
        shared = None
        if role in hypervisors:
            testbed.drivers[role] = registry.get(Hypervisor, hypervisors[role]).connect(host)
            shared = testbed.drivers[role].storage
        testbed.storage[role] = Storage(host, shared, testbed.say)
    for role, label in sorted({need for trial in plan.trials for need in trial.images()}):
        testbed.storage[role].add_image(label, images[label])
    for backing in plan.backings():
        testbed.storage[backing.host].add_disk(backing)
