"""Turns fio's normal output into what its JSON would have held."""

import re
from typing import Any

from vbench.api import ToolError, ToolRun
from vbench_plugins.workloads.fio import settings

HEADER = re.compile(r"(.{1,300}?): \(g=\d+\): (rw=.*)")
JOB = re.compile(r"(.{1,300}?): \(groupid=(\d+), jobs=\d+\): err= ?(\d+)(?:.*?pid=(\d+))?")
STARTING = re.compile(r"Starting (\d+) (?:process|thread)")
NUMBER = r" *(\d{1,20}(?:\.\d+)?)"
SIDE = re.compile(r"(read|write|trim|mixed) ?: (?:IOPS|io)=")
FLUSHES = "fsync/fdatasync"
MEAN = re.compile(rf"(c?lat|sync) \(([num])sec\):.* avg={NUMBER}(?:,|$)")
LONGEST = re.compile(rf" max={NUMBER}([kM]?) *,")
TABLE = re.compile(r"(c?lat|sync) percentiles \(([num])sec\)")
RANK = re.compile(rf"(?<![\d.]){NUMBER}th=\[{NUMBER}\]")
ISSUED = re.compile(r"issued rwts?: total=(\d+),(\d+),(\d+)(?:,(\d+))?")
RATE = re.compile(rf"[=(]{NUMBER}([kKMGTP]?)(i?)(B|bit)/s")
NANOSECONDS = {"n": 1, "u": 1e3, "m": 1e6}
ROUNDED = "fio's normal output rounds the bandwidth to three or four digits. Its JSON doesn't."


def runs(text: str) -> list[ToolRun]:
    """With --status-interval, the last report of each run."""
    found: list[tuple[list[tuple[str, str]], list[str]]] = []
    options: list[tuple[str, str]] = []
    is_new, is_closed, first_pid = True, False, None
    for line in text.split("\n"):
        if header := HEADER.match(line.strip()):
            if not is_new:
                options, is_new = [], True
            options += [("job", header[1]), *re.findall(r"(\w+)=(?:\(R\) )?([^,-]*)", header[2])]
        elif is_new and (starting := STARTING.match(line.strip())):
            options.append(("jobs", starting[1]))
        elif (job := JOB.match(line.strip())) and (is_new or is_closed):
            if not is_new and job[4] and job[4] == first_pid:
                found.pop()
            found.append((options or [("job", job[1])], []))
            is_new, is_closed, first_pid = False, False, job[4]
        is_closed |= line.strip().startswith("Run status group")
        if found and not is_new:
            found[-1][1].append(line)
    if found and is_new:
        raise ToolError("the last run in it has no report")
    return [ToolRun("\n".join(lines), settings.of_jobs([own]), "normal") for own, lines in found]


def jobs(text: str) -> list[dict[str, Any]]:
    found: list[dict[str, Any]] = []
    side: dict[str, Any] = {}
    table: dict[str, float] = {}
    scale = 1.0
    for line in map(str.strip, text.split("\n")):
        if job := JOB.match(line):
            found.append({"jobname": job[1], "groupid": int(job[2]), "error": int(job[3])})
        elif not found:
            continue
        elif direction := SIDE.match(line):
            side = found[-1][direction[1]] = _rates(line)
        elif line.startswith(FLUSHES):
            side = found[-1]["sync"] = {"lat_ns": {"mean": 0}, "total_ios": 1}
        elif mean := MEAN.match(line):
            _latency(side, mean[1])["mean"] = float(mean[3]) * NANOSECONDS[mean[2]]
            if longest := LONGEST.search(line):
                scale = NANOSECONDS[mean[2]] * 1000 ** " kM".index(longest[2] or " ")
                _latency(side, mean[1])["max"] = float(longest[1]) * scale
        elif "percentiles" in line:
            table = {}
            if title := TABLE.match(line):
                _latency(side, title[1])["percentile"], scale = table, NANOSECONDS[title[2]]
        elif line.startswith("|"):
            table |= {rank: float(value) * scale for rank, value in RANK.findall(line)}
        elif issued := ISSUED.match(line):
            _count(found[-1], [int(count) for count in issued.groups("0")])
    if (
        found
        and "Run status group" not in text
        and all(j["jobname"] != "All clients" for j in found)
    ):
        raise ToolError("fio's report is cut short: it has no `Run status group` line")
    return found


def _latency(side: dict[str, Any], kind: str) -> dict[str, Any]:
    stats: dict[str, Any] = side.setdefault("lat_ns" if kind == "sync" else f"{kind}_ns", {})
    return stats


def _rates(line: str) -> dict[str, Any]:
    iops = re.search(rf"(?i:iops)={NUMBER}([kMG]?) *,", line)
    runtime = re.search(r"[/= ](\d{1,15})msec", line)
    rates = RATE.findall(line)
    if not iops or not runtime or not rates:
        raise ToolError(f"this line of fio's can't be read: {line:.200}")
    # fio 3 gives it in both kinds of unit, and one of them has the finer last digit.
    number, prefix, binary, unit = max(rates, key=lambda rate: int(rate[0].replace(".", "")))
    base = 1024 if binary or "IOPS" not in line else 1000
    rate = float(number) * base ** " KMGTP".index(prefix.upper() or " ")
    return {
        "iops": float(iops[1]) * 1000 ** " kMG".index(iops[2] or " "),
        "bw_bytes": rate / 8 if unit == "bit" else rate,
        "runtime": int(runtime[1]),
        "io_bytes": 1,
        "lat_ns": {"mean": 0},
        "clat_ns": {"mean": 0},
    }


def _count(job: dict[str, Any], counts: list[int]) -> None:
    """The count of requests gives the IOPS to every digit, where it is of the same interval."""
    for direction, count in zip(("read", "write", "trim"), counts, strict=False):
        if (side := job.get(direction)) and side["runtime"]:
            exact = 1000 * count / side["runtime"]
            if abs(exact - side["iops"]) <= max(1, 0.01 * side["iops"]):
                side["iops"] = exact
    if "sync" in job:
        # Some versions count no fdatasync here.
        job["sync"]["total_ios"] = counts[3] or counts[1] or 1
