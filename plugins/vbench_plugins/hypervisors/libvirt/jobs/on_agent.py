"""Takes snapshots and backups of a domain, and moves its balloon, by way of the host's virsh.

Two virsh processes connect before the window: one takes commands, and one prints the domain's
events. So no time of an action is that of a program's start, and only a balloon is polled.
"""

import contextlib
import json
import os
import re
import shlex
import subprocess
import threading
import time
from typing import Dict, Iterator, List, Mapping, Optional, Sequence, Tuple

from vbench.agent.api import AgentError, Message, run

CONNECT_TIMEOUT = 60.0
# QEMU tells of a balloon only once a second, which is too seldom to time it by.
BALLOON_STEP = 0.05
# A balloon that has not moved for this long has got all that the guest will give.
BALLOON_PATIENCE = 10.0
SIZE_STEP = 0.25
JOB_COMPLETED = "3"
Line = Tuple[float, str]


class Overdue(AgentError):
    pass


class Virsh:
    """A running virsh, and each line that it has printed, with the time at which that came."""

    def __init__(self, argv: Sequence[str], env: Mapping[str, str]) -> None:
        self.lines: List[Line] = []
        self._has_ended = False
        self._news = threading.Condition()
        self._process = subprocess.Popen(
            argv,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            env={**os.environ, **env},
            start_new_session=True,
        )
        threading.Thread(target=self._listen, daemon=True).start()

    def _listen(self) -> None:
        with self._process:
            for line in self._process.stdout or ():
                with self._news:
                    self.lines.append((time.monotonic(), line.decode(errors="replace").strip()))
                    self._news.notify_all()
            with self._news:
                self._has_ended = True
                self._news.notify_all()

    def send(self, text: str) -> None:
        assert self._process.stdin
        try:
            self._process.stdin.write(text.encode())
            self._process.stdin.flush()
        except (OSError, ValueError):
            raise self._ended() from None

    def _ended(self) -> AgentError:
        return AgentError("virsh has ended: " + " ".join(line for _, line in self.lines[-2:]))

    def find(self, pattern: str, start: int, deadline: float) -> int:
        """Waits for a line that matches, from the number `start` on. Returns its number."""
        number = start
        with self._news:
            while True:
                if number < len(self.lines):
                    if re.search(pattern, self.lines[number][1]):
                        return number
                    number += 1
                elif self._has_ended:
                    raise self._ended()
                elif not self._news.wait(deadline - time.monotonic()):
                    raise Overdue("libvirt has not answered in time")


class DomainControl:
    def __init__(self, virsh: Sequence[str], uuid: str, env: Mapping[str, str]) -> None:
        self._uuid = uuid
        self._abort = ["env", *map("=".join, env.items()), *virsh, "domjobabort", uuid]
        self._shell = Virsh(virsh, env)
        self.events = Virsh([*virsh, "event", "--domain", uuid, "--all", "--loop"], env)
        self.deadline = time.monotonic() + CONNECT_TIMEOUT
        # Only an event shows that the second virsh is listening.
        while not any("metadata-change" in line for _, line in self.events.lines):
            self.command("desc", "--live", "--new-desc", "A guest of vbench")
            time.sleep(0.2)

    def command(self, verb: str, *arguments: str) -> str:
        shell, first = self._shell, len(self._shell.lines)
        words = " ".join(map(shlex.quote, [verb, self._uuid, *arguments]))
        # `pwd` ends the line, which `echo` doesn't. virsh may also repeat what it is given.
        shell.send(words + "\necho answered; pwd\n")
        last = shell.find("answered/", first, self.deadline)
        said = "\n".join(line for _, line in shell.lines[first:last])
        errors = re.findall(r"(?:^|# )error: (.*)", said, re.MULTILINE)
        if errors:
            raise AgentError(": ".join(errors))
        return said

    def ask_qemu(self, command: str, **arguments: object) -> Message:
        question = json.dumps({"execute": command, "arguments": arguments})
        said = self.command("qemu-monitor-command", question)
        answer: Message = json.loads(re.findall(r'{"(?:return|error|id)".*', said)[-1])
        return answer

    @contextlib.contextmanager
    def within(self, path: str, size: int) -> Iterator[None]:
        """Aborts the domain's job if that file grows too large, as a live snapshot's may."""
        ended, is_full = threading.Event(), threading.Event()

        def watch() -> None:
            while not ended.wait(SIZE_STEP):
                with contextlib.suppress(OSError, AgentError):
                    if os.path.getsize(path) > size:
                        is_full.set()
                        run(*self._abort)

        threading.Thread(target=watch, daemon=True).start()
        try:
            yield
        except AgentError:
            if not is_full.is_set():
                raise
            raise AgentError(
                f"its memory's file passed {size >> 20} MiB, as the guest changes its memory faster"
                " than that is saved. Set `live = false`"
            ) from None
        finally:
            ended.set()

    def event(self, pattern: str, start: int) -> Line:
        number = self.events.find(f"{pattern}|: Stopped ", start, self.deadline)
        if not re.search(pattern, self.events.lines[number][1]):
            raise AgentError("it has stopped")
        return self.events.lines[number]


