"""A window's live migration: the source's agent starts it, and it is read afterwards."""

from collections.abc import Mapping, Sequence
from concurrent.futures import FIRST_EXCEPTION, Future, wait
from dataclasses import dataclass
from typing import Any

from vbench.engine.window.attempt import Attempt
from vbench.engine.window.collecting import Collected, sample_row
from vbench.model.errors import AgentFailure, VbenchError
from vbench.model.plugins.migration import Arrival, Migration
from vbench.model.results.samples import (
    AGGREGATE,
    DIP,
    DOWNTIME,
    MIGRATION_BYTES,
    MIGRATION_TIME,
    Measurement,
    Timeline,
    ToolResult,
    combine,
)
from vbench.model.spec.guest import GuestSpec
from vbench.model.spec.trial import TrialSpec
from vbench.model.spec.window import WindowSpec
from vbench.testbed.guests import Guest
from vbench.testbed.machines import Machines, in_parallel
from vbench.testbed.transport import calls
from vbench.testbed.transport.client import ClockReading

# The least seconds before a migration from which a workload's undisturbed rate is taken.
LEAST_BEFORE = 1.0
# The seconds that a step may take beyond its limit, to find out why and to abort.
GRACE = 90.0
OWN_CLOCK = (
    "A tool in a migrating guest may not count the time for which that guest stood still, so its"
    " figures can leave the downtime out. A client on another machine sees all of it."
)


@dataclass
class Move:
    """One guest's part in it."""

    guest: Guest
    # As it will be on the destination.
    there: GuestSpec
    migration: Migration
    order: Future[Any] | None = None
    # The source's clock, less the controller's.
    offset: float = 0.0
    arrival: Arrival | None = None


