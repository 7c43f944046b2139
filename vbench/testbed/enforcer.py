"""Applies a trial's settings, and proves that they are in force."""

import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace

from vbench.model.errors import ConnectionLost, VbenchError
from vbench.model.settings.kinds import (
    ANY,
    Boot,
    Caveat,
    Observation,
    Resource,
    Setting,
    Tally,
    Value,
)
from vbench.model.settings.knob import Knob, Reading
from vbench.testbed.host import create_resource
from vbench.testbed.machines import Machines, in_parallel
from vbench.testbed.transport import calls
from vbench.testbed.transport.client import AgentClient

Provable = Value | Observation | Resource | Boot


@dataclass(frozen=True)
class Proof:
    """What a setting read as, at one moment."""

    name: str
    on: str
    wanted: str
    original: str | None
    observed: str
    ok: bool

    @property
    def complaint(self) -> str:
        return f"{self.name} on {self.on} is {self.observed}, and should be {self.wanted}"


class Enforcer:
    def __init__(self, machines: Machines) -> None:
        self._machines = machines
        self._settings: list[Provable] = []
        self._caveats: list[Caveat] = []
        self._tallies: list[Tally] = []
        self._originals: dict[tuple[str, str], str] = {}

    def apply(self, settings: Iterable[Setting]) -> None:
        """In order on each machine, and on all machines at once."""
        by_machine: dict[str, list[Setting]] = {}
        for setting in settings:
            by_machine.setdefault(setting.on, []).append(setting)
            if isinstance(setting, Caveat):
                self._caveats.append(setting)
            elif isinstance(setting, Tally):
                self._tallies.append(setting)
            else:
                self._settings.append(setting)
        in_parallel(lambda own: list(map(self._apply, own)), by_machine.values())

    def prove(self) -> list[Proof]:
        return in_parallel(self._prove, self._settings)

    def count(self, machines: Collection[str]) -> list[tuple[Tally, int]]:
        own = [tally for tally in self._tallies if tally.on in machines]
        return in_parallel(lambda t: (t, sum(int(r.observed) for r in self._read(t, ""))), own)

    def prove_counts(self, before: Sequence[tuple[Tally, int]]) -> list[Proof]:
        after = self.count({tally.on for tally, _ in before})
        return [
            Proof(
                name=tally.name,
                on=tally.on,
                wanted="above 0" if tally.rises else "0",
                original=None,
                observed=str(end - start),
                ok=(end > start) == tally.rises,
            )
            for (tally, start), (_, end) in zip(before, after, strict=True)
        ]

    def warnings(self) -> list[str]:
        found = []
        for caveat in self._caveats:
            observed = _summarise(self._read(caveat, ""))
            if not re.search(caveat.fine, observed):
                found.append(caveat.warning.replace("{}", observed))
        for setting in self._settings:
            # A host's are known when planning, and the plan has the note.
            if self._guest_had(setting):
                found.append(f"{setting.name} has that value in the guest even without the tuning.")
        return list(dict.fromkeys(found))

    def _guest_had(self, setting: Provable) -> bool:
        return (
            isinstance(setting, Value)
            and not setting.auxiliary
            # The hypervisor may have set a thread's already, for the same tuning.
            and setting.knob.kind != "thread"
            and setting.on in self._machines.guests
            and self._originals.get((setting.on, setting.name)) == setting.value
        )

    def _apply(self, setting: Setting) -> None:
        try:
            if isinstance(setting, Resource):
                create_resource(self._machines.agent(setting.on), setting)
            elif isinstance(setting, Value):
                agent, knob = self._route(setting)
                before = agent.apply(replace(setting, knob=knob))
                self._originals[setting.on, setting.name] = _summarise(before)
        except ConnectionLost:
            raise
        except VbenchError as error:
            raise VbenchError(f"{setting.name} could not be set: {error.message}") from None

    def _prove(self, setting: Provable) -> Proof:
        wanted = "present" if isinstance(setting, Resource) else setting.value
        try:
            readings = self._read(setting, wanted)
            wrong = [reading for reading in readings if not reading.agrees and wanted != ANY]
            observed, ok = _summarise(readings), not wrong
            if wrong and len(readings) > 1:
                observed = f"{wrong[0].observed} at {wrong[0].target}"
        except VbenchError as error:
            observed, ok = f"unreadable ({error.message})", False
        original = self._originals.get((setting.on, setting.name))
        return Proof(setting.name, setting.on, wanted, original, observed, ok)

    def _read(self, setting: Setting, wanted: str) -> list[Reading]:
        if isinstance(setting, Resource):
            agent = self._machines.agent(setting.on)
            there = not setting.exists or agent.call(calls.settings.holds, test=setting.exists)
            return [Reading(setting.name, "present", "present" if there else "absent")]
        spec = setting.knob.spec
        # Where a guest is no process, only its hypervisor knows where it runs.
        is_hidden = spec["kind"] == "thread" and not self._machines.guests[setting.on].running.pid
        if spec["kind"] == "hypervisor" or is_hidden:
            question = spec.get("question") or f"{spec['role']}.{spec['attribute']}"
            answer = self._machines.guests[setting.on].running.answer(question)
            return [Reading(question, wanted, answer)]
        agent, knob = self._route(setting)
        return agent.read(knob.spec, wanted)

    def _route(
        self, setting: Value | Observation | Boot | Caveat | Tally
    ) -> tuple[AgentClient, Knob]:
        """A guest's threads are its host's business, and are known only once it runs."""
        knob = setting.knob
        if knob.kind != "thread":
            return self._machines.agent(setting.on), knob
        guest = self._machines.guests[setting.on]
        names = guest.running.thread_pattern(knob.spec["role"])
        return guest.host.agent, Knob({**knob.spec, "pid": guest.running.pid, "names": names})


def _summarise(readings: Sequence[Reading]) -> str:
    covered = [reading for reading in readings if reading.wanted is not None]
    text = " | ".join(dict.fromkeys(reading.observed for reading in covered)) or "not running"
    exempt = [f"{r.target}: {r.observed}" for r in readings if r.wanted is None]
    return f"{text} (except {'; '.join(exempt)})" if exempt else text
