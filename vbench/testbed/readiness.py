"""After a reboot, sshd may answer long before the test's NICs and disks are back."""

import glob
import time
from collections.abc import Callable, Sequence

from vbench.model.settings.operations import Exists
from vbench.testbed.host import Host
from vbench.testbed.transport import calls

TIMEOUT = 90.0


class Readiness:
    """Notes what a host has before a reboot, to wait for the same after it."""

    def __init__(
        self, host: Host, paths: Sequence[str], before: frozenset[str] | None = None
    ) -> None:
        self._host = host
        self._paths = paths
        self.before = frozenset(self._present()) if before is None else before

    def await_and_tell(self, say: Callable[[str], None]) -> None:
        if missing := self.wait():
            say(f"{self._host.name} has come back without {', '.join(missing)}")

    def wait(self, timeout: float = TIMEOUT) -> list[str]:
        """Returns what has not come back."""
        deadline = time.monotonic() + timeout
        while (missing := self.before - self._present()) and time.monotonic() < deadline:
            time.sleep(0.5)
        return sorted(missing)

    def _present(self) -> set[str]:
        host = self._host
        found = {path for path in self._paths if host.holds(Exists.path(path))}
        nics = host.agent.call(calls.nics.describe)
        for name in {name for group in host.granted.nics.values() for name in group} & nics.keys():
            if nics[name]["addresses"]:
                found.add(f"the address of {name}")
            carrier = host.read_files(f"/sys/class/net/{glob.escape(name)}/carrier")
            if "".join(carrier.values()).strip() == "1":
                found.add(f"the link of {name}")
        return found
