"""One trial: host settings, fresh guests, their settings, the windows, and the way back."""

import contextlib
import dataclasses
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from datetime import UTC, datetime
from functools import partial

from vbench.engine.events import Listener
from vbench.engine.hosts.disk_state import DiskState, in_safe_order
from vbench.engine.keep_on_failure import keep
from vbench.engine.schedule import ScheduledTrial
from vbench.engine.window.collecting import LATE, Collected, collect, isolation_notes, raw_files
from vbench.engine.window.context import WindowContext
from vbench.engine.window.dip import add_progress
from vbench.engine.window.disturbances import Disturbances, Repeats, allows_busy
from vbench.engine.window.execution import WindowRun
from vbench.engine.window.monitoring import Monitoring
from vbench.engine.window.profiling import PROFILE, Profiler
from vbench.engine.window.reachability import Reachability
from vbench.model.errors import ConnectionLost, RestoreError, VbenchError
from vbench.model.facts import HostFacts
from vbench.model.plugins.hypervisor import Hypervisor
from vbench.model.plugins.monitor import MonitorContext
from vbench.model.results.run import WindowRecord
from vbench.model.results.samples import is_for_work
from vbench.model.spec.guest import GuestSpec
from vbench.model.spec.trial import TrialSpec
from vbench.model.spec.window import Point, WindowSpec, describe_point
from vbench.model.units import counted, format_duration, format_size
from vbench.plan.flags import is_rehearsal
from vbench.registry import Registry
from vbench.results.directory import RunDirectory, slug
from vbench.testbed import guests
from vbench.testbed.enforcer import Enforcer, Proof
from vbench.testbed.machines import WIDTH, Machines, in_parallel
from vbench.testbed.testbed import Testbed
from vbench.testbed.transport import calls

# QEMU's multi-threaded emulation now and then crashes a kernel that is patching its own code.
EMULATED_BOOTS = 3


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")


def boot_width(trial: TrialSpec, facts: Mapping[str, HostFacts]) -> int:
    """How many guests boot at once."""
    cpus = min(len(facts[guest.host].cpus) for guest in trial.guests.values())
    return trial.boot_at_once or max(2, cpus)


def _folder(name: str, point: Point) -> str:
    return slug(",".join([name, *(f"{axis}={label}" for axis, label in point.items())]))


@dataclasses.dataclass
class Workbench:
    """What every trial of a run works with."""

    testbed: Testbed
    registry: Registry
    directory: RunDirectory
    listener: Listener
    # As the plan has them, after the hypervisors have had their say.
    facts: Mapping[str, HostFacts]
    flags: Sequence[str]
    keep_on_failure: bool
    record: Callable[[WindowRecord], None]
    disk_state: DiskState
    repeats: Repeats = dataclasses.field(default_factory=Repeats)


