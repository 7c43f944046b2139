"""Turns fio's terse output, versions 2 to 5, into what its JSON would have held."""

import re
from typing import Any

from vbench.api import ToolError, ToolRun
from vbench_plugins.workloads.fio import settings

Job = dict[str, Any]
LINE = re.compile(r"^[ \t]*(?:[345];fio-|2;[^;\n]*;\d+;\d+;).*", re.MULTILINE)
# Within a direction's fields.
KIB, BANDWIDTH, IOPS, RUNTIME, CLAT_MEAN, LAT_MEAN, SHARE, SAMPLED = 0, 1, 2, 3, 10, 34, 38, 39
LAT_MAX = 33
PERCENTILES = slice(12, 32)
# The CPU's use, and the distributions of depths and latencies.
CLOSING_FIELDS = 34
DEPTHS, FIRST_DEPTH = ("1", "2", "4", "8", "16", "32", "64"), 5
LACKING = (
    "fio's terse output has no flush times, and doesn't say which latency its percentiles are of,"
    " so those are left out."
)


def jobs(text: str) -> list[Job]:
    return [_job(line.strip()) for line in LINE.findall(text)]


def _job(line: str) -> Job:
    version, *fields = line.split(";")
    if version != "2":
        del fields[0]
    width = 47 if version == "5" else 41
    directions = ["read", "write"] if version == "3" else ["read", "write", "trim"]
    blocks, position = [], 3
    while (ranks := fields[position : position + width][PERCENTILES]) and all(
        "%=" in rank for rank in ranks
    ):
        blocks.append(fields[position : position + width])
        position += width
    # unified_rw_reporting puts one for all directions in their place, or after them.
    layouts = {1: ["mixed"], len(directions): directions}
    layouts[len(directions) + 1] = [*directions, "mixed"]
    if len(blocks) not in layouts or len(fields) < position + CLOSING_FIELDS:
        message = f"a line doesn't have the fields of fio's terse version {version}: {line:.60}"
        raise ToolError(message, "Is it cut short, or has a job a semicolon in its name?")
    job: Job = {"jobname": fields[0], "groupid": int(fields[1]), "error": int(fields[2])}
    for direction, block in zip(layouts[len(blocks)], blocks, strict=True):
        if int(block[KIB]):
            job[direction] = {
                "io_bytes": 1024 * int(block[KIB]),
                "bw_bytes": 1024 * int(block[BANDWIDTH]),
                "iops": int(block[IOPS]),
                "runtime": int(block[RUNTIME]),
                "clat_ns": {"mean": 1000 * float(block[CLAT_MEAN])},
                "lat_ns": {
                    "mean": 1000 * float(block[LAT_MEAN]),
                    "max": 1000 * int(block[LAT_MAX]),
                },
                "share": float(block[SHARE].rstrip("%")) / 100,
                "sampled": 1024 * float(block[SAMPLED]),
            }
    shares = (float(share.rstrip("%")) for share in fields[position + FIRST_DEPTH :])
    job["iodepth_level"] = dict(zip(DEPTHS, shares, strict=False))
    return job


def runs(text: str) -> list[ToolRun]:
    """Nothing marks where a report ends. But each line has its share of its group's bandwidth."""
    reports: list[list[tuple[str, Job]]] = []
    # Of the group so far: for each direction, its bytes, its longest time and its latest job.
    group: dict[str, tuple[int, int, Job]] = {}
    number = 0
    for line in LINE.findall(text):
        job = _job(line.strip())
        sides = _sides(job)
        shared = [group[direction] for direction in sides if direction in group]
        is_same_group = job["groupid"] == number
        if not reports or job["groupid"] < number or (is_same_group and _is_whole(shared)):
            reports.append([])
        if not reports[-1] or not is_same_group:
            group, number = {}, job["groupid"]
        reports[-1].append((line, job))
        for direction, side in sides.items():
            moved, longest, _ = group.get(direction, (0, 0, side))
            group[direction] = moved + side["io_bytes"], max(longest, side["runtime"]), side
    return [
        ToolRun("\n".join(line for line, _ in report), _settings(report), "bare")
        for report in _without_interim(reports)
    ]


def _sides(job: Job) -> dict[str, Job]:
    return {name: side for name, side in job.items() if isinstance(side, dict) and "iops" in side}


def _settings(report: list[tuple[str, Job]]) -> dict[str, str]:
    shown = settings.of_jobs([("job", j["jobname"]), *settings.observed(j)] for _, j in report)
    return shown | {"jobs": str(len(report))}


def _names(report: list[tuple[str, Job]]) -> str:
    return "+".join(dict.fromkeys(job["jobname"] for _, job in report))


def _is_whole(directions: list[tuple[int, int, Job]]) -> bool:
    """Whether the jobs so far make up all of their group's bandwidth."""
    for moved, longest, last in directions:
        if last["share"] and last["sampled"] and longest:
            if last["share"] >= 1:
                return True
            so_far = 1000 * moved / longest / (last["sampled"] / last["share"])
            return bool(abs(so_far - 1) < min(0.02, last["share"] / 2))
    if directions:
        message = "its terse lines don't show whether they are jobs of one run or several runs"
        raise ToolError(message, "Give each run a file of its own, with --group_reporting.")
    return False


def _without_interim(reports: list[list[tuple[str, Job]]]) -> list[list[tuple[str, Job]]]:
    """With --status-interval both time and bytes grow, and repeated runs keep one of them."""
    kept: list[list[tuple[str, Job]]] = []
    before, is_growing = (0, 0), False
    for report in reports:
        sides = [side for _, job in report for side in _sides(job).values()]
        now = sum(side["runtime"] for side in sides), sum(side["io_bytes"] for side in sides)
        # The final report can follow the last interim one at once.
        least = (0, 0) if is_growing else (900, 1)
        is_growing = bool(kept) and _names(kept[-1]) == _names(report)
        is_growing &= now[0] - before[0] >= least[0] and now[1] - before[1] >= least[1]
        if is_growing:
            kept.pop()
        kept.append(report)
        before = now
    return kept
