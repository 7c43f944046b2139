"""Whether a run has the variants, points and settings that one claim is about.

The planner asks this of the trials that it would run, and the analysis of those that did.
"""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from vbench.analysis.recorded import Recorded
from vbench.model.results.claims import EMULATED, Claim, Selector
from vbench.model.results.run import RunInfo, VariantInfo
from vbench.model.spec.window import Point, describe_point
from vbench.model.units import format_duration
from vbench.scenario.variants import edits_of

MOST_LISTED = 6
# In seconds.
SHORTEST_WINDOW = 5.0
# What `--set` does to these is either no part of the experiment, or is told in another way.
HARMLESS_KEYS = ("run.", "claims.", "report.", "sweep.", "title")


@dataclass
class Coverage:
    # The variants whose results count. One that was skipped may have an equal in its place.
    of: str
    vs: str = ""
    # For a rank: the other variants that ran as the scenario has them, and how many did not.
    rivals: list[str] = field(default_factory=list)
    missing_rivals: int = 0
    missing_points: int = 0
    # Why no result of the run bears on the claim.
    lacks: list[str] = field(default_factory=list)
    # The points and rivals that are missing. Those that ran may still decide the claim.
    gaps: list[str] = field(default_factory=list)
    # What a reader of the verdict should know.
    caveats: list[str] = field(default_factory=list)


def cover(
    claim: Claim, info: RunInfo, tables: Recorded, points: Mapping[str, Sequence[Point]]
) -> Coverage:
    """`points` has each variant that runs the claim's workload, and where it gives a result."""
    return _Review(claim, info, tables, points).coverage


