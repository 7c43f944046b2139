"""A run's side of rebooting the machine that it runs on, which only the live image can do.

The run restores its hosts, leaves a handover, and ends. The live system's job service then starts
the kernel again by kexec, and resumes the run. The handover carries the hosts' facts in the next
initrd, so the plan stays that of the untuned boot. After a power cut there is no handover, and it
is an ordinary `vbench resume`.
"""

import os
import pickle
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

from vbench import locations, process
from vbench.model.errors import InputError, VbenchError
from vbench.model.facts import HostFacts, Probe

JOB_SERVICE = "vbench-job.service"


@dataclass(frozen=True)
class Survey:
    """What a run learnt of a host before any reboot, and so all that its plan rests on."""

    facts: HostFacts
    probes: Mapping[tuple[str, str | None], Probe]
    # The devices, links and addresses to wait for.
    present: frozenset[str]


class OwnReboot(VbenchError):
    """The run has stopped so that this machine can boot with other kernel arguments."""

    exit_status = os.EX_TEMPFAIL

    def __init__(self, arguments: tuple[str, ...], surveys: Mapping[str, Survey]) -> None:
        wanted = " ".join(arguments) or "its own kernel arguments"
        super().__init__(f"This machine reboots with {wanted}, and the run then goes on.")
        self.arguments = arguments
        self.surveys = surveys


@dataclass(frozen=True)
class Handover:
    """All that a run needs to go on as if it had not stopped. It is only ever in root's RAM."""

    directory: Path
    arguments: tuple[str, ...]
    surveys: Mapping[str, Survey]
    # How many windows the run had when a person last started or resumed it.
    earlier_windows: int

    @property
    def needs_reboot(self) -> bool:
        return self.arguments != added_arguments()


def obstacle() -> str:
    """Why vbench can't reboot the machine that it runs on. Empty if it can."""
    if not locations.is_live():
        return "vbench itself runs on it"
    if not locations.has_live_volume():
        return "vbench itself runs on it, and has no volume labelled VBENCH to keep its run on"
    return ""


def refuse_what_a_reboot_loses(paths: Iterable[Path]) -> None:
    for path in paths:
        if not path.resolve().is_relative_to(locations.LIVE_DATA):
            message = f"the run reboots this machine, and {path} would then be gone"
            raise InputError(message, f"Keep it in {locations.LIVE_DATA}.")


def added_arguments() -> tuple[str, ...] | None:
    """What the job service has added to this boot's. None if it was the firmware that booted."""
    path = locations.carried("arguments")
    return tuple(path.read_text().splitlines()) if os.path.exists(path) else None


def hand_over(handover: Handover) -> None:
    locations.carried("handover").write_bytes(pickle.dumps(handover))
    # It is running already, unless the run was started by hand.
    process.run(["systemctl", "start", "--no-block", JOB_SERVICE])


def read_handover() -> Handover | None:
    if not os.path.exists(locations.carried("handover")):
        return None
    handover: Handover = pickle.loads(locations.carried("handover").read_bytes())
    return handover


def drop_handover() -> None:
    locations.carried("handover").unlink(missing_ok=True)


def handover_for(directory: Path | None) -> Handover | None:
    handover = read_handover()
    is_its_own = handover and directory and handover.directory == directory.resolve()
    return handover if is_its_own else None
