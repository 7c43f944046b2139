"""The operations that create and remove resources, and the tests of whether one exists.

They are data, so that a journal restores a host without the plugin that wrote it.
"""

import contextlib
import functools
import glob
import os
import stat
import subprocess
import threading
import time
from typing import Any, Callable, Dict, List, Optional

from vbench.agent import modules
from vbench.agent.errors import AgentError
from vbench.agent.knobs import table
from vbench.agent.message import Message, Spec
from vbench.agent.system import mounts, processes, selinux


def perform(operation: Spec) -> Any:
    if "module" in operation:
        return modules.call(operation, "op")
    arguments = dict(operation)
    if arguments["op"] in ("run", "spawn"):
        processes.use_cpus()  # a guest that the step starts must not inherit the agent's few
    return OPERATIONS[arguments.pop("op")](**arguments)


def holds(test: Spec) -> bool:
    if "module" in test:
        return bool(modules.call({k: v for k, v in test.items() if k != "provided"}, "test"))
    if test["test"] == "path":
        return os.path.lexists(test["path"])
    if test["test"] == "mount":
        return mounts.is_mounted(test["path"])
    if test["test"] == "listed":
        words = " ".join(processes.check(test["argv"]).split())
        return " {} ".format(test["name"]) in f" {words} "
    if test["test"] == "process":
        return bool(processes.find(test["marker"]))
    if test["test"] == "marked":
        return bool(_blocks().is_marked(test["device"], test["marks"]))
    if test["test"] == "nvme":
        return bool(_v1().nvme_controllers(test["nqn"]))
    return bool(processes.capture(test["argv"])["status"] == 0)


def _v1() -> Any:
    from vbench.agent.undo import v1  # which guests never need

    return v1


def _blocks() -> Any:
    from vbench.agent.system import blocks  # which guests never need

    return blocks


def network_namespace(target: Spec) -> Optional[str]:
    """The namespace in which a target means what it does, if that matters."""
    of_network = "nic" in target or "/net/" in str(target.get("path", ""))
    return own_namespace() if of_network else None


def own_namespace() -> str:
    return os.readlink("/proc/self/ns/net")


def refuse_foreign(namespace: Optional[str]) -> None:
    """Raises an error for another network namespace that is still there, and so owed its undo.

    That is the one that started this agent, or one with a name. vbench's own go with their agent.
    """
    if namespace is None or namespace == own_namespace():
        return
    lasting = set()
    for path in (f"/proc/{os.getppid()}/ns/net", *glob.glob("/run/netns/*")):
        with contextlib.suppress(OSError):
            lasting.add(f"net:[{os.stat(path).st_ino}]")
    if namespace in lasting:
        raise AgentError(
            "it is in another network namespace. Give `vbench restore` that run's --site"
        )


def _put_back(target: Message, value: str, namespace: Optional[str]) -> None:
    if namespace != network_namespace(target):
        refuse_foreign(namespace)
        return  # it went with its namespace
    is_of_v1 = target["kind"] == "smc" and "module" not in target
    kind = _v1().SmcEid() if is_of_v1 else table.kind_of(target)
    try:
        if kind.is_back(target, value):
            return
    except FileNotFoundError:
        return  # gone with its device or module
    kind.write(target, value)
    now = kind.read(target)
    if now != value:
        raise AgentError(f"it reads {now}, and was {value}")


def _unload(name: str) -> None:
    """A module stays if something else has begun to use it, or if it is built in."""
    done = processes.capture(["modprobe", "--remove", name])
    is_loaded = os.path.exists("/sys/module/{}/initstate".format(name.replace("-", "_")))
    if done["status"] and is_loaded and "in use" not in done["stderr"]:
        raise AgentError(done["stderr"].strip() or "modprobe did not unload it")


def _copy_node(path: str, device: str) -> None:
    os.mknod(path, stat.S_IFBLK | 0o600, os.stat(device).st_rdev)
    selinux.label_as_disk(path)


def _mkdir(path: str, mode: int, keep: bool) -> None:
    os.makedirs(path, exist_ok=keep)
    os.chmod(path, mode)


def _write(path: str, text: str) -> None:
    with open(path, "w") as file:
        file.write(text)


def _remove(path: str) -> None:
    if os.path.isdir(path) and not os.path.islink(path):
        points = mounts.below(path)
        if points:
            raise AgentError(points[0] + " is still mounted")
        import shutil  # slow to load

        shutil.rmtree(path)
    elif os.path.lexists(path):
        os.unlink(path)


def _spawn(
    argv: List[str],
    owner: str,
    log: str,
    env: Dict[str, str],
    binds: Dict[str, str],
    ready: Optional[Message],
) -> None:
    """Starts a daemon, with `binds` seen by it alone, and waits until the test `ready` holds."""
    from vbench.agent.system import namespaces

    with open(log, "ab") as output:
        # The shell reaps what the daemon orphans, which a container's process 1 may not.
        daemon = subprocess.Popen(
            ["sh", "-c", '"$@"; exit', "sh", *argv],
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            cwd="/",
            env={**os.environ, **env, processes.OWNER: owner},
            start_new_session=True,
            preexec_fn=functools.partial(namespaces.become_daemon, binds),
        )
    threading.Thread(target=daemon.wait, daemon=True).start()
    deadline = time.monotonic() + 90
    while ready and not holds(ready):
        if daemon.returncode is not None or time.monotonic() > deadline:
            with open(log, errors="replace") as file:
                raise AgentError(f"{argv[0]} did not start: {file.read()[-800:].strip()}")
        time.sleep(0.005)


OPERATIONS: Dict[str, Callable[..., object]] = {
    "run": processes.check,
    "mkdir": _mkdir,
    "write": _write,
    "remove": _remove,
    "symlink": lambda path, target: os.symlink(target, path),
    "rmdir": os.rmdir,
    "mknod": _copy_node,
    "erase": lambda device, marks: _blocks().erase(device, marks),
    "nvme_disconnect": lambda nqn, host_nqn: _v1().nvme_disconnect(nqn, host_nqn),
    "spawn": _spawn,
    "kill": processes.kill,
    "set": _put_back,
    "unload": _unload,
}
