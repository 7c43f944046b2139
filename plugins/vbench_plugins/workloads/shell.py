"""A command for a tool that has a duration, and no warm-up of its own."""

from collections.abc import Sequence

from vbench.api import Command

TWICE = """tool=$1 warmup=$2 measure=$3
shift 3
"$tool" "$warmup" "$@" >warmup.txt || { status=$?; cat warmup.txt; exit $status; }
exec "$tool" "$measure" "$@"
"""


def warmed_up(argv: Sequence[str], option: str, warmup: int, measure: int) -> Command:
    """Runs the tool twice with no gap between, in which its machine could go idle."""
    tool, *rest = argv
    if not warmup:
        return Command([tool, f"{option}={measure}", *rest])
    durations = [f"{option}={warmup}", f"{option}={measure}"]
    return Command(["sh", "-c", TWICE, "sh", tool, *durations, *rest])
