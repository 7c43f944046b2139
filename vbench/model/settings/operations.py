"""The steps that make and remove a resource, and the tests of whether it is there."""

from collections.abc import Mapping, Sequence
from typing import Any

Operation = Mapping[str, Any]
"""One step for an agent, as `Op` or `AgentModule.call` builds it."""
Test = Mapping[str, Any]
STEP_TIMEOUT = 120.0


class Op:
    """Builds the operations that create and remove a resource."""

    @staticmethod
    def run(
        *argv: str,
        stdin: str | None = None,
        accept: Sequence[int] = (0,),
        timeout: float = STEP_TIMEOUT,
    ) -> Operation:
        """Runs a program. The step fails unless its exit status is one of `accept`."""
        terms = {"stdin": stdin, "accept": list(accept), "timeout": timeout}
        return {"op": "run", "argv": list(argv), **terms}

    @staticmethod
    def mkdir(path: str, mode: int = 0o755, exist_ok: bool = False) -> Operation:
        """Makes a directory."""
        return {"op": "mkdir", "path": path, "mode": mode, "keep": exist_ok}

    @staticmethod
    def write(path: str, text: str) -> Operation:
        """Writes the text to a file."""
        return {"op": "write", "path": path, "text": text}

    @staticmethod
    def symlink(path: str, target: str) -> Operation:
        """Makes a symbolic link at `path` that leads to `target`."""
        return {"op": "symlink", "path": path, "target": target}

    @staticmethod
    def remove(path: str) -> Operation:
        """Removes a file, or a directory with all that is in it."""
        return {"op": "remove", "path": path}

    @staticmethod
    def rmdir(path: str) -> Operation:
        """For configfs and the like, whose directories go without their files being removed."""
        return {"op": "rmdir", "path": path}

    @staticmethod
    def spawn(
        argv: Sequence[str],
        owner: str,
        log: str,
        ready: Test | None = None,
        env: Mapping[str, str] | None = None,
        binds: Mapping[str, str] | None = None,
    ) -> Operation:
        """Starts a daemon that `owned_by(owner)` finds. It alone sees `binds`, target: source."""
        setup = {"env": dict(env or {}), "binds": dict(binds or {}), "ready": ready}
        return {"op": "spawn", "argv": list(argv), "owner": owner, "log": log, **setup}

    @staticmethod
    def kill(marker: Sequence[str], grace: float = 0) -> Operation:
        """Ends the processes that have this marker. They get `grace` seconds after SIGTERM."""
        return {"op": "kill", "marker": list(marker), "grace": grace}


class Exists:
    """Builds the test of whether a resource is there."""

    @staticmethod
    def path(path: str) -> Test:
        """A file, a directory or a link is at this path."""
        return {"test": "path", "path": path}

    @staticmethod
    def mount(path: str) -> Test:
        """Something is mounted at this path."""
        return {"test": "mount", "path": path}

    @staticmethod
    def process(marker: Sequence[str]) -> Test:
        """A process with these words in a row among its arguments or its environment."""
        return {"test": "process", "marker": list(marker)}

    @staticmethod
    def listed(name: str, *argv: str) -> Test:
        """A command lists the name, as a whole word. While it fails, the undo stays owed."""
        return {"test": "listed", "name": name, "argv": list(argv)}

    @staticmethod
    def succeeds(*argv: str, provided: Test | None = None) -> Test:
        """A command that succeeds while the resource is there.

        The resource counts as gone if the command fails as it did before the resource was made, or
        says that there is no such thing as its last argument. After any other failure, or while
        the test `provided` doesn't hold, nobody can tell, and the undo stays owed. If the program
        words all its failures alike, use `listed`.
        """
        test: dict[str, Any] = {"test": "command", "argv": list(argv)}
        if provided:
            test["provided"] = provided
        return test


def owned_by(owner: str) -> list[str]:
    """The marker of a process that `Op.spawn` started, and of its children."""
    return [f"VBENCH_OWNER={owner}"]
