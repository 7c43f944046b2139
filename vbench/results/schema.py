"""What the JSON files of a run directory must hold.

A key is required if every release has written it, since a default in its place would pass for a
result. A key that a later release has added is ignored.
"""

from typing import Annotated, Any, Literal, NotRequired

from pydantic import ConfigDict, Field, FiniteFloat, with_config
from typing_extensions import TypedDict  # pydantic can't use the standard one before Python 3.12

from vbench.model.results.capacity import Capacity
from vbench.model.results.run import CpuMap, Shortcut
from vbench.model.results.samples import Average
from vbench.model.units import MAX_VALUE

Figure = Annotated[float, Field(allow_inf_nan=False, ge=-MAX_VALUE, le=MAX_VALUE)]
Seconds = Annotated[float, Field(allow_inf_nan=False, ge=0, le=1e12)]
Count = Annotated[int, Field(ge=0, le=10**18)]
Table = dict[str, Any]
KEEP_OTHER_KEYS = ConfigDict(extra="allow")


class StoredSample(TypedDict):
    workload: str
    case: str
    machine: str
    metric: str
    value: FiniteFloat
    unit: str
    better: Literal["higher", "lower", ""]
    over_iterations: NotRequired[Average]
    resolution: NotRequired[Annotated[Figure, Field(ge=0)]]


@with_config(KEEP_OTHER_KEYS)
class StoredSetting(TypedDict):
    name: str
    on: str
    wanted: str
    original: str | None
    observed: str
    ok: bool


class StoredHistogram(TypedDict):
    workload: str
    case: str
    bins: list[tuple[Figure, Count]]


class StoredSeries(TypedDict):
    machine: str
    case: str
    metric: str
    unit: str
    points: list[tuple[Figure, Figure]]


class StoredWindow(TypedDict):
    variant: str
    iteration: Annotated[int, Field(ge=0, le=10**9)]
    window: str
    params: dict[str, str]
    valid: bool
    reason: str
    started: str
    seconds: Seconds
    settings: list[StoredSetting]
    samples: list[StoredSample]
    histograms: list[StoredHistogram]
    timing: dict[str, Figure]
    series: list[StoredSeries]
    notes: list[str]
    flags: list[str]
    raw: str
    stage: str
    disturbed: NotRequired[bool]
    actions: NotRequired[dict[str, list[str]]]


@with_config(KEEP_OTHER_KEYS)
class StoredImage(TypedDict):
    digest: str
    built: str
    packages: dict[str, str]


class StoredRequest(TypedDict):
    scenario: str
    scale: str | None
    sets: list[str]
    only: list[str]
    site: str | None
    lab: bool
    tune_host: bool
    allow_paths: list[str]
    plugins: list[str]
    study: str
    shard: list[int]
    profile: NotRequired[bool]
    machines: NotRequired[list[str]]


class StoredChoice(TypedDict):
    label: str
    share: float | None


class StoredLevel(TypedDict):
    level: str
    tuning: str
    change: tuple[float, float, float] | None
    why: str


class StoredSearch(TypedDict):
    objective: str
    confirmed: bool
    change: tuple[float, float, float] | None
    kept: list[StoredChoice]
    dropped: dict[str, str]
    trials: dict[str, int]
    per: NotRequired[str]
    policy: NotRequired[list[StoredLevel]]


class StoredVariant(TypedDict):
    name: str
    description: str
    parent: str | None
    changes: list[str]
    lacks: list[str]
    notes: list[str]
    skipped: str
    same_as: NotRequired[str]
    omitted: NotRequired[dict[str, str]]


class StoredVersion(TypedDict):
    format: int


class StoredInfo(TypedDict):
    title: str
    baseline: str
    variants: list[StoredVariant]
    status: str
    error: str
    flags: list[str]
    name: str
    scale: str
    seed: int | None
    started: str
    finished: str
    command: str
    axes: dict[str, list[str]]
    notes: list[str]
    scenario: Table
    versions: dict[str, str]
    images: dict[str, StoredImage]
    hosts: dict[str, dict[str, str]]
    adaptive: bool
    background: list[str]
    request: Table
    inputs: dict[str, str]
    cpu_maps: list[CpuMap]
    shard: list[int]
    search: Table
    extended_to: NotRequired[Annotated[int, Field(ge=1, le=10**9)] | None]
    looks: NotRequired[list[int]]
    full_variants: NotRequired[list[str]]
    full_axes: NotRequired[dict[str, list[str]]]
    stand_ins: NotRequired[dict[str, Annotated[list[str], Field(min_length=2, max_length=2)]]]
    unmet_needs: NotRequired[dict[str, list[str]]]
    shortcuts: NotRequired[list[Shortcut]]
    existing_guests: NotRequired[list[str]]
    summary: NotRequired[str]
    capacity: NotRequired[list[Capacity]]


class StoredProgress(TypedDict):
    host: str
    pid: int
    birth: str
    time: Seconds
    doing: str
    done: NotRequired[int]
    total: NotRequired[int]
    ends: NotRequired[Seconds]


class StoredKeptGuest(TypedDict):
    host: str
    channel: str


class StoredKept(TypedDict):
    site: str | None
    guests: dict[str, StoredKeptGuest]
