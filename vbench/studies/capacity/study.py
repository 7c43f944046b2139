"""Runs each variant's search as trials, in turn with the others, and tells what they found."""

import random
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

from vbench.analysis.table import agree, point_key
from vbench.engine.schedule import RecordedWindows, Schedule, ScheduledTrial
from vbench.engine.study import Conclusion, Study
from vbench.model.errors import InputError
from vbench.model.grouping import grouped
from vbench.model.results.capacity import Capacity, Curve
from vbench.model.results.run import WindowRecord
from vbench.model.spec.trial import TrialSpec
from vbench.model.spec.window import Point
from vbench.plan.planner import Plan
from vbench.scenario.loader import Scenario
from vbench.scenario.tables.capacity import Number
from vbench.studies.capacity.judge import LoadJudge
from vbench.studies.capacity.loads import Loads, Refusal
from vbench.studies.capacity.progress import CapacityProgress, Tried
from vbench.studies.capacity.strategy import LoadChoice
from vbench.studies.limits import limits_of

SEARCHING, CONFIRMING = "searching", "confirming"
EXAMPLE = (
    'Add [capacity], with key = "guests.vm.count", range = { min = 1, max = 200 } and limits such'
    ' as [{ metric = "latency_p99", value = { max = "5ms" } }].'
)


@dataclass(frozen=True)
class CapacityCase:
    """What gets a capacity of its own: a variant, at one label of each axis that is compared."""

    variant: str
    point: Point
    # How many of the values its hosts have room for, and why not for more.
    room: int
    refusal: Refusal | None