class _Review:
    def __init__(
        self, claim: Claim, info: RunInfo, tables: Recorded, points: Mapping[str, Sequence[Point]]
    ) -> None:
        self._claim = claim
        self._info = info
        self._points = points
        self._variants = {variant.name: variant for variant in info.variants}
        self._recorded = tables
        self._is_papers = claim.is_a_papers(has_source="source" in info.scenario)
        of = claim.of.variant or ""
        self.coverage = Coverage(self._in_place_of(of))
        self._check_run()
        self._check_side(of, claim.of)
        if claim.kind == "value":
            self._check_settings(of, None)
        elif claim.kind == "rank":
            self._check_rivals(of)
        else:
            self._check_other_side(of)
        for notes in (self.coverage.lacks, self.coverage.gaps, self.coverage.caveats):
            notes[:] = dict.fromkeys(notes)

    def _check_run(self) -> None:
        claim, info, coverage = self._claim, self._info, self.coverage
        if self._is_papers and "emulated" in info.flags:
            coverage.lacks.append(EMULATED)
        coverage.lacks += info.unmet_needs.get(claim.id, ())
        for workload, (wanted, used) in info.stand_ins.items():
            if claim.workload in (None, workload):
                is_fatal = self._is_papers and wanted not in claim.can_lack
                notes = coverage.lacks if is_fatal else coverage.caveats
                notes.append(f"{used} stood in for {wanted}")
        # Older runs don't record which workload it was.
        if self._is_papers and "substituted" in info.flags and not info.stand_ins:
            coverage.lacks.append("another tool was substituted for the scenario's")
        if self._is_papers and (seconds := self._glimpse()):
            coverage.lacks.append(f"its windows of {format_duration(seconds)} are only a rehearsal")
        if "shortened" in info.flags:
            coverage.caveats.append("the run was shortened")
        if self._is_papers and (caveat := info.scenario.get("source", {}).get("caveat")):
            coverage.caveats.append(caveat)
        hosts = (host for role, host in info.hosts.items() if role not in info.existing_guests)
        names = [host.get("hostname") for host in hosts]
        if self._is_papers and names[1:] and names[0] and len(set(names)) == 1:
            coverage.caveats.append("its hosts were one machine")
        keys = (text.partition("=")[0].strip() for text in info.request.get("sets", ()))
        edited = [key for key in keys if not key.startswith(HARMLESS_KEYS)]
        if self._is_papers and edited:
            coverage.caveats.append(f"--set changed {', '.join(edited)}")

    def _glimpse(self) -> float:
        """The length of the run's windows, if they were cut too short to test a paper's claim."""
        measure = self._recorded.run.measure
        if isinstance(measure, str) or "shortened" not in self._info.flags:
            return 0.0
        return measure if measure < SHORTEST_WINDOW else 0.0

    def _check_other_side(self, of: str) -> None:
        claim, coverage = self._claim, self.coverage
        vs = claim.other_variant(self._baseline())
        coverage.vs = self._in_place_of(vs)
        self._check_side(vs, Selector(at={**claim.of.at, **(claim.vs.at if claim.vs else {})}))
        self._check_settings(of, vs)
        if of != vs and coverage.of == coverage.vs and not coverage.lacks:
            coverage.lacks.append(f"on this host {of} is the same as {vs}")

    def _baseline(self) -> str:
        """A claim keeps to the scenario's, even if that was not run."""
        named = self._info.scenario.get("run", {}).get("baseline")
        enabled = (name for name, table in self._recorded.variants.items() if table.enabled)
        candidates = self._info.full_variants if self._is_papers else enabled
        return str(named or next(iter(candidates), self._info.baseline))

    def _in_place_of(self, name: str) -> str:
        """The variant itself; or its equal on this host, if it lacks only what the claim can."""
        variant = self._variants.get(name)
        if variant is None or variant.same_as not in self._variants:
            return name
        if not variant.skipped and not self._is_papers:
            return name
        if any(self._lacking(name, variant.same_as)):
            return name
        return self._in_place_of(variant.same_as)

    def _absence(self, name: str) -> str:
        variant = self._variants.get(self._in_place_of(name))
        if variant is None:
            return f"{name} was not run"
        if not variant.skipped:
            return ""
        if variant.name != name:
            return f"{name} is {variant.name} on this host, which was skipped ({variant.skipped})"
        return f"{name} was skipped ({variant.skipped})"

    def _check_side(self, name: str, selector: Selector) -> None:
        coverage, actual = self.coverage, self._in_place_of(name)
        if absence := self._absence(name):
            coverage.lacks.append(absence)
            return
        if actual != name:
            coverage.caveats.append(f"{actual} stood in for {name}")
        if not self._points.get(actual):
            why = self._variants[actual].omitted.get(self._claim.workload or "")
            coverage.lacks.append(why or f"{actual} gave no valid {self._claim.metric}")
        elif missing := self._missing_points(actual, selector):
            coverage.missing_points = max(coverage.missing_points, len(missing))
            coverage.gaps.append(self._describe_gap(actual, missing))

    def _missing_points(self, variant: str, selector: Selector) -> list[Point]:
        points = self._points[variant]
        labels = {
            axis: selector.labels(axis) if axis in selector.at else self._labels(axis, points)
            for axis in points[0]
        }
        have = {tuple(point.get(axis, "").lower() for axis in labels) for point in points}
        return [
            dict(zip(labels, choice, strict=True))
            for choice in itertools.product(*labels.values())
            if tuple(label.lower() for label in choice) not in have
        ]

    def _labels(self, axis: str, points: Sequence[Point]) -> Sequence[str]:
        """Those of the file as written. A gate must be able to pass at the scale that was run."""
        if axis in self._info.full_axes and (self._is_papers or not self._claim.gate):
            return self._info.full_axes[axis]
        if table := self._recorded.sweep.get(axis):
            return table.names()
        return list(dict.fromkeys(point[axis] for point in points if axis in point))

    def _describe_gap(self, variant: str, missing: Sequence[Point]) -> str:
        names = [describe_point(point) for point in missing]
        text = "no result at " + ", ".join(names[:MOST_LISTED])
        if names[MOST_LISTED:]:
            text += f" and {len(names) - MOST_LISTED} more points"
        omitted = self._variants[variant].omitted
        why = next((omitted[name] for name in names if name in omitted), "")
        return f"{text} ({why})" if why else text

    def _check_settings(self, of: str, vs: str | None) -> None:
        if any(self._absence(name) for name in (of, vs) if name):
            return
        self.coverage.lacks += self._unequal_settings(of, vs)
        sides = [self._variants[name] for name in (of, vs) if name]
        if without := list(dict.fromkeys(what for side in sides for what in lacks_of(side))):
            self.coverage.caveats.append(f"it ran without {', '.join(without)}")

    def _unequal_settings(self, of: str, vs: str | None) -> list[str]:
        return [*self._lacking(of, vs), *(self._lacking(vs, of) if vs else ())]

    def _lacking(self, name: str, other: str | None) -> Iterator[str]:
        """What it went without that the other has, or that the two were meant to differ in."""
        about = {tuning for tuning, _ in self._tuning_edits(name) ^ self._tuning_edits(other)}
        for what, why in lacks_of(self._variants[name]).items():
            is_shared = other is None or what in lacks_of(self._variants[other])
            if (what in about or not is_shared) and what not in self._claim.can_lack:
                yield f"{name} lacked {what} ({why})"

    def _tuning_edits(self, name: str | None) -> set[tuple[str, str]]:
        if name not in self._recorded.variants:
            return set()
        edits = (edit for edit in edits_of(name, self._recorded.variants) if edit.path[0] == "tune")
        return {(edit.path[1], repr((edit.path, edit.value))) for edit in edits if edit.path[1:]}

    def _check_rivals(self, of: str) -> None:
        coverage = self.coverage
        self._check_settings(of, of if self._absence(self._baseline()) else self._baseline())
        if self._absence(of):
            return
        enabled = [name for name, table in self._recorded.variants.items() if table.enabled]
        written = self._info.full_variants if self._is_papers or not self._claim.gate else ()
        for name in dict.fromkeys((*written, *enabled, *self._variants)):
            actual = self._in_place_of(name)
            if actual in (coverage.of, *coverage.rivals):
                continue
            if not self._absence(name) and actual not in self._points:
                continue  # It has no part in this workload.
            if gap := self._absence(name) or self._rival_gap(of, name):
                coverage.missing_rivals += 1
                coverage.gaps.append(gap)
            else:
                coverage.rivals.append(actual)

    def _rival_gap(self, of: str, rival: str) -> str:
        actual = self._in_place_of(rival)
        if not self._points[actual]:
            return f"{rival} gave no valid {self._claim.metric}"
        if missing := self._missing_points(actual, self._claim.of):
            return self._describe_gap(actual, missing)
        return next(iter(self._unequal_settings(rival, of)), "")


def lacks_of(variant: VariantInfo) -> dict[str, str]:
    """A run stores each as "WHAT: WHY"."""
    return {what: why for what, _, why in (lack.partition(": ") for lack in variant.lacks)}
