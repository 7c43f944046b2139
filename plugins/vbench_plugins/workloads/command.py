"""Any program, with metrics from its JSON or by a pattern."""

import itertools
import re
import statistics
from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import PurePosixPath
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, WithJsonSchema, field_validator, model_validator

from vbench.api import (
    Buckets,
    Command,
    Draft,
    Duration,
    InputError,
    Job,
    JobContext,
    Measurement,
    Metric,
    Name,
    Params,
    Strings,
    Timeline,
    ToolError,
    ToolResult,
    Workload,
    under,
)
from vbench_plugins.workloads import latencies
from vbench_plugins.workloads.outputs import last_json

# Thousands never begin with 0, so the comma of 0,125 is something else.
NUMBER = re.compile(r"[+-]?(?=\.?\d)([1-9]\d{0,2}(,\d{3})+|\d*)(\.\d*)?([eE][+-]?\d+)?")
AMBIGUOUS = re.compile(r"[+-]?[1-9]\d{0,2},\d{3}")
PER_SECOND = {"s": 1.0, "ms": 1e3, "us": 1e6, "ns": 1e9}
SUMMARIES: dict[str, Callable[[Sequence[float]], float]] = {
    "min": min,
    "max": max,
    "mean": statistics.fmean,
    "sum": sum,
}


def _groups_in(pattern: str) -> int:
    try:
        return re.compile(pattern).groups
    except re.error as error:
        raise ValueError(f"the pattern is not valid; {error}") from None


def _as_text(value: object) -> object:
    """A sweep or a search for capacity gives numbers."""
    is_number = isinstance(value, int | float) and not isinstance(value, bool)
    return str(value) if is_number else value


class MetricParams(Params):
    path: str | None = Field(None, alias="json")
    """A dotted path into the last JSON value printed, such as "jobs.0.iops"."""
    pattern: str | None = None
    """A regular expression whose first group is the number."""
    pick: Literal["last", "first", "min", "max", "mean", "sum"] | None = None
    """What counts if the pattern matches several times. Without it, the pattern must match once."""
    decimal: Literal[".", ","] | None = None
    """The decimal mark; the other separates thousands. Without it the mark is a point, and a
    number such as 1,250 is refused."""
    unit: str = ""
    """The base unit, such as "s" or "1/s"."""
    scale: float = 1.0
    """What to multiply by to get that unit."""
    better: Literal["higher", "lower"]
    """Which way is an improvement."""
    combine: Literal["sum", "mean", "max"] = "mean"
    """How the guests' values make the aggregate."""
    over_iterations: Literal["geometric", "mean", "max"] | None = None
    """How the iterations' values make one. By default that follows from its name and its unit,
    and is "max" for the greatest of several matches of something that should be low."""

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if (self.path is None) == (self.pattern is None):
            raise ValueError("the source is unclear; give either `json` or `pattern`")
        if self.pick and self.pattern is None:
            raise ValueError("`pick` chooses among a pattern's matches; remove it")
        if self.pattern is not None and not _groups_in(self.pattern):
            raise ValueError("the pattern has no group; put parentheses around the number")
        return self


class PairParams(Params):
    pattern: str
    decimal: Literal[".", ","] | None = None
    """The decimal mark, as for a metric."""

    @field_validator("pattern")
    @classmethod
    def _has_two_groups(cls, pattern: str) -> str:
        if _groups_in(pattern) < 2:
            raise ValueError("the pattern needs two groups; put parentheses around both numbers")
        return pattern


class HistogramParams(PairParams):
    pattern: str
    """A regular expression for one bucket. Its first group is the latency, and its second how many
    operations took that long."""
    unit: Literal["s", "ms", "us", "ns"]
    """The unit of the latencies."""


class ProgressParams(PairParams):
    pattern: str
    """A regular expression for a line of progress. Its first group is the seconds so far, and its
    second the rate since the line before."""
    unit: str = "1/s"
    """The unit of the rate."""


class CommandParams(Params):
    run: str | tuple[str, ...] = Field(min_length=1)
    """A list of arguments, or a script for sh. It must run for $VBENCH_SECONDS, if that is set."""
    serve: str | tuple[str, ...] | None = None
    """Runs on the `server` meanwhile, and must listen on $VBENCH_PORT."""
    serve_setup: str | tuple[str, ...] | None = None
    """Runs on the `server` before `serve`."""
    ready: str | tuple[str, ...] | None = None
    """Is tried until it succeeds, before anything else here. With it, `serve` may use any port."""
    setup: str | tuple[str, ...] | None = None
    """Runs before each window, and isn't measured."""
    setup_timeout: Annotated[Duration, Field(gt=0)] = 600.0
    """How long each of those three may take."""
    files: Strings = ()
    """Text files, relative to the scenario, to put in the directory that all of them start in."""
    metrics: dict[Name, MetricParams] = {}
    """What to read from its output."""
    histogram: HistogramParams | None = None
    """Reads latencies and their counts, for the mean, the percentiles and `latency_max`."""
    progress: ProgressParams | None = None
    """Reads the rate over time, from which an action's `stall` and `dip` come."""
    env: dict[
        str,
        Annotated[str, BeforeValidator(_as_text), WithJsonSchema({"type": ["string", "number"]})],
    ] = {}
    """More environment variables."""
    packages: Strings = ()
    """Debian packages that it needs."""


