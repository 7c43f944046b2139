"""The studies, by the names of their commands."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from vbench.engine.study import Study
from vbench.plan.planner import Plan
from vbench.scenario.loader import Scenario
from vbench.studies.iterations import IterationStudy


@dataclass(frozen=True)
class StudyInputs:
    scenario: Scenario
    # Plans a scenario for the hosts at hand. It takes the options of `make_plan`.
    planner: Callable[..., Plan]
    seed: int
    only: Sequence[str] = ()
    shard: Sequence[int] = ()
    # The iterations that `vbench resume --iterations` asks for.
    extended_to: int | None = None
    # How many the run had each time that it was extended after giving an answer.
    looks: Sequence[int] = ()


def _run(given: StudyInputs) -> Study:
    plan = given.planner(given.scenario, only=given.only, extended_to=given.extended_to)
    return IterationStudy(plan, given.seed, given.shard, given.looks)


def _tune(given: StudyInputs) -> Study:
    # Here, so that an ordinary run starts without them.
    from vbench.studies.tune.policy_study import PolicyStudy
    from vbench.studies.tune.space import Space
    from vbench.studies.tune.study import TuneStudy

    kind = PolicyStudy if given.scenario.header.search.per else TuneStudy
    return kind(Space(given.scenario, given.planner), given.seed)


def _capacity(given: StudyInputs) -> Study:
    from vbench.studies.capacity.study import CapacityStudy

    return CapacityStudy(given.scenario, given.planner, given.only, given.seed)


STUDIES: Mapping[str, Callable[[StudyInputs], Study]] = {
    "run": _run,
    "tune": _tune,
    "capacity": _capacity,
}
