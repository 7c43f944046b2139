"""A recorded host on which a plugin's own knobs really run, against stand-ins for its tools."""

import contextlib
import os
import shlex
import tempfile
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

from vbench.model.errors import VbenchError
from vbench.model.facts import Probe
from vbench.model.plugins.host import Completed
from vbench.model.plugins.tuning import Tuning
from vbench.model.settings.kinds import ANY, Observation, Resource, Setting, Value
from vbench.model.settings.knob import Knob
from vbench.model.settings.operations import Operation, Test
from vbench.scenario.edits import merged
from vbench.testbed.facts.survey import Prober
from vbench.testbed.host import create_resource
from vbench.testbed.transport import calls
from vbench.testbed.transport.client import AgentClient
from vbench.testbed.transport.link import Link
from vbench.testbed.transport.route import LOCAL
from vbench.testing.host import RecordedHost
from vbench.testing.planning import plan_trial
from vbench.testing.tools import Tool, ToolServer, call_tool


class StandInHost(RecordedHost):
    """Use it in a `with`, which starts vbench's real agent on this machine.

    `tools` maps the name of each program to a function that takes its arguments, and returns what
    it prints or a `Completed`. Knobs, resources and counters go to the agent if they use only
    those programs or the plugin's agent module. All else is answered from the recording, and
    changes nothing. The module's own code is not confined, so have it touch only the stand-ins.
    """

    def __init__(self, tools: Mapping[str, Tool], path: Path | str | None = None) -> None:
        super().__init__(path)
        self._tools = tools
        self._link: Link | None = None
        self._open = contextlib.ExitStack()

    def __enter__(self) -> Self:
        with contextlib.ExitStack() as opened:
            folder = opened.enter_context(tempfile.TemporaryDirectory())
            opened.callback(ToolServer(self._tools, Path(folder)).close)
            search_path = f"PATH={folder}:{os.environ.get('PATH', os.defpath)}"
            self._link = Link(self.name, ["env", search_path, *LOCAL.argv])
            opened.callback(self._link.close)
            self._open = opened.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._open.close()
        self._link = None

    @contextlib.contextmanager
    def tuned(
        self,
        plugin: Tuning[Any],
        params: Mapping[str, Any] | None = None,
        **tables: Mapping[str, Any],
    ) -> Iterator[None]:
        """Plans the tuning with this table, and applies it for the body of the `with`.

        Other `tables` are as for `plan_trial`.
        Raises AssertionError unless each setting reads back as wanted, and afterwards as before.
        """
        plain = plan_trial(host=self, **tables)
        own = merged(dict(tables), {"tune": {plugin.name: dict(params or {})}})
        trial = plan_trial(plugin, host=self, **own)
        settings = [s for s in trial.settings if s not in plain.settings and self._runs_here(s)]
        if not settings:
            raise AssertionError("none of its settings uses a stand-in or an agent module")
        originals = []
        try:
            for setting in settings:
                if isinstance(setting, Resource):
                    create_resource(self._agent, replace(setting, scope="trial"))
                elif isinstance(setting, Value):
                    originals.append((setting, self._agent.read(setting.knob.spec)))
                    self._agent.apply(setting)
            for setting in settings:
                self._need_in_force(setting)
            yield
        finally:
            failures = self._agent.call(calls.settings.unwind, scopes=["trial"])
        if failures:
            raise AssertionError("; ".join(failures))
        for setting, before in originals:
            # A knob that a resource brought has gone with it.
            if not setting.needs and self._agent.read(setting.knob.spec) != before:
                raise AssertionError(f"`{setting.name}` was not put back")

    def run(self, *argv: str, check: bool = True) -> Completed:
        """Calls the program's stand-in. Other programs are answered from the recording."""
        if argv[0] not in self._tools:
            return super().run(*argv, check=check)
        done = call_tool(self._tools[argv[0]], list(argv[1:]))
        if check and done.status:
            raise VbenchError(f"`{shlex.join(argv)}` failed: {done.stderr.strip()}")
        return done

    def which(self, program: str) -> str | None:
        """A path for each stand-in, and for each program of the recording."""
        return f"/usr/bin/{program}" if program in self._tools else super().which(program)

    def holds(self, test: Test) -> bool:
        """Runs an agent module's test. Other tests are answered as by a `RecordedHost`."""
        if "module" in test:
            return self._agent.call(calls.settings.holds, test=test)
        return super().holds(test)

    def ask(self, question: Operation) -> Any:
        """Runs the agent module's function, and returns its answer."""
        return self._agent.call(calls.settings.ask, question=question)

    def create(self, resource: Resource) -> None:
        """Adds the resource to `created`. If it uses only stand-ins, it is really made."""
        super().create(resource)
        if self._runs_here(resource):
            create_resource(self._agent, resource)

    @property
    def _agent(self) -> AgentClient:
        if self._link is None:
            raise RuntimeError("use a StandInHost in a `with` statement")
        return self._link.host

    def _probe(self, knob: Knob, value: str | None) -> Probe:
        if self._is_stood_in(knob.spec):
            return Prober(self._agent)(knob, value)
        return super()._probe(knob, value)

    def _is_stood_in(self, spec: Mapping[str, Any]) -> bool:
        """For a knob, an operation or a test."""
        if not all(map(self._is_stood_in, spec.get("also", ()))):
            return False
        if "module" in spec:
            return True
        if spec.get("op") == "spawn":
            return False
        programs = [spec[key][0] for key in ("argv", "read", "write") if spec.get(key)]
        return bool(programs) and all(program in self._tools for program in programs)

    def _runs_here(self, setting: Setting) -> bool:
        if not isinstance(setting, Resource):
            return self._is_stood_in(setting.knob.spec)
        tests = [setting.exists] if setting.exists else []
        return all(map(self._is_stood_in, [*setting.create, *setting.remove, *tests]))

    def _need_in_force(self, setting: Setting) -> None:
        if isinstance(setting, Resource):
            if setting.exists and not self.holds(setting.exists):
                raise AssertionError(f"`{setting.name}` is not there after being made")
            return
        wanted = setting.value if isinstance(setting, Value | Observation) else None
        for reading in self._agent.read(setting.knob.spec, wanted):
            if not reading.agrees and wanted != ANY:
                message = (
                    f"`{setting.name}` reads {reading.observed}, and should be {reading.wanted}"
                )
                raise AssertionError(message)
