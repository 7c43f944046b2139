"""fio, from parameters or from the user's own job file."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Annotated, Literal

from pydantic import Field

from vbench.api import (
    BANDWIDTH,
    IOPS,
    LATENCY_MAX,
    LATENCY_MEAN,
    LATENCY_P50,
    LATENCY_P99,
    LATENCY_P999,
    SYNC_LATENCY_MEAN,
    SYNC_LATENCY_P99,
    Command,
    Count,
    Disk,
    DiskLimits,
    Draft,
    InputError,
    Job,
    JobContext,
    Knob,
    Params,
    Size,
    Starter,
    ToolResult,
    ToolRun,
    Workload,
    format_size,
    under,
)
from vbench_plugins.workloads.fio import jobfile, options, parser, timeline
from vbench_plugins.workloads.ticks import tick_of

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
    """Processes that each run the job, on a part of the disk of their own."""
    rwmixread: Annotated[Count, Field(ge=0, le=100)] | None = None
    """The percentage of reads in a mixed pattern."""
    size: Size | None = None
    """How much of the disk each process uses; by default they divide all of it."""
    ioengine: str | None = None
    """libaio by default."""
    direct: bool | None = None
    """Bypass the page cache; true by default."""
    options: dict[str, str | int | float | bool] = {}
    """Any other fio options, by fio's names."""


class Fio(Workload[FioParams]):
    """Block I/O with fio: IOPS, bandwidth, and mean and percentile latency.

    The warm-up is fio's `ramp_time`. Clones share their blocks if a job file names a `filename`, or
    with `options.offset_increment = 0`. A job file's `include` must be within the scenario's
    folder. `$ncpus` and `$mb_memory` are those of the machine that runs the job.
    """

    name = "fio"
    params = FioParams
    metrics = (
        LATENCY_MEAN,
        IOPS,
        BANDWIDTH,
        LATENCY_P50,
        LATENCY_P99,
        LATENCY_P999,
        LATENCY_MAX,
        parser.CLAT_MEAN,
        SYNC_LATENCY_MEAN,
        SYNC_LATENCY_P99,
    )
    starter = Starter(
        "Does an IOThread make a guest's reads faster?",
        {"iothread": {"tune.iothread": {"aio": "native"}}},
        disk_size="1GiB",
    )

    def packages(self, params: FioParams) -> Sequence[str]:
        return ["fio"]

    def job(self, params: FioParams, context: JobContext) -> Job:
        disk = context.disk(params.disk)
        sections, notes = _sections(params, context)
        notes += jobfile.fit(sections, disk.size)
        if not params.job_file:
            _check(sections[0], params, disk.size)
        for section in sections:
            _check_blocks(section, disk)
        read_only = all(map(jobfile.only_reads, sections))
        argv = ["fio", "--output-format=json+", "--eta=never"]
        if read_only:
            argv.append("--readonly")
        # Percentiles of total latency, like the mean; fio's default is completion alone.
        fixed = {"filename": disk.path, "lat_percentiles": "1", "clat_percentiles": "0"}
        fixed["allow_file_create"] = "0"
        if context.timeline_step:
            fixed["iopsavgtime"] = str(round(context.timeline_step * 1000))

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
        phases = 1 + max(jobfile.stages(sections))
        buffered = any(map(_is_buffered, sections))
        argv.append("job.fio")
        if context.timeline_step:
            jobs = sum(section.clones for section in sections)
            argv = timeline.printing_logs(argv, context.timeline_step, tick_of(context, jobs))
        return Job(
            Command(argv),
            warmup,
            files,
            read_only,
            phases=phases,
            notes=notes,
            buffered=buffered,
            flushes=all(_is_flushed(one) or jobfile.only_reads(one) for one in sections),
            read_sizes=sorted({size for one in sections for size in _read_sizes(one)}),
        )

    def parse(self, output: str, params: FioParams | None) -> ToolResult:
        # In a run, the cost adds up the cases' rates, and would count a total twice.
        result = parser.parse(output, with_total=params is None)
        return replace(result, timeline=timeline.parse(output))

    def runs(self, output: str) -> Sequence[ToolRun]:
        return parser.runs(output)

    def add_to_draft(self, draft: Draft) -> None:
        limits = {disk.name: disk.limits for disk in draft.vm.disks}
        for disk in draft.disks:
            depth = _depth_within(limits.get(disk, DiskLimits()))
            latency = {"use": self.name, "disk": disk, "rw": "randread", "bs": "4k"}
            busy = {**latency, "rw": "randrw", "rwmixread": 70, "iodepth": depth}
            draft.workloads |= {f"{disk}-latency": latency, f"{disk}-busy": busy}


