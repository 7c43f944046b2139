"""fio, from parameters or from the user's own job file."""

from collections.abc import Sequence
from typing import Annotated, Literal

from pydantic import Field

from vbench.api import (
    BANDWIDTH,
    IOPS,
    LATENCY_MEAN,
    LATENCY_P50,
    LATENCY_P99,
    LATENCY_P999,
    Command,
    Count,
    InputError,
    Job,
    JobContext,
    Params,
    Size,
    ToolResult,
    Workload,
    format_size,
    under,
)
from vbench_plugins.workloads.fio import jobfile, parser

DEFAULTS = {"rw": "read", "bs": "4096", "iodepth": "1", "ioengine": "libaio", "direct": "1"}
SYNCHRONOUS = ("sync", "psync", "vsync", "pvsync", "pvsync2", "mmap")
Positive = Annotated[Count, Field(ge=1)]


class FioParams(Params):
    disk: str | None = None
    """The test disk. By default, the only one."""
    job_file: str | None = None
    """A fio job file, relative to the scenario. The other parameters override its options."""
    rw: Literal["read", "write", "randread", "randwrite", "rw", "readwrite", "randrw"] | None = None
    """The access pattern; without a job file, `read` by default."""
    bs: Annotated[Size, Field(ge=1)] | None = None
    """The block size; 4 KiB by default."""
    iodepth: Positive | None = None
    """Requests in flight for each job; 1 by default."""
    numjobs: Positive | None = None
    """Processes that each run the job."""
    rwmixread: Annotated[Count, Field(ge=0, le=100)] | None = None
    """The percentage of reads in a mixed pattern."""
    size: Size | None = None
    """How much of the disk to use; all of it by default."""
    ioengine: str | None = None
    """libaio by default."""
    direct: bool | None = None
    """Bypass the page cache; true by default."""
    options: dict[str, str | int | float | bool] = {}
    """Any other fio options, by fio's names."""


class Fio(Workload[FioParams]):
    """Block I/O with fio: IOPS, bandwidth, and mean and percentile latency."""

    name = "fio"
    params = FioParams
    metrics = (
        LATENCY_MEAN,
        IOPS,
        BANDWIDTH,
        LATENCY_P50,
        LATENCY_P99,
        LATENCY_P999,
        parser.CLAT_MEAN,
    )

    def packages(self, params: FioParams) -> Sequence[str]:
        return ["fio"]

    def job(self, params: FioParams, context: JobContext) -> Job:
        disk = context.disk(params.disk)
        sections, notes = _sections(params, context)
        notes += jobfile.fit(sections, disk.size)
        if not params.job_file:
            _check(sections[0].options, params, disk.size)
        read_only = all(map(jobfile.only_reads, sections))
        argv = ["fio", "--output-format=json+", "--eta=never", *["--readonly"] * read_only]
        # Percentiles of total latency, like the mean; fio's default is completion alone.
        fixed = {"filename": disk.path, "lat_percentiles": "1", "clat_percentiles": "0"}
        fixed["allow_file_create"] = "0"

        def text(seconds: float | None, ramp: float = 0) -> str:
            timed = {"time_based": "1", "runtime": _milliseconds(seconds)} if seconds else {}
            return jobfile.render(sections, fixed | timed | {"ramp_time": _milliseconds(ramp)})

        if context.measure:
            files, warmup = {"job.fio": text(context.measure, context.warmup)}, None
        else:
            # A ramp would use up the very blocks that are to be measured.
            files = {"job.fio": text(None)}
            files |= {"warmup.fio": text(context.warmup)} if context.warmup else {}
            warmup = Command([*argv, "warmup.fio"]) if context.warmup else None
        phases = jobfile.phases(sections)
        return Job(
            Command([*argv, "job.fio"]), warmup, files, read_only, phases=phases, notes=notes
        )

    def parse(self, output: str, params: FioParams | None) -> ToolResult:
        return parser.parse(output)


def _milliseconds(seconds: float) -> str:
    return f"{round(seconds * 1000)}ms"


def _sections(params: FioParams, context: JobContext) -> tuple[list[jobfile.Section], list[str]]:
    chosen = params.model_dump(exclude_none=True, exclude={"disk", "job_file", "options"})
    overrides, notes = {}, list[str]()
    for name, value in {**params.options, **chosen}.items():
        text = str(int(value) if isinstance(value, bool) else value)
        with under(*(() if name in chosen else ("options",)), name):
            if not jobfile.admits(name, text):
                raise InputError(f"vbench sets `{name}` itself", "Remove it.")
        overrides[name] = text
    if params.job_file:
        with under("job_file"):
            sections, notes = jobfile.read(params.job_file, context.read_file)
    else:
        sections = [jobfile.Section("vbench", dict(DEFAULTS))]
    for section in sections:
        section.override(overrides)
    return sections, notes


def _check(options: jobfile.Options, params: FioParams, room: int) -> None:
    """Refuses what fio would reject only after the boot, or quietly do otherwise."""
    if params.size and params.size > room:
        raise InputError(f"the disk has only {format_size(room)}", "Use less.", ("size",))
    if params.bs and params.bs > (params.size or room):
        raise InputError("a block is larger than the disk", "Use a smaller one.", ("bs",))
    if params.bs and params.bs % 512 and options.get("direct") == "1":
        raise InputError(
            f"direct I/O can't move {params.bs} bytes", "Use a multiple of 512.", ("bs",)
        )
    if options["ioengine"] in SYNCHRONOUS and (params.iodepth or 1) > 1:
        message = f"the engine {options['ioengine']} never has more than one request in flight"
        raise InputError(message, "Use libaio or io_uring, or `numjobs`.", ("iodepth",))
