"""Carries out a window's actions: each host's agent takes a step, which is read afterwards."""

from collections.abc import Mapping, Sequence
from concurrent.futures import FIRST_EXCEPTION, Future, wait
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from vbench.engine.window.attempt import Attempt
from vbench.engine.window.collecting import Collected, sample_row
from vbench.engine.window.context import WindowContext
from vbench.engine.window.dip import add_dip, start_of
from vbench.engine.window.stall import add_stall, with_pause
from vbench.model.errors import AgentFailure, VbenchError
from vbench.model.grouping import grouped
from vbench.model.plugins.action import (
    Action,
    ActionContext,
    ActionOutcome,
    ActionResult,
    ActionStep,
)
from vbench.model.results.samples import ACTION_METRICS, AGGREGATE, ToolResult, combine
from vbench.testbed.guests import Guest
from vbench.testbed.machines import in_parallel
from vbench.testbed.transport import calls
from vbench.testbed.transport.client import ClockReading

# The seconds that a step may take beyond its limit, to find out why and to abort.
GRACE = 90.0
OWN_CLOCK = (
    "A guest's clock stopped while it was paused. `stall` and `dip` include that time, and the"
    " other figures of a tool in that guest leave it out. A client on another machine sees it."
)


@dataclass
class GuestAction:
    """One action on one guest."""

    plugin: Action[Any]
    guest: Guest
    step: ActionStep
    order: Future[Any] = field(default_factory=Future)
    # The host's clock, less the controller's.
    offset: float = 0.0
    result: ActionResult = field(default_factory=ActionResult)

    def time_of(self, moment: str) -> float:
        """When the step `started` or `ended`, on the controller's clock."""
        return float(self.order.result()[moment] - self.offset)

    def give_up(self, cause: str) -> None:
        failure = self.step.failure or f"failed in the action `{self.plugin.name}`"
        self.guest.give_up(f"{failure}: {cause}", quote_console=False)