class Trial:
    def __init__(self, step: ScheduledTrial, bench: Workbench) -> None:
        self._step = step
        self._spec = step.trial
        self._bench = bench
        self._machines = Machines(bench.testbed)
        self._enforcer = Enforcer(self._machines)
        self._reachability = Reachability(self._spec, self._machines, bench.facts)
        self._notes: list[str] = []
        self._boot_times: dict[str, float] = {}
        # Each start holds a connection to the hypervisor, while waiting for a guest holds none.
        self._starting = threading.Semaphore(WIDTH)
        self._raw = f"raw/{_folder(self._spec.variant, self._spec.point)}/"
        if step.stage == PROFILE:
            self._raw, self._title = self._raw + PROFILE, f"profiling {self._spec.variant}"
        else:
            self._raw += str(step.iteration)
            self._title = f"iteration {step.iteration}, {self._spec.variant}"
        if step.attempt > 1:
            # The files of the attempt that failed say why it did.
            self._raw += f"-attempt-{step.attempt}"
            self._title += " again"

    def run(self) -> None:
        try:
            self._run()
        except KeyboardInterrupt:
            self._keep_guest_files()
            raise
        self._keep_guest_files()
        self._bench.listener.doing(f"{self._title}: restoring")
        self._bench.testbed.fall_silent()
        in_parallel(guests.Guest.let_go, self._machines.guests.values())
        for host in reversed(self._bench.testbed.hosts.values()):
            host.unwind("window", "trial")
        self._bench.disk_state.after_trial(self._spec)

    def _run(self) -> None:
        try:
            self._set_up()
        except VbenchError as error:
            self._unless_fatal(error)
            for window in self._step.windows:
                self._record(window, now(), Collected(problems=[error.message]), [])
            return
        for window in in_safe_order(self._step.windows):
            self._measure(window)

    def _set_up(self) -> None:
        spec = self._spec
        self._enforcer.apply(self._bench.disk_state.before_trial(spec))
        self._enforcer.apply(s for s in spec.settings if s.on in spec.hosts)
        if spec.guests:
            self._boot_all()
        self._enforcer.apply(s for s in spec.settings if s.on in spec.guests)
        self._notes += self._enforcer.warnings()
        self._reachability.test(self._step.windows)

    def _boot_all(self) -> None:
        specs = self._spec.guests
        self._bench.listener.doing(f"{self._title}: booting {counted(len(specs), 'guest')}")
        began = time.monotonic()
        ready = in_parallel(self._boot, specs.values(), boot_width(self._spec, self._bench.facts))
        times = {name: at - began for name, at in zip(specs, ready, strict=True) if at is not None}
        # A guest that was booted again has held the others up too.
        if len(times) == len(specs):
            self._boot_times = times

    def _boot(self, spec: GuestSpec) -> float | None:
        """Returns when the guest was ready, unless that took more than one boot."""
        testbed = self._bench.testbed
        boots = 1 if self._bench.facts[spec.host].for_guest(spec).accelerated else EMULATED_BOOTS
        for boot in range(1, boots + 1):
            with self._starting:
                guest = self._machines.guests[spec.name] = guests.start(spec, testbed)
            try:
                guests.await_agent(guest)
            except guests.BootError as error:
                if not error.crashed or boot == boots:
                    raise
                self._notes.append(f"Booted again, because {error.message}.")
            else:
                return time.monotonic() if boot == 1 else None
        return None

    def _measure(self, window: WindowSpec) -> None:
        started = now()
        what = f"{window.name} {describe_point(window.point)}".strip()
        length = format_duration(window.seconds) if window.seconds else "as long as it takes"
        self._bench.listener.doing(f"{self._title}: {what} for {length}")
        proofs = self._prove()
        complaints = [proof.complaint for proof in proofs if not proof.ok]
        found = Collected(
            problems=self._deaths() or complaints or self._reachability.problems(window)
        )
        if not found.problems:
            counted: list[Proof] = []
            try:
                counts = self._enforcer.count(window.machines())
                found = self._execute(window)
                counted = self._enforcer.prove_counts(counts)
            except VbenchError as error:
                found.problems.append(error.message)
            proofs = [*self._prove(), *counted]
            undone = [f"after the window, {proof.complaint}" for proof in proofs if not proof.ok]
            deaths = self._deaths()
            found.problems = deaths or [*found.problems, *undone]
            found.is_disturbed &= not deaths and not undone
        self._unless_fatal(None)
        self._record(window, started, found, proofs)
        self._end_jobs(window)
        if found.is_disturbed:
            self._bench.repeats.count_disturbed(self._spec.variant, found.problems[0])
        else:
            self._bench.repeats.count_undisturbed(self._spec.variant)

    def _prove(self) -> list[Proof]:
        self._machines.roll_call()
        if self._machines.lost_guests():
            return []
        return self._enforcer.prove()

    def _execute(self, window: WindowSpec) -> Collected:
        bench, registry = self._bench, self._bench.registry
        context = WindowContext(self._spec, window, self._machines, bench.facts, registry)
        running = {name: guest.running for name, guest in self._machines.guests.items()}
        for guest in self._spec.arrivals():
            del running[guest.name]
        # Filled once the window is over, which is before the monitors derive their figures.
        other_work: dict[str, float] = {}
        monitoring = Monitoring(
            MonitorContext(self._spec, window, bench.facts, running, self._boot_times, other_work),
            registry,
        )
        profiler = Profiler(self._machines) if self._step.stage == PROFILE else None
        execution = WindowRun(context, monitoring, profiler)
        execution.run(partial(bench.disk_state.before_window, self._spec))
        found = collect(window, execution.attempts, registry)
        found.problems[:0] = execution.pauses
        if not profiler:
            self._judge(execution.disturbances, found)
        if not execution.disturbances.busy:
            other_work |= execution.disturbances.other_work
        folder = self._window_folder(window, found)
        self._bench.directory.keep(folder, raw_files(execution.attempts))
        found.notes += isolation_notes(window, self._bench.facts)
        if profiler and not found.problems:
            self._bench.directory.write_profile(self._spec.variant, profiler.stacks())
        elif not found.problems:
            execution.actions.count_pauses(found, execution.attempts)
            add_progress(found, execution.attempts)
            execution.actions.add_to(found, execution.attempts)
            own = len(found.samples)
            monitoring.add_to(found, execution.readings, execution.early, execution.between)
            if LATE in found.notes and not is_rehearsal(self._bench.flags, self._spec):
                kept = (s for s in found.samples[own:] if not is_for_work(s["unit"]))
                found.samples[own:] = list(kept)
        return found

    def _judge(self, seen: Disturbances, found: Collected) -> None:
        """A disturbed window is invalid. A rehearsal's last try is kept instead, with a flag."""
        repeats = self._bench.repeats
        if seen.stopped:
            found.problems[:0] = [f"{name} was stopped for a while" for name in seen.stopped]
            found.is_disturbed = not repeats.is_last_try
            return
        for host, clause in seen.busy.items():
            if repeats.is_last_try and is_rehearsal(self._bench.flags, self._spec):
                repeats.has_settled_for_busy = True
            if repeats.has_settled_for_busy or allows_busy(host, self._spec, self._machines):
                found.flags = ["busy"]
                found.notes.append(f"{clause}.")
            else:
                found.problems.insert(0, clause)
                found.is_disturbed = True

    def _deaths(self) -> list[str]:
        return [guest.cause_of_death() for guest in self._machines.lost_guests()]

    def _kills(self) -> list[str]:
        """For each host that has killed a guest for want of memory, a clause that says so."""
        budgets = {g.host: g.ram.budget for g in self._spec.guests.values() if g.ram.budget}
        return [
            f"the guests on {host} needed more than their budget of {format_size(budget)},"
            " and the host killed a guest for want of memory"
            for host, budget in budgets.items()
            if self._bench.testbed.drivers[host].killed_for_memory()
        ]

    def _end_jobs(self, window: WindowSpec) -> None:
        def end(name: str) -> None:
            if name in self._spec.hosts:
                self._bench.testbed.hosts[name].unwind("window")
                return
            with contextlib.suppress(ConnectionLost):  # the next window will name it
                agent = self._machines.agent(name)
                # Unmounting a service's data writes out all that is dirty.
                agent.wait(agent.submit(calls.settings.unwind, scopes=["window"]), None)

        in_parallel(end, window.machines())

    def _unless_fatal(self, error: VbenchError | None) -> None:
        """A lost host ends the run, and is no fault of the window, which stays to be done."""
        if isinstance(error, RestoreError):
            raise error
        if reason := self._machines.lost_host():
            raise ConnectionLost(reason)

    def _record(
        self, window: WindowSpec, started: str, found: Collected, proofs: list[Proof]
    ) -> None:
        problems = list(dict.fromkeys(found.problems))
        if kills := self._kills() if problems else []:
            problems, found.is_disturbed = kills, False
        more = f"; and {len(problems) - 4} more" if len(problems) > 4 else ""
        record = WindowRecord(
            variant=self._spec.variant,
            iteration=self._step.iteration,
            window=window.name,
            params=window.point,
            valid=not problems,
            reason="; ".join(problems[:4]) + more,
            started=started,
            settings=[dataclasses.asdict(proof) for proof in proofs],
            samples=found.samples,
            histograms=found.histograms,
            timing=found.timing,
            series=found.series,
            notes=[*self._notes, *found.notes],
            flags=[*self._bench.flags, *found.flags],
            stage=self._step.stage,
            raw=self._window_folder(window, found) if found.samples else self._raw,
            disturbed=found.is_disturbed,
            actions=found.actions,
            killed=bool(kills),
            settled=self._step.settled,
        )
        self._bench.record(record)
        if problems and self._bench.keep_on_failure and not found.is_disturbed:
            self._keep_guest_files()
            raise keep(self._machines, self._bench.directory, record.reason)

    def _window_folder(self, window: WindowSpec, found: Collected) -> str:
        own = {axis: label for axis, label in window.point.items() if axis not in self._spec.point}
        # The repeat of a disturbed window would otherwise replace its files.
        ending = f"-disturbed-{self._bench.repeats.total + 1}" if found.is_disturbed else ""
        return f"{self._raw}/{_folder(window.name, own)}{ending}"

    def _keep_guest_files(self) -> None:
        files = {}
        for name, guest in list(self._machines.guests.items()):
            plugin = self._bench.registry.get(
                Hypervisor, self._spec.hosts[guest.spec.host].hypervisor
            )
            files[name + plugin.suffix] = guest.running.definition
            files[f"{name}.console.log"] = guest.console()
        self._bench.directory.keep(self._raw, files)
