"""An undo is never lost: not to another's failure, to a test that can't tell, or to a stray child."""

# ruff: noqa: F811
import json
import shutil
import threading
from contextlib import suppress

import pytest

from tests.helpers import wait_until
from tests.unit.agent.test_calls import HOLDER, change, connect, kill, knob  # noqa: F401
from vbench.agent.system.files import boot_id
from vbench.agent.undo.journal import Journal
from vbench.api import Exists, Op, Resource, VbenchError
from vbench.model.errors import RestoreError

NEXT = {**HOLDER, "run": "two"}


def first_format(tmp_path, *entries):
    """A journal as the first release wrote it, from each entry's undo and test."""
    common = {"format": 1, "boot": boot_id(), "scope": "trial", "durable": False}
    lines = [
        json.dumps({**common, "id": n, "name": f"thing {n}", "undo": undo, "exists": exists})
        for n, (undo, exists) in enumerate(entries, 1)
    ]
    path = tmp_path / "journal.jsonl"
    path.write_text("".join("\n" + line for line in lines))
    return path


@pytest.mark.parametrize("has_test", [False, True])
@pytest.mark.parametrize(
    "step", [Op.run("true", None), Op.run("true", "a\0b"), {"op": "unheard of"}, {"op": "remove"}]
)
def test_a_malformed_step_stops_no_other_undo(connect, knob, tmp_path, step, has_test):
    host, path = connect(), str(tmp_path / "made")
    change(host, knob)
    exists = Exists.path(path) if has_test else None
    host.create(Resource("odd", "hv", exists, [Op.mkdir(path)], [step]))
    with pytest.raises(RestoreError, match=r"could not undo odd: \w+Error"):
        host.release()
    assert knob.read_text() == "never\n"


def test_a_number_in_an_old_journal_s_command_still_restores(tmp_path):
    made = tmp_path / "made"
    made.touch()
    path = first_format(tmp_path, ([Op.remove(str(made))], None), ([Op.run("true", 4)], None))
    assert Journal(str(path)).unwind() == []
    assert not made.exists() and not path.exists()


@pytest.mark.parametrize("line", [b"[1]", b'{"format": 1, "name": "\xff"}'])
def test_a_damaged_line_is_named_and_the_rest_restored(tmp_path, line):
    made = tmp_path / "made"
    made.touch()
    path = first_format(tmp_path, ([Op.remove(str(made))], None))
    path.write_bytes(path.read_bytes() + b"\n" + line)
    assert Journal(str(path)).unwind() == ["could not undo line 3: it is damaged"]
    assert not made.exists() and path.exists()


@pytest.mark.skipif(not shutil.which("virsh"), reason="virsh is not installed")
def test_virsh_tells_a_missing_domain_from_a_missing_daemon(tmp_path):
    def domain(uri):
        virsh = ("virsh", "--connect", uri)
        return [Op.run(*virsh, "destroy", "x")], Exists.succeeds(*virsh, "domid", "x")

    unreachable = f"qemu+unix:///system?socket={tmp_path}/none"
    path = first_format(tmp_path, domain("test:///default"), domain(unreachable))
    (failure,) = Journal(str(path)).unwind()
    assert "thing 2: can't tell whether it is still there" in failure
    assert "failed to connect to the hypervisor" in failure
    assert Journal(str(path)).names() == ["thing 2"]


@pytest.mark.parametrize(
    "trouble", ["exit 3", "echo out of order >&2; exit 1", "no-such-program", "kill -9 $$"]
)
def test_an_undo_stays_owed_while_its_test_cannot_tell(connect, tmp_path, trouble):
    host, made, down = connect(), tmp_path / "made", tmp_path / "down"
    test = Exists.succeeds("sh", "-c", f"if [ -e {down} ]; then {trouble}; exit; fi; [ -e {made} ]")
    host.create(Resource("it", "hv", test, [Op.mkdir(str(made))], [Op.remove(str(made))]))
    down.touch()
    with pytest.raises(RestoreError, match="can't tell whether it is still there"):
        host.release()
    down.unlink()
    assert connect(NEXT).restored == ["it"]
    assert not made.exists()


def test_a_test_that_fails_as_it_did_at_first_means_gone(connect, tmp_path):
    host, made = connect(), tmp_path / "made"
    script = f"[ -e {made} ] || {{ echo $$: could not connect >&2; exit 7; }}"
    test = Exists.succeeds("sh", "-c", script)
    host.create(Resource("a server", "hv", test, [Op.mkdir(str(made))], [Op.run("false")]))
    made.rmdir()
    host.release()
    assert connect(NEXT).restored == []


def test_nobody_can_tell_while_what_the_test_needs_is_missing(connect, tmp_path):
    host, folder = connect(), tmp_path / "cluster"
    folder.mkdir()
    vm = str(folder / "1.conf")
    test = Exists.succeeds("grep", "-q", "ours", vm, provided=Exists.path(str(folder)))
    host.create(Resource("a VM", "hv", test, [Op.write(vm, "ours")], [Op.remove(vm)]))
    folder.rename(tmp_path / "away")
    with pytest.raises(RestoreError, match="cluster is missing"):
        host.release()
    (tmp_path / "away").rename(folder)
    assert connect(NEXT).restored == ["a VM"]
    assert not list(folder.iterdir())


def test_a_path_that_cannot_be_looked_up_is_not_gone(tmp_path):
    (tmp_path / "loop").symlink_to("loop")
    made = str(tmp_path / "loop/made")
    path = first_format(tmp_path, ([Op.remove(made)], Exists.path(made)))
    (failure,) = Journal(str(path)).unwind()
    assert "can't tell" in failure and path.exists()


def slow_resource(tmp_path, launcher, timeout):
    """Its step leaves the making to a child, whose arguments hold the path."""
    made = str(tmp_path / "made")
    script = f"""{launcher} sh -c 'sleep 30; mkdir "$0"' {made} >/dev/null 2>&1 & wait"""
    step = Op.run("sh", "-c", script, timeout=timeout)
    return Resource("slow", "hv", Exists.path(made), [step], [Op.remove(made)]), [made]


@pytest.mark.parametrize("launcher", ["", "setsid", "env -i"])
def test_the_children_of_a_step_that_timed_out_are_ended(connect, tmp_path, launcher):
    host, (resource, child) = connect(), slow_resource(tmp_path, launcher, 1)
    with pytest.raises(VbenchError, match="did not end within 1 s"):
        host.create(resource)
    wait_until(lambda: not host.find_processes(child), 2)


def test_the_steps_of_a_killed_agent_are_ended_before_their_undo(connect, tmp_path):
    host, (resource, child) = connect(), slow_resource(tmp_path, "", 60)

    def create():
        with suppress(VbenchError):
            host.create(resource)

    threading.Thread(target=create).start()
    wait_until(lambda: host.find_processes(child), 10)
    kill(host)
    assert not connect(NEXT).find_processes(child)
