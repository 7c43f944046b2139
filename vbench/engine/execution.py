"""Runs a window's commands on all their machines, in silence."""

import contextlib
import secrets
import time
from collections.abc import Mapping, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from dataclasses import dataclass
from typing import Any

from vbench.model.errors import VbenchError
from vbench.model.spec import Command, Task, TrialSpec, WindowSpec, WorkloadSpec
from vbench.testbed.link import LEASE
from vbench.testbed.machines import Machines, in_parallel

# Between a separate warm-up run and the measurement, for the tool to start and stop.
HANDOVER = 1.0


@dataclass(frozen=True)
class Output:
    """One command's end. The times are on the controller's clock."""

    status: int
    timed_out: bool
    started: float
    ended: float
    stdout: str
    stderr: str


@dataclass
class Attempt:
    """One task in one window."""

    workload: WorkloadSpec
    task: Task
    job: str
    offset: float = 0.0
    outputs: Sequence[Output] = ()
    # Why there is no output: the machine is gone, or the tool could not be started.
    error: str = ""

    @property
    def commands(self) -> list[Command]:
        job = self.task.job
        return [job.warmup, job.measure] if job.warmup else [job.measure]

    @property
    def lead(self) -> float:
        """How long before the measured interval its first command starts."""
        return self.workload.warmup + (HANDOVER if self.task.job.warmup else 0)


def execute(window: WindowSpec, trial: TrialSpec, machines: Machines) -> list[Attempt]:
    attempts = [
        Attempt(workload, task, f"{workload.name}-{secrets.token_hex(6)}")
        for workload in window.workloads
        for task in workload.tasks
    ]
    in_parallel(lambda attempt: _prepare(attempt, trial, machines), attempts)
    lead = max(attempt.lead for attempt in attempts)
    limit = lead + max(workload.timeout for workload in window.workloads)
    with contextlib.ExitStack() as silence:
        for host in machines.testbed.hosts.values():
            silence.enter_context(host.link.silence(limit))
        # Late enough for every machine to have its orders before the first one starts.
        begin = time.monotonic() + 0.25 + 0.02 * len(attempts) + lead
        end = begin + max(workload.measure or 0 for workload in window.workloads)
        orders = {_arm(attempt, begin, end, machines): attempt for attempt in attempts}
        _collect(orders, time.monotonic() + limit + LEASE / 2)
    return attempts


def _prepare(attempt: Attempt, trial: TrialSpec, machines: Machines) -> None:
    task, agent = attempt.task, machines.agent(attempt.task.machine)
    place: dict[str, Any] = {"parent": None, "image": None, "disks": {}}
    if task.machine in trial.hosts:
        storage = machines.testbed.storage[task.machine]
        place = {
            "parent": storage.scratch,
            "image": storage.tree(trial.hosts[task.machine].image),
            "disks": {name: machines.testbed.disks.files[b].path for name, b in task.disks.items()},
        }
    agent.call("window.prepare", name=attempt.job, cpus=task.cpus, files=task.job.files, **place)
    attempt.offset = agent.clock_offset()


def _arm(attempt: Attempt, begin: float, end: float, machines: Machines) -> Future[Any]:
    starts = (begin - attempt.lead, begin)
    steps = [
        {
            "argv": command.argv,
            "env": command.env,
            "at": at + attempt.offset,
            "timeout": attempt.workload.timeout,
        }
        for command, at in zip(attempt.commands, starts, strict=False)
    ]
    agent = machines.agent(attempt.task.machine)
    return agent.submit(
        "window.run", name=attempt.job, steps=steps, quiet_until=end + attempt.offset
    )


def _collect(orders: Mapping[Future[Any], Attempt], deadline: float) -> None:
    """Waits for every task, or for the first failure, after which the others mean nothing."""
    pending = set(orders)
    while pending:
        done, pending = wait(pending, deadline - time.monotonic(), FIRST_COMPLETED)
        if not done:
            for future in pending:
                orders[future].error = f"{orders[future].task.machine} has stopped answering"
            return
        if not all([_settle(orders[future], future) for future in done]):  # noqa: C419
            return


def _settle(attempt: Attempt, future: Future[Any]) -> bool:
    try:
        results = future.result()
    except VbenchError as error:
        attempt.error = error.message
        return False
    for result in results:
        for moment in ("started", "ended"):
            result[moment] -= attempt.offset
    attempt.outputs = [Output(**result) for result in results]
    return attempt.outputs[-1].status == 0
