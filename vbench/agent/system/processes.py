"""Running programs, and finding the ones that vbench started."""

import contextlib
import errno
import os
import re
import resource
import shlex
import signal
import subprocess
import time
import zlib
from typing import Any, Dict, Iterator, List, Optional, Sequence, Tuple

from vbench.agent import errors
from vbench.agent.errors import AgentError
from vbench.agent.message import Message

# Set in the environment of all that the agent starts, so that daemons and forks are found too.
OWNER = "VBENCH_OWNER"
# sshd, PostgreSQL and others write over their environment. This limit, which the kernel has long
# ignored, is inherited too, and stays.
RLIMIT_LOCKS = 10
TIMEOUT = 120.0
# In the environment of a program that the agent waits for, and the start of its note's name.
STEP, STEP_NOTE = "VBENCH_STEP", "step-"
MOST_CPUS = 8192


def _tag(owner: str) -> int:
    return 1 << 62 | zlib.crc32(owner.encode()) << 30 | zlib.crc32(owner[::-1].encode()) >> 2


def mark(owner: str) -> None:
    """Tags this process and all that descends from it."""
    with contextlib.suppress(ValueError, OSError):  # someone has lowered the hard limit
        resource.setrlimit(RLIMIT_LOCKS, (_tag(owner), resource.getrlimit(RLIMIT_LOCKS)[1]))


def use_cpus(cpus: Sequence[int] = ()) -> None:
    """Sets this thread's affinity, which its children inherit: by default, all that it may have.

    The agent's own comes from sshd or a shell, and `isolcpus` or `taskset` may have narrowed it.
    """
    os.sched_setaffinity(0, cpus or range(MOST_CPUS))


class Steps:
    """The programs that are running now. One that is cut short is ended with all its children."""

    def __init__(self) -> None:
        # Each is also noted here, so that the next agent can end those of one that was killed.
        self.directory: Optional[str] = None
        self._running: Dict[str, int] = {}

    def run(self, argv: Sequence[str], stdin: bytes, timeout: float) -> Tuple[int, bytes, bytes]:
        token = os.urandom(8).hex()
        with self._noted(token), self._start(argv, token) as child:
            self._running[token] = child.pid
            try:
                stdout, stderr = child.communicate(stdin, timeout)
            except BaseException:
                self._end(token, child.pid)
                raise
            finally:
                del self._running[token]
        return child.returncode, stdout, stderr

    def _start(self, argv: Sequence[str], token: str) -> "subprocess.Popen[bytes]":
        return subprocess.Popen(
            argv,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            env={**os.environ, STEP: token},
            start_new_session=True,
        )

    def end_all(self) -> None:
        for token, group in list(self._running.items()):
            self._end(token, group)

    def end_abandoned(self, directory: str) -> None:
        for name in os.listdir(directory):
            if name.startswith(STEP_NOTE):
                kill([f"{STEP}={name[len(STEP_NOTE) :]}"], grace=2)
                os.unlink(os.path.join(directory, name))

    def _end(self, token: str, group: int) -> None:
        # A child may have left the group, or cleared its environment.
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(group, signal.SIGKILL)
        kill([f"{STEP}={token}"])

    @contextlib.contextmanager
    def _noted(self, token: str) -> Iterator[None]:
        path = self.directory and os.path.join(self.directory, STEP_NOTE + token)
        if path:
            with contextlib.suppress(OSError):  # a full disk must not stop a restore
                os.close(os.open(path, os.O_CREAT | os.O_WRONLY, 0o600))
        try:
            yield
        finally:
            if path:
                with contextlib.suppress(OSError):
                    os.unlink(path)


steps = Steps()


def capture(argv: Sequence[str], stdin: Optional[str] = None, timeout: float = TIMEOUT) -> Message:
    try:
        status, stdout, stderr = steps.run(_words(argv), (stdin or "").encode(), timeout)
    except FileNotFoundError:
        return {"status": 127, "stdout": "", "stderr": argv[0] + " is not installed"}
    except subprocess.TimeoutExpired:
        raise AgentError(
            f"`{quote(argv)}` did not end within {timeout:g} s", errors.TIMEOUT
        ) from None
    return {
        "status": status,
        "stdout": stdout.decode(errors="replace"),
        "stderr": stderr.decode(errors="replace"),
    }


def _words(argv: Sequence[Any]) -> List[str]:
    """A plugin may have given a number, and its journal can't be mended afterwards."""
    return [str(word) if isinstance(word, (int, float)) else word for word in argv]


def check(
    argv: Sequence[str],
    stdin: Optional[str] = None,
    accept: Sequence[int] = (0,),
    timeout: float = TIMEOUT,
) -> str:
    done = capture(argv, stdin, timeout)
    if done["status"] not in accept:
        cause = (done["stderr"] or done["stdout"]).strip() or "status {}".format(done["status"])
        # A whole script would bury the cause.
        is_script = any("\n" in word for word in _words(argv))
        raise AgentError(cause if is_script else f"`{quote(argv)}` failed: {cause}")
    return str(done["stdout"])


def quote(argv: Sequence[str]) -> str:
    return " ".join(shlex.quote(word) for word in _words(argv))


def find(marker: Sequence[str]) -> List[int]:
    """Live processes whose arguments or environment hold these whole words in a row."""
    needle = ("\0" + "\0".join(marker) + "\0").encode()
    name, _, owner = marker[0].partition("=")
    tag = f" {_tag(owner)} ".encode() if name == OWNER else None
    found = []
    for pid in filter(str.isdigit, os.listdir("/proc")):
        try:
            arguments = _read(pid, "cmdline")  # which zombies and kernel threads lack
            if arguments and (
                needle in arguments
                or (tag and tag in _read(pid, "limits"))
                or needle in _read(pid, "environ")
            ):
                found.append(int(pid))
        except OSError as error:
            # Otherwise it has just ended, or is another user's.
            if error.errno in (errno.EMFILE, errno.ENFILE, errno.ENOMEM):
                raise
    return found


def _read(pid: str, part: str) -> bytes:
    with open(f"/proc/{pid}/{part}", "rb") as file:
        text = file.read()
    return text and b"\0" + text


def kill(marker: Sequence[str], grace: float = 0) -> None:
    """Ends the marked processes, politely for `grace` seconds."""
    started = time.monotonic()
    asked = set()
    while True:
        pids = find(marker)
        waited = time.monotonic() - started
        if not pids:
            return
        if waited > grace + 30:
            raise AgentError(f"process {pids[0]} does not end")
        for pid in pids:
            with contextlib.suppress(ProcessLookupError):
                if waited >= grace:
                    os.kill(pid, signal.SIGKILL)
                elif pid not in asked:
                    os.kill(pid, signal.SIGTERM)
                    asked.add(pid)
        time.sleep(0.02)


def named(pattern: str) -> List[int]:
    found = []
    for pid in filter(str.isdigit, os.listdir("/proc")):
        with contextlib.suppress(OSError), open(f"/proc/{pid}/comm", errors="replace") as file:
            if re.fullmatch(pattern, file.read().strip()):
                found.append(int(pid))
    return found