class CapacityStudy(Study):
    """A subject's trials are its iterations, whichever values they have."""

    def __init__(
        self, scenario: Scenario, planner: Callable[..., Plan], only: Sequence[str], seed: int
    ) -> None:
        table = scenario.header.capacity
        if table is None:
            raise InputError(f"{scenario.source.path} has no [capacity] table", EXAMPLE)
        self._table, self._seed = table, seed
        self._loads = loads = Loads(scenario, table, planner, only)
        self._places = {str(value): place for place, value in enumerate(loads.values)}
        self.budget = scenario.header.run.budget
        self.plan = _without_unreached(loads)
        self._limits = LoadJudge(limits_of(self.plan, table.limits, "capacity"), loads.axis)
        self._subjects = list(self._find_subjects())
        self._results = self.plan.trials

    def _find_subjects(self) -> Iterator[CapacityCase]:
        loads = self._loads
        compared = [axis.name for axis in self.plan.scenario.axes if axis.compare]
        for variant, trials in grouped(self.plan.trials, lambda trial: trial.variant).items():
            room, refusal = loads.room(variant)
            windows = (window for trial in self._limited(trials, {}) for window in trial.windows)
            points = [{a: w.point[a] for a in compared if a in w.point} for w in windows]
            if not points:
                message = f"the variant `{variant}` has no workload that a limit is about"
                raise InputError(message, "Leave it out with --only.")
            for point in {point_key(point): point for point in points}.values():
                yield CapacityCase(variant, point, room, refusal)

    def _limited(self, trials: Sequence[TrialSpec], point: Point) -> list[TrialSpec]:
        """With only the windows that a limit is about."""
        found = []
        for trial in trials:
            windows = [
                window
                for window in trial.windows
                if agree(point, window.point)
                and any(spec.name in self._limits.workloads for spec in window.workloads)
            ]
            if windows:
                found.append(replace(trial, windows=windows))
        return found

    def _trials(self, subject: CapacityCase, place: int) -> list[TrialSpec]:
        return self._limited(self._loads.plan(subject.variant, place).trials, subject.point)

    def _records(self, subject: CapacityCase, recorded: RecordedWindows) -> list[WindowRecord]:
        own = (record for record in recorded.records if record.variant == subject.variant)
        return [record for record in own if agree(subject.point, record.params)]

    def _probe_of(self, record: WindowRecord) -> LoadChoice:
        return LoadChoice(self._places[record.params[self._loads.axis]], record.stage == CONFIRMING)

    def _progress(self, subject: CapacityCase, recorded: RecordedWindows) -> CapacityProgress:
        """A resumed search may have less room, and then forgets the trials beyond that."""
        records = self._records(subject, recorded)
        least = [record for record in records if self._probe_of(record).place == 0]
        trials = [
            Tried(iteration, self._probe_of(own[0]), own, self._limits.judge(own, least))
            for iteration, own in grouped(records, lambda record: record.iteration).items()
        ]
        tried = [trial for trial in trials if trial.probe.place < subject.room]
        return CapacityProgress(
            tried, self._limits, self._loads.values[: subject.room], self._table.trials
        )

    def _step(
        self, subject: CapacityCase, probe: LoadChoice, iteration: int, recorded: RecordedWindows
    ) -> ScheduledTrial | None:
        schedule = Schedule(self._trials(subject, probe.place), iteration, self._seed)
        for step in schedule.steps(iteration):
            if missing := [w for w in step.windows if not recorded.has(iteration, step.trial, w)]:
                stage = CONFIRMING if probe.is_fresh else SEARCHING
                return replace(step, windows=missing, stage=stage)
        return None

    def _open(self, recorded: RecordedWindows) -> list[tuple[CapacityCase, LoadChoice, int]]:
        """Each search that goes on, with its next trial and that trial's number."""
        if self.budget and sum(record.seconds for record in recorded.records) >= self.budget:
            return []
        found = []
        for subject in self._subjects:
            probe = self._progress(subject, recorded).next()
            done = max((record.iteration for record in self._records(subject, recorded)), default=0)
            if probe:
                found.append((subject, probe, done + 1))
        return found

    def _unfinished(self, recorded: RecordedWindows) -> ScheduledTrial | None:
        """The rest of the trial that the latest window was of."""
        for record in recorded.records[-1:]:
            probe = self._probe_of(record)
            for subject in self._subjects:
                is_own = subject.variant == record.variant and agree(subject.point, record.params)
                if is_own and probe.place < subject.room:
                    return self._step(subject, probe, record.iteration, recorded)
        return None

    def next(self, recorded: RecordedWindows) -> ScheduledTrial | None:
        if step := self._unfinished(recorded):
            return step
        waiting = self._open(recorded)
        if not waiting:
            self._results = self._at_capacity(recorded)
            return None
        # In turn and shuffled, so that drift over time falls on no variant in particular.
        random.Random(f"{self._seed}:{len(recorded.records)}").shuffle(waiting)
        return self._step(*min(waiting, key=lambda one: one[2]), recorded)

    def left(self, recorded: RecordedWindows) -> tuple[int, float]:
        windows, seconds = 0, 0.0
        for subject, _, number in self._open(recorded):
            own = [trial for trial in self.plan.trials if trial.variant == subject.variant]
            count = max(1, self._table.trials - number + 1)
            for trial in self._limited(own, subject.point):
                windows += count * len(trial.windows)
                seconds += count * self.plan.cost(trial, trial.windows)
        return windows, seconds

    def results(self) -> Sequence[TrialSpec]:
        return self._results

    def _at_capacity(self, recorded: RecordedWindows) -> list[TrialSpec]:
        trials: dict[object, TrialSpec] = {}
        for subject in self._subjects:
            place = max(0, self._progress(subject, recorded).verdict().border.within)
            trials |= {(t.variant, point_key(t.point)): t for t in self._trials(subject, place)}
        return list(trials.values())

    def conclusion(self, recorded: RecordedWindows) -> Conclusion:
        axes = {axis.name: list(axis.points) for axis in self.plan.scenario.axes}
        places = sorted({0, *(self._probe_of(record).place for record in recorded.records)})
        axes[self._loads.axis] = [str(self._loads.values[place]) for place in places]
        if self._open(recorded) or self._unfinished(recorded):
            return Conclusion(False, info={"axes": axes})
        progress = [(subject, self._progress(subject, recorded)) for subject in self._subjects]
        found = [self._capacity(subject, own) for subject, own in progress if own.tried]
        is_short = any(own.next() for _, own in progress)
        notes = ["The search stopped early, at the end of `run.budget`."] if is_short else []
        return Conclusion(True, is_short, notes, {"axes": axes, "capacity": found})

    def _capacity(self, subject: CapacityCase, progress: CapacityProgress) -> Capacity:
        def value(place: int) -> Number | None:
            return self._loads.values[place] if 0 <= place < len(self._loads.values) else None

        tried, verdict = progress.tried, progress.verdict()
        within, broken = verdict.border.within, verdict.border.broken
        limit, reason = None, ""
        if broken < subject.room:
            limit, reason = progress.breach(broken)
        elif subject.refusal and within == subject.room - 1:
            limit, reason = subject.refusal.limit, subject.refusal.reason
        return Capacity(
            variant=subject.variant,
            value=value(within),
            limit=limit,
            reason=reason,
            next_value=value(broken),
            confirmed=verdict.is_confirmed,
            low=value(verdict.low),
            high=value(verdict.high),
            trials=len(tried),
            key=" and ".join(self._table.key),
            axis=self._loads.axis,
            params=subject.point,
            curves=list(self._curves(tried)),
        )

    def _curves(self, tried: Sequence[Tried]) -> Iterator[Curve]:
        valid = [one for one in tried if not one.judgement.failure]
        loads = [self._loads.values[one.probe.place] for one in valid]
        for own in zip(*(one.judgement.nearest for one in valid), strict=True):
            nearest = min(own, key=lambda one: abs(one.approach.excess))
            points = sorted(zip(loads, (one.approach.figure for one in own), strict=True))
            bound = nearest.approach.bound
            yield Curve(nearest.workload, nearest.metric, nearest.unit, bound, points)


def _without_unreached(loads: Loads) -> Plan:
    plan, why = loads.least, "it lacks what `capacity.key` raises"
    variants = [
        variant if variant.skipped or loads.reaches(variant.name) else replace(variant, skipped=why)
        for variant in plan.variants
    ]
    running = [variant.name for variant in variants if not variant.skipped]
    if not running:
        raise plan.scenario.document.locate(
            InputError("none of these variants has that key", key=("capacity", "key"))
        )
    trials = [trial for trial in plan.trials if trial.variant in running]
    baseline = plan.baseline if plan.baseline in running else running[0]
    return replace(plan, variants=variants, trials=trials, baseline=baseline)
