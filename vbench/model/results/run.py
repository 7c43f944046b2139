"""A run's record, as reports see it."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from vbench.model.results.capacity import Capacity
from vbench.model.results.experiment import Setup, UsedFile, UsedPlugin
from vbench.model.results.samples import Sample
from vbench.model.results.summary import Combination
from vbench.model.settings.kinds import ANY
from vbench.model.spec.window import Point

FLAGS = {
    "emulated": "The CPUs were emulated, so these figures say nothing about real hardware.",
    "shortened": "Windows were shorter, or iterations fewer, than the scenario's full scale.",
    "substituted": "Another tool stood in for one that the scenario names.",
    "partial": "Some variants, tunings or trials of the scenario were not run.",
    "busy": "Other work competed for a host's CPUs, so these are not a quiet host's figures.",
    "in-memory": "A test disk was in RAM or blank, so its figures are not those of storage.",
}
"""Each flag that a run can carry, with the sentence that explains it to a reader."""
# What the results of `vbench tune` call the combination that led the search.
WINNER = "winner"


@dataclass(frozen=True)
class WindowRecord:
    """One line of trials.jsonl."""

    variant: str
    iteration: int
    window: str
    params: Point
    valid: bool
    reason: str = ""
    started: str = ""
    # The time that the run spent on it, with booting and rests.
    seconds: float = 0.0
    # Each with name, on, wanted, original, observed and ok.
    settings: Sequence[Mapping[str, Any]] = ()
    # Each with workload, case, machine, metric, value, unit and better, and perhaps with
    # over_iterations and resolution.
    samples: Sequence[Mapping[str, Any]] = ()
    # Each with workload, case, and bins of [seconds, count], merged across machines.
    histograms: Sequence[Mapping[str, Any]] = ()
    # The seconds between the first and the last tool's start, `skew`, and the share `overlap`.
    timing: Mapping[str, float] = field(default_factory=dict)
    # Each with machine, case, metric, unit, and points of [seconds, value].
    series: Sequence[Mapping[str, Any]] = ()
    notes: Sequence[str] = ()
    flags: Sequence[str] = ()
    # The directory with the tools' own output, relative to the run's.
    raw: str = ""
    # For a window of a search: which part of it. Those of `vbench tune` are no part of the results.
    stage: str = ""
    # It is invalid through no fault of its variant, such as other work on the host.
    disturbed: bool = False
    # For each action that was carried out, the names of its metrics. `timing` has the seconds into
    # the measurement at which it began and ended, as `NAME_start` and `NAME_end`.
    actions: Mapping[str, Sequence[str]] = field(default_factory=dict)
    # A guest was killed for want of memory. The window has no figures, and that is its result.
    killed: bool = False
    # In an iteration's first trial: the variants that it leaves out, because they are settled.
    settled: Sequence[Combination] = ()

    def rows(self) -> Iterator[Sample]:
        """Its samples, as rows of samples.csv."""
        for sample in self.samples:
            yield Sample(
                self.variant, self.iteration, **sample, valid=self.valid, params=self.params
            )


def latest_attempts(windows: Sequence[WindowRecord]) -> list[WindowRecord]:
    """Without the failed windows that were measured again."""
    latest = {(w.variant, w.iteration, w.window, frozenset(w.params.items())): w for w in windows}
    return list(latest.values())


def samples_of(windows: Sequence[WindowRecord]) -> list[Sample]:
    return [row for window in latest_attempts(windows) for row in window.rows()]


@dataclass(frozen=True)
class VariantInfo:
    """One variant of a run: what it changes, and what it had to leave out."""

    name: str
    description: str = ""
    parent: str | None = None
    changes: Sequence[str] = ()
    # Tunings that were left out, each with its reason.
    lacks: Sequence[str] = ()
    notes: Sequence[str] = ()
    # Why the variant was not run.
    skipped: str = ""
    # The variant that it is no different from on these hosts, if there is one.
    same_as: str = ""
    # Workloads and sweep points that it left out, each with its reason.
    omitted: Mapping[str, str] = field(default_factory=dict)

    def details(self, others: Sequence["VariantInfo"]) -> list[str]:
        """Its changes, and what it lacks and notes, unless its parent has said that already."""
        parents = [other for other in others if other.name == self.parent and not other.skipped]
        said = {line for parent in parents for line in (*parent.lacks, *parent.notes)}
        inherited = [lack.partition(":")[0] for lack in self.lacks if lack in said]
        lines = [*self.changes, *(f"lacks {lack}" for lack in self.lacks if lack not in said)]
        if inherited:
            lines.append(f"lacks {', '.join(inherited)}, as {self.parent} does")
        lines += [f"leaves out {what}: {why}" for what, why in self.omitted.items()]
        lines += [note for note in self.notes if note not in said]
        return lines


@dataclass(frozen=True)
class Shortcut:
    """A reason why a trial may be faster that its reader would not accept unawares."""

    variant: str
    point: Point
    workload: str
    # "ram" if the host's memory answers for the disk, and "durability" if writes can be lost.
    kind: Literal["ram", "durability"]
    note: str

    @property
    def gist(self) -> str:
        """What two share that are as bad as each other. Each risk to data is one of its own."""
        return self.note if self.kind == "durability" else self.kind


KEPT = "kept for the host"
"""The use, in a `CpuMap`, of the CPUs that no guest is given."""


@dataclass(frozen=True)
class CpuMap:
    """What runs on a host's CPUs, in the trials that are named."""

    host: str
    trials: Sequence[str]
    # By NUMA node, L3 cache and core: the CPUs.
    nodes: Sequence[Sequence[Sequence[Sequence[int]]]]
    node_numbers: Sequence[int]
    # Where two uses have one CPU, the first is the one to show.
    uses: Mapping[str, Sequence[int]]

    def owners(self) -> dict[int, str]:
        """The use to show for each CPU that has one."""
        return {cpu: use for use, cpus in reversed(list(self.uses.items())) for cpu in cpus}


