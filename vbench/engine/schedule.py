"""Chooses the next trial from what has been done. It is pure, so resuming is just running."""

import random
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from vbench.model.results.run import WindowRecord
from vbench.model.results.summary import Combination
from vbench.model.spec.trial import TrialSpec
from vbench.model.spec.window import Point, WindowSpec

# A window is tried this often in one iteration. One that has failed so often, and has never given
# a figure, is not tried again at all.
MOST_TRIES = 3
# Repeats add this share to a run at most, to the nearest whole boot.
REPEAT_SHARE = 0.25
WindowKey = tuple[str, str, frozenset[tuple[str, str]]]


def window_key(variant: str, window: str, point: Point) -> WindowKey:
    return variant, window, frozenset(point.items())


@dataclass(frozen=True)
class ScheduledTrial:
    iteration: int
    trial: TrialSpec
    # Those that are still missing, in the order to run them.
    windows: Sequence[WindowSpec]
    stage: str = ""
    # Above 1, its windows have failed in this iteration and are measured again.
    attempt: int = 1
    # In an iteration's first trial: the variants that the iteration leaves out.
    settled: Sequence[Combination] = ()


class RecordedWindows:
    """The windows recorded so far, and which of them are worth another attempt.

    Only what has failed since the run was started or resumed counts against a window. A disturbed
    window counts as never run, so every study asks for it again and none draws on it.
    All of `records` are from before then, or only the first `earlier` of them.
    """

    def __init__(self, records: Sequence[WindowRecord] = (), earlier: int | None = None) -> None:
        self.records: list[WindowRecord] = []
        # The greatest iteration that has begun.
        self.latest = 0
        # For each iteration that has begun, the variants that it leaves out.
        self.settled: dict[int, Sequence[Combination]] = {}
        # How often each window was recorded, and repeated, in each iteration.
        self._tries: Counter[tuple[int, WindowKey]] = Counter()
        self.repeats: Counter[tuple[int, WindowKey]] = Counter()
        self._invalid: set[tuple[int, WindowKey]] = set()
        self._lost_earlier: set[tuple[int, WindowKey]] = set()
        self._measured: set[WindowKey] = set()
        # By how many each window's failures outnumber its successes.
        self._failures: Counter[WindowKey] = Counter()
        # The time of the latest disturbed windows. The next record is charged, for the budget.
        self._wasted = 0.0
        earlier = len(records) if earlier is None else earlier
        for record in records[:earlier]:
            self.add(record)
        self.repeats.clear()
        self._failures.clear()
        self._lost_earlier = set(self._invalid)
        # How many of the records are from before the run was resumed.
        self.inherited = len(self.records)
        for record in records[earlier:]:
            self.add(record)

    def add(self, record: WindowRecord) -> None:
        if record.disturbed:
            self._wasted += record.seconds
            return
        if self._wasted:
            record, self._wasted = replace(record, seconds=record.seconds + self._wasted), 0.0
        key = window_key(record.variant, record.window, record.params)
        place = record.iteration, key
        self.records.append(record)
        self.latest = max(self.latest, record.iteration)
        self.settled.setdefault(record.iteration, record.settled)
        if place in self._tries:
            self.repeats[place] += 1
        self._tries[place] += 1
        self._lost_earlier.discard(place)
        has_result = record.valid or record.killed
        self._failures[key] += -1 if has_result else 1
        if has_result:
            self._invalid.discard(place)
        else:
            self._invalid.add(place)
        if record.samples:
            self._measured.add(key)

    def tries(self, iteration: int, trial: TrialSpec, window: WindowSpec) -> int:
        return self._tries[iteration, _key(trial, window)]

    def has(self, iteration: int, trial: TrialSpec, window: WindowSpec) -> bool:
        return self.tries(iteration, trial, window) > 0

    def seconds_of(self, steps: Sequence[ScheduledTrial]) -> float:
        """What those windows have taken in an average iteration, with their repeats."""
        spent: dict[WindowKey, float] = defaultdict(float)
        for record in self.records:
            spent[window_key(record.variant, record.window, record.params)] += record.seconds
        iterations = Counter(key for _, key in self._tries)
        keys = (_key(step.trial, window) for step in steps for window in step.windows)
        return sum(spent[key] / iterations[key] for key in keys if iterations[key])

    def is_hopeless(self, trial: TrialSpec, window: WindowSpec) -> bool:
        """It has never given a figure, so further iterations would only fail the same way."""
        key = _key(trial, window)
        return key not in self._measured and self._failures[key] >= MOST_TRIES

    def was_lost_earlier(self, step: ScheduledTrial) -> bool:
        """Whether it has a window that was invalid when the run was resumed, and is untried."""
        places = ((step.iteration, _key(step.trial, window)) for window in step.windows)
        return not self._lost_earlier.isdisjoint(places)

    def is_worth_repeating(self, iteration: int, trial: TrialSpec, window: WindowSpec) -> bool:
        """One that mostly fails would use up the repeats of all the others."""
        key = _key(trial, window)
        if (iteration, key) not in self._invalid or self._failures[key] >= MOST_TRIES:
            return False
        return self.repeats[iteration, key] < MOST_TRIES - 1


