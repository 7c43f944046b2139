"""The exported policy's service loses no original value. The lab runs it with libvirt."""

import subprocess
import sys
from types import SimpleNamespace

import pytest

from tests.helpers import write
from vbench.api import ExportContext, Knob, Value
from vbench_plugins.exporters.libvirt.policy import service

PINS = {"vcpu:0": "1", "emulator": "2"}
LEVEL = {"name": "few", "from_guests": 0, "groups": {"all": [PINS]}, "host": "level-1.py"}
POLICY = {"names": {"all": "*"}, "levels": [LEVEL]}
UNPINNED = {"vcpu:0": "0-3", "emulator": "0-3"}


@pytest.fixture
def host(tmp_path, monkeypatch):
    """One guest, and a virsh that refuses the commands in `refused`."""
    knob = write(tmp_path, "original\n", "knob")
    host = SimpleNamespace(pins=dict(UNPINNED), refused=set(), knob=knob, folder=tmp_path)
    value = Value("it", "hv", Knob.file(str(knob)), "tuned")
    write(tmp_path, ExportContext.host_script([value], f"{tmp_path}/journal"), "level-1.py")

    def virsh(command, *words):
        is_query = len(words) < 3
        if "all" in host.refused or (command in host.refused and not is_query):
            raise subprocess.CalledProcessError(1, command)
        part = "vcpu:0" if command == "vcpupin" else "emulator"
        if not is_query:
            host.pins[part] = words[-2]
        return {"list": "db\n", "iothreadinfo": ""}.get(command, f" 0 {host.pins[part]}\n")

    monkeypatch.setattr(service, "virsh", virsh)
    monkeypatch.setattr(service, "STATE", f"{tmp_path}/state.json")
    monkeypatch.setattr(service, "PID_FILES", str(tmp_path))
    monkeypatch.setattr(service, "__file__", f"{tmp_path}/service.py")
    argv = [sys.executable, "-c", "import sys; print(flush=True); sys.stdin.read()", "-uuid", "1"]
    with subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as guest:
        guest.stdout.readline()
        write(tmp_path, str(guest.pid), "db.pid")
        host.pid = guest.pid
        yield host


def follow(policy):
    return service.PolicyHost().follow(policy)


def test_a_refused_pin_keeps_no_other_back_and_stays_owed(host):
    host.refused = {"vcpupin"}
    assert not follow(POLICY) and host.pins == {"vcpu:0": "0-3", "emulator": "2"}
    host.refused = set()
    assert follow(POLICY) and host.pins == PINS
    host.refused = {"vcpupin"}
    assert not follow(None) and host.pins == {"vcpu:0": "1", "emulator": "0-3"}
    assert not follow(POLICY)
    host.refused = set()
    assert follow(None) and host.pins == UNPINNED


def test_the_host_s_values_come_back_while_libvirt_is_down(host):
    assert follow(POLICY) and host.knob.read_text() == "tuned\n"
    host.refused = {"all"}
    assert not follow(None) and host.knob.read_text() == "original\n"
    host.refused = set()
    assert follow(None) and host.pins == UNPINNED


def test_a_guest_that_is_missed_once_keeps_its_originals(host):
    assert follow(POLICY)
    (host.folder / "db.pid").rename(host.folder / "away")
    follow(POLICY)
    (host.folder / "away").rename(host.folder / "db.pid")
    assert follow(POLICY) and follow(None) and host.pins == UNPINNED


def test_a_host_s_value_that_was_refused_is_tried_again(host):
    host.knob.unlink()
    assert not follow(POLICY)
    host.knob.write_text("original\n")
    assert follow(POLICY) and host.knob.read_text() == "tuned\n"


def test_a_guest_s_priority_is_set_by_the_exported_knobs_and_put_back(host, monkeypatch):
    def io_priority():
        return subprocess.check_output(["ionice", "-p", str(host.pid)], text=True).strip()

    write(host.folder, ExportContext.host_script([], "unused"), "knobs.py")
    monkeypatch.syspath_prepend(host.folder)
    # The script puts its own importer first.
    monkeypatch.setattr(sys, "meta_path", list(sys.meta_path))
    level = LEVEL | {"groups": {"all": [{"io_priority": "best-effort:7"}]}, "host": None}
    before = io_priority()
    assert follow(POLICY | {"levels": [level]}) and io_priority() == "best-effort: prio 7"
    assert follow(None) and io_priority() == before
