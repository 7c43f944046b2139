"""One console, on the screen or a serial port. It wakes only when there is something to show."""

import os
import select
import signal
import subprocess
import sys
from typing import IO

from vbench import locations, process
from vbench.live import machine, screen
from vbench.live.job_record import BY_HAND, JobRecord, Step
from vbench.model.errors import VbenchError
from vbench.scenario.site import Site
from vbench.testbed.own_reboot import JOB_SERVICE
from vbench.testbed.testbed import Testbed

IDLE_MENU = "d: disks   n: NICs   r: run a bundled scenario   s: shell   p: power off"
BUSY_MENU = "A job is running.   x: stop it   s: shell"


def _follow(*argv: str) -> IO[bytes]:
    """In a session of its own, so that Ctrl-C at the menu doesn't end it."""
    child = subprocess.Popen(argv, stdout=subprocess.PIPE, start_new_session=True)
    assert child.stdout
    return child.stdout


def _is_busy() -> bool:
    state = process.run(["systemctl", "show", "--value", "--property=ActiveState", JOB_SERVICE])
    return state.strip() not in ("inactive", "failed")


class Console:
    def __init__(self) -> None:
        self._messages = _follow("tail", "--follow", "--lines=100", str(screen.SCREEN))
        self._network = _follow("ip", "-4", "-oneline", "monitor", "address")
        self._addresses = ""

    def run(self) -> None:
        os.chdir(locations.LIVE_DATA)
        self._introduce()
        while True:
            try:
                self._serve_one_event()
            except (KeyboardInterrupt, EOFError):
                print(flush=True)
            except (VbenchError, OSError) as error:
                print(screen.describe(error), flush=True)

    def _introduce(self) -> None:
        self._addresses = machine.addresses()
        print(f"\n{machine.summary()}", flush=True)

    def _serve_one_event(self) -> None:
        ready, _, _ = select.select([self._messages, self._network, sys.stdin], [], [])
        if sys.stdin in ready:
            self._obey(input().strip().lower())
            sys.stdout.flush()
            return
        news = os.read(ready[0].fileno(), 1 << 16)
        if not news:
            sys.exit("The console has lost its messages.")  # and systemd starts it again
        if ready[0] is self._messages:
            sys.stdout.buffer.write(news)
            sys.stdout.buffer.flush()
        elif machine.addresses() != self._addresses:
            self._introduce()

    def _obey(self, key: str) -> None:
        is_busy = _is_busy()
        if key == "s":
            self._shell()
        elif is_busy and key == "x":
            process.run(["systemctl", "kill", "--kill-whom=main", "--signal=INT", JOB_SERVICE])
        elif not is_busy and key in ("d", "n", "r"):
            self._look_or_run(key)
        elif not is_busy and key == "p":
            self._power_off()
        else:
            self._introduce()
        print(f"{BUSY_MENU if _is_busy() else IDLE_MENU}\nType a letter, and then Enter.")

    def _look_or_run(self, key: str) -> None:
        with Testbed(Site(), ["hv"], print) as testbed:
            if key == "n":
                print(machine.describe_nics(testbed.hosts["hv"]))
                return
            disks = machine.disks(testbed.hosts["hv"])
        if key == "d":
            print(machine.describe_disks(disks))
            return
        from vbench.live.dialog import ask_for_run  # which takes memory, in each console

        if (arguments := ask_for_run(disks)) and not _is_busy():
            JobRecord(steps=[Step(arguments)]).save(BY_HAND)
            process.run(["systemctl", "start", JOB_SERVICE])

    @staticmethod
    def _shell() -> None:
        print("`exit` leads back to the menu.", flush=True)
        usual = signal.signal(signal.SIGINT, lambda *_: None)
        subprocess.run(["bash", "--login"], env={"TERM": "vt220", **os.environ}, check=False)
        signal.signal(signal.SIGINT, usual)

    @staticmethod
    def _power_off() -> None:
        if not locations.has_live_volume() and os.path.exists(screen.RESULTS):
            question = "The results are only in RAM. Type `yes` to lose them: "
            if input(question).strip() != "yes":
                return
        process.run(["systemctl", "--no-block", "poweroff"])
