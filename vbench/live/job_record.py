"""How far a job has got. It is on the volume, so that it outlasts a power cut."""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from typing import Literal, Self

from vbench import locations
from vbench.live.boot import STATE
from vbench.live.screen import RESULTS
from vbench.results.folder import Folder
from vbench.results.stored import parse

# That of job.toml, and that of a run which a person has started.
OF_JOB, BY_HAND = f"{RESULTS}/job.json", f"{STATE}/by-hand.json"
# vbench's exit statuses after which a command has not had its turn.
REFUSED, STOPPED = 2, 130


@dataclass
class Step:
    """One command of a job."""

    arguments: list[str]
    # Its exit status, once it has ended.
    status: int | None = None
    has_begun: bool = False
    # The directory of the run that it makes or resumes.
    directory: str = ""
    # How often in a row the machine went down while the run's record had this many bytes.
    cuts: int = 0
    size_at_cut: int = 0

    @property
    def is_put_off(self) -> bool:
        return self.status in (REFUSED, STOPPED)


@dataclass
class JobRecord:
    format: Literal[1] = 1
    steps: list[Step] = field(default_factory=list)

    @classmethod
    def load(cls, name: str) -> Self:
        data = Folder(locations.LIVE_DATA)
        return parse(cls, data.read(name), data.path / name) if data.has(name) else cls()

    def save(self, name: str) -> None:
        Folder(locations.LIVE_DATA).write(name, json.dumps(asdict(self), indent=1).encode())

    def follow(self, commands: Sequence[Sequence[str]]) -> None:
        """A command that was edited is new, and so are those after it, which may build on it."""
        kept: list[Step] = []
        for step, arguments in zip(self.steps, commands, strict=False):
            if step.arguments != list(arguments):
                break
            kept.append(step)
        self.steps = [*kept, *(Step(list(arguments)) for arguments in commands[len(kept) :])]

    def unfinished(self) -> list[Step]:
        return [step for step in self.steps if step.status is None]