class Moving:
    """Making one readies both hosts."""

    def __init__(self, trial: TrialSpec, window: WindowSpec, machines: Machines) -> None:
        assert trial.migration
        self._spec = trial.migration
        self._window = window
        self._machines = machines
        self._length = window.workloads[0].measure or 0.0
        self._moves = in_parallel(self._prepare, trial.arrivals())
        self.guests = self._spec.guests
        self.sources = {move.guest.host.name for move in self._moves}

    def _prepare(self, there: GuestSpec) -> Move:
        testbed, guest = self._machines.testbed, self._machines.guests[there.name]
        try:
            migration = testbed.drivers[guest.spec.host].prepare_migration(
                guest.running,
                testbed.drivers[there.host],
                testbed.guest_files(there),
                self._spec,
                self._length - self._spec.after,
            )
        except AgentFailure as error:
            message = f"the migration of {there.name} could not be set up: {error.message}"
            raise VbenchError(message) from None
        return Move(guest, there, migration)

    def arm(self, begin: float, end: float, clocks: Mapping[str, ClockReading]) -> None:
        for move in self._moves:
            guest = move.guest
            assert guest.agent
            guest.agent.submit(calls.guest.expect_move, until=end + clocks[guest.spec.name].offset)
            guest.host.link.let_leave(guest.agent)
            move.offset = clocks[guest.host.name].offset
            move.order = guest.host.agent.submit(
                calls.window.perform,
                operation=move.migration.step,
                at=begin + self._spec.after + move.offset,
                quiet_until=end + move.offset,
            )

    def wait(self, seconds: float) -> bool:
        """Until the window's end, or the first failure. Returns whether all have moved."""
        orders = {move.order: move for move in self._moves if move.order}
        done, pending = wait(orders, seconds + GRACE, FIRST_EXCEPTION)
        errors = {order: error for order in done if (error := order.exception())}
        if not errors and not pending:
            return True
        for order, move in orders.items():
            if error := errors.get(order):
                cause = error.cause if isinstance(error, AgentFailure) else str(error)
            else:
                cause = "another's migration failed" if errors else "its host gave no answer"
            self._give_up(move, cause)
        return False

    def _give_up(self, move: Move, cause: str) -> None:
        move.guest.is_blameless = True
        move.guest.give_up(f"did not migrate to {self._spec.to}: {cause}")

    def reconnect(self) -> None:
        """From here on, each guest is its destination's."""
        for move in self._moves:
            guest, destination = move.guest, self._machines.testbed.hosts[self._spec.to]
            assert move.order
            assert guest.agent
            try:
                move.arrival = move.migration.arrival(move.order.result()["outcome"])
                guest.spec, guest.host, guest.running = move.there, destination, move.arrival.guest
                destination.link.take_in(guest.agent, guest.running.channel)
            except VbenchError as error:
                self._give_up(move, error.message)

    def add_to(self, found: Collected, attempts: Sequence[Attempt]) -> None:
        results = {}
        for move in self._moves:
            arrival = move.arrival
            assert arrival
            figures = [Measurement(MIGRATION_TIME, arrival.seconds)]
            if arrival.downtime is not None:
                figures.append(Measurement(DOWNTIME, arrival.downtime))
            figures.append(Measurement(MIGRATION_BYTES, arrival.bytes_sent))
            results[move.there.name] = ToolResult([*figures, *arrival.figures])
            found.problems += [f"the migration of {move.there.name}: {p}" for p in arrival.problems]
            found.notes += arrival.notes
        has_every_downtime = all(m.arrival and m.arrival.downtime is not None for m in self._moves)
        for machine, result in {**results, AGGREGATE: combine(list(results.values()))}.items():
            found.samples += [
                sample_row(self._window.name, machine, one)
                for one in result.measurements
                if one.metric != DOWNTIME or has_every_downtime
            ]
        measured = [attempt for attempt in attempts if not attempt.workload.background]
        if any(attempt.task.machine in self.guests for attempt in measured):
            found.notes.append(OWN_CLOCK)
        start, end = self._span()
        found.timing |= {"migration_start": start - measured[0].due}
        found.timing |= {"migration_end": end - measured[0].due}
        for name in dict.fromkeys(attempt.workload.name for attempt in measured):
            self._add_dip(found, [a for a in measured if a.workload.name == name])

    def _span(self) -> tuple[float, float]:
        """From the first start to the last end, on the controller's clock."""
        times = [
            move.order.result()[moment] - move.offset
            for move in self._moves
            if move.order
            for moment in ("started", "ended")
        ]
        return min(times), max(times)

    def _add_dip(self, found: Collected, attempts: Sequence[Attempt]) -> None:
        """The work that was lost or late, as a share of what the migration's time would hold."""
        name, (start, end) = attempts[0].workload.name, self._span()
        undisturbed = lost = 0.0
        for attempt in attempts:
            timeline = found.timelines.get((name, attempt.task.machine))
            if timeline is None:
                found.notes.append(f"`{name}` gives no rate over time, so it has no dip.")
                return
            # The tool began to measure between these two, so the stretch covers both cases.
            output = attempt.outputs[-1]
            earliest, latest = sorted(
                (output.started + attempt.own_warmup, output.ended - self._length)
            )
            first, last = start - latest, end - earliest
            before, meanwhile = timeline.mean(0, first), timeline.mean(first, last)
            if first < LEAST_BEFORE or not before or meanwhile is None:
                found.notes.append(
                    f"`{name}` did too little before the migration to have a dip."
                    " Raise `migration.after`."
                )
                return
            undisturbed += before * (end - start)
            lost += greatest_backlog(timeline, before, first, last)
            delay = (earliest + latest) / 2 - attempt.due
            found.series.append(
                {
                    "machine": attempt.task.machine,
                    "case": name,
                    "metric": timeline.metric.name,
                    "unit": timeline.metric.unit,
                    "points": [(at + delay, rate) for at, rate in timeline.points],
                }
            )
        dip = Measurement(DIP, min(1.0, lost / undisturbed))
        found.samples.append(sample_row(name, AGGREGATE, dip))


def greatest_backlog(timeline: Timeline, usual: float, start: float, end: float) -> float:
    """The most work by which a tool fell behind its usual rate between those seconds.

    A paced client makes up for a stall with a burst, so its mean rate would show nothing.
    """
    greatest = backlog = began = 0.0
    for ended, rate in timeline.points:
        seconds = max(0.0, min(ended, end) - max(began, start))
        backlog = max(0.0, backlog + (usual - rate) * seconds)
        greatest, began = max(greatest, backlog), ended
    return greatest