@dataclass(frozen=True)
class RunInfo:
    """run.json."""

    title: str
    baseline: str
    variants: Sequence[VariantInfo]
    status: str = "running"
    error: str = ""
    flags: Sequence[str] = ()
    name: str = ""
    scale: str = ""
    seed: int | None = None
    started: str = ""
    finished: str = ""
    command: str = ""
    # Each axis's labels, in order.
    axes: Mapping[str, Sequence[str]] = field(default_factory=dict)
    notes: Sequence[str] = ()
    scenario: Mapping[str, Any] = field(default_factory=dict)
    versions: Mapping[str, str] = field(default_factory=dict)
    images: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    hosts: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    # Whether the data decided how many iterations to run, which calls for wider intervals.
    adaptive: bool = False
    # Workloads that only make load.
    background: Sequence[str] = ()
    # For `vbench resume`: the command's options, and digests of the files that it read.
    request: Mapping[str, Any] = field(default_factory=dict)
    inputs: Mapping[str, str] = field(default_factory=dict)
    cpu_maps: Sequence[CpuMap] = ()
    # I and N, for a run that is shard I of N.
    shard: Sequence[int] = ()
    # What `vbench tune` found: see docs/guides/tune.md.
    search: Mapping[str, Any] = field(default_factory=dict)
    # For `vbench resume --iterations`: how many iterations the run is to have now, and how many
    # it had each time that it was extended after giving an answer.
    extended_to: int | None = None
    looks: Sequence[int] = ()
    # The variants and the axes' labels in the file as written, before any scale or `--set`.
    full_variants: Sequence[str] = ()
    full_axes: Mapping[str, Sequence[str]] = field(default_factory=dict)
    # For each workload whose tool was missing: that tool, and the one that stood in.
    stand_ins: Mapping[str, Sequence[str]] = field(default_factory=dict)
    # For each claim's id, the hardware and the settings that it is about and this run hasn't.
    unmet_needs: Mapping[str, Sequence[str]] = field(default_factory=dict)
    shortcuts: Sequence[Shortcut] = ()
    # Those of `hosts` that are guests which were running already.
    existing_guests: Sequence[str] = ()
    # The author's own words for the top of the report, in Markdown.
    summary: str = ""
    # What `vbench capacity` found, once it has ended.
    capacity: Sequence[Capacity] = ()
    # What was tested, in words. Bare samples have none.
    setup: Setup | None = None
    plugins: Sequence[UsedPlugin] = ()
    files: Sequence[UsedFile] = ()
    # By variant and dotted key, its values over the sweeps, defaults included. The baseline has
    # every key. Another variant has those in which it differs, with no value for one that it lacks.
    parameters: Mapping[str, Mapping[str, Sequence[Any]]] = field(default_factory=dict)

    @property
    def study(self) -> str:
        """The command that chose its trials: `run`, `tune` or `capacity`."""
        return str(self.request.get("study", "run"))

    @property
    def is_search(self) -> bool:
        """Whether its trials were chosen as it went, and are not its variants' iterations."""
        return self.study != "run"

    @property
    def seeks_capacity(self) -> bool:
        """Whether `vbench capacity` made it. Its iterations are then trials of different loads."""
        return self.study == "capacity"

    @property
    def has_rejected_winner(self) -> bool:
        """Whether `vbench tune` has ended, and confirmed nothing."""
        return bool(self.search) and not self.search["confirmed"]

    @property
    def can_be_extended(self) -> bool:
        """Not bare samples, merged shards, a packed run or a search."""
        return "scenario" in self.request and not self.is_search

    def parameter_values(self) -> dict[str, list[Any]]:
        """For each dotted key, the values that it has in any variant."""
        found: dict[str, dict[str, Any]] = {}
        for own in self.parameters.values():
            for key, values in own.items():
                found.setdefault(key, {}).update({repr(value): value for value in values})
        return {key: list(values.values()) for key, values in found.items()}


@dataclass(frozen=True)
class Run:
    """A whole run: its description, its windows and their samples."""

    info: RunInfo
    windows: Sequence[WindowRecord]
    samples: Sequence[Sample]
    # From `--profile`: by variant, how many samples each folded stack has.
    profiles: Mapping[str, Mapping[str, int]] = field(default_factory=dict)
    # The run that `vbench reproduce` repeated in this one.
    original: "Run | None" = None

    def lost_windows(self) -> list[WindowRecord]:
        """The invalid windows that no repeat made up for. They make a run's exit status 1."""
        # Beyond its capacity a machine may well fail, and that is an answer.
        if self.info.seeks_capacity and any(window.valid for window in self.windows):
            return []
        return [w for w in latest_attempts(self.windows) if not w.valid and not w.killed]

    def actions(self) -> dict[str, Sequence[str]]:
        """For each action that was carried out, the names of its metrics."""
        return {name: own for window in self.windows for name, own in window.actions.items()}

    def software(self) -> list[str]:
        """What each variant ran on, where the site has stacks to choose from."""
        found: dict[str, dict[str, None]] = {variant.name: {} for variant in self.info.variants}
        for window in self.windows:
            named = (s for s in window.settings if s["wanted"] == ANY and s["ok"])
            found.setdefault(window.variant, {}).update(
                {f"{s['name']} {s['observed']}": None for s in named}
            )
        return [f"{variant} ran on {', '.join(own)}." for variant, own in found.items() if own]
