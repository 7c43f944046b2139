"""Whether a resource is still there. For an undo, "can't tell" must not pass for "gone"."""

import os
import re
from typing import Optional, Sequence

from vbench.agent.errors import AgentError
from vbench.agent.message import Message, Spec
from vbench.agent.system import processes
from vbench.agent.undo import operations

NO_SERVER = re.compile(
    r"(failed|unable|could ?n[o']t|can ?n?[o']t) (to )?(re)?connect"
    r"|connection (refused|reset|failed)|not connected",
    re.IGNORECASE,
)
# These say nothing of a resource, even if the test said the same before it was made.
TROUBLE = re.compile(
    r"timed out|permission denied|not permitted|cause is unknown|unknown error|internal error",
    re.IGNORECASE,
)
NOT_FOUND = re.compile(
    r"no such|not found|does ?n[o']t exist|(failed to|can ?n?[o']t|could ?n[o']t) find",
    re.IGNORECASE,
)
# From here on, a status says that the command timed out, didn't start or was killed.
DID_NOT_RUN = 124


class CannotTell(AgentError):
    def __init__(self, cause: str) -> None:
        super().__init__("can't tell whether it is still there: " + cause)


def denial(test: Spec) -> Optional[Message]:
    """How a test's command says no, if it does. It is noted before the resource is made."""
    if "module" in test or test["test"] != "command":
        return None
    done = processes.capture(test["argv"])
    if not done["status"]:
        return None
    said = done["stderr"]
    if not said and ("error" in done["stdout"].lower() or NO_SERVER.search(done["stdout"])):
        said = done["stdout"]
    return {"status": done["status"], "said": said.strip()[:1000]}


def is_there(test: Spec, before: Optional[Message], after_removal: bool = False) -> bool:
    """Raises CannotTell unless the test shows that the resource is there, or that it is gone.

    `before` is the `denial` from before the resource was made, which the oldest journals lack.
    `after_removal` means that it was just seen, and that every step of its undo has succeeded.
    """
    if test.get("provided") and not operations.holds(test["provided"]):
        needed = test["provided"]
        raise CannotTell("{} is missing".format(needed.get("path", "what its test needs")))
    if "module" in test:
        return operations.holds(test)  # its function raises an error when it can't tell
    if test["test"] == "path":
        return _has_path(test["path"])
    if test["test"] == "command":
        now = denial(test)
        if now is None:
            return True
        if _means_gone(now, before, test["argv"]) or (after_removal and _fits_removal(now, before)):
            return False
        cause = now["said"] or "status {}".format(now["status"])
        raise CannotTell("`{}` failed: {}".format(processes.quote(test["argv"]), cause))
    try:
        return operations.holds(test)
    except (AgentError, OSError) as error:
        raise CannotTell(str(error)) from None


def _has_path(path: str) -> bool:
    try:
        os.lstat(path)
    except (FileNotFoundError, NotADirectoryError):
        return False
    except OSError as error:
        raise CannotTell(f"{path}: {error.strerror}") from None
    return True


def _means_gone(now: Message, before: Optional[Message], argv: Sequence[str]) -> bool:
    """Most programs have one status for every failure, so their words decide."""
    if now["status"] < 0 or TROUBLE.search(now["said"]):
        return False
    if before and _gist(now) == _gist(before):
        return True
    if now["status"] >= DID_NOT_RUN or NO_SERVER.search(now["said"]):
        return False
    if now["said"]:
        return _denies_its_subject(now["said"], argv)
    # A silent no. grep's is 1, where it complained with 2 while there was no file to read.
    return before is None or (now["status"] == 1 and before["status"] != 1 and bool(before["said"]))


def _gist(answer: Message) -> str:
    """Without the times and process ids that a complaint may hold, but with its error's number."""
    words = re.sub(r"(?i)((?:err\w*|status|code)\W+\d+)|\d+", _first_group, answer["said"])
    return "{} {}".format(answer["status"], words)


def _first_group(match: "re.Match[str]") -> str:
    return match.group(1) or ""


def _denies_its_subject(said: str, argv: Sequence[str]) -> bool:
    """Whether one line says "not found" of the command's last word, and not of something else."""
    subject = "".join(str(argv[-1]).split()[-1:]).strip("'\"")
    named = re.compile(r"(?<![\w/.-]){}(?![\w/-]|\.\w)".format(re.escape(subject)))
    lines = said.splitlines() if subject else []
    return any(NOT_FOUND.search(line) and named.search(line) for line in lines)


def _fits_removal(now: Message, before: Optional[Message]) -> bool:
    """A no without a complaint, or the silence of a server that was itself the resource."""
    if not 0 < now["status"] < DID_NOT_RUN:
        return False
    was_no_server = before is None or NO_SERVER.search(before["said"])
    return not now["said"] or bool(was_no_server and NO_SERVER.search(now["said"]))
