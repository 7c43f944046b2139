"""The NAS Parallel Benchmarks, and HPC Challenge for where they are missing."""

import math
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Annotated, Any, Literal

from pydantic import Field

from vbench.api import (
    ELAPSED,
    TOOL_FOLDERS,
    Command,
    Count,
    InputError,
    Job,
    JobContext,
    Measurement,
    Metric,
    Name,
    Params,
    ToolError,
    ToolResult,
    ToolRun,
    Workload,
    choose_from,
)
from vbench_plugins.workloads.outputs import beginning_at

OPERATIONS = Metric("operations", "1/s", "higher", "sum")
Ranks = Annotated[Count, Field(ge=1)] | Literal["all", "each"]
Kernel = Literal["bt", "cg", "ep", "ft", "is", "lu", "mg", "sp"]
Binding = Literal["none", "hwthread", "core", "l3cache", "numa", "package"]
COMPLETION = 'Set measure = "completion".'
# Only for a plan's estimate: roughly what class C takes on one core, and the other classes' work.
CORE_SECONDS = {
    "bt": 1000,
    "sp": 1000,
    "lu": 700,
    "cg": 250,
    "ft": 250,
    "ep": 200,
    "mg": 80,
    "is": 25,
}
CLASS_FACTORS = {"S": 0, "W": 0.003, "A": 0.06, "B": 0.25, "C": 1, "D": 20, "E": 400, "F": 8000}
START_SECONDS = 2.0
# Many Arm machines show no L3 cache, and mpirun would refuse to start.
NUMA_WITHOUT_L3 = """\
grep -qsx 3 /sys/devices/system/cpu/cpu*/cache/index*/level && exec "$@"
for word; do
    shift
    case $word in l3cache:*) word=numa:${word#*:} ;; esac
    set -- "$@" "$word"
done
exec "$@"
"""
NPB_RESULT = re.compile(r"^ *(\w+) Benchmark Completed", re.MULTILINE)
HPCC_RESULT = re.compile(r"^Begin of Summary section", re.MULTILINE)


def _is_square(n: int) -> bool:
    return math.isqrt(n) ** 2 == n


def _is_power_of_two(n: int) -> bool:
    return n.bit_count() == 1


def _grid(n: int) -> tuple[int, int]:
    rows = next(rows for rows in range(math.isqrt(n), 0, -1) if n % rows == 0)
    return rows, n // rows


def _is_near_square(n: int) -> bool:
    rows, columns = _grid(n)
    return columns <= 2 * rows


RANK_RULES: dict[str, tuple[str, Callable[[int], bool]]] = {
    **dict.fromkeys(("bt", "sp"), ("a square number of", _is_square)),
    **dict.fromkeys(("cg", "ft", "is", "mg"), ("a power of two of", _is_power_of_two)),
    "lu": ("a grid, at most twice as wide as high, of", _is_near_square),
    "ep": ("any number of", bool),
}


def _mpirun(ranks: int, bind: Binding) -> list[str]:
    """Within one machine, so by shared memory alone."""
    # Open MPI 5 still takes version 4's names, `socket` and `vader`, and 4 refuses the new ones.
    level = "socket" if bind == "package" else bind
    binding = level if level == "none" else f"{level}:overload-allowed"
    options = ["--use-hwthread-cpus", "--oversubscribe", "--bind-to", binding, "-np", str(ranks)]
    transport = ["--mca", "pml", "ob1", "--mca", "btl", "self,vader"]
    command = ["mpirun", "--allow-run-as-root", *transport, *options]
    return ["sh", "-c", NUMA_WITHOUT_L3, "sh", *command] if bind == "l3cache" else command


