"""The combinations that a search may try, and their trials on these hosts."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from vbench.model.errors import InputError, Unavailable
from vbench.model.results.run import WINNER
from vbench.plan.planner import Plan
from vbench.plan.storage.shortcuts import shortcuts
from vbench.scenario.edits import Edit
from vbench.scenario.loader import Scenario, located
from vbench.studies.tune.factors import Choice, Factor, named_factors, refuse_stray_keys
from vbench.studies.tune.race import Config
from vbench.studies.tune.variant_factors import factors_of_variants

MAX_FACTORS = 32


@dataclass(frozen=True)
class Objection:
    """Why some edits can't be measured on top of the baseline."""

    reason: str
    # If it is a fault of the scenario.
    error: InputError | None = None
    # Whether a run with them is refused, as it is for the lack of a grant.
    is_obstacle: bool = False


class Space:
    """`planner` makes the plan of a scenario for the hosts at hand."""

    def __init__(self, scenario: Scenario, planner: Callable[[Scenario], Plan]) -> None:
        self._scenario = scenario
        self._planner = planner
        table = scenario.header.search
        self._is_named = bool(table.tunings or table.keys)
        with located(scenario.document):
            candidates = (
                named_factors(scenario) if self._is_named else factors_of_variants(scenario)
            )
            if not 0 < len(candidates) <= MAX_FACTORS:
                message = f"there are {len(candidates)} tunings and keys to search among"
                hint = f"Give 1 to {MAX_FACTORS}, such as [search.tunings.iothread]."
                raise InputError(message, hint, ("search",))
        refuse_stray_keys(scenario)
        self._baseline = planner(scenario.on_top_of_baseline({}))
        # The factors and values that can't be tried here, with the reason.
        self.unusable: dict[str, str] = {}
        self._partners: dict[str, str] = {}
        usable = (self._usable(factor, candidates) for factor in candidates)
        self.factors = [factor for factor in usable if factor.choices]
        if not self.factors:
            reasons = "; ".join(f"{name}: {why}" for name, why in self.unusable.items())
            raise Unavailable(f"nothing can be tried here ({reasons})", "Try --lab, or grants.")
        places = {factor.name: index for index, factor in enumerate(self.factors)}
        # For each factor that can't be planned without another, that other.
        self.needs = {
            places[name]: places[other] for name, other in self._partners.items() if other in places
        }
        self._possible: dict[Config, Config] = {}
        self.plan = self.plan_of({self.name(config): config for config in self._covering()})

    def _usable(self, factor: Factor, candidates: Sequence[Factor]) -> Factor:
        others = [other for other in candidates if other is not factor]
        reasons = {one.label: self._try(one, factor, others) for one in factor.choices}
        choices = [choice for choice in factor.choices if not reasons[choice.label]]
        if choices:
            self.unusable |= {label: why for label, why in reasons.items() if why}
        else:
            self.unusable[factor.name] = "; ".join(dict.fromkeys(reasons.values()))
        return replace(factor, choices=choices)

    def _try(self, choice: Choice, factor: Factor, others: Sequence[Factor]) -> str:
        """Returns why a value is of no use here. It notes a factor that it can't do without."""
        if self._is_as_baseline(choice.edits):
            return "the baseline has that already"
        objection = self._objection(choice.edits)
        if objection is None:
            return ""
        for other in others:
            if not self._objection([*other.choices[0].edits, *choice.edits]):
                # Where only some values need it, `possible` leaves those out of the rest.
                if len(factor.choices) == 1 or objection.error:
                    self._partners.setdefault(factor.name, other.name)
                return ""
        if objection.error and self._is_named:
            raise objection.error
        return "" if objection.is_obstacle else objection.reason

    def _is_as_baseline(self, edits: Sequence[Edit]) -> bool:
        scenario = self._scenario.on_top_of_baseline({WINNER: edits})
        try:
            own, baseline = (scenario.cells(name)[0].file for name in (WINNER, scenario.baseline))
        except InputError:
            return False  # for `_objection` to find
        return own.model_dump() == baseline.model_dump()

    def _objection(self, edits: Sequence[Edit]) -> Objection | None:
        try:
            plan = self._planner(self._scenario.on_top_of_baseline({WINNER: edits}))
        except InputError as error:
            return Objection(error.problems()[0].message, error)
        before, variant = self._baseline.variants[0], plan.variants[-1]
        known = {obstacle.error.message for obstacle in self._baseline.obstacles}
        reasons = [lack.partition(": ")[2] for lack in variant.lacks if lack not in before.lacks]
        reasons += [why for what, why in variant.omitted.items() if what not in before.omitted]
        if not self._is_named:
            # It would win, and nobody has asked for it.
            accepted = {one.gist for one in shortcuts(self._baseline.trials)}
            reasons += [one.note for one in shortcuts(plan.trials) if one.gist not in accepted]
        if reasons:
            return Objection(reasons[0])
        new = [one.error.message for one in plan.obstacles if one.error.message not in known]
        return Objection(new[0], is_obstacle=True) if new else None

    def _covering(self) -> Iterator[Config]:
        """Combinations that have every value between them, so that all is refused beforehand."""
        most = max(len(factor.choices) for factor in self.factors)
        for number in range(most):
            fullest = tuple(number % len(factor.choices) for factor in self.factors)
            yield (possible := self.possible(fullest))
            for index in (index for index, value in enumerate(possible) if value is None):
                yield self._least_with(index, fullest[index])

    def _least_with(self, index: int, value: int) -> Config:
        """That value alone, or with one other factor if it can't be planned without."""
        places = range(len(self.factors))
        configs = [
            tuple(value if n == index else 0 if n == partner else None for n in places)
            for partner in (index, *places)
        ]
        return next((one for one in configs if not self._objection(self._edits(one))), configs[0])

    def possible(self, config: Config) -> Config:
        """The combination, without each factor that can't be had beside those before it."""
        if config not in self._possible:
            self._possible[config] = config
            if self._objection(self._edits(config)):
                self._possible[config] = self._built_up(config)
        return self._possible[config]

    def _built_up(self, config: Config) -> Config:
        kept: Config = (None,) * len(config)
        wanted = [index for index, value in enumerate(config) if value is not None]
        # Twice, since a factor may need a later one.
        for index in (*wanted, *wanted):
            more = (*kept[:index], config[index], *kept[index + 1 :])
            if more != kept and not self._objection(self._edits(more)):
                kept = more
        return kept

    def chosen(self, config: Config) -> list[tuple[Factor, Choice]]:
        pairs = zip(self.factors, config, strict=True)
        return [(factor, factor.choices[value]) for factor, value in pairs if value is not None]

    def _edits(self, config: Config) -> list[Edit]:
        return [edit for _, choice in self.chosen(config) for edit in choice.edits]

    def name(self, config: Config) -> str:
        return " + ".join(one.label for _, one in self.chosen(config)) or self._scenario.baseline

    def plan_of(self, variants: Mapping[str, Config], level: str = "") -> Plan:
        """With a `level`, only at that label of the axis `search.per`."""
        baseline = self._scenario.baseline
        added = {name: self._edits(config) for name, config in variants.items() if name != baseline}
        scenario = self._scenario.on_top_of_baseline(added)
        if level:
            axes = [
                replace(axis, points={level: axis.points[level]})
                if axis.name == scenario.header.search.per
                else axis
                for axis in scenario.axes
            ]
            scenario = scenario.with_axes(axes)
        return self._planner(scenario)
