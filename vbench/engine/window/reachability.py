"""Tests that each client reaches its server, since a tool that doesn't only times out."""

from collections.abc import Iterable, Mapping, Sequence

from vbench.model.facts import HostFacts
from vbench.model.spec.trial import TrialSpec
from vbench.model.spec.window import Task, WindowSpec
from vbench.testbed.machines import Machines
from vbench.testbed.transport import calls

BRIDGE_FILTER = "/proc/sys/net/bridge/bridge-nf-call-iptables"
TIMEOUT = 15.0
# A switch's port may take half a minute to forward after a setting has reset its link.
TIMEOUT_BY_WIRE = 60.0

# A client, and its server's address.
Path = tuple[str, str]


def _path(task: Task) -> Path | None:
    if task.server and task.server.machine != task.machine:
        return task.machine, task.server.address
    return None


class Reachability:
    def __init__(
        self, trial: TrialSpec, machines: Machines, facts: Mapping[str, HostFacts]
    ) -> None:
        self._trial = trial
        self._machines = machines
        self._facts = facts
        self._broken: dict[Path, str] = {}
        self._filters: dict[str, bool] = {}

    def test(self, windows: Iterable[WindowSpec]) -> None:
        """One exchange for each pair, however many windows it has, and all pairs at once."""
        tasks = {path: task for w in windows for task in w.tasks() if (path := _path(task))}
        attempts = {}
        for path, task in tasks.items():
            assert task.server
            attempts[path] = self._machines.agent(task.machine).submit(
                calls.reach.test,
                address=task.server.address,
                port=task.server.port,
                timeout=self._timeout(task),
            )
        for path, attempt in attempts.items():
            if cause := self._machines.agent(path[0]).wait(attempt):
                self._broken[path] = cause

    def problems(self, window: WindowSpec) -> list[str]:
        """What keeps this window from running. One cause is told once, however many it affects."""
        cut_off = [task for task in window.tasks() if self._is_cut_off(task)]
        if not cut_off:
            return []
        first = cut_off[0]
        assert first.server
        cause = self._broken[first.machine, first.server.address]
        text = f"{first.machine} can't reach {first.server.machine} at {first.server.address}"
        text += f" ({cause})"
        if others := len({_path(task) for task in cut_off}) - 1:
            text += f", nor can {others} more clients reach theirs"
        if filtering := self._filtering_hosts(first):
            text += (
                f". The likely cause is br_netfilter on {' and '.join(filtering)}, which passes"
                " bridged traffic through the host's firewall, where Docker drops it. Allow it with"
                " `iptables -I FORWARD -i vbench+ -o vbench+ -j ACCEPT`, or set"
                " net.bridge.bridge-nf-call-iptables to 0"
            )
        else:
            text += ". Check the routes, the uplinks' cabling and the hosts' firewalls"
        return [text]

    def _is_cut_off(self, task: Task) -> bool:
        if _path(task) not in self._broken:
            return False
        # A job with a readiness test may use any port, and its server may answer on no other.
        return not task.job.ready or bool(self._filtering_hosts(task))

    def _on_the_way(self, task: Task) -> Sequence[str]:
        assert task.server
        return [task.machine, *task.server.via, task.server.machine]

    def _timeout(self, task: Task) -> float:
        facts = self._facts[self._trial.host_of(task.machine)]
        is_by_wire = not facts.isolated and self._leaves_host(task)
        return TIMEOUT_BY_WIRE if is_by_wire or facts.emulated else TIMEOUT

    def _leaves_host(self, task: Task) -> bool:
        machines = self._on_the_way(task)
        nics = (nic for machine in machines for nic in self._trial.nics_of(machine).values())
        spans_hosts = len({self._trial.host_of(machine) for machine in machines}) > 1
        return spans_hosts or any(nic.attach != "tap" for nic in nics)

    def _filtering_hosts(self, task: Task) -> list[str]:
        """The hosts that bridge this task's traffic, and show it to their firewall."""
        guests = (self._trial.guests.get(machine) for machine in self._on_the_way(task))
        bridging = dict.fromkeys(
            guest.host
            for guest in guests
            if guest
            and any(nic.attach == "tap" and not nic.port_type for nic in guest.nics.values())
        )
        for host in bridging.keys() - self._filters.keys():
            setting = self._machines.testbed.hosts[host].read_files(BRIDGE_FILTER)
            self._filters[host] = setting.get(BRIDGE_FILTER, "").strip() == "1"
        return [host for host in bridging if self._filters[host]]
