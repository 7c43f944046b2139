"""What happens on a window's machines before it and after it: servers, and set-up commands."""

import contextlib
import time
from collections.abc import Sequence
from functools import partial
from typing import Any

from vbench.engine.window.attempt import Attempt, Output
from vbench.engine.window.context import WindowContext
from vbench.model.errors import VbenchError
from vbench.model.spec.window import Command, Task
from vbench.testbed.host import create_resource
from vbench.testbed.machines import in_parallel
from vbench.testbed.transport import calls
from vbench.testbed.transport.link import LEASE

SERVER_TIMEOUT = 60.0


def prepare_all(context: WindowContext, attempts: Sequence[Attempt]) -> None:
    """Those that start a server come first, since the others may share it."""
    in_parallel(partial(_prepare, context), [one for one in attempts if one.task.job.server])
    in_parallel(partial(_prepare, context), [one for one in attempts if not one.task.job.server])


def stop_servers(context: WindowContext, attempts: Sequence[Attempt]) -> None:
    in_parallel(partial(_stop_server, context), [one for one in attempts if one.task.job.server])


def _prepare(context: WindowContext, attempt: Attempt) -> None:
    task, job = attempt.task, attempt.task.job
    # A host's `tune` grant has allowed the programs that the scenario chose.
    is_trusted = attempt.workload.runs_anything
    _open_job(context, attempt.job, task, is_trusted)
    if task.server and job.server:
        far, name = task.server.machine, f"{attempt.job}-server"
        if task.filesystem:
            # Before the job, so that the server has ended by the time it is unmounted.
            create_resource(context.machines.agent(far), task.filesystem)
        _open_job(context, name, Task(far, job), is_trusted)
        _set_up(context, attempt, far, name, job.server_setup, "the server's set-up")
        context.machines.agent(far).call(
            calls.window.serve,
            name=name,
            command=attempt.order(job.server),
            port=None if job.ready else task.server.port,
            timeout=SERVER_TIMEOUT,
        )
    _set_up(context, attempt, task.machine, attempt.job, job.ready, "the readiness test", True)
    _set_up(context, attempt, task.machine, attempt.job, job.setup, "the set-up")


def _set_up(
    context: WindowContext,
    attempt: Attempt,
    machine: str,
    name: str,
    command: Command | None,
    what: str,
    again: bool = False,
) -> None:
    if command is None:
        return
    agent, limit = context.machines.agent(machine), attempt.task.job.setup_timeout
    deadline = time.monotonic() + limit
    while True:
        step = {**attempt.order(command), "at": 0, "timeout": deadline - time.monotonic()}
        order = agent.submit(calls.window.run, name=name, steps=[step], quiet_until=0)
        output = Output(**agent.wait(order, limit + LEASE)[0])
        if not output.status:
            return
        is_late = output.timed_out or time.monotonic() + 1 > deadline
        if is_late or not again or _server_has_ended(context, attempt):
            break
        time.sleep(0.5)
    how = f"did not succeed within {limit:g} s" if is_late else "failed"
    message = f"{what} of {attempt.workload.name} on {machine} {how}: {output.cause}"
    if again and attempt.task.job.server:
        _stop_server(context, attempt)
        message += f"; the server said: {attempt.server_said.strip()[-300:]}"
    raise VbenchError(message)


def _server_has_ended(context: WindowContext, attempt: Attempt) -> bool:
    server = attempt.task.job.server and attempt.task.server
    if not server:
        return False
    agent = context.machines.agent(server.machine)
    return agent.call(calls.window.failed, name=f"{attempt.job}-server")


def _open_job(context: WindowContext, name: str, task: Task, is_trusted: bool) -> None:
    place: dict[str, Any] = {"parent": None, "image": None, "disks": {}}
    if host := context.trial.hosts.get(task.machine):
        testbed = context.machines.testbed
        place = {
            "parent": testbed.workspaces[host.name].scratch,
            "image": testbed.workspaces[host.name].tree(host.image),
            "disks": {disk: testbed.disks.files[b].path for disk, b in task.disks.items()},
            "trusted": is_trusted,
        }
    agent = context.machines.agent(task.machine)
    agent.call(calls.window.prepare, name=name, cpus=task.cpus, texts=task.job.files, **place)


def _stop_server(context: WindowContext, attempt: Attempt) -> None:
    assert attempt.task.server
    # A server that has died is named by the trial, along with any other guest.
    with contextlib.suppress(VbenchError):
        agent = context.machines.agent(attempt.task.server.machine)
        said = agent.call(
            calls.window.stop, name=f"{attempt.job}-server", grace=attempt.task.job.stop_timeout
        )
        attempt.server_said = said["stdout"] + said["stderr"]
