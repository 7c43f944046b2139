"""A host, as the engine and hypervisor plugins use it."""

import os
import shlex
from collections.abc import Mapping, Sequence
from typing import Any

from vbench import locations
from vbench.model.errors import RestoreError, VbenchError
from vbench.model.hypervisor import Completed
from vbench.model.settings import Resource, Scope, Test
from vbench.testbed.link import CALL_TIMEOUT, Link, Peer
from vbench.testbed.survey import survey


def create_resource(peer: Peer, resource: Resource) -> None:
    peer.call(
        "settings.create",
        name=resource.name,
        scope=resource.scope,
        exists=resource.exists,
        steps=resource.create,
        undo=resource.remove,
        durable=resource.durable,
    )


class Host:
    def __init__(self, name: str, argv: Sequence[str], token: str) -> None:
        self.name = name
        self.token = token
        self._argv = argv
        self._holder: Mapping[str, Any] | None = None
        self.link = Link(name, argv)
        try:
            self.about: Mapping[str, Any] = self.agent.call("machine.describe")
            self.facts = survey(self.agent, self.about)
        except BaseException:
            self.link.close()
            raise

    @property
    def agent(self) -> Peer:
        return self.link.host

    @property
    def cache(self) -> str:
        return str(locations.cache())

    def run(self, *argv: str, check: bool = True) -> Completed:
        timeout = CALL_TIMEOUT - 10
        done = Completed(**self.agent.call("machine.run", argv=argv, stdin=None, timeout=timeout))
        if check and done.status:
            said = (done.stderr or done.stdout).strip()
            raise VbenchError(f"{self.name}: `{shlex.join(argv)}` failed: {said}")
        return done

    def which(self, program: str) -> str | None:
        path: str | None = self.agent.call("machine.which", program=program)
        return path

    def holds(self, test: Test) -> bool:
        return bool(self.agent.call("settings.holds", test=test))

    def read_files(self, *patterns: str) -> dict[str, str]:
        return dict(self.agent.call("files.read", patterns=patterns))

    def find_processes(self, marker: Sequence[str]) -> list[int]:
        return list(self.agent.call("machine.find", marker=marker))

    def create(self, resource: Resource) -> None:
        create_resource(self.agent, resource)

    def reserve(self, holder: Mapping[str, Any]) -> list[str]:
        """Takes the host. Returns what an earlier run had left there, which is now undone."""
        directory = os.environ.get("VBENCH_STATE_DIR")
        restored = self.agent.call(
            "machine.reserve", holder=holder, role=self.name, directory=directory
        )
        self._holder = holder
        return list(restored)

    def unwind(self, *scopes: Scope) -> None:
        self._insist(self.agent.wait(self.agent.submit("settings.unwind", scopes=scopes), None))

    def release(self) -> None:
        """Restores the host and disconnects."""
        try:
            if self._holder and not self.agent.lost:
                self._insist(self.agent.wait(self.agent.submit("settings.restore"), None))
                self._holder = None
        finally:
            self.link.close(patience=5 if self.agent.lost else CALL_TIMEOUT)

    def recover(self) -> None:
        """If an agent was lost before it had restored the host, has a new one read the journal."""
        if not self._holder or not self.agent.lost:
            return
        try:
            self.link = Link(self.name, self._argv)
            try:
                self.reserve({**self._holder, "run": f"{self._holder['run']} recovery"})
            finally:
                self.link.close()
        except VbenchError as error:
            raise RestoreError(
                f"{self.name} may not be restored yet: {error.message}",
                "Its agent restores it when its lease ends. `vbench restore` makes sure.",
            ) from None

    def _insist(self, failures: Sequence[str]) -> None:
        if failures:
            raise RestoreError(
                f"{self.name} is NOT as it was found: " + "; ".join(failures),
                "Remove the cause, and run `vbench restore`.",
            )
