"""Hands the agent's system calls to the made-up kernel. Reading needs nothing: files are files."""

import builtins
import errno
import fcntl
import io
import os
import signal
import sys
import time

from . import adapters, kernel
from .files import get, put, refusal

SIOCETHTOOL = 0x8946


def _is_kernels(path):
    return isinstance(path, str) and os.path.realpath(path).startswith(("/sys/", "/proc/"))


def _check_writable(path):
    if not os.path.exists(path):
        raise refusal(errno.ENOENT)
    if not os.access(path, os.W_OK):
        raise refusal(errno.EACCES)


class Attribute(io.StringIO):
    """As with a real buffered file, a refusal shows on closing."""

    def __init__(self, path):
        super().__init__()
        self._path = path

    def close(self):
        if not self.closed:
            text = self.getvalue()
            super().close()
            kernel.store(self._path, text)


def _intercept_files():
    real_open, os_open, write, close = builtins.open, os.open, os.write, os.close
    mkdir, rmdir = os.mkdir, os.rmdir
    attributes = {}

    def open_file(path, mode="r", *more, **options):
        if "r" in mode or not _is_kernels(path):
            return real_open(path, mode, *more, **options)
        _check_writable(path)
        return Attribute(path)

    def open_descriptor(path, flags, *more, **options):
        if not flags & (os.O_WRONLY | os.O_RDWR) or not _is_kernels(path):
            return os_open(path, flags, *more, **options)
        _check_writable(path)
        descriptor = os_open(path, os.O_RDONLY)
        attributes[descriptor] = path
        return descriptor

    def write_descriptor(descriptor, data):
        if descriptor not in attributes:
            return write(descriptor, data)
        kernel.store(attributes[descriptor], bytes(data).decode())
        return len(data)

    def close_descriptor(descriptor):
        attributes.pop(descriptor, None)
        close(descriptor)

    def make_folder(path, *more, **options):
        mkdir(path, *more, **options)
        kernel.made_folder(path)

    def remove_folder(path, **options):
        kernel.removing_folder(path)
        rmdir(path, **options)

    builtins.open, os.open = open_file, open_descriptor
    os.write, os.close = write_descriptor, close_descriptor
    os.mkdir, os.rmdir = make_folder, remove_folder
    # The host's disk is made up too, and waiting for the real one would only slow the tests.
    os.fsync = lambda descriptor: None


def _intercept_clock():
    """A test may set the time that plugins' modules see. The agent's own lease keeps real time."""
    monotonic = time.monotonic

    def now():
        is_plugin = sys._getframe(1).f_globals["__name__"].startswith("vbench_agent_module_")
        is_set = is_plugin and os.path.exists("/fleet/clock")
        return float(get("/fleet/clock")) if is_set else monotonic()

    time.monotonic = now


def intercept(identity):
    _intercept_files()
    _intercept_clock()
    kill, ioctl = os.kill, fcntl.ioctl

    def send_signal(pid, number):
        path = f"/proc/{pid}/stat"
        if not os.path.exists(path):
            return kill(pid, number)
        head, _, rest = get(path).partition(") ")
        state = {signal.SIGSTOP: "T", signal.SIGCONT: "S"}[number]
        return put(path, f"{head}) {state}{rest[1:]}")

    def control(handle, request, *more):
        if request == SIOCETHTOOL:
            return adapters.ethtool_ioctl(*more)
        return ioctl(handle, request, *more)

    names = ("Linux", identity["name"], identity["kernel"], "#1 SMP", identity["architecture"])
    os.kill, fcntl.ioctl = send_signal, control
    os.uname = lambda: os.uname_result(names)
    os.sched_getaffinity = lambda pid: set(identity["cpus"])
    os.sched_setaffinity = lambda pid, cpus: None
