"""Knobs that are files, commands and daemons."""

import glob
import os
import re
import signal
import time
from typing import List, Optional

from vbench.agent.errors import MISSING, AgentError
from vbench.agent.knobs import side_effects
from vbench.agent.knobs.kind import Kind, Target
from vbench.agent.message import Message
from vbench.agent.system import processes
from vbench.agent.system.files import plain_value, read_text


def file_target(path: str) -> Message:
    return {"kind": "file", "path": path, "word": None}


class FileKnob(Kind):
    """Files under /sys and /proc."""

    def targets(self, knob: Message, value: Optional[str]) -> List[Target]:
        paths = sorted({path for pattern in knob["paths"] for path in glob.glob(pattern)})
        if not paths:
            raise AgentError("there is no " + knob["paths"][0], MISSING)
        wanted = None if value is None else " ".join(value.split())
        manner = {"word": knob.get("word"), "whole": knob.get("whole", False)}
        return [(path, {**file_target(path), **manner}, wanted) for path in paths]

    def read(self, target: Message) -> str:
        text = read_text(target["path"])
        if target["word"]:
            return "present" if target["word"] in text.split() else "absent"
        return text if target.get("whole") else plain_value(text)

    def write(self, target: Message, value: str) -> None:
        descriptor = os.open(target["path"], os.O_WRONLY | os.O_TRUNC)
        try:
            os.write(descriptor, (value + "\n").encode())
        finally:
            os.close(descriptor)

    def affected(self, target: Message) -> List[Message]:
        before, after = side_effects.of_file(target.get("path", ""))
        return [*map(file_target, before), target, *map(file_target, after)]


class CommandKnob(Kind):
    """A value that one program prints and another sets."""

    def targets(self, knob: Message, value: Optional[str]) -> List[Target]:
        return [(" or ".join(knob.get("files", ())) or processes.quote(knob["read"]), knob, value)]

    def read(self, target: Message) -> str:
        match = re.search(target["pattern"], processes.check(target["read"]), re.MULTILINE)
        if not match:
            command = processes.quote(target["read"])
            raise AgentError("`{}` prints nothing like {}".format(command, target["pattern"]))
        return match.group(match.lastindex or 0).strip()

    def write(self, target: Message, value: str) -> None:
        argv = [word.replace("{}", value) for word in target["write"]]
        processes.check(argv, accept=target["accept"])


class DaemonKnob(Kind):
    """Whether the processes of a name are `running` or `paused`. There may be none."""

    def targets(self, knob: Message, value: Optional[str]) -> List[Target]:
        return [
            (f"process {pid}", {"kind": "daemon", "pid": pid, "born": _status(pid)[19]}, value)
            for pid in processes.named(re.escape(knob["name"]))
            if _status(pid)[0] != "Z"
        ]

    def read(self, target: Message) -> str:
        status = _status(target["pid"])
        if status[19] != target["born"]:
            raise FileNotFoundError("the process has ended, and another has its number")
        return "paused" if status[0] == "T" else "running"

    def write(self, target: Message, value: str) -> None:
        os.kill(target["pid"], signal.SIGSTOP if value == "paused" else signal.SIGCONT)
        deadline = time.monotonic() + 10
        while self.read(target) != value and time.monotonic() < deadline:
            time.sleep(0.01)


def _status(pid: int) -> List[str]:
    """The fields of /proc/PID/stat from the state on."""
    return read_text(f"/proc/{pid}/stat").rpartition(")")[2].split()