def _depth_within(limits: DiskLimits) -> int:
    """A queue of 4 KiB requests that drains within 50 ms, and so hardly skews a short window.

    fio's rate counts the time in which its queue drains, and not the requests that the ramp left.
    """
    rates = [n if "iops" in key else n // 4096 for key, n in vars(limits).items() if n]
    return max(1, min([32, *(rate // 20 for rate in rates)]))


def _milliseconds(seconds: float) -> str:
    return f"{round(seconds * 1000)}ms"


def _sections(params: FioParams, context: JobContext) -> tuple[list[jobfile.JobSection], list[str]]:
    def read_file(name: str) -> str:
        with under("job_file"):
            return context.read_file(name)

    if params.job_file:
        sections, notes = jobfile.read(params.job_file, read_file)
    else:
        sections, notes = [jobfile.JobSection("vbench", dict(DEFAULTS))], []
    chosen = params.model_dump(exclude_none=True, exclude={"disk", "job_file", "options"})
    for key, value in {**params.options, **chosen}.items():
        with under(*(() if key in chosen else ("options",)), key):
            name = options.known_name(key)
            if name in options.REPLACED:
                raise InputError(f"vbench sets `{key}` itself", "Remove it.")
            text = options.checked_value(
                name, str(int(value) if isinstance(value, bool) else value)
            )
        for section in sections:
            section.set(name, text)
    memory = (context.memory or 0) >> 20
    keywords = {"mb_memory": memory, "ncpus": context.cpus}
    if any("$pagesize" in (value or "") for one in sections for value in one.options.values()):
        keywords["pagesize"] = _page_size(context)
    jobfile.settle(sections, keywords)
    return sections, notes


def _page_size(context: JobContext) -> int:
    """A guest's is that of Debian's kernel, and a host's is asked for."""
    if not context.host:
        return 4096
    if context.guest:
        return 64 << 10 if context.host.for_guest(context.guest).architecture == "ppc64le" else 4096
    return int(context.host.probe(Knob.command(["getconf", "PAGESIZE"]), None).value or 4096)


def _check(section: jobfile.JobSection, params: FioParams, room: int) -> None:
    """Refuses parameters that fio would quietly take otherwise."""
    if params.size and params.size > room:
        raise InputError(f"the disk has only {format_size(room)}", "Use less.", ("size",))
    engine = section.options["ioengine"]
    if engine in SYNCHRONOUS and (params.iodepth or 1) > 1:
        message = f"the engine {engine} never has more than one request in flight"
        raise InputError(message, "Use libaio or io_uring, or `numjobs`.", ("iodepth",))


def _is_direct(section: jobfile.JobSection) -> bool:
    return section.is_on("direct") or section.options.get("buffered") == "0"


def _is_buffered(section: jobfile.JobSection) -> bool:
    """Whether the page cache answers the job. Writes that are flushed do reach the disk."""
    return not _is_direct(section) and not (_only_writes(section) and _is_flushed(section))


def _only_writes(section: jobfile.JobSection) -> bool:
    return (section.options.get("rw") or "").partition(":")[0] in ("write", "randwrite")


def _read_sizes(section: jobfile.JobSection) -> list[int]:
    """Without any of its own, fio's are of 4 KiB."""
    if _only_writes(section):
        return []
    return [size for _, size in jobfile.block_sizes(section)] or [4096]


def _is_flushed(section: jobfile.JobSection) -> bool:
    return any(map(section.is_on, ("sync", "fsync", "fdatasync")))


def _check_blocks(section: jobfile.JobSection, disk: Disk) -> None:
    """Refuses what fio would reject only after the boot, or QEMU would pad to a whole sector."""
    extent = int(section.options["size"] or 0)
    for name, size in jobfile.block_sizes(section):
        key = ("bs",) if name == "bs" else ("options", name)
        with jobfile.at(section.places.get(name, "")):
            if name == "bs" and size > extent:
                message = f"a block is larger than the job's {format_size(extent)} of the disk"
                raise InputError(message, "Use a smaller one.", key)
            if _is_direct(section) and size % disk.sector:
                message = f"direct I/O can't move {size} bytes, as the disk's sectors have"
                hint = f"Use a multiple of {disk.sector}."
                raise InputError(f"{message} {disk.sector}", hint, key)
