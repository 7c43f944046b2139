"""Calls that run a workload's commands, on time and without a word to the controller."""

import functools
import math
import os
import re
import signal
import subprocess
import threading
import time
from typing import IO, List, Mapping, Optional, Sequence, Union

from vbench.agent import modules
from vbench.agent.calls import files
from vbench.agent.errors import RESTORING, AgentError, explain
from vbench.agent.message import Message, Spec
from vbench.agent.session import Session
from vbench.agent.system import processes
from vbench.agent.undo import operations

# Where commands find their disks and files, in guests and on hosts alike.
DISKS = "/run/vbench/disks"
WORK = "/run/vbench/work"
OUTPUT_LIMIT = 64 << 20
# The fewest seconds between two readings of a source within a window.
SHORTEST_INTERVAL = 0.01
PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"


class PreparedJob:
    """One workload on one machine. On a host, `image` is the tree that its commands run in.

    There they see nothing else of the host, unless they are `trusted`, which takes a grant.
    """

    def __init__(
        self,
        name: str,
        directory: str,
        image: Optional[str],
        disks: Mapping[str, str],
        cpus: Sequence[int],
        trusted: bool,
    ) -> None:
        self.name = name
        self.directory = directory
        self.marker = [f"{processes.OWNER}={name}"]
        self.server: Optional[Process] = None
        self._cpus = cpus
        self._enter = None
        if image:
            from vbench.agent.system import namespaces, sandbox

            binds = {os.path.join(DISKS, disk): path for disk, path in disks.items()}
            binds[WORK] = directory
            enter = namespaces.enter_image if trusted else sandbox.enter
            self._enter = functools.partial(enter, image, WORK, binds)

    def _in_child(self) -> None:
        signal.set_wakeup_fd(-1)  # or a signal to this copy of the agent would end the agent
        processes.mark(self.name)
        if self._enter:
            self._enter()

    def _capture(self) -> IO[bytes]:
        """A file, since nobody would be draining a pipe."""
        path = os.path.join(self.directory, ".output")
        file = open(path, "x+b")  # noqa: SIM115
        os.unlink(path)
        return file

    def start(self, command: Spec) -> "Process":
        processes.use_cpus(self._cpus)
        output = [self._capture(), self._capture()]
        environment = {"PATH": PATH, "LC_ALL": "C", "HOME": "/tmp", **command["env"]}
        try:
            child = subprocess.Popen(
                command["argv"],
                stdin=subprocess.DEVNULL,
                stdout=output[0],
                stderr=output[1],
                cwd=self.directory,
                env={**environment, processes.OWNER: self.name},
                start_new_session=True,
                preexec_fn=self._in_child,
            )
        except FileNotFoundError:
            raise AgentError(command["argv"][0] + " is not in the image") from None
        return Process(self, child, output)


class Process:
    def __init__(
        self, job: PreparedJob, child: "subprocess.Popen[bytes]", output: List[IO[bytes]]
    ) -> None:
        self.started = time.monotonic()
        self.ended = self.started
        self.child = child
        self._job = job
        self._output = output
        self._timed_out = False

    def wait(self, timeout: float) -> None:
        # Popen.wait polls when it is given a timeout, and a timer doesn't.
        timer = threading.Timer(timeout, self._expire)
        timer.daemon = True
        timer.start()
        self.child.wait()
        self.ended = time.monotonic()
        timer.cancel()

    def _expire(self) -> None:
        self._timed_out = True
        self.child.kill()
        processes.kill(self._job.marker)

    def result(self) -> Message:
        texts = []
        for file in self._output:
            with file:
                if os.fstat(file.fileno()).st_size > OUTPUT_LIMIT:
                    raise AgentError(f"the tool printed more than {OUTPUT_LIMIT >> 20} MiB")
                file.seek(0)
                texts.append(file.read().decode(errors="replace"))
        return {
            "status": self.child.returncode,
            "timed_out": self._timed_out,
            "started": self.started,
            "ended": self.ended,
            "stdout": texts[0],
            "stderr": texts[1],
        }


def prepare(
    session: Session,
    name: str,
    parent: Optional[str],
    image: Optional[str],
    disks: Mapping[str, str],
    cpus: Sequence[int],
    texts: Mapping[str, str],
    trusted: bool = False,
) -> None:
    job = PreparedJob(name, os.path.join(parent or WORK, name), image, disks, cpus, trusted)
    undo: List[Message] = [
        {"op": "kill", "marker": job.marker},
        {"op": "remove", "path": job.directory},
    ]
    with session.changing():
        session.journal.record("the workload " + name, "window", undo)
        os.makedirs(job.directory)
        for file_name, text in texts.items():
            with open(os.path.join(job.directory, file_name), "w", encoding="utf-8") as file:
                file.write(text)
            os.chmod(file.name, 0o755 if text.startswith("#!") else 0o644)
    session.jobs[name] = job


