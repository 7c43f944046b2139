"""A host, as the engine and hypervisor plugins use it."""

import contextlib
import os
import shlex
import time
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import Future
from dataclasses import replace
from pathlib import Path
from typing import Any

from vbench import locations
from vbench.agent.system.files import boot_id
from vbench.model.errors import AgentFailure, ConnectionLost, InputError, RestoreError, VbenchError
from vbench.model.facts import HostFacts, Probe
from vbench.model.plugins.host import Completed, Tunnel
from vbench.model.settings.kinds import STACK_ARGUMENT, Resource, Scope
from vbench.model.settings.knob import Knob, Reading
from vbench.model.settings.operations import Exists, Operation, Test
from vbench.scenario.site import ExistingGuest, SiteHost
from vbench.testbed.facts.existing import as_existing_guest
from vbench.testbed.facts.survey import Prober, survey
from vbench.testbed.transport import calls
from vbench.testbed.transport.client import CALL_TIMEOUT, AgentClient
from vbench.testbed.transport.link import Link
from vbench.testbed.transport.route import Route, hint_for

PIECE = 1 << 20
REBOOT_TIMEOUT = 900.0


def create_resource(agent: AgentClient, resource: Resource, expected_within: float = 0) -> int:
    """Makes a resource on the agent's machine, and returns its entry in the journal."""
    made = agent.submit(
        calls.settings.create,
        name=resource.name,
        scope=resource.scope,
        exists=resource.exists,
        steps=resource.create,
        undo=resource.remove,
        durable=resource.durable,
        expected_within=expected_within,
    )
    return agent.wait(made, CALL_TIMEOUT + sum(step.get("timeout", 0) for step in resource.create))