def _ranks(wanted: int | str, context: JobContext) -> int:
    if context.measure:
        raise InputError("it runs for as long as it takes", COMPLETION, ("measure",))
    if not isinstance(wanted, int):
        size = context.work_size(is_common=wanted == "all")
        return min(context.cpus, max(1, size.cpus // size.parts))
    if wanted > context.cpus:
        message = f"{wanted} ranks are too many for the {context.cpus} CPUs of {context.machine}"
        raise InputError(message, 'Use fewer, or "all".', ("ranks",))
    return wanted


class NpbParams(Params):
    kernel: Kernel
    """The benchmark."""
    size: Literal["S", "W", "A", "B", "C", "D", "E", "F"] = Field("C", alias="class")
    """The problem's class."""
    parallel: Literal["mpi", "openmp"] = "mpi"
    """How the binaries were built."""
    ranks: Ranks = "all"
    """Ranks or threads. "all" is the most that the kernel allows on the smallest machine in any
    variant, and "each" the most on each machine itself."""
    max_ranks: dict[Kernel, Annotated[Count, Field(ge=1)]] = {}
    """For some kernels, the most that "all" and "each" may come to."""
    build: Name | None = None
    """A folder within the site's tool `npb`, for one set of compiler flags."""
    bind: Binding = "none"
    """What mpirun binds each rank to. Where a machine shows no L3 cache, "l3cache" is "numa".
    OpenMP threads are spread and bound unless it is "none"."""
    stand_in: bool = True
    """Whether hpcc runs in its place, if the binaries are missing and the run skips what is
    unavailable. Otherwise the workload is left out."""


class Npb(Workload[NpbParams]):
    """Your own builds of the NAS Parallel Benchmarks, with MPI or OpenMP, verified.

    It works with Open MPI 4 and 5, as `hpcc` does.
    """

    name = "npb"
    params = NpbParams
    metrics = (ELAPSED, OPERATIONS)

    def tools(self, params: NpbParams) -> Sequence[str]:
        return ["npb"]

    def stand_in(self, params: NpbParams) -> tuple[str, Mapping[str, Any]] | None:
        return ("hpcc", {"ranks": params.ranks, "bind": params.bind}) if params.stand_in else None

    def expected_seconds(self, params: NpbParams, cpus: int) -> float:
        ranks = params.ranks if isinstance(params.ranks, int) else cpus
        ranks = min(ranks, params.max_ranks.get(params.kernel, ranks))
        work = CORE_SECONDS[params.kernel] * CLASS_FACTORS[params.size]
        # Half of the CPUs may be siblings, and memory limits most kernels before their cores do.
        return START_SECONDS + work / max(1, min(ranks, cpus / 2))

    def packages(self, params: NpbParams) -> Sequence[str]:
        return ["libgfortran5", "openmpi-bin"] if params.parallel == "mpi" else ["libgfortran5"]

    def job(self, params: NpbParams, context: JobContext) -> Job:
        rule, allows = RANK_RULES[params.kernel if params.parallel == "mpi" else "ep"]
        most = _ranks(params.ranks, context)
        if not isinstance(params.ranks, int):
            most = min(most, params.max_ranks.get(params.kernel, most))
        ranks = next(filter(allows, range(most, 0, -1)))
        if isinstance(params.ranks, int) and params.ranks != ranks:
            raise InputError(f"{params.kernel} needs {rule} ranks", f"Try {ranks}.", ("ranks",))
        # Before NPB 3.4, an MPI binary was built for one number of ranks.
        stem = f"{params.build + '/' if params.build else ''}{params.kernel}.{params.size}"
        names, files = (f"{stem}.x", f"{stem}.{ranks}"), context.tool_files.get("npb")
        name = next((name for name in names if files is None or name in files), None)
        if name is None:
            raise InputError(
                f"the site's npb has no {names[0]}", choose_from(names[0], files or ())
            )
        program = f"{TOOL_FOLDERS}/npb/{name}"
        if params.parallel == "mpi":
            return Job(Command([*_mpirun(ranks, params.bind), program]), diskless=True)
        env = {
            "OMP_NUM_THREADS": str(ranks),
            "OMP_PROC_BIND": "false" if params.bind == "none" else "spread",
        }
        if params.bind != "none" and ranks <= context.cpus // 2:
            env["OMP_PLACES"] = "cores"  # or two threads could land on siblings
        return Job(Command([program], env), diskless=True)

    def parse(self, output: str, params: NpbParams | None) -> ToolResult:
        fields = _npb_fields(output)
        if fields.get("Verification") != "SUCCESSFUL":
            raise ToolError(f"its verification is {fields.get('Verification', 'missing')}")
        try:
            seconds, rate = float(fields["Time in seconds"]), float(fields["Mop/s total"]) * 1e6
        except (KeyError, ValueError):
            raise ToolError("it gave no time or rate") from None
        if not seconds:
            raise ToolError("it ended too soon to be timed", "Use a larger class.")
        return ToolResult([Measurement(ELAPSED, seconds), Measurement(OPERATIONS, rate)])

    def runs(self, output: str) -> Sequence[ToolRun]:
        found = []
        for text in beginning_at(NPB_RESULT, output):
            kernel, fields = NPB_RESULT.search(text), _npb_fields(text)
            settings = {
                "kernel": kernel[1].lower() if kernel else "",
                "class": fields.get("Class", ""),
                "ranks": fields.get("Total processes") or fields.get("Total threads", ""),
            }
            found.append(ToolRun(text, settings))
        return found


def _npb_fields(output: str) -> dict[str, str]:
    return dict(re.findall(r"^ *(\w[\w /]{0,30}?) *= *(\S+) *$", output, re.MULTILINE))


def _hpcc_fields(output: str) -> dict[str, str]:
    return dict(re.findall(r"^(\w+)=(\S+)$", output, re.MULTILINE))


class HpccParams(Params):
    ranks: Ranks = "all"
    """MPI ranks. "all" is one for each CPU of the smallest machine in any variant, and "each" one
    for each of the machine's own."""
    order: Annotated[Count, Field(ge=64)] = 256
    """The order of HPL's matrix, from which the other tests take their sizes."""
    bind: Binding = "none"
    """What mpirun binds each rank to. Where a machine shows no L3 cache, "l3cache" is "numa"."""


class Hpcc(Workload[HpccParams]):
    """HPC Challenge, which Debian packages. Its figures are HPL's, and every test must verify."""

    name = "hpcc"
    params = HpccParams
    metrics = (ELAPSED, OPERATIONS)

    def packages(self, params: HpccParams) -> Sequence[str]:
        return ["hpcc", "openmpi-bin"]

    def job(self, params: HpccParams, context: JobContext) -> Job:
        ranks = _ranks(params.ranks, context)
        # HPL reads the first word of each line: two titles, its output, and then lists by length.
        problem = [1, params.order, 1, 32, 0, 1, *_grid(ranks), 16.0]
        method = [1, 2, 1, 4, 1, 2, 1, 1, 1, 1, 1, 1, 2, 64, 0, 0, 1, 8]
        lines = ["vbench", "vbench", "unused", 8, *problem, *method, "PTRANS", 0, 0, 0, 0]
        script = '"$@" hpcc >&2 && cat hpccoutf.txt'
        return Job(
            Command(
                ["sh", "-c", script, "sh", *_mpirun(ranks, params.bind)], {"OMP_NUM_THREADS": "1"}
            ),
            files={"hpccinf.txt": "".join(f"{line}\n" for line in lines)},
            diskless=True,
        )

    def parse(self, output: str, params: HpccParams | None) -> ToolResult:
        fields = _hpcc_fields(output)
        if fields.get("Success") != "1":
            raise ToolError("its tests did not all verify")
        try:
            seconds, rate = float(fields["HPL_time"]), float(fields["HPL_Tflops"]) * 1e12
        except (KeyError, ValueError):
            raise ToolError("it gave no figures for HPL") from None
        return ToolResult([Measurement(ELAPSED, seconds), Measurement(OPERATIONS, rate)])

    def runs(self, output: str) -> Sequence[ToolRun]:
        """hpcc appends to its file."""
        found = []
        for text in beginning_at(HPCC_RESULT, output):
            fields = _hpcc_fields(text)
            settings = {"order": fields.get("HPL_N", ""), "ranks": fields.get("CommWorldProcs", "")}
            found.append(ToolRun(text, settings))
        return found
