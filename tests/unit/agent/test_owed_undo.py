"""An undo stays in the journal until it is shown to be done, and no longer."""

# ruff: noqa: F811
import json
import os
import shutil
import subprocess
import sys
import threading

import pytest

from tests.helpers import wait_until, write
from tests.unit.agent.test_calls import change, connect, knob  # noqa: F401
from tests.unit.agent.test_undo import NEXT, first_format
from vbench.agent.knobs import pci
from vbench.agent.undo.journal import Journal
from vbench.api import Exists, Knob, Op, Resource, kernel_module
from vbench.model.errors import RestoreError
from vbench.testbed.transport import calls

# It says what the file `says` holds, if there is one.
TOOL = """#!/bin/sh
here=$(dirname "$0")
if [ -e "$here/says" ]; then . "$here/says"; exit 1; fi
[ -e "$here/$2" ] || { echo "error: no such thing as '$2' (error 2)" >&2; exit 1; }
"""
TROUBLES = [
    "echo 'error: An error occurred, but the cause is unknown' >&2",
    "echo \"error: failed to get domain 'thing'\" >&2",
    "echo \"failed to get vol 'thing'\" >&2; echo \"Storage pool not found: 'fast'\" >&2",
    "echo 'Unknown command show' >&2",
    "echo '/etc/tool.conf: No such file or directory' >&2",
    "echo 'No such file: /run/thing.sock' >&2",
    "echo \"error: no such thing as 'thing': Permission denied\" >&2",
    "echo 'Error: the server is down'",
]


@pytest.fixture
def thing(tmp_path):
    """Its undo and its test."""
    write(tmp_path, TOOL, "tool").chmod(0o755)
    test = Exists.succeeds(str(tmp_path / "tool"), "show", "thing")
    return [Op.remove(str(tmp_path / "thing"))], test


def journalled(tmp_path, version, undo, exists):
    """Only the first version doesn't note how the test says no."""
    if version == 1:
        return str(first_format(tmp_path, (undo, exists)))
    path = str(tmp_path / "journal.jsonl")
    Journal(path).record("thing 1", "trial", undo, exists)
    return path


@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.parametrize("trouble", TROUBLES)
def test_only_a_resource_s_own_not_found_means_gone(tmp_path, thing, version, trouble):
    path = journalled(tmp_path, version, *thing)
    (tmp_path / "thing").touch()
    write(tmp_path, trouble, "says")
    (failure,) = Journal(path).unwind()
    assert "can't tell whether it is still there" in failure
    (tmp_path / "says").unlink()
    assert Journal(path).unwind() == []
    assert not (tmp_path / "thing").exists() and not os.path.exists(path)


@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.parametrize(
    "denial",
    ['Device "thing" does not exist.', "Error: No such object: thing", "thing: not found"],
)
def test_a_not_found_in_other_words_than_at_first_means_gone(tmp_path, thing, version, denial):
    path = journalled(tmp_path, version, [Op.run("false")], thing[1])
    write(tmp_path, f"echo '{denial}' >&2", "says")
    assert Journal(path).unwind() == []


@pytest.mark.parametrize(
    ("first", "then"),
    [("error: 404", "error: 503"), ("the cause is unknown", "the cause is unknown"), ("no", "")],
)
def test_a_likeness_to_the_first_answer_is_not_enough(tmp_path, thing, first, then):
    write(tmp_path, f"printf '{first}' >&2", "says")
    path = journalled(tmp_path, 2, *thing)
    write(tmp_path, f"printf '{then}' >&2", "says")
    assert len(Journal(path).unwind()) == 1


@pytest.mark.parametrize("version", [1, 2])
def test_a_test_that_breaks_during_the_undo_does_not_show_it_done(tmp_path, thing, version):
    path = journalled(tmp_path, version, [Op.write(str(tmp_path / "says"), TROUBLES[0])], thing[1])
    (tmp_path / "thing").touch()
    (failure,) = Journal(path).unwind()
    assert "the cause is unknown" in failure


@pytest.mark.parametrize("version", [1, 2])
def test_a_server_that_its_undo_has_ended_is_gone(tmp_path, thing, version):
    says = write(tmp_path, "echo 'cannot connect: no socket' >&2", "says")
    end = Op.write(str(says), "echo 'cannot connect: connection refused' >&2")
    path = journalled(tmp_path, version, [end], thing[1])
    says.unlink()
    (tmp_path / "thing").touch()
    assert Journal(path).unwind() == []