class WindowActions:
    """A window's actions, of which there may be none. Their hosts are readied at once."""

    def __init__(self, context: WindowContext) -> None:
        self._context = context
        actions = context.trial.actions
        pairs = [(name, guest) for name, spec in actions.items() for guest in spec.guests]
        self._parts = in_parallel(lambda pair: self._prepare(*pair), pairs)
        # The guests that change host, as they will be there.
        self.arrivals = {guest.name: guest for guest in context.trial.arrivals()}
        self._end = 0.0
        # By guest: for how long its clock stood still. It is known once the window is over.
        self.seconds_lost: dict[str, float] = {}

    def _prepare(self, action: str, name: str) -> GuestAction:
        context, testbed = self._context, self._context.machines.testbed
        plugin: Action[Any] = context.registry.get(Action, action)
        spec, guest = context.trial.actions[action], context.machines.guests[name]
        own = ActionContext(
            trial=context.trial,
            guest=guest.spec,
            running=guest.running,
            host=guest.host,
            limit=context.length - spec.after,
            drivers=testbed.drivers,
            files=testbed.guest_files,
            folder=partial(testbed.disks.folder, guest.host),
        )
        try:
            return GuestAction(plugin, guest, plugin.prepare(spec.params, own))
        except AgentFailure as error:
            message = f"the {action} of {name} could not be set up: {error.message}"
            raise VbenchError(message) from None

    def machines(self) -> set[str]:
        """Those whose clocks `arm` needs."""
        return {*self.arrivals, *(part.guest.host.name for part in self._parts)}

    def arm(self, begin: float, end: float, clocks: Mapping[str, ClockReading]) -> None:
        self._end = end
        for part in self._parts:
            guest, name = part.guest, part.guest.spec.name
            if name in self.arrivals:
                assert guest.agent
                guest.agent.submit(calls.guest.expect_move, until=end + clocks[name].offset)
                guest.host.link.let_leave(guest.agent)
            part.offset = clocks[guest.host.name].offset
            part.order = guest.host.agent.submit(
                calls.window.perform,
                operation=part.step.operation,
                at=begin + self._context.trial.actions[part.plugin.name].after + part.offset,
                quiet_until=end + part.offset,
            )

    def wait(self, seconds: float) -> bool:
        """Until the window's end, or the first failure. Returns whether every step succeeded."""
        done, pending = wait([part.order for part in self._parts], seconds + GRACE, FIRST_EXCEPTION)
        errors = {order: error for order in done if (error := order.exception())}
        for part in self._parts:
            if error := errors.get(part.order):
                part.give_up(error.cause if isinstance(error, AgentFailure) else str(error))
            elif errors and part.guest.spec.name in self.arrivals:
                part.give_up("another guest's action failed, so it may be on either host")
            elif not errors and part.order in pending:
                part.give_up("its host gave no answer")
        return not errors and not pending

    def finish(self) -> bool:
        """Reads the outcomes, and follows the guests that have moved. Returns whether it could."""
        for part in self._parts:
            seconds = part.time_of("ended") - part.time_of("started")
            try:
                part.result = part.step.read(ActionOutcome(seconds, part.order.result()["outcome"]))
                if part.guest.spec.name in self.arrivals:
                    self._follow(part)
            except VbenchError as error:
                part.give_up(error.message)
        return not any(part.guest.given_up for part in self._parts)

    def _follow(self, part: GuestAction) -> None:
        guest = part.guest
        if part.result.moved is None:
            raise VbenchError("the action did not say where it is now")
        assert guest.agent
        guest.spec, guest.running = self.arrivals[guest.spec.name], part.result.moved
        guest.host = self._context.machines.testbed.hosts[guest.spec.host]
        guest.host.link.take_in(guest.agent, guest.running.channel)

    def count_pauses(self, found: Collected, attempts: Sequence[Attempt]) -> None:
        """Adds to each tool's timeline the time that its guest's clock has left out."""
        for attempt in (one for one in attempts if not one.workload.background):
            machine = attempt.task.machine
            if not (seconds := self.seconds_lost.get(machine)):
                continue
            found.notes.append(OWN_CLOCK)
            if timeline := found.timelines.get((attempt.workload.name, machine)):
                first, last = self._pause_began(machine, seconds)
                earliest, latest = start_of(attempt)
                whole = with_pause(timeline, seconds, first - latest, last - earliest)
                found.timelines[attempt.workload.name, machine] = whole

    def _pause_began(self, guest: str, seconds: float) -> tuple[float, float]:
        """The earliest and the latest time at which a pause of that length may have begun."""
        own = [part for part in self._parts if part.guest.spec.name == guest]
        for part in own:
            if part.result.paused_at is not None:
                moment = part.time_of("started") + part.result.paused_at
                return moment, moment
        start, end = _span(own)
        return start, max(start, end - seconds)

    def add_to(self, found: Collected, attempts: Sequence[Attempt]) -> None:
        if not self._parts:
            return
        measured = [attempt for attempt in attempts if not attempt.workload.background]
        for name, parts in grouped(self._parts, lambda part: part.plugin.name).items():
            self._add_figures(found, parts)
            metrics = (*parts[0].plugin.metrics, *ACTION_METRICS)
            found.actions[name] = [metric.name for metric in metrics]
            start, end = _span(parts)
            found.timing[f"{name}_start"] = start - measured[0].due
            found.timing[f"{name}_end"] = end - measured[0].due
            if end > self._end:
                found.problems.append(
                    f"the {name} ended {end - self._end:.1f} s after the measurement."
                    " Start it earlier, or measure for longer"
                )
        first = min(self._parts, key=lambda part: part.time_of("started")).plugin.name
        for own in grouped(measured, lambda attempt: attempt.workload.name).values():
            add_dip(found, own, first, *_span(self._parts))
            add_stall(found, own, *_span(self._parts))

    def _add_figures(self, found: Collected, parts: Sequence[GuestAction]) -> None:
        """A metric that some guest lacks is left out for all, since its total would be wrong."""
        common = set.intersection(*({m.metric for m in part.result.measurements} for part in parts))
        results = {}
        for part in parts:
            guest, result = part.guest.spec.name, part.result
            results[guest] = ToolResult([m for m in result.measurements if m.metric in common])
            found.problems += [f"the {part.plugin.name} of {guest}: {p}" for p in result.problems]
            found.notes += result.notes
        window = self._context.window.name
        for machine, own in {**results, AGGREGATE: combine(list(results.values()))}.items():
            found.samples += [sample_row(window, machine, one) for one in own.measurements]


def _span(parts: Sequence[GuestAction]) -> tuple[float, float]:
    """From the first start to the last end."""
    return min(p.time_of("started") for p in parts), max(p.time_of("ended") for p in parts)
