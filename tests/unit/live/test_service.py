"""The job service, through boots that are simulated. Its runs are real ones on made-up hosts."""

import contextlib
import json
import signal
from types import SimpleNamespace

import pytest
from typer.testing import CliRunner

from tests.helpers import MINIMAL, info, machine, windows, write
from tests.simulated_runs import simulated_hosts, steady
from vbench import locations
from vbench.agent.errors import AgentError
from vbench.cli import app
from vbench.engine import runner
from vbench.engine.hosts.provision import Provisioner
from vbench.live import reboot, screen, service
from vbench.model.errors import VbenchError
from vbench.testbed import own_reboot

SCENARIO = f"""{MINIMAL}
[run]
iterations = 3
[variants.plain]
[variants.tuned]
tune.kernel-args = {{ on = "hv", args = "mitigations=off" }}
"""
RUN = ["run", "s.toml", "--site", "site.toml", "--out", "results/s"]


class PowerCut(BaseException):
    pass


class OnlyBooting(Provisioner):
    """Made-up hosts need nothing but the right boot."""

    def start(self, images):
        pass

    def ready_for(self, trial):
        self.require_own_boot(trial)


class Server:
    def __init__(self, root, data, monkeypatch):
        self._root, self.data = root, data
        self.boots, self.commands, self.is_on = [], [], False
        self.system = steady
        self._started = data.parent / "started"
        programs = SimpleNamespace(run=self._systemctl)
        for name, value in {
            "STARTED": self._started,
            "LAST_WORDS": 0,
            "process": programs,
            "machine": SimpleNamespace(summary=str),
            "start_reboot": self._kexec,
            "_await_network": lambda: None,
        }.items():
            monkeypatch.setattr(service, name, value)
        monkeypatch.setattr(own_reboot, "process", programs)
        monkeypatch.setattr(service.os, "sync", lambda: None)
        monkeypatch.setattr(service.signal, "signal", lambda *_: None)
        monkeypatch.setattr(service.JobService, "_await_shutdown", lambda _: None)
        monkeypatch.setattr(service.JobService, "_run", lambda _, *given: self.vbench(*given))
        write(data, SCENARIO)
        write(data, "[hosts.hv]\ntune = true\nreboot = true\n", "site.toml")

    def give(self, *commands, then="wait"):
        write(self.data, f'commands = {json.dumps(commands)}\nthen = "{then}"', "job.toml")

    def power_on(self):
        """Returns once it is idle, or off. `boots` has the arguments that each kexec added."""
        for path in (*locations.LIVE_PAYLOAD.iterdir(), self._started, screen.SCREEN):
            path.unlink(missing_ok=True)
        self.is_on = True
        self.serve()

    def serve(self):
        with contextlib.suppress(PowerCut):
            while True:
                assert len(self.boots) < 40, "it reboots for ever"
                self.service = service.JobService(self._root)
                self.service.serve()
                if self._started.exists():
                    return

    def vbench(self, arguments, say):
        if arguments[0] == "doctor":
            return 0
        self.commands.append(arguments[0])
        # As on a real machine, a tuned boot has other facts.
        booted = " ".join(own_reboot.added_arguments() or ())
        facts = machine(environment={"kernel command line": f"quiet {booted}".strip()})
        with simulated_hosts(lambda *at: self.system(*at), facts=facts, is_own=True):
            runner.Provisioner = OnlyBooting
            done = CliRunner().invoke(app, arguments)
        say(done.output)
        if isinstance(done.exception, VbenchError):
            say(done.exception.message)
            return done.exception.exit_status
        assert done.exception is None or isinstance(done.exception, SystemExit), done.exception
        return done.exit_code

    def _kexec(self, arguments):
        self.boots.append(" ".join(arguments))
        locations.carried(reboot.NEXT).write_text("\n".join(arguments))
        reboot.note_arrival()
        self._started.unlink()

    def _systemctl(self, argv):
        self.is_on &= "poweroff" not in argv

    def cut_power_at(self, *counts):
        """In the windows that have these numbers, counted over all boots."""
        seen = []

        def system(trial, window):
            seen.append(window)
            if len(seen) in counts:
                raise PowerCut
            return steady(trial, window)

        self.system = system

    @property
    def log(self):
        return (self.data / "results/job.log").read_text()


@pytest.fixture
def server(root, data, own_cache, monkeypatch):
    return Server(root, data, monkeypatch)


def test_each_window_is_measured_in_its_own_boot_and_the_machine_is_put_back(server):
    booted = []

    def system(trial, window):
        booted.append((trial.variant, own_reboot.added_arguments()))
        return steady(trial, window)

    server.system = system
    server.give(RUN, ["report", "results/s"])
    server.power_on()
    assert set(booted) == {("plain", ()), ("tuned", ("mitigations=off",))} and len(booted) == 6
    assert server.boots == ["", "mitigations=off", "", "mitigations=off", ""]
    assert server.commands[-1] == "report" and server.is_on
    assert info(server.data / "results/s")["hosts"]["hv"] == {"kernel command line": "quiet"}
    assert "The job has finished" in server.log