def _key(trial: TrialSpec, window: WindowSpec) -> WindowKey:
    return window_key(trial.variant, window.name, window.point)


def repeats(steps: Sequence[ScheduledTrial], recorded: RecordedWindows) -> Iterator[ScheduledTrial]:
    """Those steps' failed windows, each in a fresh boot and under its iteration's own number."""
    for step in steps:
        windows = [
            w for w in step.windows if recorded.is_worth_repeating(step.iteration, step.trial, w)
        ]
        if windows:
            tries = max(recorded.tries(step.iteration, step.trial, window) for window in windows)
            yield ScheduledTrial(step.iteration, step.trial, windows, attempt=tries + 1)


@dataclass(frozen=True)
class Review:
    is_enough: bool = False
    # The variants that the next iteration can do without.
    settled: Sequence[Combination] = ()


@dataclass(frozen=True)
class Schedule:
    trials: Sequence[TrialSpec]
    # The most.
    iterations: int
    seed: int
    budget: float | None = None
    # Says, from the records of whole iterations, what the next one needs.
    review: Callable[[Sequence[WindowRecord]], Review] = lambda _: Review()
    # This is shard I of N, and runs every Nth iteration from the Ith.
    shard: tuple[int, int] = (1, 1)
    # What one boot with these windows takes.
    cost: Callable[[TrialSpec, Sequence[WindowSpec]], float] = lambda _, windows: len(windows)
    # The iterations that an adaptive run has for certain.
    fewest: int | None = None
    # The sweep axes whose labels count as variants, and so leave by themselves.
    compared_axes: Collection[str] = ()

    def own(self, start: int = 1) -> Sequence[int]:
        return [i for i in range(self.shard[0], self.iterations + 1, self.shard[1]) if i >= start]

    def next(self, recorded: RecordedWindows, start: int = 1) -> ScheduledTrial | None:
        step = next(self.remaining(recorded, start), None)
        if step is None or not recorded.records or step.iteration <= recorded.latest:
            return step
        if self.stop_before(step.iteration, recorded):
            return None
        settled = self.review(recorded.records).settled
        step = next(self.remaining(recorded, step.iteration, settled), None)
        return step and replace(step, settled=settled)

    def stop_before(
        self, iteration: int, recorded: RecordedWindows
    ) -> Literal["", "precision", "budget"]:
        """Why an iteration isn't to be begun. One that has begun is always finished."""
        if not recorded.records or recorded.latest >= iteration:
            return ""
        review = self.review(recorded.records)
        if review.is_enough:
            return "precision"
        if not self.budget:
            return ""
        spent = sum(record.seconds for record in recorded.records)
        following = recorded.seconds_of(self.steps(iteration, review.settled))
        return "budget" if spent + following > self.budget else ""

    def remaining(
        self,
        recorded: RecordedWindows,
        start: int = 1,
        settled: Sequence[Combination] | None = None,
    ) -> Iterator[ScheduledTrial]:
        """All that may still run. An iteration ends with the repeats of its failed windows.

        Iterations that haven't begun leave out `settled`, or by default what the latest did.
        """
        if settled is None:
            settled = recorded.settled.get(recorded.latest, ())
        for iteration in self.own(start):
            unrecorded = settled if iteration > recorded.latest else ()
            steps = self.steps(iteration, recorded.settled.get(iteration, unrecorded))
            for step in steps:
                missing = [
                    window
                    for window in step.windows
                    if not recorded.has(iteration, step.trial, window)
                    and not recorded.is_hopeless(step.trial, window)
                ]
                if missing:
                    yield ScheduledTrial(iteration, step.trial, missing)
            # Each gets its first repeat before any gets its second.
            again = sorted(repeats(steps, recorded), key=lambda step: step.attempt)
            room = self._room_to_repeat(recorded) if again else 0.0
            for step in again:
                # Whoever resumes a run has asked for its lost windows.
                if self.cost(step.trial, step.windows) / 2 < room or recorded.was_lost_earlier(
                    step
                ):
                    yield step

    def _room_to_repeat(self, recorded: RecordedWindows) -> float:
        certain = max(self.fewest or self.iterations, recorded.latest)
        each = sum(self.cost(trial, trial.windows) for trial in self.trials)
        planned = 0.0
        for iteration in (own for own in self.own() if own <= certain):
            if settled := recorded.settled.get(iteration):
                planned += sum(
                    self.cost(s.trial, s.windows) for s in self.steps(iteration, settled)
                )
            else:
                planned += each
        spent = 0.0
        for iteration in {iteration for iteration, _ in recorded.repeats}:
            for trial in self.trials:
                counts = [recorded.repeats[iteration, _key(trial, w)] for w in trial.windows]
                for boot in range(max(counts, default=0)):
                    windows = [w for w, n in zip(trial.windows, counts, strict=True) if n > boot]
                    spent += self.cost(trial, windows)
        return REPEAT_SHARE * planned - spent

    def outcome(self, recorded: RecordedWindows) -> Literal["", "all", "precision", "budget"]:
        """Why nothing is left to do. Empty if something is."""
        last = recorded.latest
        whole = all(
            recorded.has(iteration, step.trial, window)
            for iteration in self.own()
            if iteration <= last
            for step in self.steps(iteration, recorded.settled.get(iteration, ()))
            for window in step.windows
        )
        if not whole:
            return ""
        return "all" if last == self.own()[-1] else self.stop_before(last + 1, recorded)

    def steps(self, iteration: int, settled: Sequence[Combination] = ()) -> list[ScheduledTrial]:
        """Shuffled, so that drift over time falls on no variant in particular."""
        shuffler = random.Random(f"{self.seed}:{iteration}")
        trials = shuffler.sample(self.trials, len(self.trials))
        # Trials that need the same boot go together, and an iteration starts as the last one ended.
        trials.sort(key=_boot, reverse=iteration % 2 == 0)
        left_out = {(one.variant, frozenset(one.params.items())) for one in settled}
        steps = []
        for trial in trials:
            windows = shuffler.sample(trial.windows, len(trial.windows))
            if left_out:
                windows = [w for w in windows if (trial.variant, self._labels(w)) not in left_out]
            if windows:
                steps.append(ScheduledTrial(iteration, trial, windows))
        return steps

    def _labels(self, window: WindowSpec) -> frozenset[tuple[str, str]]:
        return frozenset(item for item in window.point.items() if item[0] in self.compared_axes)


def _boot(trial: TrialSpec) -> list[tuple[str, tuple[str, ...]]]:
    return [(host, words) for host in trial.hosts if (words := trial.boot_arguments(host))]
