"""The service that carries a job through its commands, its reboots and any power cuts."""

import contextlib
import os
import shlex
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from vbench import locations, process
from vbench.live import machine, screen
from vbench.live.boot import DATA_PROBLEM
from vbench.live.job_file import UnattendedJob, parse_command, read_job
from vbench.live.job_record import BY_HAND, OF_JOB, STOPPED, JobRecord, Step
from vbench.live.reboot import start_reboot
from vbench.live.steps import commands_for, count_cut
from vbench.model.errors import VbenchError
from vbench.testbed import own_reboot

VBENCH = [sys.executable, "-P", "-m", "vbench"]
# It exists once the service has started in this boot.
STARTED = Path("/run/live/job-service-started")
WAIT_ONLINE = "/usr/lib/systemd/systemd-networkd-wait-online"
# For the last lines to get through a serial port.
LAST_WORDS = 3.0


class GoingDown(Exception):
    """The machine is shutting down, and the job goes on in its next boot."""


class JobService:
    def __init__(self, root: Any) -> None:
        """`root` is the context of vbench's command line."""
        self._root = root
        self._child: subprocess.Popen[str] | None = None
        # SIGINT is a person who stops the job. SIGTERM is a shutdown.
        self._signal: int | None = None

    def serve(self) -> None:
        os.chdir(locations.LIVE_DATA)
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, self._on_signal)
        try:
            self._serve()
        except GoingDown:
            return
        except VbenchError as error:
            screen.announce(screen.describe(error))
        finally:
            os.sync()
        screen.show("\nPress Enter for the address and the menu.")

    def _serve(self) -> None:
        is_boot = not STARTED.exists()
        STARTED.touch()
        is_after_kexec = is_boot and own_reboot.added_arguments() is not None
        if is_boot:
            _await_network()
        if is_boot and not is_after_kexec:
            self._run(["doctor", "--brief"], screen.show)
            screen.show(machine.summary())  # again, as the findings fill a screen
        if is_boot and not own_reboot.read_handover():
            screen.recall()
        try:
            had_work = self._do_what_was_started_by_hand()
            if is_boot or not had_work:
                self._do_job(retries=not is_after_kexec)
        except (VbenchError, OSError) as error:
            screen.announce(f"No job is running.\n{screen.describe(error)}")
        self._leave_tuned_boot()

    def _do_what_was_started_by_hand(self) -> bool:
        record, handover = JobRecord.load(BY_HAND), own_reboot.read_handover()
        if handover and handover.needs_reboot:
            place = str(handover.directory)
            record = JobRecord(steps=[Step(["resume", place], has_begun=True, directory=place)])
        if not record.unfinished():
            return False
        commands = [parse_command(step.arguments, self._root) for step in record.steps]
        self._work_through(UnattendedJob(commands), record, BY_HAND)
        _sum_up(record)
        return True

    def _do_job(self, retries: bool) -> None:
        if DATA_PROBLEM.exists():
            screen.show(f"No job is running.\n{DATA_PROBLEM.read_text()}")
            return
        job = read_job(locations.LIVE_DATA, self._root)
        if job is None:
            return
        record = JobRecord.load(OF_JOB)
        record.follow([command.arguments for command in job.commands])
        for step in record.steps:
            if retries and step.is_put_off:
                step.status, step.has_begun = None, False
        has_work = bool(record.unfinished())
        self._work_through(job, record, OF_JOB)
        if has_work:
            _sum_up(record)
        if any(step.is_put_off for step in record.steps):
            screen.announce("The job tries what was refused or stopped again at the next boot.")
        elif not has_work:
            screen.show(f"The job finished earlier. To repeat it, remove {OF_JOB}.")
        else:
            screen.announce("The job has finished.")
            if job.then == "poweroff":
                self._power_off()

    def _work_through(self, job: UnattendedJob, record: JobRecord, name: str) -> None:
        for step, command in zip(record.steps, job.commands, strict=True):
            if step.status is not None:
                continue
            try:
                if self._signal == signal.SIGINT:
                    step.status = STOPPED
                    continue
                if not (step.directory and own_reboot.handover_for(Path(step.directory))):
                    self._leave_tuned_boot()
                    if step.has_begun:
                        count_cut(step)
                    verb = "Going on with" if step.has_begun else "Starting"
                    screen.announce(f"{verb} `vbench {shlex.join(step.arguments)}`")
                commands = commands_for(step, command)
                step.has_begun = True
                record.save(name)
                step.status = self._take_step(commands)
            except VbenchError as error:
                screen.log(screen.describe(error))
                step.status = error.exit_status
            finally:
                if step.status is not None:
                    own_reboot.drop_handover()
                    os.sync()  # so that the results are whole before the job says that they are
                    record.save(name)

    def _take_step(self, commands: Sequence[Sequence[str]]) -> int:
        status = 0
        for arguments in commands:
            self._reboot_if_asked()
            status = self._run(arguments, screen.log)
        if self._signal == signal.SIGINT and status:
            return STOPPED
        self._reboot_if_asked()
        return status

    def _run(self, arguments: Sequence[str], say: Callable[[str], None]) -> int:
        if self._signal is None:
            with subprocess.Popen(
                [*VBENCH, *arguments],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                encoding="utf-8",
                errors="replace",
            ) as self._child:
                assert self._child.stdout
                for line in self._child.stdout:
                    say(line.rstrip("\n"))
            status = self._child.returncode
        else:
            status = STOPPED
        if self._signal == signal.SIGTERM and status:
            raise GoingDown
        return status

    def _on_signal(self, number: int, _: object) -> None:
        self._signal = number
        if self._child:
            self._child.terminate()

    def _reboot_if_asked(self) -> None:
        handover = own_reboot.read_handover()
        if handover and handover.needs_reboot:
            self._reboot(handover.arguments)

    def _leave_tuned_boot(self) -> None:
        if own_reboot.added_arguments():
            screen.announce("Rebooting with the machine's own kernel arguments.")
            own_reboot.drop_handover()
            self._reboot(())

    def _reboot(self, arguments: Sequence[str]) -> None:
        if self._signal != signal.SIGTERM:
            start_reboot(arguments)
            self._await_shutdown()
        raise GoingDown

    def _power_off(self) -> None:
        if not locations.has_live_volume():
            screen.announce("The machine stays on, since the results are only in its RAM.")
            return
        screen.announce("Powering off.")
        time.sleep(LAST_WORDS)
        process.run(["systemctl", "--no-block", "poweroff"])
        raise GoingDown

    def _await_shutdown(self) -> None:
        """Ending sooner would take along the process that asks for it."""
        while self._signal != signal.SIGTERM:
            time.sleep(0.5)


def _sum_up(record: JobRecord) -> None:
    for step in record.steps:
        screen.announce(f"`vbench {shlex.join(step.arguments)}` ended with status {step.status}.")


def _await_network() -> None:
    """A site may name other hosts. Without a NIC or a DHCP server, the job starts all the same."""
    if any(Path("/sys/class/net").glob("*/device")):
        with contextlib.suppress(VbenchError):
            process.run([WAIT_ONLINE, "--any", "--operational-state=routable", "--timeout=20"])
