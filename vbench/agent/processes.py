"""Running programs, and finding the ones that vbench started."""

import contextlib
import os
import re
import resource
import shlex
import signal
import subprocess
import time
import zlib
from typing import List, Optional, Sequence

from .wire import AgentError, Message

# Set in the environment of all that the agent starts, so that daemons and forks are found too.
OWNER = "VBENCH_OWNER"
# sshd, PostgreSQL and others write over their environment. This limit, which the kernel has long
# ignored, is inherited too, and stays.
RLIMIT_LOCKS = 10
TIMEOUT = 120.0


def _tag(owner: str) -> int:
    return 1 << 62 | zlib.crc32(owner.encode()) << 30 | zlib.crc32(owner[::-1].encode()) >> 2


def mark(owner: str) -> None:
    """Tags this process and all that descends from it."""
    with contextlib.suppress(ValueError, OSError):  # someone has lowered the hard limit
        resource.setrlimit(RLIMIT_LOCKS, (_tag(owner), resource.getrlimit(RLIMIT_LOCKS)[1]))


def capture(argv: Sequence[str], stdin: Optional[str] = None, timeout: float = TIMEOUT) -> Message:
    try:
        done = subprocess.run(
            argv,
            input=(stdin or "").encode(),
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            timeout=timeout,
        )
    except FileNotFoundError:
        return {"status": 127, "stdout": "", "stderr": argv[0] + " is not installed"}
    except subprocess.TimeoutExpired:
        raise AgentError(f"`{quote(argv)}` did not end within {timeout:g} s") from None
    return {
        "status": done.returncode,
        "stdout": done.stdout.decode(errors="replace"),
        "stderr": done.stderr.decode(errors="replace"),
    }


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
        is_script = any("\n" in word for word in argv)
        raise AgentError(cause if is_script else f"`{quote(argv)}` failed: {cause}")
    return str(done["stdout"])


def quote(argv: Sequence[str]) -> str:
    return " ".join(shlex.quote(word) for word in argv)


def find(marker: Sequence[str]) -> List[int]:
    """Live processes whose arguments or environment hold these whole words in a row."""
    needle = ("\0" + "\0".join(marker) + "\0").encode()
    name, _, owner = marker[0].partition("=")
    tag = f" {_tag(owner)} ".encode() if name == OWNER else None
    found = []
    for pid in filter(str.isdigit, os.listdir("/proc")):
        with contextlib.suppress(OSError):
            arguments = _read(pid, "cmdline")  # which zombies and kernel threads lack
            if arguments and (
                needle in arguments
                or (tag and tag in _read(pid, "limits"))
                or needle in _read(pid, "environ")
            ):
                found.append(int(pid))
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


def guests() -> List[str]:
    """The running virtual machines that aren't vbench's."""
    names = []
    for pid in named(r"qemu-system.*|qemu-kvm|kvm|firecracker|cloud-hypervis.*|VBoxHeadless"):
        with contextlib.suppress(OSError), open(f"/proc/{pid}/cmdline", errors="replace") as file:
            arguments = file.read()
            name = re.search(r"\0-name\0(?:guest=)?([^,\0]+)", arguments)
            # Kernel threads and zombies have no arguments.
            if arguments and "\0none,accel=" not in arguments:  # libvirt's probe
                names.append(name.group(1) if name else f"process {pid}")
    return [name for name in names if not re.fullmatch(r"vbench-.+-[0-9a-f]{6}", name)]