def test_a_window_that_always_fails_does_not_reboot_the_machine_for_ever(server):
    server.system = lambda trial, window: (
        "no" if trial.variant == "tuned" else steady(trial, window)
    )
    server.give(RUN, then="poweroff")
    server.power_on()
    assert sum(not one["valid"] for one in windows(server.data / "results/s")) == 3
    assert "ended with status 1" in server.log and not server.is_on


def test_a_job_goes_on_after_each_power_cut_and_runs_only_once(server):
    server.cut_power_at(2, 4)
    server.give(RUN[:-2], then="poweroff")
    for _ in range(3):
        server.power_on()
    (run,) = (server.data / "results").glob("s-*")
    assert len(windows(run)) == 6 and (run / "report.html").exists() and not server.is_on
    commands = list(server.commands)
    server.power_on()
    assert server.commands == commands and server.is_on
    assert "The answer for" in screen.SCREEN.read_text()


def test_a_command_that_keeps_taking_the_machine_down_is_given_up(server):
    server.cut_power_at(*range(2, 99))
    server.give(RUN, ["list"], then="poweroff")
    for _ in range(5):
        assert "list" not in server.commands
        server.power_on()
    assert "the machine went down 4 times" in server.log
    assert server.commands[-1] == "list" and not server.is_on


def test_a_cut_between_the_last_window_and_the_report_loses_no_report(server, monkeypatch):
    def cut(*_):
        raise PowerCut

    server.give([*RUN, "--only", "plain"])
    with monkeypatch.context() as patch:
        patch.setattr("vbench.campaign.running._write_reports", cut)
        server.power_on()
    assert not (server.data / "results/s/report.html").exists()
    server.power_on()
    assert (server.data / "results/s/report.html").exists()


def test_a_refused_command_waits_for_the_next_boot_and_keeps_the_machine_on(server):
    server.give(["run", "later.toml"], RUN, then="poweroff")
    server.power_on()
    assert "later.toml: no such file" in server.log and server.is_on
    assert server.commands.count("run") == 2 and info(server.data / "results/s")["status"] == "done"
    write(server.data, MINIMAL, "later.toml")
    server.commands.clear()
    server.power_on()
    assert server.commands == ["run"] and not server.is_on


def test_only_new_and_edited_commands_run(server):
    for commands, ran in (
        ([["list"]], ["list"]),
        ([["list"], ["status"]], ["status"]),
        ([["schema"], ["status"]], ["schema", "status"]),
    ):
        server.commands.clear()
        server.give(*commands)
        server.power_on()
        assert server.commands == ran


def test_an_older_run_in_the_way_is_neither_resumed_nor_removed(server):
    (server.data / "results/s").mkdir(parents=True)
    write(server.data / "results/s", "mine", "scenario.toml")
    server.give(RUN)
    server.power_on()
    server.power_on()
    assert server.log.count("not an empty directory") == 2 and not server.commands
    assert (server.data / "results/s/scenario.toml").read_text() == "mine"


def test_a_job_that_a_person_stops_leaves_its_tuned_boot_and_goes_on_later(server):
    def system(trial, window):
        if trial.variant == "tuned":
            server.service._on_signal(signal.SIGINT, None)
            raise KeyboardInterrupt
        return steady(trial, window)

    server.system = system
    server.give(RUN, ["list"], then="poweroff")
    server.power_on()
    assert server.boots == ["", "mitigations=off", ""] and server.is_on
    assert "list" not in server.commands
    server.system = steady
    server.power_on()
    assert len(windows(server.data / "results/s")) == 6 and not server.is_on


def test_a_run_that_was_typed_is_carried_through_its_reboots(server):
    server.power_on()
    assert server.vbench(RUN, print) == 75
    server.serve()
    assert info(server.data / "results/s")["status"] == "done" and server.boots[-1] == ""


def test_a_job_whose_reboot_fails_is_not_called_finished(server, monkeypatch):
    def refuse():
        raise AgentError("no kernel")

    monkeypatch.setattr(service, "start_reboot", reboot.start_reboot)
    monkeypatch.setattr(reboot, "_free_memory", lambda: None)
    monkeypatch.setattr(reboot.kexec, "boot_files", refuse)
    server.give(RUN, then="poweroff")
    server.power_on()
    assert "can't be rebooted: no kernel" in server.log and "has finished" not in server.log
    assert server.is_on and own_reboot.added_arguments() is None


def test_a_run_whose_files_a_reboot_would_lose_is_refused(server, tmp_path):
    said = []
    assert server.vbench([*RUN[:-1], str(tmp_path / "in-ram")], said.append) == 2
    assert "in-ram would then be gone" in said[-1] and not (tmp_path / "in-ram").exists()


def test_results_that_are_only_in_ram_are_not_powered_off(server, monkeypatch):
    monkeypatch.setattr(locations, "has_live_volume", lambda: False)
    server.give(["list"], then="poweroff")
    server.power_on()
    assert server.is_on and "only in its RAM" in server.log
    assert "no volume labelled VBENCH" in own_reboot.obstacle()
