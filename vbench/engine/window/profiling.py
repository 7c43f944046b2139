"""`vbench run --profile`: perf on vbench's own QEMU processes, in a window that isn't scored."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from concurrent.futures import Future
from typing import Any

from vbench.model.errors import InputError
from vbench.model.plugins.hypervisor import RunningGuest
from vbench.model.spec.trial import TrialSpec
from vbench.testbed.machines import Machines
from vbench.testbed.testbed import Testbed
from vbench.testbed.transport import calls
from vbench.testbed.transport.client import ClockReading

PROFILE = "profile"
# Longer would only add to what perf must decode. The second is for a tool that runs to completion.
MOST_SECONDS, UNTIMED_SECONDS = 30.0, 10.0
THREADS = {"vcpu": "vCPUs", "iothread": "IOThreads", "vhost": "vhost"}
OTHER_THREADS = "emulator"


def check_hosts(trials: Sequence[TrialSpec], testbed: Testbed) -> None:
    hosts = {guest.host for trial in trials for guest in trial.guests.values()}
    if not hosts:
        raise InputError("--profile: vbench boots no guest here, so it has no QEMU to profile")
    for role in sorted(hosts):
        if not testbed.hosts[role].which("perf"):
            hint = "Install Debian's linux-perf, or Red Hat's perf. In a lab, use `lab_packages`."
            raise InputError(f"--profile: {role} has no perf", hint)


class Profiler:
    def __init__(self, machines: Machines) -> None:
        self._machines = machines
        self._orders: dict[str, Future[Any]] = {}

    def hosts(self) -> set[str]:
        return {guest.spec.host for guest in self._machines.guests.values() if guest.running.pid}

    def arm(self, begin: float, end: float, clocks: Mapping[str, ClockReading]) -> None:
        seconds = min(end - begin, MOST_SECONDS) or UNTIMED_SECONDS
        for host in self.hosts():
            self._orders[host] = self._machines.agent(host).submit(
                calls.profile.record,
                pids=[pid for one in self._on(host) for pid in (one.pid, *one.helpers)],
                at=begin + clocks[host].offset,
                seconds=seconds,
                folder=self._machines.testbed.workspaces[host].scratch,
            )

    def stacks(self) -> Counter[str]:
        """Each begins with its kind of thread, so that those of two boots can be compared."""
        found: Counter[str] = Counter()
        for host, order in self._orders.items():
            for stack, count in self._machines.agent(host).wait(order, None).items():
                thread, _, frames = stack.partition(";")
                found[f"{self._kind(thread, host)};{frames}".rstrip(";")] += count
        return found

    def _on(self, host: str) -> list[RunningGuest]:
        return [g.running for g in self._machines.guests.values() if g.spec.host == host]

    def _kind(self, thread: str, host: str) -> str:
        for role, name in THREADS.items():
            if any(re.search(guest.thread_pattern(role), thread) for guest in self._on(host)):
                return name
        return OTHER_THREADS
