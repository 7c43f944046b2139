"""Samples the stacks of some processes with the host's own perf."""

import collections
import glob
import os
import re
import time
from typing import Dict, Iterable, List, Mapping, Optional, Sequence

from vbench.agent.session import Session
from vbench.agent.system import processes
from vbench.agent.system.files import attribute

# Samples a second. It is no multiple of a timer's rate, which would always catch the same code.
RATE = 199
DECODING_TIMEOUT = 600.0
# Without H and G, the counter stops while a vCPU runs its guest's code. Where there are no hardware
# counters, perf takes a timer instead.
EVENT = "cycles:HG"
# The modes in which perf has no stack to give, by the last of the letters that it prints for each.
GUEST_MODES = {"G": "[guest kernel]", "g": "[guest programs]"}
SAMPLE = re.compile(r"(.*\S)\s+(\d+)(?: +[A-Za-z]*([A-Za-z]))?\s*")
FRAME = re.compile(r"\s+[0-9a-f]+ (.*) \((.*)\)\s*")


def record(
    session: Session, pids: Sequence[int], at: float, seconds: float, folder: str
) -> Dict[str, int]:
    """Counts each stack, as `THREAD (TID);OUTERMOST;...;INNERMOST`."""
    data = os.path.join(folder, "perf.data")
    session.closing.wait(at - time.monotonic())
    tasks = (path for pid in pids for path in glob.glob(f"/proc/{pid}/task/*"))
    names = {os.path.basename(path): attribute(path + "/comm") for path in tasks}
    # No build ids, which perf would store in the home directory.
    options = ["--freq", str(RATE), "-g", "--no-buildid", "--no-buildid-cache", "--output", data]
    target = ["--event", EVENT, "--pid", ",".join(map(str, pids)), "--", "sleep", str(seconds)]
    processes.check(["perf", "record", *options, *target], timeout=seconds + DECODING_TIMEOUT)
    return decode(data, names)


def decode(data: str, names: Mapping[str, str]) -> Dict[str, int]:
    """Counts the stacks in one of perf's files. `names` are the threads', by their ids."""
    # perf drops the samples of guest mode unless it is given a guest's symbols, however few.
    options = "--guestkallsyms /dev/null --fields comm,tid,misc,ip,sym,dso"
    script = f'exec perf script --input "$0" {options} >"$0.txt"'
    processes.check(["sh", "-c", script, data], timeout=DECODING_TIMEOUT)
    with open(data + ".txt", encoding="utf-8", errors="replace") as lines:
        return fold(lines, names)


def fold(lines: Iterable[str], names: Optional[Mapping[str, str]] = None) -> Dict[str, int]:
    """perf prints a line for each sample, an indented one for each frame, and an empty one."""
    counts: Dict[str, int] = collections.Counter()
    thread = mode = ""
    frames: List[str] = []
    for line in lines:
        frame, sample = FRAME.fullmatch(line), SAMPLE.fullmatch(line)
        if frame:
            name = frame.group(1)
            if name == "[unknown]":
                name = "[{}]".format(os.path.basename(frame.group(2)).strip("[]"))
            # Code that QEMU has generated is in a file that is named for the process.
            name = re.sub(r"perf-\d+\.map", "generated code", name).replace(";", ":")
            if frames[-1:] != [name] or not name.startswith("["):
                frames.append(name)
        elif sample:
            name, tid, mode = sample.groups("")
            if mode in GUEST_MODES:  # where perf doesn't know the thread's name
                name = (names or {}).get(tid, name)
            thread = "{} ({})".format(name.strip().replace(";", ":"), tid)
        elif thread:
            frames = [GUEST_MODES[mode]] if mode in GUEST_MODES else frames
            counts[";".join([thread, *reversed(frames)])] += 1
            thread, frames = "", []
    return dict(counts)
