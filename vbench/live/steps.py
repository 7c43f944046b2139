"""Chooses the arguments that begin one command of a job, or go on with it."""

import shutil
from pathlib import Path

from vbench.live.job_file import JobCommand
from vbench.live.job_record import Step
from vbench.model.errors import InputError, VbenchError
from vbench.results.directory import (
    INFO,
    RECORD_FILES,
    TRIALS,
    RunDirectory,
    check_destination,
    default_destination,
)

# A command that takes the machine down so often, with no window in between, is given up.
MOST_CUTS = 3


def count_cut(step: Step) -> None:
    """The machine went down while this command ran."""
    trials = Path(step.directory, TRIALS)
    size = trials.stat().st_size if step.directory and trials.exists() else 0
    step.cuts = step.cuts + 1 if size == step.size_at_cut else 1
    step.size_at_cut = size
    if step.cuts > MOST_CUTS:
        raise VbenchError(
            f"the machine went down {step.cuts} times before this command could measure anything",
            "It may not boot with one variant's kernel arguments. Leave that out with --only.",
        )


def commands_for(step: Step, command: JobCommand) -> list[list[str]]:
    """Also notes in `step` where its run is."""
    arguments = list(command.arguments)
    if arguments[0] == "resume":
        step.directory = str(command.options.get("directory", ""))
    if not command.begins_a_run:
        return [arguments]
    if step.directory and Path(step.directory, INFO).exists():
        resume = ["resume", step.directory]
        # It may have been cut between its last window and its reports.
        is_done = RunDirectory(Path(step.directory)).read_info().status == "done"
        return [["report", step.directory], resume] if is_done else [resume]
    if step.directory:
        _clear(Path(step.directory))
    if out := command.options["out"]:
        check_destination(Path(out))  # so that an older run there is never taken for this one
        step.directory = str(out)
        return [arguments]
    subject = command.options.get("scenario") or command.options["source"]
    name = Path(subject).name.removesuffix(".toml").removesuffix(".tar.gz")
    step.directory = str(default_destination(name))
    return [[arguments[0], "--out", step.directory, *arguments[1:]]]


def _clear(folder: Path) -> None:
    """Removes the start of a run that was cut before it had recorded anything."""
    if not folder.exists():
        return
    if (folder / TRIALS).exists() and (folder / TRIALS).stat().st_size:
        raise InputError(f"{folder} has windows, but has lost its {INFO}", "Move it away.")
    check_destination(folder, [*RECORD_FILES, *(path.name for path in folder.glob(".*.new"))])
    shutil.rmtree(folder)
