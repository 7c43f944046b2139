"""Runs a window's commands on all their machines, in silence."""

import contextlib
import secrets
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from typing import Any

from vbench import debug_log
from vbench.engine.window.actions import WindowActions
from vbench.engine.window.attempt import Attempt, Output
from vbench.engine.window.context import WindowContext
from vbench.engine.window.disturbances import Disturbances, Lookout
from vbench.engine.window.monitoring import Monitoring, Watched
from vbench.engine.window.pauses import Timekeeping, slack_of
from vbench.engine.window.preparation import prepare_all, stop_servers
from vbench.engine.window.profiling import Profiler
from vbench.model.errors import VbenchError
from vbench.model.spec.window import BACKGROUND_MARGIN
from vbench.testbed.machines import in_parallel
from vbench.testbed.transport import calls
from vbench.testbed.transport.client import ClockReading
from vbench.testbed.transport.link import LEASE

MAX_READINGS = 3600
# In a shorter window, a tool's own start would pass for a trend.
EARLY_FROM = 10.0


class WindowRun:
    def __init__(
        self, context: WindowContext, monitoring: Monitoring, profiler: Profiler | None
    ) -> None:
        self._context, self._monitoring, self._profiler = context, monitoring, profiler
        self._trial, self._window, self._machines = context.trial, context.window, context.machines
        self.actions = WindowActions(context)
        self.attempts: list[Attempt] = []
        # For each machine, its readings in order: each a `time`, `files` and `failures`.
        self.readings: dict[str, list[dict[str, Any]]] = {}
        self.early: dict[str, list[dict[str, Any]]] = {}
        self.between: dict[str, list[dict[str, Any]]] = {}
        # The machines that stood still, and for how long.
        self.pauses: list[str] = []
        self.disturbances = Disturbances()
        self._clocks: dict[str, ClockReading] = {}

    def run(self, settle_disks: Callable[[], None]) -> None:
        """`settle_disks` is called once the set-up has written all that it will."""
        secret_of = {workload.name: secrets.token_hex() for workload in self._window.workloads}
        self.attempts = [
            Attempt(
                workload,
                task,
                f"{workload.name}-{secrets.token_hex(6)}",
                slack=self._slack(task.machine),
                secret=secret_of[workload.name],
            )
            for workload in self._window.workloads
            for task in workload.tasks
        ]
        prepare_all(self._context, self.attempts)
        settle_disks()
        self._machines.testbed.fall_silent()
        profiled = self._profiler.hosts() if self._profiler else ()
        working, watched = self._context.working_machines(), self._monitoring.counters
        timed = sorted({*working, *watched, *profiled, *self.actions.machines()})
        clocks = in_parallel(lambda name: self._machines.agent(name).read_clock(), timed, 4)
        self._clocks = dict(zip(timed, clocks, strict=True))
        lookout = Lookout(self._context)
        lookout.begin()
        if self._measure():
            self.disturbances = lookout.end(self.attempts)
        stop_servers(self._context, self.attempts)

    def _slack(self, machine: str) -> float:
        facts = self._context.facts[self._trial.host_of(machine)]
        guest = self._trial.guests.get(machine)
        return slack_of(facts.for_guest(guest) if guest else facts, bool(guest))

    def _measure(self) -> bool:
        """Returns whether every tool ended well."""
        workloads = self._window.workloads
        lead = max(attempt.lead for attempt in self.attempts)
        if any(workload.background for workload in workloads):
            lead = max(workload.warmup for workload in workloads) + BACKGROUND_MARGIN
        limit = lead + max(workload.timeout for workload in workloads)
        with contextlib.ExitStack() as silence:
            silence.enter_context(debug_log.held())
            for link in self._machines.links():
                silence.enter_context(link.silence(limit))
            first = time.monotonic() + self._time_for_orders()
            begin = first + lead
            end = begin + (workloads[0].measure or 0)
            orders = {self._arm(attempt, first, begin, end): attempt for attempt in self.attempts}
            watches = self._watch(self._monitoring.counters, self._moments(begin, end), end)
            wanted = self._monitoring.early_counters if end - begin >= EARLY_FROM - 1e-6 else {}
            early = self._watch(wanted, [begin + (end - begin) / 5], end)
            until = end if end > begin else first + limit
            followed = silence.enter_context(self._following(begin, until))
            nothing = {name: Watched() for name in self._clocks}
            timers = self._watch(nothing, [end], end) if end > begin else {}
            if self._profiler:
                self._profiler.arm(begin, end, self._clocks)
            deadline = time.monotonic() + limit + LEASE / 2
            self.actions.arm(begin, end, self._clocks)
            succeeded = self.actions.wait(end - time.monotonic())
            succeeded = succeeded and self._collect_all(orders, first + limit, deadline)
        if succeeded:
            self._gather(watches, self.readings)
            self._gather(early, self.early)
            if workloads[0].measure is None:
                self._gather(
                    self._watch(self._monitoring.counters, [time.monotonic()], 0), self.readings
                )
            for name, future in followed:
                self._gather({name: future}, self.between)
            self._find_pauses(timers, begin, end)
        return succeeded

    def _time_for_orders(self) -> float:
        """Enough for every machine to have its orders before the first one starts."""
        slowest_round_trip = 2 * max(clock.error for clock in self._clocks.values())
        return 0.02 * (1 + len(self._clocks)) + 10 * slowest_round_trip

    def _collect_all(
        self, orders: Mapping[Future[Any], Attempt], overdue: float, deadline: float
    ) -> bool:
        """The guests that have moved are heard last, since finding them keeps their host busy."""
        moved = {f: a for f, a in orders.items() if a.task.machine in self.actions.arrivals}
        stayed = {f: a for f, a in orders.items() if f not in moved}
        all_well = self._collect(stayed, overdue, deadline)
        return self.actions.finish() and all_well and self._collect(moved, overdue, deadline)

    def _find_pauses(self, timers: Mapping[str, Future[Any]], begin: float, end: float) -> None:
        woken: dict[str, list[Any]] = {}
        self._gather(timers, woken)

        acted_on = self._context.guests_acted_on()

        def examine(name: str) -> Timekeeping | None:
            before = self._clocks[name]
            try:
                after = self._machines.agent(name).read_clock(8 if name in acted_on else 2)
            except VbenchError:
                return None  # the trial names what has died
            lateness = woken[name][0]["time"] - before.offset - end if woken.get(name) else 0.0
            return Timekeeping(name, self._slack(name), before, after, lateness, end - begin)

        for clock in filter(None, in_parallel(examine, sorted(self._clocks))):
            if clock.machine in acted_on:
                self.actions.seconds_lost[clock.machine] = clock.seconds_lost()
            elif problem := clock.problem():
                self.pauses.append(problem)

    def _arm(self, attempt: Attempt, first: float, begin: float, end: float) -> Future[Any]:
        machine, workload = attempt.task.machine, attempt.workload
        offset, attempt.due = self._clocks[machine].offset, begin
        starts = (first if workload.background else begin - attempt.lead, begin)
        steps = [
            {**attempt.order(command), "at": at + offset, "timeout": workload.timeout}
            for command, at in zip(attempt.commands, starts, strict=False)
        ]
        agent = self._machines.agent(machine)
        return agent.submit(
            calls.window.run, name=attempt.job, steps=steps, quiet_until=end + offset
        )

    def _moments(self, begin: float, end: float) -> list[float]:
        if end == begin:
            return [begin]
        steps = min(
            MAX_READINGS, max(1, round((end - begin) / (self._trial.series or end - begin)))
        )
        return [begin + (end - begin) * step / steps for step in range(steps + 1)]

    def _watch(
        self, counters: Mapping[str, Watched], moments: Sequence[float], quiet_until: float
    ) -> dict[str, Future[Any]]:
        return {
            name: self._machines.agent(name).submit(
                calls.window.watch,
                patterns=watched.patterns,
                probes=watched.sources,
                times=[moment + self._clocks[name].offset for moment in moments],
                quiet_until=quiet_until + self._clocks[name].offset,
            )
            for name, watched in counters.items()
        }

    @contextlib.contextmanager
    def _following(self, begin: float, until: float) -> Iterator[list[tuple[str, Future[Any]]]]:
        """Meanwhile, agents read the sources that have an interval. They answer afterwards."""
        orders = [
            (name, secrets.token_hex(6), key, watched)
            for name, watched in self._monitoring.counters.items()
            for key in watched.intervals
        ]
        followed = []
        try:
            for name, token, key, watched in orders:
                offset = self._clocks[name].offset
                future = self._machines.agent(name).submit(
                    calls.window.follow,
                    token=token,
                    name=key,
                    probe=watched.sources[key],
                    every=watched.intervals[key],
                    start=begin + offset,
                    until=until + offset,
                )
                followed.append((name, future))
            yield followed
        finally:
            for name, token, *_ in orders:
                self._machines.agent(name).submit(calls.window.stop_following, token=token)

    def _gather(self, watches: Mapping[str, Future[Any]], into: dict[str, list[Any]]) -> None:
        for name, future in watches.items():
            with contextlib.suppress(VbenchError):  # the trial names what has died
                into.setdefault(name, []).extend(self._machines.agent(name).wait(future))

    def _collect(
        self, orders: Mapping[Future[Any], Attempt], overdue: float, deadline: float
    ) -> bool:
        """Waits for every task, or for the first failure, after which the others mean nothing."""
        pending = set(orders)
        deaths = {self._machines.agent(name).ended for name in self._machines.guests}
        while pending:
            done, _ = wait(pending | deaths, overdue - time.monotonic(), FIRST_COMPLETED)
            if not done:
                # A guest that runs at all has ended its tool by now, or is about to.
                in_parallel(self._expect_answer, {orders[f].task.machine for f in pending})
                done, _ = wait(pending | deaths, deadline - time.monotonic(), FIRST_COMPLETED)
            if not done:
                for future in pending:
                    orders[future].error = f"{orders[future].task.machine} has stopped answering"
                return False
            if not self._settle(orders, done & pending) or done & deaths:
                return False
            pending -= done
        return True

    def _expect_answer(self, machine: str) -> None:
        if guest := self._machines.guests.get(machine):
            guest.expect_answer(min(4 * self._slack(machine), LEASE / 2))

    def _settle(self, orders: Mapping[Future[Any], Attempt], done: Iterable[Future[Any]]) -> bool:
        all_well = True
        for future in done:
            attempt = orders[future]
            try:
                results = future.result()
            except VbenchError as error:
                attempt.error, all_well = error.message, False
                continue
            for result in results:
                for moment in ("started", "ended"):
                    result[moment] -= self._clocks[attempt.task.machine].offset
            attempt.outputs = [Output(**result) for result in results]
            all_well &= attempt.outputs[-1].status == 0
        return all_well
