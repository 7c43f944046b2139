import contextlib
import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from tests.helpers import wait_until
from vbench.agent.rpc import wire
from vbench.api import Exists, Knob, Op, Resource, VbenchError, directory, owned_by
from vbench.model.errors import RestoreError
from vbench.scenario.site import SiteHost
from vbench.testbed.host import Host
from vbench.testbed.transport import calls, link
from vbench.testbed.transport.route import Route

HOLDER = {"run": "one", "user": "a@b", "pid": 1, "what": "a test", "since": "now"}


def oldest_python():
    candidates = [shutil.which("python3.6"), *Path.home().glob(".pyenv/versions/3.6.*/bin/python")]
    working = (
        c for c in candidates if c and not subprocess.run([c, "-V"], capture_output=True).returncode
    )
    return next(working, None)


@pytest.fixture(params=["current", "3.6"])
def connect(request):
    python = sys.executable if request.param == "current" else oldest_python()
    if not python:
        pytest.skip("Python 3.6 is not installed; vermin has checked the agent against it")
    hosts = []

    def make(holder=HOLDER):
        hosts.append(
            Host("hv", Route([str(python), "-IS", "-c", link.LOADER], True), "token", SiteHost())
        )
        hosts[-1].restored = hosts[-1].reserve(holder)
        return hosts[-1]

    yield make
    for host in hosts:
        host.link.close()


@pytest.fixture
def knob(tmp_path):
    path = tmp_path / "knob"
    path.write_text("always [never]\n")
    return path


def change(host, path, value="always", scope="trial"):
    spec = Knob.file(str(path)).spec
    host.agent.call(calls.settings.apply, name="the knob", scope=scope, knob=spec, value=value)
    assert path.read_text() == value + "\n"


def test_frames_survive_any_cut():
    stream = b"motd\n" + wire.GREETING + wire.encode(0, {"a": 1}, b"x") + wire.encode(7, None)
    decoder = wire.Decoder(greeted=False)
    frames = [frame for byte in stream for frame in decoder.feed(bytes([byte]))]
    assert frames == [(0, {"a": 1}, b"x"), (7, None, b"")]


def test_scopes_are_undone_in_reverse(connect, knob, private_state):
    host = connect()
    change(host, knob, "a", "run")
    change(host, knob, "b")
    change(host, knob, "c")
    host.unwind("trial")
    assert knob.read_text() == "a\n"
    host.release()
    assert knob.read_text() == "never\n"
    assert not list(private_state.glob("journal-*"))


@pytest.mark.parametrize("ending", ["end of input", "SIGTERM", "lease"])
def test_the_agent_restores_by_itself(connect, knob, tmp_path, ending):
    host = connect()
    change(host, knob)
    host.create(directory("hv", str(tmp_path / "made"), "run"))
    os.kill(host.about["pid"], signal.SIGHUP)
    assert host.agent.wait(host.agent.ask_time())
    if ending == "end of input":
        host.link.close()
    elif ending == "SIGTERM":
        os.kill(host.about["pid"], signal.SIGTERM)
    else:
        host.agent.wait(host.agent.lease(0.2))
    wait_until(lambda: host.agent.lost, 10)
    assert knob.read_text() == "never\n"
    assert not (tmp_path / "made").exists()


def kill(host):
    os.kill(host.about["pid"], signal.SIGKILL)
    wait_until(lambda: host.agent.lost, 10)


def test_the_next_run_restores_after_a_killed_agent(connect, knob, tmp_path, private_state):
    host, marker = connect(), owned_by(str(tmp_path))
    change(host, knob)
    spawn = Op.spawn(["sleep", "60"], str(tmp_path), str(tmp_path / "log"))
    host.create(Resource("a daemon", "hv", Exists.process(marker), [spawn], [Op.kill(marker)]))
    assert host.find_processes(marker)
    kill(host)
    with (private_state / "journal-hv.jsonl").open("a") as journal:
        journal.write('\n{"torn')
    second = connect({**HOLDER, "run": "two"})
    assert len(second.restored) == 2
    assert knob.read_text() == "never\n"
    assert not second.find_processes(marker)


def test_after_a_reboot_only_files_are_owed(connect, knob, tmp_path, private_state):
    host = connect()
    change(host, knob)
    host.create(Resource("in memory", "hv", None, [], [Op.write(str(tmp_path / "undone"), "")]))
    host.create(directory("hv", str(tmp_path / "made"), "run"))
    kill(host)
    journal = private_state / "journal-hv.jsonl"
    journal.write_text(journal.read_text().replace(host.about["boot_id"], "an earlier boot"))
    connect({**HOLDER, "run": "two"})
    assert knob.read_text() == "never\n"
    assert not (tmp_path / "made").exists() and not (tmp_path / "undone").exists()


def test_a_second_run_is_told_who_has_the_host(connect):
    first = connect()
    with pytest.raises(VbenchError, match=r"held by a@b \(process 1\), running a test"):
        connect({**HOLDER, "run": "two"})
    first.release()
    assert connect({**HOLDER, "run": "two"}).restored == []


def test_what_exists_already_is_left_alone(connect, tmp_path):
    host = connect()
    with pytest.raises(VbenchError, match="exists already"):
        host.create(directory("hv", str(tmp_path), "run"))
    host.release()
    assert tmp_path.exists()


def test_a_failed_undo_is_loud_and_stays_owed(connect, knob, tmp_path, private_state):
    host, path = connect(), str(tmp_path / "stubborn")
    change(host, knob)
    host.create(Resource("stubborn", "hv", Exists.path(path), [Op.mkdir(path)], [Op.run("false")]))
    with pytest.raises(RestoreError, match="could not undo stubborn"):
        host.release()
    assert knob.read_text() == "never\n"
    assert (private_state / "journal-hv.jsonl").exists()


def test_a_window_starts_on_time_and_a_hung_tool_is_ended(connect, tmp_path):
    host = connect()
    place = {"parent": str(tmp_path), "image": None, "disks": {}, "cpus": []}
    host.agent.call(calls.window.prepare, name=tmp_path.name, texts={"a": "µ"}, **place)
    at = time.monotonic() + 0.3
    steps = [
        {"argv": ["cat", "a"], "env": {}, "at": at, "timeout": 5},
        {"argv": ["sh", "-c", "setsid sleep 60; true"], "env": {}, "at": at, "timeout": 0.3},
    ]
    first, second = host.agent.call(
        calls.window.run, name=tmp_path.name, steps=steps, quiet_until=0
    )
    assert first["stdout"] == "µ"
    assert first["started"] >= at
    assert second["timed_out"]
    wait_until(lambda: not host.find_processes(owned_by(tmp_path.name)), 10)


def test_scratch_disks_hold_data(connect, tmp_path):
    path = tmp_path / "disk"
    with contextlib.closing(connect().link) as connection:
        connection.host.call(calls.files.fill, path=str(path), size=5 << 20)
    assert path.stat().st_blocks * 512 >= path.stat().st_size == 5 << 20
    assert bytes(64) not in path.read_bytes()


def test_a_step_has_its_own_time_limit_on_both_ends(connect, monkeypatch):
    def slow(timeout):
        return Resource("slow", "hv", None, [Op.run("sleep", "1", timeout=timeout)], [])

    host = connect()
    with pytest.raises(VbenchError, match=r"did not end within 0\.2 s"):
        host.create(slow(0.2))
    monkeypatch.setattr("vbench.testbed.host.CALL_TIMEOUT", 0.1)
    host.create(slow(30))