class Host:
    def __init__(self, name: str, route: Route, token: str, granted: SiteHost) -> None:
        self.name = name
        self.route = route
        self.token = token
        self.granted = granted
        # In a guest that was running already: the one directory in which vbench keeps its files.
        self.scratch = granted.scratch if isinstance(granted, ExistingGuest) else None
        # What this run has added to the running kernel's. None until it has rebooted the host.
        self.boot_arguments: tuple[str, ...] | None = None
        self._holder: Mapping[str, Any] | None = None
        # The id of a boot that has been told to end, and may still be answering.
        self._ending_boot: str | None = None
        self._has_earlier_facts = False
        self._connect()
        try:
            self.survey()
        except BaseException:
            self.link.close()
            raise

    def _connect(self) -> None:
        try:
            self.link = Link(self.name, self.route.argv)
        except ConnectionLost as error:
            message = f"can't reach {self.name}: {error.cause}"
            raise ConnectionLost(message, hint_for(error.cause)) from None
        self.about: Mapping[str, Any] = self.agent.call(calls.machine.describe)

    def survey(self) -> None:
        if self._has_earlier_facts:
            return
        self.prober = Prober(self.agent)
        facts = survey(self.agent, self.about, self.granted, self.prober)
        pinned = {} if self.granted.other_guests else self.about["pinned_cpus"]
        self.facts: HostFacts = replace(
            facts,
            isolated=self.route.isolated,
            emulated=self.route.emulated or facts.emulated,
            pinned_by_others={cpu: name for name, cpus in pinned.items() for cpu in cpus},
        )
        if self.scratch:
            self.facts = as_existing_guest(self.facts)

    def use_earlier_facts(
        self, facts: HostFacts, probes: Mapping[tuple[str, str | None], Probe]
    ) -> None:
        """Those of an earlier boot, since a tuned one would give another plan."""
        self.prober.answers = dict(probes)
        self.facts = replace(facts, probe=self.prober)
        self._has_earlier_facts = True

    @property
    def is_own_machine(self) -> bool:
        """Whether vbench itself runs on it."""
        return bool(self.about["boot_id"] == boot_id())

    @property
    def agent(self) -> AgentClient:
        return self.link.host

    @property
    def cache(self) -> str:
        if self.route.is_local and self.about["uid"] == os.geteuid():
            return str(locations.cache())
        return (
            "/var/cache/vbench" if self.facts.privileged else f"{self.about['home']}/.cache/vbench"
        )

    def run(self, *argv: str, check: bool = True) -> Completed:
        done = Completed(**self.agent.call(calls.machine.run, argv=argv, timeout=CALL_TIMEOUT - 10))
        if check and done.status:
            said = (done.stderr or done.stdout).strip()
            raise VbenchError(f"{self.name}: `{shlex.join(argv)}` failed: {said}")
        return done

    def which(self, program: str) -> str | None:
        return self.agent.call(calls.machine.which, program=program)

    def holds(self, test: Test) -> bool:
        return self.agent.call(calls.settings.holds, test=test)

    def read_files(self, *patterns: str) -> dict[str, str]:
        return self.agent.call(calls.files.read, patterns=patterns)

    def read_log(self, path: str) -> str:
        return self.agent.call(calls.files.read_log, path=path)

    def read(self, knob: Knob) -> list[Reading]:
        return self.agent.read(knob.spec)

    def find_processes(self, marker: Sequence[str]) -> list[int]:
        return self.agent.call(calls.machine.find, marker=marker)

    def free_port(self) -> int:
        return self.agent.call(calls.machine.free_port)

    def create(self, resource: Resource) -> None:
        create_resource(self.agent, resource)

    @contextlib.contextmanager
    def making(self, resource: Resource, within: float) -> Iterator[None]:
        assert resource.exists, "an undo can wait only for a resource that has a test"
        entry = create_resource(self.agent, resource, within)
        try:
            yield
        except ConnectionLost:
            raise  # the daemon may still be at work, so the undo must wait for it
        except VbenchError:
            self.agent.call(calls.settings.made, entry=entry)
            raise
        self.agent.call(calls.settings.made, entry=entry)

    def ask(self, question: Operation) -> Any:
        answer = self.agent.submit(calls.settings.ask, question=question)
        return self.agent.wait(answer, CALL_TIMEOUT + question.get("timeout", 0))

    def open_tunnel(self, path: str) -> Tunnel:
        return self.link.open_tunnel(path)

    def upload(self, source: Path, path: str) -> None:
        size = source.stat().st_size
        sending: deque[Future[Any]] = deque()
        with source.open("rb") as file:
            for offset in range(0, size, PIECE):
                piece = file.read(PIECE)
                if offset == 0 or piece.count(0) < len(piece):
                    sending.append(
                        self.agent.submit(
                            calls.files.write, path=path, offset=offset, size=size, data=piece
                        )
                    )
                while sending and (len(sending) > 4 or offset + PIECE >= size):
                    self.agent.wait(sending.popleft())

    def reserve(self, holder: Mapping[str, Any], manner: str = "join") -> list[str]:
        """Takes the host. Returns what an earlier run had left there, which is now undone."""
        directory = os.environ.get("VBENCH_STATE_DIR") if self.route.is_local else None
        if self.scratch:
            if not self.holds(Exists.path(self.scratch)):
                message = f"{self.name} has no directory {self.scratch}"
                raise InputError(message, "Make it, or name another in the site.")
            directory = f"{self.scratch}/vbench-journal"
        taking = self.agent.submit(
            calls.reservation.take,
            holder=holder,
            role=self.name,
            directory=directory,
            manner=manner,
            is_transient=bool(self.scratch),
        )
        outcome = self.agent.wait(taking, None)
        self._holder = holder
        if outcome["rebooting"]:
            self._await_boot()
            self.reserve(holder)
        return list(outcome["restored"])

    def stay_awake(self) -> str:
        """Keeps it from suspending while its agent lives. Returns why it can't be, if so."""
        try:
            self.agent.call(calls.reservation.stay_awake)
        except AgentFailure as error:
            return error.cause
        return ""

    def unwind(self, *scopes: Scope) -> None:
        unwinding = self.agent.submit(calls.settings.unwind, scopes=scopes)
        self._check_restored(self.agent.wait(unwinding, None))

    def reboot(self, arguments: tuple[str, ...]) -> None:
        assert self._holder
        self.unwind("window", "trial", "boot")
        stacks = (
            s for name, s in self.granted.stacks.items() if STACK_ARGUMENT + name in arguments
        )
        files = next(([s.kernel, s.initrd] for s in stacks if s.kernel and s.initrd), None)
        despite = self.granted.other_guests
        self.agent.call(calls.boot.again, arguments=arguments, despite_guests=despite, files=files)
        self._await_boot()
        self.reserve(self._holder, "adopt")
        self.stay_awake()
        self.boot_arguments = arguments

    def _await_boot(self) -> None:
        self._ending_boot, deadline = self.about["boot_id"], time.monotonic() + REBOOT_TIMEOUT
        while self.about["boot_id"] == self._ending_boot:
            self.link.close(timeout=2)
            if time.monotonic() > deadline:
                hint = "Reset it: its boot loader is untouched. Then run `vbench restore`."
                raise RestoreError(f"{self.name} has not come back from a reboot", hint)
            time.sleep(3)
            with contextlib.suppress(ConnectionLost):
                self._connect()
        self._ending_boot = None

    def abandon(self) -> None:
        """Leaves the host as it is now, for `vbench restore`."""
        self.agent.call(calls.settings.abandon)
        self._holder = None

    def release(self) -> None:
        """Restores the host and disconnects. If the agent is lost, `recover` is still due."""
        try:
            if self._holder and not self.agent.lost and not self._ending_boot:
                outcome = self.agent.wait(self.agent.submit(calls.settings.restore), None)
                if outcome["rebooting"]:
                    self._ending_boot = self.about["boot_id"]
                else:
                    self._holder = None
                self._check_restored(outcome["failures"])
        except ConnectionLost:
            pass
        finally:
            self.link.close(timeout=2 if self.agent.lost else CALL_TIMEOUT)

    def recover(self) -> None:
        """Has a new agent finish the restoring, after a lost one or a reboot."""
        if not self._holder:
            return
        try:
            if self._ending_boot:
                self._await_boot()
            else:
                self._connect()
            self.reserve(self._holder, "reclaim")
            self._holder = None
        except VbenchError as error:
            raise RestoreError(
                f"{self.name} may not be restored yet: {error.message}",
                "Its agent restores it when its lease ends. `vbench restore` makes sure.",
            ) from None
        finally:
            self.link.close(timeout=5)

    def _check_restored(self, failures: Sequence[str]) -> None:
        if failures:
            raise RestoreError(
                f"{self.name} is NOT as it was found: " + "; ".join(failures),
                "Remove the cause, and run `vbench restore`.",
            )