# A load that shows what a guest's CPU model lacks.
CIPHER = {
    "packages": ["openssl"],
    "run": "openssl speed -elapsed -seconds ${VBENCH_SECONDS%.*} -bytes 16384 -evp aes-256-gcm",
    "metrics": {
        "bandwidth": {
            "pattern": r"([\d.]+)k",
            "pick": "last",
            "scale": 1000,
            "unit": "B/s",
            "better": "higher",
        }
    },
}


class AnyCommand(Workload[CommandParams]):
    """Runs any program, and reads metrics from its JSON or by a pattern.

    Before each window, `serve_setup`, `serve`, `ready` and `setup` run in that order. All commands
    get these environment variables:

    - `VBENCH_WARMUP` and `VBENCH_MEASURE` are the window's seconds, and `VBENCH_SECONDS` those of
      this call of `run`.
    - `VBENCH_MACHINE` and `VBENCH_INDEX` are the guest or host, and its number in the group.
    - `VBENCH_DISK_NAME` is, in a guest, the device of each test disk that isn't mounted.
    - `VBENCH_SERVER` and `VBENCH_PORT` say where the `server` is.
    """

    name = "command"
    params = CommandParams
    runs_anything = True
    draft_order = 60

    def packages(self, params: CommandParams) -> Sequence[str]:
        for package in params.packages:
            if not re.fullmatch(r"[a-z0-9][a-z0-9+.-]*", package):
                raise InputError(f"`{package}` is not a package's name", "Check it.", ("packages",))
        return params.packages

    def metric_names(self, params: CommandParams) -> Sequence[str]:
        of_histogram = latencies.METRICS if params.histogram else ()
        return [*params.metrics, *(metric.name for metric in of_histogram)]

    def job(self, params: CommandParams, context: JobContext) -> Job:
        if context.measure and not self.metric_names(params) and not context.background:
            hint = 'Add `metrics`, or time it with measure = "completion".'
            raise InputError("it would measure nothing", hint, ("metrics",))
        env = {"VBENCH_MACHINE": context.machine, "VBENCH_INDEX": str(context.index)}
        env |= {
            "VBENCH_WARMUP": f"{context.warmup:g}",
            "VBENCH_MEASURE": f"{context.measure or 0:g}",
        }
        if params.serve_setup and not params.serve:
            raise InputError("there is no `serve` to set up for", "Use `setup`.", ("serve_setup",))
        if context.server or params.serve:
            server = context.endpoint()
            env |= {"VBENCH_SERVER": server.address, "VBENCH_PORT": str(server.port)}
        # A program on a host could write any disk that it is shown, so there it gets none.
        if not context.on_host:
            env |= {
                f"VBENCH_DISK_{n.upper().replace('-', '_')}": d.path
                for n, d in context.disks.items()
            }

        def command(program: str | Sequence[str], seconds: float | None) -> Command:
            argv = ["sh", "-ec", program] if isinstance(program, str) else program
            timing = {"VBENCH_SECONDS": f"{seconds:g}"} if seconds else {}
            return Command(argv, env | timing | params.env)

        def untimed(program: str | Sequence[str] | None) -> Command | None:
            return command(program, None) if program else None

        return Job(
            command(params.run, context.measure),
            command(params.run, context.warmup) if context.warmup else None,
            diskless=context.on_host,
            files=_files(params.files, context),
            server=untimed(params.serve),
            server_setup=untimed(params.serve_setup),
            ready=untimed(params.ready),
            setup=untimed(params.setup),
            setup_timeout=params.setup_timeout,
            stop_timeout=30,
        )

    def parse(self, output: str, params: CommandParams | None) -> ToolResult:
        if params is None:
            raise ToolError("only a scenario says what to read from a command's output")
        found = []
        printed = last_json(output) if any(m.path for m in params.metrics.values()) else None
        for name, spec in params.metrics.items():
            if spec.pattern:
                texts = _by_pattern(output, spec.pattern)
            else:
                texts = [_by_path(printed, spec.path or "")]
            if len(texts) > 1 and spec.pick is None:
                raise ToolError(
                    f"the pattern of the metric {name} matches {len(texts)} times; say which"
                    f' counts with `metrics.{name}.pick`, such as "last", "max" or "sum"'
                )
            if spec.pick in ("first", "last"):
                texts = texts[:1] if spec.pick == "first" else texts[-1:]
            values = [_number(f"metrics.{name}", text, spec.decimal) for text in texts]
            value = SUMMARIES.get(spec.pick or "", sum)(values)
            is_peak = spec.pick == "max" and spec.better == "lower"
            average = spec.over_iterations or ("max" if is_peak else None)
            metric = Metric(name, spec.unit, spec.better, spec.combine, average)
            found.append(Measurement(metric, value * spec.scale))
        histograms, buckets = {}, Buckets()
        if params.histogram:
            buckets = _buckets(output, params.histogram)
            histograms[""] = _histogram(output, params.histogram)
            own = latencies.summary(histograms[""])
            found += [one for one in own if one.metric.name not in params.metrics]
        timeline = None
        if params.progress:
            points = sorted(_pairs("progress", output, params.progress))
            timeline = Timeline(Metric("rate", params.progress.unit, "higher", "sum"), points)
        return ToolResult(found, histograms, timeline=timeline, buckets=buckets)

    def add_to_draft(self, draft: Draft) -> None:
        if draft.remedy_keys & {"tune.cpu", "tune.cpu.model"}:
            draft.workloads["cipher"] = {"use": self.name, **CIPHER}


