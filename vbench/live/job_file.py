"""job.toml, which says what the live system does unattended."""

import contextlib
import io
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import typer

from vbench.model.errors import InputError, InputErrors, choose_from, under
from vbench.model.params import Params, validate
from vbench.scenario.edits import Document
from vbench.scenario.source import Source

JOB = "job.toml"
EXAMPLE = 'Write it like commands = [["run", "proxmox-qd1"]].'
# These wait for a person.
ATTENDED = ("lab", "live", "shell")


class JobFile(Params):
    format: Literal[1] = 1
    commands: Any
    then: Literal["wait", "poweroff"] = "wait"


@dataclass(frozen=True)
class JobCommand:
    """vbench's arguments, and the values that they give to its options."""

    arguments: tuple[str, ...]
    options: Mapping[str, Any]

    @property
    def begins_a_run(self) -> bool:
        return "detach" in self.options and "out" in self.options


@dataclass(frozen=True)
class UnattendedJob:
    commands: Sequence[JobCommand]
    then: str = "wait"


def read_job(data: Path, root: Any) -> UnattendedJob | None:
    """None if the folder has no job. `root` is the context of vbench's command line."""
    if not (data / JOB).exists():
        for near in (path for path in data.iterdir() if path.name.lower() in (JOB, f"{JOB}.txt")):
            raise InputError(f"{near} is not read as a job", f"Name it {JOB}.")
        return None
    source = Source.read(data / JOB)
    try:
        file = validate(JobFile, source.data)
        with under("commands"):
            return UnattendedJob(_commands(file.commands, root), file.then)
    except InputError as error:
        raise Document(source, source.data).locate(error) from None


def _commands(given: object, root: Any) -> list[JobCommand]:
    if not given or not isinstance(given, list) or not all(isinstance(c, list) for c in given):
        raise InputError("it must be a list of commands, each a list of words", EXAMPLE)
    commands, problems = [], []
    for number, words in enumerate(given):
        try:
            commands.append(parse_command(words, root))
        except InputError as error:
            problems.append(error.under(number))
    if problems:
        raise InputErrors(problems)
    return commands


def parse_command(words: Sequence[object], root: Any) -> JobCommand:
    """Refuses now what would otherwise fail after the hours of the commands before it."""
    for word in words:
        if isinstance(word, bool) or not isinstance(word, str | int) or "\0" in str(word):
            raise InputError(f"{word!r:.40} can't be an argument", "Put plain text in quotes.")
    arguments = [str(word) for word in words]
    if arguments[:1] == ["vbench"]:
        del arguments[0]
    name, known = "".join(arguments[:1]), set(root.command.list_commands(root)) - set(ATTENDED)
    if name not in known:
        hint = f"Give each word its own quotes. {EXAMPLE}"
        raise InputError(
            f"a job has no command `{name}`", hint if " " in name else choose_from(name, known)
        )
    try:
        with contextlib.redirect_stdout(io.StringIO()):
            parsed = root.command.get_command(root, name).make_context(name, arguments[1:], root)
    except typer.Exit:  # for --help
        return JobCommand(tuple(arguments), {})
    except Exception as error:
        # Typer's releases have their errors of usage from different libraries.
        if not hasattr(error, "format_message"):
            raise
        raise InputError(error.format_message(), f"See `vbench {name} --help`.") from None
    if parsed.params.get("detach"):
        raise InputError("a job waits for each of its commands", "Leave --detach out.")
    return JobCommand(tuple(arguments), parsed.params)
