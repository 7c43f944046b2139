"""Any program, with metrics from its JSON or by a pattern."""

import json
import re
from collections.abc import Sequence
from pathlib import PurePosixPath
from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from vbench.api import (
    Command,
    Duration,
    InputError,
    Job,
    JobContext,
    Measurement,
    Metric,
    Name,
    Params,
    Strings,
    ToolError,
    ToolResult,
    Workload,
    under,
)

NUMBER = re.compile(r"[+-]?(\d{1,3}(,\d{3})+|\d*)(\.\d*)?([eE][+-]?\d+)?")


class MetricParams(Params):
    path: str | None = Field(None, alias="json")
    """A dotted path into the last JSON value printed, such as "jobs.0.iops"."""
    pattern: str | None = None
    """A regular expression whose first group is the number. The last match counts."""
    unit: str = ""
    """The base unit, such as "s" or "1/s"."""
    scale: float = 1.0
    """What to multiply by to get that unit."""
    better: Literal["higher", "lower"]
    """Which way is an improvement."""
    combine: Literal["sum", "mean", "max"] = "mean"
    """How the guests' values make the aggregate."""

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if (self.path is None) == (self.pattern is None):
            raise ValueError("the source is unclear; give either `json` or `pattern`")
        try:
            if self.pattern is not None and not re.compile(self.pattern).groups:
                raise ValueError("the pattern has no group; put parentheses around the number")
        except re.error as error:
            raise ValueError(f"the pattern is not valid; {error}") from None
        return self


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
    env: dict[str, str] = {}
    """More environment variables."""
    packages: Strings = ()
    """Debian packages that it needs."""


class AnyCommand(Workload[CommandParams]):
    """Runs any program, and reads metrics from its JSON or by a pattern."""

    name = "command"
    params = CommandParams
    runs_anything = True

    def packages(self, params: CommandParams) -> Sequence[str]:
        for package in params.packages:
            if not re.fullmatch(r"[a-z0-9][a-z0-9+.-]*", package):
                raise InputError(f"`{package}` is not a package's name", "Check it.", ("packages",))
        return params.packages

    def metric_names(self, params: CommandParams) -> Sequence[str]:
        return list(params.metrics)

    def job(self, params: CommandParams, context: JobContext) -> Job:
        if context.measure and not params.metrics and not context.background:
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
        for name, spec in params.metrics.items():
            text = (
                _by_pattern(output, spec.pattern)
                if spec.pattern
                else _by_path(output, spec.path or "")
            )
            if not NUMBER.fullmatch(text) or not re.search(r"\d", text):
                raise ToolError(f"the metric {name} is `{text:.60}`, which is not a number")
            metric = Metric(name, spec.unit, spec.better, spec.combine)
            found.append(Measurement(metric, float(text.replace(",", "")) * spec.scale))
        return ToolResult(found)


def _files(names: Sequence[str], context: JobContext) -> dict[str, str]:
    with under("files"):
        files = {PurePosixPath(name).name: context.read_file(name) for name in names}
    if len(files) < len(set(names)):
        raise InputError("two files have the same name", "Rename one.", ("files",))
    for name in (name for name, text in files.items() if "\0" in text):
        raise InputError(f"{name} is not text", "Put it among an image's `files`.", ("files",))
    return files


def _by_pattern(output: str, pattern: str) -> str:
    matches = list(re.finditer(pattern, output, re.MULTILINE))
    if not matches:
        raise ToolError(f"nothing in its output matches {pattern}")
    return (matches[-1][1] or "").strip()


def _by_path(output: str, path: str) -> str:
    value: Any = None
    position, opening = 0, re.compile(r"^[ \t]*([\[{])", re.MULTILINE)
    while start := opening.search(output, position):
        try:
            value, position = json.JSONDecoder().raw_decode(output, start.start(1))
        except (ValueError, RecursionError):
            position = start.end()  # a log line that only begins like JSON
    if value is None:
        raise ToolError("it printed no JSON")
    try:
        for part in re.findall(r"[^.\[\]]+", path):
            value = value[int(part) if isinstance(value, list) else part]
    except (LookupError, TypeError, ValueError):
        raise ToolError(f"its JSON has no `{path}`") from None
    return str(value).strip()