def _pairs(key: str, output: str, params: PairParams) -> list[tuple[float, float]]:
    pairs = []
    for match in re.finditer(params.pattern, output, re.MULTILINE):
        first, second = (_number(key, (match[n] or "").strip(), params.decimal) for n in (1, 2))
        pairs.append((first, second))
    if not pairs:
        raise ToolError(f"nothing in its output matches {params.pattern}")
    return pairs


def _histogram(output: str, params: HistogramParams) -> dict[float, int]:
    counts: Counter[float] = Counter()
    for latency, count in _pairs("histogram", output, params):
        if latency < 0 or count < 0 or count % 1:
            message = f"a bucket has the latency {latency:g} and the count {count:g}"
            raise ToolError(f"{message}; the second group must be a number of operations")
        if count:
            counts[latency / PER_SECOND[params.unit]] += int(count)
    if not counts:
        raise ToolError("every bucket of its histogram is empty")
    return dict(sorted(counts.items()))


def _buckets(output: str, params: HistogramParams) -> Buckets:
    """From the nearest two that it lists. Two alone may have any number left out between them."""
    listed = sorted({latency for latency, _ in _pairs("histogram", output, params)})
    if len(listed) < 3:
        return Buckets()
    neighbours = list(itertools.pairwise(listed))
    seconds = min(high - low for low, high in neighbours) / PER_SECOND[params.unit]
    return Buckets(seconds, min((high - low) / high for low, high in neighbours))


def _number(key: str, text: str, decimal: str | None) -> float:
    """The number that the table `key` of the workload has found."""
    if decimal is None and AMBIGUOUS.fullmatch(text):
        raise ToolError(
            f"the comma in {text} could mark decimals or thousands; set `{key}.decimal`"
            ' to "," for decimals, or to "." for thousands'
        )
    plain = text.translate(str.maketrans(".,", ",.")) if decimal == "," else text
    if not NUMBER.fullmatch(plain):
        advice = '; for a decimal comma, set decimal = ","' if "," in text and not decimal else ""
        raise ToolError(f"{key} is `{text:.60}`, which is not a number{advice}")
    return float(plain.replace(",", ""))


def _files(names: Sequence[str], context: JobContext) -> dict[str, str]:
    with under("files"):
        files = {PurePosixPath(name).name: context.read_file(name) for name in names}
    if len(files) < len(set(names)):
        raise InputError("two files have the same name", "Rename one.", ("files",))
    for name in (name for name, text in files.items() if "\0" in text):
        raise InputError(f"{name} is not text", "Put it among an image's `files`.", ("files",))
    return files


def _by_pattern(output: str, pattern: str) -> list[str]:
    texts = [(match[1] or "").strip() for match in re.finditer(pattern, output, re.MULTILINE)]
    if not texts:
        raise ToolError(f"nothing in its output matches {pattern}")
    return texts


def _by_path(value: Any, path: str) -> str:
    if value is None:
        raise ToolError("it printed no JSON")
    try:
        for part in re.findall(r"[^.\[\]]+", path):
            value = value[int(part) if isinstance(value, list) else part]
    except (LookupError, TypeError, ValueError):
        raise ToolError(f"its JSON has no `{path}`") from None
    return str(value).strip()