_domains: Dict[str, DomainControl] = {}


def connect(key: str, virsh: Sequence[str], uuid: str, env: Mapping[str, str]) -> None:
    _domains[key] = DomainControl(virsh, uuid, env)


def forget(key: str) -> None:
    _domains.pop(key, None)


def _begin(key: str, limit: float) -> Tuple[DomainControl, float, int]:
    """Also the time, and the number of the next event."""
    domain, now = _domains[key], time.monotonic()
    domain.deadline = now + limit
    return domain, now, len(domain.events.lines)


def _too_late(what: str, limit: float) -> AgentError:
    return AgentError(
        f"{what} had not ended when the window did, after {limit:g} s. Measure for longer"
    )


def snapshot(
    key: str,
    options: Sequence[str],
    memory_room: int,
    disks: Sequence[str],
    files: Sequence[str],
    remove_after: Optional[float],
    limit: float,
) -> Message:
    """With any `memory_room`, the first of the `files` takes the guest's memory."""
    domain, began, first = _begin(key, limit)
    found: Message = {}
    try:
        with domain.within(files[0], memory_room) if memory_room else contextlib.ExitStack():
            domain.command("snapshot-create", *options)
        found["seconds"] = time.monotonic() - began
        if memory_room:
            paused = domain.event("'lifecycle'.*: Suspended", first)[0]
            resumed = domain.event("'lifecycle'.*: Resumed", first)[0]
            found.update(paused_at=paused - began, pause=resumed - paused)
    except Overdue:
        raise _too_late("the snapshot", limit) from None
    if remove_after is not None:
        try:
            time.sleep(max(0, min(remove_after, domain.deadline - time.monotonic())))
            found["removal"] = _remove_snapshot(domain, disks, files)
        except Overdue:
            raise _too_late("the snapshot's removal", limit) from None
    return found


def _remove_snapshot(domain: DomainControl, disks: Sequence[str], files: Sequence[str]) -> float:
    """Merges each overlay into its disk, as `snapshot-delete` does in the libvirts that can."""
    began, first = time.monotonic(), len(domain.events.lines)
    for disk in disks:
        domain.command("blockcommit", disk, "--active", "--shallow")
    for disk in disks:
        _, line = domain.event(f"'block-job-2'.* for {disk} ", first)
        if not line.endswith("ready"):
            raise AgentError(f"libvirt could not merge the snapshot of {disk}: {line}")
        domain.command("blockjob", disk, "--pivot")
    for path in files:
        os.unlink(path)
    return time.monotonic() - began


def backup(key: str, options: Sequence[str], rates: Mapping[str, int], limit: float) -> Message:
    domain, began, first = _begin(key, limit)
    try:
        domain.command("backup-begin", *options)
        unlimited = _limit_backup(domain, rates)
        ended = domain.event("'job-completed'", first)[0]
    except Overdue:
        raise _too_late("the backup", limit) from None
    domain.deadline += CONNECT_TIMEOUT
    said = domain.command("domjobinfo", "--completed", "--rawstats")
    figures = dict(re.findall(r"(\w+): *(.*)", said))
    if figures.get("type") != JOB_COMPLETED:
        raise AgentError(figures.get("errmsg") or "libvirt says that the job failed")
    copied = int(figures.get("disk_processed", 0))
    return {"seconds": ended - began, "bytes": copied, "unlimited": unlimited}


def _limit_backup(domain: DomainControl, rates: Mapping[str, int]) -> List[str]:
    """Returns the disks whose jobs had ended already.

    libvirt begins a backup without a limit. In some versions, such as 11.3, its own call for
    setting one then waits until the backup is over. So QEMU is told directly.
    """
    if not rates:
        return []
    jobs = [job["device"] for job in domain.ask_qemu("query-block-jobs").get("return", ())]
    unlimited = []
    for disk, rate in rates.items():
        job = next((name for name in jobs if name.startswith(f"backup-{disk}-")), "")
        if "error" in domain.ask_qemu("block-job-set-speed", device=job, speed=rate):
            unlimited.append(disk)
    return unlimited


def balloon(key: str, kibibytes: int, timeout: float) -> float:
    domain, began, _ = _begin(key, timeout)
    size, moved = None, began
    try:
        domain.command("setmem", f"{kibibytes}KiB", "--live")
        while time.monotonic() - moved < BALLOON_PATIENCE:
            actual = re.search(r"actual (\d+)", domain.command("dommemstat"))
            if not actual:
                raise AgentError("libvirt doesn't tell the size of its balloon")
            if int(actual.group(1)) == kibibytes:
                return time.monotonic() - began
            if int(actual.group(1)) != size:
                size, moved = int(actual.group(1)), time.monotonic()
            time.sleep(BALLOON_STEP)
    except Overdue:
        if size is None or time.monotonic() - moved < BALLOON_PATIENCE / 5:
            raise _too_late("the balloon's move", timeout) from None
    raise AgentError(
        f"its memory stays at {(size or 0) >> 10} MiB. It has no more to spare, or no driver for"
        " its balloon"
    )
