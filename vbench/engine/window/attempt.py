"""One machine's task in one window, and what its commands printed."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from vbench.model.spec.window import Command, Task, WorkloadSpec

# Between a separate warm-up run and the measurement, for the tool to start and stop.
HANDOVER = 1.5


@dataclass(frozen=True)
class Output:
    """One command's end. The times are on the controller's clock."""

    status: int
    timed_out: bool
    started: float
    ended: float
    stdout: str
    stderr: str

    @property
    def cause(self) -> str:
        """The lines that best say why it failed."""
        for text in (self.stderr, self.stdout):
            lines = [line.strip() for line in text.splitlines() if line.strip()]
            telling = [line for line in lines if "err" in line.lower() and text is self.stdout]
            if lines:
                return f"{'; '.join(list(dict.fromkeys(telling or lines))[:3]):.300}"
        return "it printed nothing"


@dataclass
class Attempt:
    """One task in one window."""

    workload: WorkloadSpec
    task: Task
    job: str
    outputs: Sequence[Output] = ()
    # Why there is no output: the machine is gone, or the tool could not be started.
    error: str = ""
    server_said: str = ""
    # When its measurement was to begin, which is when the monitors' counters are first read.
    due: float = 0.0
    # How long its machine may keep a process waiting and still be healthy.
    slack: float = 1.0
    # The same for all the tasks of a workload, since they may share a server.
    secret: str = ""

    def order(self, command: Command) -> dict[str, Any]:
        return {"argv": command.argv, "env": {**command.env, "VBENCH_SECRET": self.secret}}

    @property
    def commands(self) -> list[Command]:
        job = self.task.job
        return [job.warmup, job.measure] if job.warmup else [job.measure]

    @property
    def own_warmup(self) -> float:
        """How long the measuring command warms up by itself."""
        return 0 if self.task.job.warmup else self.workload.warmup

    @property
    def lead(self) -> float:
        """How long before the measured interval its first command starts."""
        job = self.task.job
        return self.workload.warmup + (HANDOVER if job.warmup else 0) + job.head_start