@pytest.fixture
def program(tmp_path, monkeypatch):
    """Puts a shell script ahead of the real program."""
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    return lambda name, text: write(tmp_path, f"#!/bin/sh\n{text}\n", name).chmod(0o755)


@pytest.mark.parametrize("version", [1, 2])
def test_virsh_s_failed_to_get_is_no_answer_even_if_it_said_so_at_first(tmp_path, program, version):
    """virsh drops the cause of a failed look-up, so its words are those for a missing domain."""
    lookup = """case "$*" in *domid*) echo "error: failed to get domain 'x'" >&2; exit 1; esac\n"""
    program("virsh", lookup + "echo 'error: Failed to list domains' >&2; exit 1")
    path = journalled(tmp_path, version, [Op.run("false")], Exists.succeeds("virsh", "domid", "x"))
    (failure,) = Journal(path).unwind()
    assert "can't tell" in failure and "Failed to list domains" in failure
    program("virsh", lookup + "echo x-ray")
    assert Journal(path).unwind() == []


@pytest.mark.skipif(not shutil.which("virsh"), reason="virsh is not installed")
@pytest.mark.parametrize(
    ("question", "outcome"),
    [
        ("domid test", "`false` failed"),
        ("domid 6695eb01-f6a4-8304-79aa-97f2502e193f", "`false` failed"),
        ("domid tes", None),
        ("vol-path --pool default-pool x", None),
        ("vol-path --pool lost x", "can't tell"),
    ],
)
def test_older_journals_of_domains_and_volumes_with_the_real_virsh(tmp_path, question, outcome):
    test = Exists.succeeds("virsh", "--quiet", "--connect", "test:///default", *question.split())
    failures = Journal(journalled(tmp_path, 1, [Op.run("false")], test)).unwind()
    assert outcome in failures[0] if outcome else failures == []


@pytest.mark.skipif(os.path.exists("/etc/pve"), reason="this is a Proxmox node")
def test_a_first_journal_s_vm_is_owed_while_the_cluster_s_files_are_away(tmp_path):
    test = Exists.succeeds("grep", "-qxF", "name: ours", "/etc/pve/qemu-server/100.conf")
    (failure,) = Journal(journalled(tmp_path, 1, [Op.run("false")], test)).unwind()
    assert "/etc/pve/qemu-server is missing" in failure


def test_a_value_that_was_changed_twice_ends_as_it_began(connect, tmp_path):
    value, refused = write(tmp_path, "original", "value"), write(tmp_path, "", "refused")
    setter = f'[ "$0" != "$(cat {refused})" ] && printf %s "$0" >{value}'
    spec = Knob.command(["cat", str(value)], write=["sh", "-c", setter, "{}"]).spec
    host = connect()
    for text in ("first", "second"):
        host.agent.call(calls.settings.apply, name="it", scope="trial", knob=spec, value=text)
    refused.write_text("first")
    with pytest.raises(RestoreError):
        host.release()
    refused.write_text("")
    connect(NEXT)
    assert value.read_text() == "original"


def test_a_refused_value_does_not_keep_back_those_that_changed_with_it(connect, knob, tmp_path):
    host, other = connect(), write(tmp_path, "1\n", "other")
    spec = Knob.file(str(knob)).also_changing(Knob.file(str(other))).spec
    host.agent.call(calls.settings.apply, name="it", scope="trial", knob=spec, value="always")
    other.write_text("2\n")
    knob.unlink()
    knob.mkdir()
    with pytest.raises(RestoreError, match="Is a directory"):
        host.release()
    assert other.read_text() == "1\n"


def test_an_undo_that_overtakes_its_change_stays_owed(connect, tmp_path):
    host, made, begun, go = connect(), tmp_path / "made", tmp_path / "begun", tmp_path / "go"
    step = Op.run("sh", "-c", f">{begun}; until [ -e {go} ]; do sleep 0.02; done; >{made}")
    resource = Resource("slow", "hv", Exists.path(str(made)), [step], [Op.remove(str(made))])
    making = threading.Thread(target=host.create, args=(resource,))
    making.start()
    wait_until(begun.exists, 10)
    try:
        with pytest.raises(RestoreError, match="still being changed"):
            host.unwind("trial")
    finally:
        go.touch()
        making.join()
    host.release()
    assert not made.exists()


