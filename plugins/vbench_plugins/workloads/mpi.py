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
    Workload,
    choose_from,
)

OPERATIONS = Metric("operations", "1/s", "higher", "sum")
Ranks = Annotated[Count, Field(ge=1)] | Literal["all"]
Binding = Literal["none", "hwthread", "core", "l3cache", "numa", "package"]
COMPLETION = 'Set measure = "completion".'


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
    binding = bind if bind == "none" else f"{bind}:overload-allowed"
    options = ["--use-hwthread-cpus", "--oversubscribe", "--bind-to", binding, "-np", str(ranks)]
    transport = ["--mca", "pml", "ob1", "--mca", "btl", "self,sm"]
    return ["mpirun", "--allow-run-as-root", *transport, *options]


def _no_more_than_cpus(ranks: int, context: JobContext) -> None:
    if context.measure:
        raise InputError("it runs for as long as it takes", COMPLETION, ("measure",))
    if ranks > context.cpus:
        raise InputError(f"{context.machine} has {context.cpus} CPUs", "Use fewer.", ("ranks",))


class NpbParams(Params):
    kernel: Literal["bt", "cg", "ep", "ft", "is", "lu", "mg", "sp"]
    """The benchmark."""
    size: Literal["S", "W", "A", "B", "C", "D", "E", "F"] = Field("C", alias="class")
    """The problem's class."""
    parallel: Literal["mpi", "openmp"] = "mpi"
    """How the binaries were built."""
    ranks: Ranks = "all"
    """Ranks or threads. "all" is the most that the kernel allows on the machine's CPUs."""
    build: Name | None = None
    """A folder within the site's tool `npb`, for one set of compiler flags."""
    bind: Binding = "none"
    """What mpirun binds each rank to. OpenMP threads are spread and bound unless it is "none"."""


class Npb(Workload[NpbParams]):
    """Your own builds of the NAS Parallel Benchmarks, with MPI or OpenMP, verified."""

    name = "npb"
    params = NpbParams
    metrics = (ELAPSED, OPERATIONS)

    def tools(self, params: NpbParams) -> Sequence[str]:
        return ["npb"]

    def stand_in(self, params: NpbParams) -> tuple[str, Mapping[str, Any]]:
        return "hpcc", {"ranks": params.ranks, "bind": params.bind}

    def packages(self, params: NpbParams) -> Sequence[str]:
        return ["libgfortran5", *["openmpi-bin"] * (params.parallel == "mpi")]

    def job(self, params: NpbParams, context: JobContext) -> Job:
        rule, allows = RANK_RULES[params.kernel if params.parallel == "mpi" else "ep"]
        most = context.cpus if params.ranks == "all" else params.ranks
        ranks = next(filter(allows, range(min(most, context.cpus), 0, -1)))
        _no_more_than_cpus(most, context)
        if params.ranks not in ("all", ranks):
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
        return Job(Command([program], env), diskless=True)

    def parse(self, output: str, params: NpbParams | None) -> ToolResult:
        fields = dict(re.findall(r"^ *(\w[\w /]{0,30}?) *= *(\S+) *$", output, re.MULTILINE))
        if fields.get("Verification") != "SUCCESSFUL":
            raise ToolError(f"its verification is {fields.get('Verification', 'missing')}")
        try:
            seconds, rate = float(fields["Time in seconds"]), float(fields["Mop/s total"]) * 1e6
        except (KeyError, ValueError):
            raise ToolError("it gave no time or rate") from None
        if not seconds:
            raise ToolError("it ended too soon to be timed", "Use a larger class.")
        return ToolResult([Measurement(ELAPSED, seconds), Measurement(OPERATIONS, rate)])


class HpccParams(Params):
    ranks: Ranks = "all"
    """MPI ranks. "all" is one for each CPU."""
    order: Annotated[Count, Field(ge=64)] = 256
    """The order of HPL's matrix, from which the other tests take their sizes."""
    bind: Binding = "none"
    """What mpirun binds each rank to."""


class Hpcc(Workload[HpccParams]):
    """HPC Challenge, which Debian packages. Its figures are HPL's, and every test must verify."""

    name = "hpcc"
    params = HpccParams
    metrics = (ELAPSED, OPERATIONS)

    def packages(self, params: HpccParams) -> Sequence[str]:
        return ["hpcc", "openmpi-bin"]

    def job(self, params: HpccParams, context: JobContext) -> Job:
        ranks = context.cpus if params.ranks == "all" else params.ranks
        _no_more_than_cpus(ranks, context)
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
        fields = dict(re.findall(r"^(\w+)=(\S+)$", output, re.MULTILINE))
        if fields.get("Success") != "1":
            raise ToolError("its tests did not all verify")
        try:
            seconds, rate = float(fields["HPL_time"]), float(fields["HPL_Tflops"]) * 1e12
        except (KeyError, ValueError):
            raise ToolError("it gave no figures for HPL") from None
        return ToolResult([Measurement(ELAPSED, seconds), Measurement(OPERATIONS, rate)])
