"""A desktop's suspending, its logout and its AppArmor. The programs here stand in for systemd's."""

import os
import pwd
import signal
import subprocess
import sys

import pytest

from tests.helpers import wait_until, write
from vbench.agent.errors import AgentError
from vbench.agent.system import sleep
from vbench.api import InputError, VbenchError
from vbench.cli import logout
from vbench.image import user_namespaces
from vbench.image.cache import ImageCache
from vbench.image.recipe import Recipe

NOBODY = pwd.getpwnam("nobody")


@pytest.fixture
def program(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    return lambda name, body: write(tmp_path, f"#!/bin/sh\n{body}\n", name).chmod(0o755)


def test_the_lock_against_suspending_ends_with_its_owner(tmp_path, program):
    lock = tmp_path / "lock"
    program("systemd-inhibit", f'echo "$1 $2" >{lock}; shift 4; "$@"; rm {lock}')
    code = "from vbench.agent.system import sleep; sleep.LOGIND = '/'; held = sleep.StayingAwake()"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", f"{code}; input('\\n')"], **pipes) as owner:
        owner.stdout.readline()
        assert lock.read_text() == "--what=sleep:idle --mode=block\n"
        owner.send_signal(signal.SIGKILL)
    wait_until(lambda: not lock.exists(), 10)


def test_a_refused_lock_gives_logind_s_reason(program, monkeypatch):
    program("systemd-inhibit", "echo Failed to inhibit: Access denied >&2; exit 1")
    monkeypatch.setattr(sleep, "LOGIND", __file__)
    with pytest.raises(AgentError, match=r"^Failed to inhibit: Access denied$"):
        sleep.StayingAwake()


SESSION = "/user.slice/user-1000.slice/session-3.scope"
TERMINAL = "/user.slice/user-1000.slice/user@1000.service/app.slice/terminal.scope"
KILLING = {"KillUserProcesses": "true"}


@pytest.mark.parametrize(
    ("uid", "cgroup", "settings", "lingers", "outcome"),
    [
        (0, SESSION, KILLING, False, "--system"),
        (0, "/system.slice/cron.service", KILLING, False, "stays"),
        (NOBODY.pw_uid, SESSION, {}, False, "stays"),
        (NOBODY.pw_uid, SESSION, {**KILLING, "KillExcludeUsers": '["nobody"]'}, False, "stays"),
        (NOBODY.pw_uid, SESSION, KILLING, True, "--user"),
        (NOBODY.pw_uid, SESSION, KILLING, False, "refused"),
        (NOBODY.pw_uid, SESSION, {"KillOnlyUsers": '["nobody"]'}, False, "refused"),
        (NOBODY.pw_uid, TERMINAL, {}, True, "--user"),
        (NOBODY.pw_uid, TERMINAL, {}, False, "refused"),
    ],
)
def test_a_detached_run_leaves_what_a_logout_ends(
    tmp_path, program, monkeypatch, uid, cgroup, settings, lingers, outcome
):
    groups = write(tmp_path, f"0::{cgroup}\n", "cgroup")
    usual = {"KillUserProcesses": "false", "KillOnlyUsers": "[]", "KillExcludeUsers": "[]"}
    for name, value in (usual | settings).items():
        write(tmp_path, f'{{"data": {value}}}', name)
    moving = f'echo "0::/$1/$8" >{groups}'
    program("busctl", f"if [ $2 = call ]; then {moving}; else cat {tmp_path}/$6; fi")
    if lingers:
        write(tmp_path, "", "nobody")
    monkeypatch.setattr(logout, "CGROUPS", groups)
    monkeypatch.setattr(logout, "LINGERING", tmp_path)
    monkeypatch.setattr(os, "geteuid", lambda: uid)
    if outcome == "refused":
        with pytest.raises(InputError, match="would end the run when you log out"):
            logout.outlive_logout()
        return
    logout.outlive_logout()
    assert groups.read_text().startswith(
        f"0::{cgroup}" if outcome == "stays" else f"0::/{outcome}/vbench-"
    )


@pytest.fixture
def ubuntu(tmp_path, program, monkeypatch):
    """User namespaces work once a profile is loaded."""
    loaded = tmp_path / "loaded"
    program("unshare", f"[ -e {loaded} ]")
    program("apparmor_parser", f'cp "$2" {loaded}')
    program("sudo", '"$@"')
    (tmp_path / "profiles").mkdir()
    monkeypatch.setattr(user_namespaces, "PROFILES", tmp_path / "profiles")
    monkeypatch.setattr(user_namespaces, "RESTRICTION", write(tmp_path, "1\n", "restriction"))
    monkeypatch.setattr(os, "geteuid", lambda: NOBODY.pw_uid)
    monkeypatch.setenv("VBENCH_CACHE_DIR", str(tmp_path / "cache"))
    return loaded


def test_only_this_vbench_is_exempted_from_ubuntu_s_restriction(ubuntu, tmp_path):
    with ImageCache() as cache, pytest.raises(VbenchError, match="user namespaces") as refusal:
        cache.obtain("guest", Recipe("guest"), print)
    assert "vbench image allow-namespaces" in refusal.value.hint
    said = []
    for _ in range(2):
        user_namespaces.allow(said.append)
    user_namespaces.require()
    folder = os.path.realpath(os.path.dirname(sys.executable))
    assert (
        f'"{folder}/{{vbench,pytest}}" flags=(unconfined) {{\n  userns,\n}}' in ubuntu.read_text()
    )
    assert len(said) == 1 and (tmp_path / "restriction").read_text() == "1\n"


def test_a_profile_that_apparmor_refuses_is_not_kept(ubuntu, tmp_path, program):
    program("apparmor_parser", "exit 1")
    with pytest.raises(VbenchError, match="could not be installed"):
        user_namespaces.allow(print)
    assert not list((tmp_path / "profiles").iterdir())


def test_a_folder_s_name_is_no_pattern_in_the_profile(tmp_path):
    _, text = user_namespaces.profile_for(tmp_path / 'a b*"{é')
    assert r'/a b\x2a\x22\x7b\xc3\xa9/{vbench,pytest}"' in text