@pytest.mark.parametrize(
    ("said", "is_owed"), [("Module kvm is in use.", False), ("Operation not permitted", True)]
)
def test_a_module_stays_loaded_only_if_it_is_in_use(tmp_path, program, monkeypatch, said, is_owed):
    program("modprobe", f"echo 'modprobe: FATAL: {said}' >&2; exit 1")
    monkeypatch.setattr("os.path.exists", lambda path: path == "/sys/module/kvm/initstate")
    journal = Journal()
    journal.record("kvm", "trial", kernel_module("hv", "kvm").remove)
    assert bool(journal.unwind()) == is_owed


def test_a_device_is_not_back_while_it_is_still_promised_to_vfio(tmp_path, monkeypatch):
    monkeypatch.setattr(pci, "BUS", f"{tmp_path}/")
    device = tmp_path / "devices/0000:01:00.0"
    device.mkdir(parents=True)
    (device / "driver").symlink_to("../../drivers/igb")
    (device / "driver_override").write_text("vfio-pci\n")
    target = {"kind": "pci", "address": device.name, "override": "", "links": []}
    journal = Journal()
    step = {"op": "set", "target": target, "value": "igb", "namespace": None}
    journal.record("the NIC", "trial", [step])
    assert journal.unwind() == []
    assert (device / "driver_override").read_text() == "\n"


@pytest.mark.parametrize(("old", "new"), [('"scope":', '"scope"?'), ('{"format"', "rubbish")])
def test_a_whole_entry_that_is_damaged_does_not_pass_for_a_torn_one(tmp_path, thing, old, new):
    journalled(tmp_path, 2, *thing)
    path = tmp_path / "journal.jsonl"
    whole = path.read_text()
    path.write_text(whole.replace(old, new))
    assert Journal(str(path)).unwind() == ["could not undo line 2: it is damaged"]
    for length in range(len(whole)):
        path.write_text(whole[:length])
        assert Journal(str(path)).names() == []


def in_namespaces(kind, script, *arguments):
    """What it prints, as JSON."""
    head = "import json, os, sys\nfrom vbench.agent.undo.journal import Journal\n"
    argv = ["unshare", kind, sys.executable, "-c", head + script, *map(str, arguments)]
    return json.loads(subprocess.check_output(argv))


as_root = pytest.mark.skipif(os.geteuid() != 0, reason="namespaces need root")
MOUNTS = """
os.chdir(sys.argv[1])
def owed(journal): return len(journal.unwind())
def path(name): return {"test": "path", "path": os.path.abspath(name)}
def remove(name): return [{"op": "remove", "path": os.path.abspath(name)}]
"""


@as_root
def test_a_file_is_owed_while_its_disk_is_not_mounted(tmp_path):
    script = """
from vbench.agent.system import mounts
mounts.IN_MEMORY = ()  # so that a tmpfs stands for a disk
os.system("mkdir disk away; mount -t tmpfs none disk; touch disk/big; mount --bind disk away")
journal = Journal()
journal.record("big", "run", remove("disk/big"), path("disk/big"), durable=True)
os.system("umount disk")
first = owed(journal)
os.system("mount --bind away disk")
print(json.dumps([first, owed(journal), os.listdir("disk")]))
"""
    assert in_namespaces("--mount", MOUNTS + script, tmp_path) == [1, 0, []]


@as_root
def test_a_bind_mount_is_seen_and_never_emptied(tmp_path):
    script = """
os.system("mkdir -p ours/point theirs; touch theirs/data; mount --bind theirs ours/point")
journal = Journal()
journal.record("ours", "run", remove("ours"), path("ours"))
mount = {"test": "mount", "path": os.path.abspath("ours/point")}
journal.record("the mount", "run", [{"op": "run", "argv": ["false"]}], mount)
print(json.dumps([owed(journal), os.listdir("theirs")]))
"""
    assert in_namespaces("--mount", MOUNTS + script, tmp_path) == [2, ["data"]]


@as_root
def test_an_agent_in_a_namespace_of_its_own_leaves_the_machine_s_undo_owed(connect, tmp_path):
    (tmp_path / "net").mkdir()
    host, value = connect(), write(tmp_path, "never\n", "net/value")
    change(host, value)
    bridge = str(tmp_path / "net/bridge")
    host.create(Resource("a bridge", "hv", Exists.path(bridge), [], [Op.remove(bridge)]))
    host.abandon()
    host.link.close()
    journal = f"{os.environ['VBENCH_STATE_DIR']}/journal-hv.jsonl"
    failures = in_namespaces("--net", "print(json.dumps(Journal(sys.argv[1]).unwind()))", journal)
    assert ["another network namespace" in failure for failure in failures] == [True, True]
    connect(NEXT)
    assert value.read_text() == "never\n"
