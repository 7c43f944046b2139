"""What the JSON files of a run directory must hold.

A key is required if every release has written it, since a default in its place would pass for a
result. A key that a later release has added is ignored.
"""

from typing import Annotated, Any, Literal, NotRequired, get_type_hints

from pydantic import ConfigDict, Field, FiniteFloat, with_config
from typing_extensions import TypedDict  # pydantic can't use the standard one before Python 3.12

from vbench.model.results.run import RunInfo, VariantInfo, WindowRecord
from vbench.model.results.samples import Average
from vbench.model.units import MAX_VALUE

Figure = Annotated[float, Field(allow_inf_nan=False, ge=-MAX_VALUE, le=MAX_VALUE)]
Seconds = Annotated[float, Field(allow_inf_nan=False, ge=0, le=1e12)]
Count = Annotated[int, Field(ge=0, le=10**18)]
KEEP_OTHER_KEYS = ConfigDict(extra="allow")


def _stored_form(record: type, last_required: str, **stricter: object) -> Any:
    """A TypedDict with a dataclass's fields, of which some are given `stricter` types.

    The fields after `last_required` came with later releases, so a file may lack them.
    """
    fields = get_type_hints(record) | stricter
    names = list(fields)
    for name in names[names.index(last_required) + 1 :]:
        fields[name] = NotRequired[fields[name]]
    return TypedDict(record.__name__, fields)  # type: ignore[operator]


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


StoredWindow = _stored_form(
    WindowRecord,
    last_required="stage",
    iteration=Annotated[int, Field(ge=0, le=10**9)],
    seconds=Seconds,
    settings=list[StoredSetting],
    samples=list[StoredSample],
    histograms=list[StoredHistogram],
    timing=dict[str, Figure],
    series=list[StoredSeries],
)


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
    reproduces: NotRequired[bool]


class StoredExperiment(TypedDict, total=False):
    """What merged shards and a packed run keep of the request."""

    study: str
    sets: list[str]
    only: list[str]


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


class StoredVersion(TypedDict):
    format: int


StoredVariant = _stored_form(VariantInfo, last_required="skipped")
StoredInfo = _stored_form(
    RunInfo,
    last_required="search",
    variants=list[StoredVariant],  # type: ignore[valid-type]
    images=dict[str, StoredImage],
    extended_to=Annotated[int, Field(ge=1, le=10**9)] | None,
    stand_ins=dict[str, Annotated[list[str], Field(min_length=2, max_length=2)]],
)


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
