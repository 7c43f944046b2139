"""Gets hosts ready for a plan, and again after each reboot."""

from collections.abc import Mapping

from vbench.engine.hosts.disk_state import refuse_unplanned_memory
from vbench.image.cache import Image
from vbench.model.plugins.hypervisor import Hypervisor
from vbench.model.spec.trial import TrialSpec
from vbench.plan.planner import Plan
from vbench.registry import Registry
from vbench.testbed.own_reboot import OwnReboot, added_arguments
from vbench.testbed.readiness import Readiness
from vbench.testbed.testbed import Testbed
from vbench.testbed.workspace import Workspace


class Provisioner:
    def __init__(self, plan: Plan, testbed: Testbed, registry: Registry) -> None:
        self._plan = plan
        self._testbed = testbed
        self._registry = registry
        rebooted = plan.rebooted_hosts()
        self._own_roles = testbed.own_roles(rebooted)
        self._other_roles = [role for role in rebooted if role not in self._own_roles]
        self._backings = plan.backings()
        self._trials = list(plan.trials)
        self._hypervisors = {
            guest.host: registry.get(Hypervisor, trial.hosts[guest.host].hypervisor)
            for trial in plan.trials
            for guest in trial.placed_guests()
        }

    def start(self, images: Mapping[str, Image]) -> None:
        testbed = self._testbed
        for role, host in testbed.hosts.items():
            self._connect_hypervisor(role)
            shared = testbed.drivers[role].storage if role in testbed.drivers else None
            testbed.workspaces[role] = Workspace(host, shared, testbed.say)
        for role, label in sorted({need for trial in self._plan.trials for need in trial.images()}):
            testbed.workspaces[role].add_image(label, images[label], self._plan.images[label])
            if self._allows_fast_boot(role, label):
                testbed.workspaces[role].prepare_fast_boot(label, self._plan.images[label])
        for role in testbed.hosts:
            self._attach(role)
        for trial in self._plan.trials:
            refuse_unplanned_memory(trial, testbed.disks)

    def _allows_fast_boot(self, role: str, label: str) -> bool:
        driver, facts = self._testbed.drivers.get(role), self._plan.facts[role]
        if not driver or not driver.allows_fast_boot or facts.accelerated:
            return False
        # Preparing it runs the image's own programs.
        if self._plan.images[label].architecture != facts.architecture:
            return False
        # A guest must have booted as it would have on the host that it moves to.
        return not any(trial.arrivals() for trial in self._plan.trials)

    def ready_for(self, trial: TrialSpec) -> None:
        self._boot_for(trial)
        # A search for capacity comes to more guests than its plan has, and so to more disks.
        if new := [b for b in dict.fromkeys(trial.backings()) if b not in self._backings]:
            self._backings += new
            self._trials.append(trial)
            self._testbed.disks.attach(new, self._trials, self._registry)

    def require_own_boot(self, trial: TrialSpec) -> None:
        """Stops the run, if the machine that it runs on must reboot for this trial."""
        arguments = tuple(word for role in self._own_roles for word in trial.boot_arguments(role))
        if self._own_roles and arguments != added_arguments():
            raise OwnReboot(arguments, self._testbed.surveys())

    def _boot_for(self, trial: TrialSpec) -> None:
        """Variants without kernel arguments get a kexec too, so that all have booted alike."""
        self.require_own_boot(trial)
        for role in self._other_roles:
            host, arguments = self._testbed.hosts[role], trial.boot_arguments(role)
            if host.boot_arguments != arguments:
                wanted = " ".join(arguments) or "its own kernel arguments"
                self._testbed.say(f"Rebooting {role} with {wanted}")
                readiness = Readiness(host, self._testbed.disks.paths_on(role))
                host.reboot(arguments)
                readiness.await_and_tell(self._testbed.say)
                self._connect_hypervisor(role)
                self._attach(role)

    def _connect_hypervisor(self, role: str) -> None:
        if role in self._hypervisors:
            self._testbed.drivers[role] = self._hypervisors[role].connect(self._testbed.hosts[role])

    def _attach(self, role: str) -> None:
        for trial in self._plan.trials:
            if any(role in task.machines for task in trial.tasks()):
                self._testbed.workspaces[role].mount(trial.hosts[role].image)
        backings = [backing for backing in self._backings if backing.host == role]
        self._testbed.disks.attach(backings, self._trials, self._registry)
