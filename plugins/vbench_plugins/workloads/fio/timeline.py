"""fio's progress over time, from the logs that it writes beside its report."""

import re
from collections import Counter
from collections.abc import Sequence

from vbench.api import IOPS, Timeline

LOG = "vbench-rate"
RATES = "vbench: IOPS in steps of"
COMPLETIONS = "vbench: completions in steps of"


def printing_logs(argv: Sequence[str], step: float, tick: float) -> list[str]:
    """The command, with the logs of all its jobs printed after its report.

    Each job must have `step` as its `iopsavgtime`. It adds to its log of latencies as a request
    ends, once in each tick at most, so that log's times show when it made progress. A job that
    times nothing has no such log.
    """
    step_ms, tick_ms = round(step * 1000), round(tick * 1000)
    script = (
        f'"$@" && echo "{RATES} {step_ms} ms" && cat {LOG}_iops*.log'
        f' && echo "{COMPLETIONS} {tick_ms} ms" && cat {LOG}_lat*.log 2>/dev/null | cut -d, -f1'
    )
    logging = [f"--write_iops_log={LOG}", f"--write_lat_log={LOG}", f"--log_avg_msec={tick_ms}"]
    return ["sh", "-c", script, "sh", argv[0], *logging, *argv[1:]]


def parse(output: str) -> Timeline | None:
    """A job logs nothing for a step in which it did no I/O."""
    heading = re.search(rf"^{RATES} (\d+) ms$", output, re.MULTILINE)
    if not heading:
        return None
    step, logs = int(heading[1]), output[heading.end() :]
    rates: Counter[int] = Counter()
    for at, rate in re.findall(r"^(\d{1,9}), (\d+), ", logs, re.MULTILINE):
        rates[round(int(at) / step)] += int(rate)
    points = [(n * step / 1000, float(rates[n])) for n in range(1, max(rates, default=0) + 1)]
    if not points:
        return None
    tick = re.search(rf"^{COMPLETIONS} (\d+) ms$", logs, re.MULTILINE)
    marks = sorted({int(at) / 1000 for at in re.findall(r"^\d{1,9}$", logs, re.MULTILINE)})
    return Timeline(IOPS, points, tuple(marks), int(tick[1]) / 1000 if tick else 0.0)