def run(session: Session, name: str, steps: Sequence[Message], quiet_until: float) -> List[Message]:
    """Runs each step at its time. Unless one fails, the answer waits for the window's end."""
    job = session.jobs[name]
    finished = []
    for step in steps:
        session.closing.wait(step["at"] - time.monotonic())
        with session.changing():
            process = job.start(step)
        process.wait(step["timeout"])
        finished.append(process)
        if process.child.returncode != 0:
            break
    else:
        session.closing.wait(quiet_until - time.monotonic())
    return [process.result() for process in finished]


def perform(session: Session, operation: Spec, at: float, quiet_until: float) -> Message:
    """Takes an action's step at its time. Only a failure answers in the window."""
    if session.closing.wait(at - time.monotonic()):
        raise AgentError("the agent is restoring the machine", RESTORING)
    started = time.monotonic()
    outcome = operations.perform(operation)
    ended = time.monotonic()
    session.closing.wait(quiet_until - ended)
    return {"started": started, "ended": ended, "outcome": outcome}


def serve(
    session: Session, name: str, command: Message, port: Optional[int], timeout: float
) -> None:
    """Starts a server, and waits until it listens. Connecting to find out could use it up."""
    with session.changing():
        server = session.jobs[name].server = session.jobs[name].start(command)
    if port is None:
        return
    listening = re.compile(f":{port:04X} [0:]+ 0[A7] ")
    deadline = time.monotonic() + timeout
    while not any(map(listening.search, files.read(session, ["/proc/net/[tu][cd]p*"]).values())):
        if server.child.poll() is not None:
            said = server.result()
            raise AgentError(
                "the server ended: " + (said["stderr"] or said["stdout"])[-300:].strip()
            )
        if time.monotonic() > deadline:
            raise AgentError(f"the server did not listen on port {port} within {timeout:g} s")
        time.sleep(0.05)


def failed(session: Session, name: str) -> bool:
    return bool(session.jobs[name].server.child.poll())


def stop(session: Session, name: str, grace: float) -> Message:
    """Ends a job's server, and returns what it printed."""
    job = session.jobs[name]
    processes.kill(job.marker, grace)
    job.server.wait(5)
    return dict(job.server.result())


def watch(
    session: Session,
    patterns: Sequence[str],
    probes: Mapping[str, Spec],
    times: Sequence[float],
    quiet_until: float,
) -> List[Message]:
    """Reads counters at each of the times: files, and then what commands and plugins give."""
    snapshots = []
    for moment in times:
        session.closing.wait(moment - time.monotonic())
        snapshots.append(_snapshot(session, patterns, probes))
    session.closing.wait(quiet_until - time.monotonic())
    return snapshots


def follow(
    session: Session,
    token: str,
    name: str,
    probe: Spec,
    every: Union[float, Spec],
    start: float,
    until: float,
) -> List[Message]:
    """Reads one source at intervals after `start`, and answers only after `stop_following`.

    `every` is the interval, or a module's call that gives it. That may give None, for never.
    """
    stopped = session.followed.setdefault(token, threading.Event())
    snapshots = []
    try:
        seconds = every if isinstance(every, (int, float)) else modules.call(every, "op")
        interval = max(SHORTEST_INTERVAL, seconds) if seconds else until - start
    except Exception as error:
        snapshots.append({"time": start, "files": {}, "failures": {name: explain(error)}})
        interval = until - start
    moment = start + interval
    while moment < until - SHORTEST_INTERVAL / 2 and not stopped.wait(moment - time.monotonic()):
        if session.closing.is_set():
            break
        snapshots.append(_snapshot(session, (), {name: probe}))
        # A source that is slower than its interval misses turns, and is not read without a rest.
        moment += interval * max(1, math.ceil((time.monotonic() - moment) / interval))
    stopped.wait()
    del session.followed[token]
    return snapshots


def stop_following(session: Session, token: str) -> None:
    session.followed.setdefault(token, threading.Event()).set()


def _snapshot(session: Session, patterns: Sequence[str], probes: Mapping[str, Spec]) -> Message:
    now, texts, failures = time.monotonic(), {}, {}
    # Several monitors may ask for the same files.
    for pattern in dict.fromkeys(patterns):
        try:
            texts.update(files.read(session, [pattern]))
        except AgentError as error:
            failures[pattern] = explain(error)
    # Commands go last, since starting them would make the others late.
    for name in sorted(probes, key=lambda name: "module" not in probes[name]):
        try:
            texts[name] = _read_probe(probes[name])
        except Exception as error:  # one monitor's fault must not cost the others' counters
            failures[name] = explain(error)
    return {"time": now, "files": texts, "failures": failures}


def _read_probe(probe: Spec) -> str:
    if "module" in probe:
        return str(modules.call(probe, "op"))
    return processes.check(probe["argv"], timeout=probe["timeout"])
